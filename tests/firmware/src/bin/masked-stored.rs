//! The longest that the logger with its samples in flash masks interrupts.

#![no_std]
#![no_main]

#[path = "stored/logger.rs"]
mod logger;

use embassy_executor::Spawner;
use winddown_firmware::board::flash::Flash;
use winddown_firmware::board::masking::longest_during;

use self::logger::log_until_power_fails;

winddown_firmware::main!(run);

async fn run(spawner: Spawner) {
    let logging =
        async { assert!(log_until_power_fails(spawner, Flash::blank(), 450).await.is_ok()) };
    defmt::println!("instructions masked at 32: {=u32}", longest_during(logging).await);
}
