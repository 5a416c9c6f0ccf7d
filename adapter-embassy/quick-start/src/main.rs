//! A sensor logger whose samples outlive a power failure. It links no allocator.

#![no_std]
#![no_main]

mod board;

use core::time::Duration;

use embassy_executor::Spawner;
use embassy_time::Timer;
use semihosting::println;
use winddown_embassy::EmbassyClock;
use winddown_embassy::fixed::{Budget, StoredPool, StoredSettings};
use winddown_embassy::flash::FlashStore;

/// 32 samples can wait in RAM to be stored, and there are 3 workers.
static SAMPLES: StoredPool<u32, 32, 3> = StoredPool::new(EmbassyClock);

/// A stop has 50 ms, and the flash stores a sample within 1 ms.
const SETTINGS: StoredSettings<u32, 32, 3> =
    StoredSettings::new(Budget::new(Duration::from_millis(50)), Duration::from_millis(1));

#[embassy_executor::task(pool_size = 3)]
async fn worker() {
    SAMPLES.work(async |sample| board::transmit(*sample).await).await
}

#[embassy_executor::task]
async fn sensor() {
    for sample in 0.. {
        // An interrupt handler may make both of these calls.
        _ = SAMPLES.try_send(sample);
        if sample % 100 == 60 {
            SAMPLES.brown_out();
        }
        Timer::after_millis(2).await;
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let mut store = FlashStore::open(board::init(), board::REGION).await.unwrap();
    for _ in 0..3 {
        spawner.spawn(worker().unwrap());
    }
    spawner.spawn(sensor().unwrap());

    for _ in 0..2 {
        let on_doubt = |sample| println!("sample {sample} may or may not have been sent");
        println!("{}", SAMPLES.run(&SETTINGS, &mut store, on_doubt).await);
    }
    semihosting::process::exit(0)
}
