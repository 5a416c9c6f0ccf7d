//! The sensor logger, with its samples in flash and no heap.

use core::time::Duration;

use embassy_executor::Spawner;
use winddown_embassy::EmbassyClock;
use winddown_embassy::fixed::{Budget, Report, StoredPool, StoredSettings};
use winddown_embassy::flash::{Error, FlashStore};

use winddown_firmware::board::flash::{Flash, REGION};
use winddown_firmware::device::{self, CAPACITY, HOLD_UP, Sample, WORKERS};

const SETTINGS: StoredSettings<Sample, CAPACITY, WORKERS> =
    StoredSettings::new(Budget::new(HOLD_UP), Duration::from_millis(1)).key(|it| it.0 as u32);

static SAMPLES: StoredPool<Sample, CAPACITY, WORKERS> = StoredPool::new(EmbassyClock);

#[embassy_executor::task(pool_size = WORKERS)]
async fn work() {
    SAMPLES.work(async |sample| device::transmit(*sample).await).await
}

/// Sends what the last boot left and then new samples, until the power fails `millis` from now.
///
/// # Errors
///
/// If the flash holds something else, or does not work.
pub(crate) async fn log_until_power_fails(
    spawner: Spawner,
    flash: Flash,
    millis: u32,
) -> Result<Report, Error> {
    let mut store = FlashStore::open(flash, REGION).await?;
    for _ in 0..WORKERS {
        spawner.spawn(work().unwrap());
    }
    device::start_sensor(|sample| SAMPLES.try_send(sample).is_ok());
    device::fail_power_after(millis, || SAMPLES.brown_out());
    let report = SAMPLES.run(&SETTINGS, &mut store, device::flag).await;
    device::sleep();
    Ok(report)
}
