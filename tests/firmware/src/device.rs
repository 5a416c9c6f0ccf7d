//! Stand-ins for the logger's hardware: a sensor, a power monitor, a radio and flash.
//!
//! The sensor is faster than the radio, so the longer the power lasts, the longer the backlog.

use core::cell::Cell;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use core::time::Duration;

use critical_section::Mutex;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::signal::Signal;

use crate::board::{CYCLES_PER_MICRO, Timer};

/// How long the capacitors last once the supply has failed.
pub const HOLD_UP: Duration = Duration::from_millis(50);
/// How many samples the radio can be sending at once.
pub const WORKERS: usize = 3;
/// How many samples may wait for the radio.
pub const CAPACITY: usize = 32;

const CYCLES_PER_MILLI: u32 = 1000 * CYCLES_PER_MICRO;
const SAMPLE_MILLIS: u32 = 2;
const TRANSMIT_MILLIS: u64 = 8;
const MOST_SAMPLES: usize = 256;

static SAMPLES_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// The samples that the firmware took responsibility for.
pub static ACCEPTED: Tally = Tally::new();
/// The samples that went out over the radio.
pub static RADIO: Tally = Tally::new();
/// The samples that were written to flash.
pub static FLASH: Tally = Tally::new();

/// One reading, numbered from the start of sampling.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sample(pub usize);

/// A second type of item.
#[derive(Clone, Copy)]
pub struct Alarm(pub [u16; 3]);

/// Starts sampling. Each sample goes to `submit` in an interrupt, which says if it was accepted.
pub fn start_sensor(submit: fn(Sample) -> bool) {
    static SUBMIT: Shared<fn(Sample) -> bool> = Shared::new();
    SUBMIT.set(Some(submit));
    SAMPLES_TAKEN.store(0, Relaxed);
    [&ACCEPTED, &RADIO, &FLASH].into_iter().for_each(Tally::clear);
    Timer::Routine.start(SAMPLE_MILLIS * CYCLES_PER_MILLI, || {
        let sample = Sample(SAMPLES_TAKEN.fetch_add(1, Relaxed));
        if SUBMIT.with(|submit| submit(sample)) == Some(true) {
            ACCEPTED.add(sample);
        }
    });
}

/// Makes the supply fail after `millis`, and again at that interval. `warn` runs in an interrupt.
pub fn fail_power_after(millis: u32, warn: fn()) {
    Timer::Urgent.start(millis * CYCLES_PER_MILLI, warn);
}

/// Makes the supply fail after `millis`, and waits for the warning.
pub async fn power_failure(millis: u32) {
    static FAILING: Signal<CriticalSectionRawMutex, ()> = Signal::new();
    FAILING.reset();
    fail_power_after(millis, || FAILING.signal(()));
    FAILING.wait().await;
}

/// Turns the sensor and the power monitor off.
pub fn sleep() {
    Timer::Routine.stop();
    Timer::Urgent.stop();
}

/// Sends a sample over the radio, which is slow.
pub async fn transmit(sample: Sample) {
    embassy_time::Timer::after_millis(TRANSMIT_MILLIS).await;
    RADIO.add(sample);
}

/// Writes a sample to flash, which is quick.
pub fn store(sample: Sample) {
    FLASH.add(sample);
}

/// Tells someone of a sample that may or may not have been sent.
pub fn flag(sample: Sample) {
    core::hint::black_box(sample);
}

/// Sends an alarm over the radio.
pub async fn raise(alarm: Alarm) {
    embassy_time::Timer::after_millis(TRANSMIT_MILLIS).await;
    core::hint::black_box(alarm);
}

/// Writes an alarm to flash.
pub fn store_alarm(alarm: Alarm) {
    core::hint::black_box(alarm);
}

/// A serial port.
pub struct Uart;

impl core::fmt::Write for Uart {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        core::hint::black_box(text);
        Ok(())
    }
}

/// The accepted samples that reached neither the radio nor flash.
///
/// # Panics
///
/// If a sample arrived twice, or without having been accepted.
pub fn missing() -> usize {
    let is_missing = |&sample: &Sample| {
        let (accepted, arrived) =
            (ACCEPTED.times(sample), RADIO.times(sample) + FLASH.times(sample));
        assert!(arrived <= accepted, "sample {} arrived {arrived} times", sample.0);
        arrived < accepted
    };
    (0..MOST_SAMPLES).map(Sample).filter(is_missing).count()
}

/// How many times each sample was seen somewhere, kept apart from winddown's ledger.
pub struct Tally([AtomicU8; MOST_SAMPLES]);

impl Tally {
    const fn new() -> Self {
        Self([const { AtomicU8::new(0) }; MOST_SAMPLES])
    }

    /// The sum over all samples.
    pub fn total(&self) -> u64 {
        self.0.iter().map(|times| u64::from(times.load(Relaxed))).sum()
    }

    fn times(&self, sample: Sample) -> u8 {
        self.0[sample.0].load(Relaxed)
    }

    fn add(&self, sample: Sample) {
        self.0[sample.0].fetch_add(1, Relaxed);
    }

    fn clear(&self) {
        self.0.iter().for_each(|times| times.store(0, Relaxed));
    }
}

/// A value that a task lends to one interrupt handler.
pub struct Shared<T>(Mutex<Cell<Option<T>>>);

impl<T> Shared<T> {
    /// Nothing is lent yet.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self(Mutex::new(Cell::new(None)))
    }

    /// Lends a value, or takes the loan back.
    pub fn set(&self, value: Option<T>) {
        drop(self.replace(value));
    }

    /// Calls `use_it` with interrupts enabled, so that a more urgent one can strike meanwhile.
    pub fn with<R>(&self, use_it: impl FnOnce(&T) -> R) -> Option<R> {
        let value = self.replace(None);
        let result = value.as_ref().map(use_it);
        self.set(value);
        result
    }

    fn replace(&self, value: Option<T>) -> Option<T> {
        critical_section::with(|section| self.0.borrow(section).replace(value))
    }
}
