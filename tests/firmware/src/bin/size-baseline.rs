//! The logger without winddown, to measure the others against. It loses its backlog.

#![no_std]
#![no_main]

#[cfg(feature = "heap")]
extern crate alloc;

use embassy_executor::Spawner;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::channel::Channel;
use winddown_firmware::device::{self, CAPACITY, Sample, WORKERS};

static QUEUE: Channel<CriticalSectionRawMutex, Sample, CAPACITY> = Channel::new();

winddown_firmware::main!(run);

async fn run(spawner: Spawner) {
    // Keeps the linker from leaving the allocator out.
    #[cfg(feature = "heap")]
    drop(core::hint::black_box(alloc::boxed::Box::new(0_u8)));

    #[cfg(feature = "chip")]
    use_the_chip().await;

    for _ in 0..WORKERS {
        spawner.spawn(work().unwrap());
    }
    device::start_sensor(|sample| QUEUE.try_send(sample).is_ok());
    device::power_failure(300).await;
    device::sleep();
}

#[embassy_executor::task(pool_size = WORKERS)]
async fn work() {
    loop {
        device::transmit(QUEUE.receive().await).await;
    }
}

/// Keeps the linker from leaving the driver out.
#[cfg(feature = "chip")]
async fn use_the_chip() {
    use core::hint::black_box;

    use embedded_storage_async::nor_flash::{NorFlash, ReadNorFlash};
    use winddown_firmware::board::flash::Flash;

    let (mut flash, mut word) = (Flash::blank(), [0; 4]);
    _ = flash.erase(black_box(0), black_box(4096)).await;
    _ = flash.write(black_box(0), black_box(&word)).await;
    _ = flash.read(black_box(0), black_box(&mut word)).await;
}
