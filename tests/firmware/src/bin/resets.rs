//! Resets the processor 300 times under a pool with a store, with a warning and without.
//!
//! A reset comes from an interrupt, so it strikes at any instruction, and tears the write or the
//! erase that is under way. Only the chip and a notebook outlive it.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use cortex_m::peripheral::SCB;
use embassy_executor::Spawner;
use embassy_futures::join::join;
use embassy_time::Timer;
use winddown_embassy::EmbassyClock;
use winddown_embassy::fixed::{Budget, Status, StoredPool, StoredSettings, Verdict};
use winddown_embassy::flash::FlashStore;
use winddown_firmware::board::flash::{Flash, REGION, notebook};
use winddown_firmware::board::{self, CYCLES_PER_MICRO};

const RESETS: u32 = 300;
const WORKERS: usize = 3;

const SETTINGS: StoredSettings<u32, 8, WORKERS> =
    StoredSettings::new(Budget::new(Duration::from_secs(10)), Duration::from_millis(1))
        .hold_up(Duration::from_millis(20));

static SAMPLES: StoredPool<u32, 8, WORKERS> = StoredPool::new(EmbassyClock);

/// The notebook's first entries. One for each sample follows.
#[derive(Clone, Copy)]
enum Count {
    Boots,
    Samples,
    Torn,
}

/// The bits of a sample's entry.
const STORED: u32 = 1;
const SENT: u32 = 2;
const LISTED: u32 = 4;
/// It was accepted from an interrupt, and a warned stop will make it stored.
const ACCEPTED: u32 = 8;

winddown_firmware::main!(run);

async fn run(spawner: Spawner) {
    let boot = count(Count::Boots).fetch_add(1, Relaxed);
    let flash = if boot == 0 { Flash::blank() } else { Flash };
    let first_sample = count(Count::Samples).load(Relaxed);
    let lifetime = (boot + 1).wrapping_mul(0x9e37_79b9) % (120_000 * CYCLES_PER_MICRO) + 1000;
    match boot {
        RESETS.. => {}
        _ if boot.is_multiple_of(3) => board::Timer::Urgent.start(lifetime, warn),
        _ => board::Timer::Urgent.start(lifetime, || SCB::sys_reset()),
    }

    let mut store = FlashStore::open(flash, REGION).await.unwrap();
    for _ in 0..WORKERS {
        spawner.spawn(work(boot).unwrap());
    }
    let run = SAMPLES.run(&SETTINGS, &mut store, |sample| _ = note(sample, LISTED));
    let report =
        if boot < RESETS { join(run, sense()).await.0 } else { join(run, finish()).await.0 };
    assert!(report.ledger.is_balanced() && report.ledger.unrecorded == 0, "boot {boot}: {report}");
    assert!(report.status != Status::Crashed, "boot {boot}: {report}");
    count(Count::Torn).fetch_add(store.torn(), Relaxed);

    if boot < RESETS {
        for sample in first_sample..count(Count::Samples).load(Relaxed) {
            if note(sample, 0) & ACCEPTED != 0 {
                note(sample, STORED);
            }
        }
        SCB::sys_reset();
    }
    audit();
}

/// The supply lasts for the hold-up time, and no longer.
fn warn() {
    SAMPLES.brown_out();
    board::Timer::Urgent
        .start(20_000 * CYCLES_PER_MICRO, || panic!("the stop outlasted the power"));
}

/// Samples come from an interrupt and from a task.
async fn sense() {
    board::Timer::Routine.start(7000 * CYCLES_PER_MICRO, || {
        let sample = count(Count::Samples).fetch_add(1, Relaxed);
        if SAMPLES.try_send(sample).is_ok() {
            note(sample, ACCEPTED);
        }
    });
    loop {
        let sample = count(Count::Samples).fetch_add(1, Relaxed);
        if SAMPLES.send(sample).await.is_err() {
            return;
        }
        note(sample, STORED);
        Timer::after_millis(6).await;
    }
}

async fn finish() {
    Timer::after_millis(100).await;
    while SAMPLES.queued() > 0 {
        Timer::after_millis(10).await;
    }
    SAMPLES.trigger("the test is over");
}

#[embassy_executor::task(pool_size = WORKERS)]
async fn work(boot: u32) {
    let transmit = async |&sample: &u32| {
        if boot < RESETS && (sample + boot).is_multiple_of(11) {
            return Err(Verdict::interrupted());
        }
        assert!(note(sample, SENT) & SENT == 0, "sample {sample} was sent twice");
        Timer::after_millis(2).await;
        Ok(())
    };
    SAMPLES.work(transmit).await
}

fn audit() {
    let samples = 0..count(Count::Samples).load(Relaxed);
    let having = |mask, bits| samples.clone().filter(|&it| note(it, 0) & mask == bits).count();
    let (stored, listed) = (having(STORED, STORED), having(LISTED, LISTED));
    assert_eq!(having(STORED | SENT | LISTED, STORED), 0, "samples were lost");
    assert!(0 < listed && listed <= WORKERS * RESETS as usize, "{listed} were in doubt");
    assert!(count(Count::Torn).load(Relaxed) > 0, "no reset tore a write");
    defmt::println!(
        "{=u32} resets: {=usize} samples reported stored, none lost and none sent twice; \
         {=usize} listed as in doubt, of which {=usize} had not been sent",
        RESETS,
        stored,
        listed,
        having(SENT | LISTED, LISTED),
    );
}

fn count(count: Count) -> &'static AtomicU32 {
    &notebook()[count as usize]
}

/// Gives what the sample's entry was before.
fn note(sample: u32, bits: u32) -> u32 {
    assert!(sample < count(Count::Samples).load(Relaxed), "sample {sample} was never taken");
    notebook()[Count::Torn as usize + 1 + sample as usize].fetch_or(bits, Relaxed)
}
