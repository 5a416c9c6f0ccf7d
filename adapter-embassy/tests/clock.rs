//! The check of a clock alone, on timers that accept no waker but Embassy's own.

use std::sync::OnceLock;

use embassy_executor::{Executor, Spawner};
use winddown_conformance::clock::{CASES, Check, Fault};
use winddown_embassy::EmbassyClock;

static CHECK: Check<EmbassyClock> = Check::new(EmbassyClock);
static FAILURES: OnceLock<Vec<(&str, Fault)>> = OnceLock::new();

#[embassy_executor::task]
async fn watch() {
    CHECK.watch().await
}

#[embassy_executor::task]
async fn run_cases() {
    let mut failures = Vec::new();
    for case in CASES {
        failures.extend(CHECK.run(case).await.err().map(|fault| (case.name(), fault)));
    }
    FAILURES.set(failures).unwrap();
}

#[test]
fn the_clock_does_every_duty() {
    let start = |spawner: Spawner| {
        spawner.spawn(run_cases().unwrap());
        spawner.spawn(watch().unwrap());
    };
    Box::leak(Box::new(Executor::new())).run_until(start, || FAILURES.get().is_some());
    assert_eq!(FAILURES.get().unwrap(), &[]);
}
