//! One run of the logger with its samples in flash, and nothing else, to be measured.

#![no_std]
#![no_main]

#[path = "stored/logger.rs"]
mod logger;

use embassy_executor::Spawner;
use winddown_firmware::board::flash::Flash;

use self::logger::log_until_power_fails;

winddown_firmware::main!(run);

async fn run(spawner: Spawner) {
    let report = log_until_power_fails(spawner, Flash::blank(), 450).await;
    assert!(core::hint::black_box(&report).as_ref().is_ok_and(|it| it.ledger.persisted > 0));
}
