//! One run of the logger with no heap, and nothing else, to be measured.

#![no_std]
#![no_main]

use embassy_executor::Spawner;
use winddown_firmware::fixed_logger::{log_until_power_fails, start_workers};

winddown_firmware::main!(run);

async fn run(spawner: Spawner) {
    start_workers(spawner);
    #[cfg(feature = "second-type")]
    alarms::start(spawner);
    let report = log_until_power_fails(300).await;
    #[cfg(feature = "report-line")]
    report.write_to(&mut winddown_firmware::device::Uart).unwrap_or_default();
    core::hint::black_box(&report);
}

#[cfg(feature = "second-type")]
mod alarms {
    use winddown_embassy::EmbassyClock;
    use winddown_embassy::fixed::{Budget, Policy, Pool, Settings};
    use winddown_firmware::device::{self, Alarm, HOLD_UP};

    const SETTINGS: Settings<Alarm> = Settings::new(Budget::new(HOLD_UP));

    static ALARMS: Pool<Alarm, 4, 1> = Pool::new(EmbassyClock);

    pub(super) fn start(spawner: embassy_executor::Spawner) {
        spawner.spawn(work().unwrap());
        spawner.spawn(run().unwrap());
    }

    #[embassy_executor::task]
    async fn work() {
        ALARMS.work(async |alarm| device::raise(*alarm).await).await
    }

    #[embassy_executor::task]
    async fn run() {
        let policy = Policy::drain().then_persist(async |alarm| device::store_alarm(alarm));
        let run = ALARMS.run(&SETTINGS, policy);
        _ = ALARMS.try_send(Alarm([0; 3]));
        ALARMS.trigger("power failing");
        core::hint::black_box(&run.await);
    }
}
