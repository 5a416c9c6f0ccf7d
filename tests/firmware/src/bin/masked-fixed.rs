//! The longest that the pool with no heap masks interrupts, with a short queue and a long one.

#![no_std]
#![no_main]

use core::time::Duration;

use embassy_executor::Spawner;
use embassy_futures::join::join3;
use embassy_futures::select::{Either, select};
use embassy_time::Timer;
use winddown_embassy::EmbassyClock;
use winddown_embassy::fixed::{Budget, Policy, Pool, Settings, Verdict};
use winddown_firmware::board::masking::longest_during;
use winddown_firmware::device::{HOLD_UP, WORKERS};

/// With no item budget, the pool has to learn one under its lock.
const SETTINGS: Settings<u32, 1024, WORKERS> =
    Settings::new(Budget::new(HOLD_UP)).store_time(Duration::from_micros(1)).key(|item| *item);

static POOL: Pool<u32, 1024, WORKERS> = Pool::new(EmbassyClock);

winddown_firmware::main!(run);

async fn run(_: Spawner) {
    for queued in [32, 1024] {
        let stops = async {
            stop(queued, Policy::drain().then_persist(async |_| ())).await;
            stop(queued, Policy::drain().then_persist(async |_| Timer::after_secs(1).await)).await;
            stop(queued, Policy::drain().then_abandon("there is no time")).await;
        };
        let longest = longest_during(stops).await;
        defmt::println!("instructions masked at {=u32}: {=u32}", queued, longest);
    }
}

/// Stops with a full queue, an item that sticks and one that is given back, and then browns out.
async fn stop(queued: u32, policy: Policy<impl AsyncFnMut(u32)>) {
    let handle = async |item: &u32| {
        Timer::after_millis(if *item == 10 { 1000 } else { 4 }).await;
        if *item == 13 { Err(Verdict::interrupted()) } else { Ok(()) }
    };
    let run = POOL.run(&SETTINGS, policy);
    (0..queued).for_each(|item| POOL.try_send(item).unwrap());
    let workers = join3(POOL.work(handle), POOL.work(handle), POOL.work(handle));
    let power = async {
        Timer::after_millis(14).await;
        POOL.trigger("going to sleep");
        Timer::after_millis(5).await;
        POOL.trigger_within("preempted", Duration::from_millis(40));
        Timer::after_millis(5).await;
        POOL.brown_out();
    };
    let Either::First((report, ())) =
        select(embassy_futures::join::join(run, power), workers).await;
    let ledger = report.ledger;
    assert!(ledger.is_balanced() && ledger.in_doubt > 0 && ledger.completed < 30, "{report}");
}
