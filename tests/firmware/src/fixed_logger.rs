//! The sensor logger, with no heap.

use core::time::Duration;

use embassy_executor::Spawner;
use winddown_embassy::EmbassyClock;
use winddown_embassy::fixed::{Budget, Policy, Pool, Report, Settings};

use crate::device::{self, CAPACITY, HOLD_UP, Sample, WORKERS};

const SETTINGS: Settings<Sample, CAPACITY, WORKERS> = Settings::new(Budget::new(HOLD_UP))
    .item_budget(Duration::from_millis(10))
    .store_time(Duration::from_micros(100))
    .key(|sample| sample.0 as u32);

static SAMPLES: Pool<Sample, CAPACITY, WORKERS> = Pool::new(EmbassyClock);

/// Starts the workers, which serve every run.
///
/// # Panics
///
/// If it is called twice.
pub fn start_workers(spawner: Spawner) {
    for _ in 0..WORKERS {
        spawner.spawn(work().unwrap());
    }
}

#[embassy_executor::task(pool_size = WORKERS)]
async fn work() {
    SAMPLES.work(async |sample| device::transmit(*sample).await).await
}

/// Sends samples until the power fails, `millis` from now. Then it sends what there is time
/// for, and writes the rest to flash.
pub async fn log_until_power_fails(millis: u32) -> Report {
    let policy = Policy::drain().then_persist(async |sample| device::store(sample));
    device::start_sensor(|sample| SAMPLES.try_send(sample).is_ok());
    device::fail_power_after(millis, || SAMPLES.trigger("power failing"));
    let report = SAMPLES.run(&SETTINGS, policy).await;
    device::sleep();
    report
}
