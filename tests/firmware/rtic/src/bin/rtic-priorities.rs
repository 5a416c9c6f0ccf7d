//! Stops a fixed pool 100 times, while its sender, its workers and its run preempt each other.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use winddown_core::Clock;
use winddown_core::fixed::{Budget, Policy, Pool, Settings, Status};
use winddown_rtic_firmware::clock::Rtic;

const STOPS: u32 = 100;
const GRACE: Duration = Duration::from_millis(20);
const SETTINGS: Settings<u32, 32, 2> = Settings::new(Budget::new(GRACE))
    .item_budget(Duration::from_millis(3))
    .store_time(Duration::from_micros(100));

/// Each sample is one bit, so a word can say which have been where.
static SAMPLES: Pool<u32, Rtic, 32, 2> = Pool::new(Rtic);
/// How many samples the sensor takes before it triggers.
static TO_TAKE: AtomicU32 = AtomicU32::new(0);
static ACCEPTED: AtomicU32 = AtomicU32::new(0);
static SENT: AtomicU32 = AtomicU32::new(0);
static STORED: AtomicU32 = AtomicU32::new(0);

fn record(place: &AtomicU32, sample: u32) {
    assert_eq!(place.fetch_or(sample, Relaxed) & sample, 0, "a sample came twice");
}

fn take_sample() {
    let Some(left) = TO_TAKE.load(Relaxed).checked_sub(1) else { return };
    TO_TAKE.store(left, Relaxed);
    if SAMPLES.try_send(1 << left).is_ok() {
        record(&ACCEPTED, 1 << left);
    }
    if left == 0 {
        SAMPLES.trigger("power failing");
    }
}

async fn transmit(sample: &u32) {
    Rtic.sleep_until(Rtic.now().saturating_add(Duration::from_millis(2))).await;
    record(&SENT, *sample);
}

async fn stop_repeatedly() {
    let (mut drained, mut total) = (0, 0);
    for stop in 0..STOPS {
        let policy = Policy::drain().then_persist(async |sample| record(&STORED, sample));
        let (run, taken) = (SAMPLES.run(&SETTINGS, policy), 1 + stop % 32);
        TO_TAKE.store(taken, Relaxed);
        let report = run.await;

        let [accepted, sent, stored] = [&ACCEPTED, &SENT, &STORED].map(|set| set.swap(0, Relaxed));
        assert_eq!((accepted.count_ones(), sent | stored, sent & stored), (taken, accepted, 0));
        let ledger = report.ledger;
        assert_eq!(
            [ledger.completed, ledger.persisted],
            [sent, stored].map(|set| set.count_ones().into())
        );
        let expected = if stored == 0 { Status::Clean } else { Status::OverBudget };
        assert!(report.status == expected && report.elapsed() < GRACE, "stop {stop}: {report}");
        drained += u32::from(stored == 0);
        total += taken;
    }
    assert!(0 < drained && drained < STOPS, "both a full drain and a cut one were tried");
    defmt::println!(
        "{=u32} stops, {=u32} fully drained: each of {=u32} samples was sent or stored once",
        STOPS,
        drained,
        total,
    );
}

#[rtic::app(device = winddown_rtic_firmware::board, peripherals = false, dispatchers = [UART0, UART1])]
mod app {
    use winddown_rtic_firmware::board;

    use super::{SAMPLES, stop_repeatedly, take_sample, transmit};

    /// A prime, so that the interrupt drifts across the tick and all that follows it.
    const CYCLES_PER_SAMPLE: u32 = 4999;

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(context: init::Context) -> (Shared, Local) {
        board::start_ticking(context.core.SYST);
        board::start_timer(CYCLES_PER_SAMPLE);
        run::spawn().unwrap();
        work::spawn().unwrap();
        work_urgently::spawn().unwrap();
        (Shared {}, Local {})
    }

    #[idle]
    fn idle(_: idle::Context) -> ! {
        board::idle()
    }

    #[task(priority = 1)]
    async fn run(_: run::Context) {
        stop_repeatedly().await;
        board::power_off()
    }

    #[task(priority = 1)]
    async fn work(_: work::Context) {
        SAMPLES.work(transmit).await
    }

    #[task(priority = 2)]
    async fn work_urgently(_: work_urgently::Context) {
        SAMPLES.work(transmit).await
    }

    #[task(binds = TIMER0, priority = 3)]
    fn sensor(_: sensor::Context) {
        board::clear_timer();
        take_sample();
    }
}
