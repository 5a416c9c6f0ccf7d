//! What one boot leaves for the next.

use embassy_futures::join::join;
use embassy_futures::select::select;
use winddown_core::fixed::{Fate, Status, Verdict};

use crate::chip::Health;
use crate::device::{Boot, Device, Radio, SETTINGS, all, down, quick, sample, sorted, stuck};
use crate::time::millis;

/// Leaves `items` waiting in the store.
pub(crate) fn with_backlog(device: Device, items: u32) -> Device {
    let report = device.boot(down, async |boot| {
        boot.store(0..items).await;
        boot.stop_when_idle().await;
    });
    assert_eq!((report.ledger.persisted, report.status), (items.into(), Status::Clean));
    device.record.take();
    device
}

async fn die_after(device: &Device, boot: &Boot, milliseconds: u64) {
    boot.wait(milliseconds).await;
    device.set(Health::Unpowered);
}

#[test]
fn interrupted_items_wait_for_another_boot_and_keep_no_live_item_out() {
    let device = with_backlog(Device::new(4, SETTINGS), 40);
    let report = device.boot(down, async |boot| {
        assert_eq!(boot.sample_every(millis(1000), 40..100).await, all(40..100));
        boot.stop_when_idle().await;
    });
    assert_eq!(report.ledger.to_string(), "100 accepted, 100 persisted");
    let tried = device.record.borrow().interrupted.clone();
    assert!((68..=70).contains(&tried.len()) && tried.is_sorted_by(|a, b| a < b), "{tried:?}");
    assert!(device.erases() <= 1, "{} erases", device.erases());

    assert_eq!(device.drain().ledger.to_string(), "100 accepted, 100 completed");
    assert_eq!(sorted(device.sent()), all(0..100));
}

#[test]
fn an_item_stays_in_flash_until_it_has_a_fate() {
    let device = with_backlog(Device::new(4, SETTINGS), 29);
    let slow = |_| Radio::Sends(millis(8));
    assert!(device.try_boot(slow, async |boot| die_after(&device, boot, 5).await).is_none());

    assert_eq!(device.drain().ledger.to_string(), "27 accepted, 27 completed");
    assert_eq!((device.sent(), device.listed()), (all(0..29), all(0..2)));
    _ = device.drain();
    assert_eq!(device.listed(), [0, 1], "they are listed once");
}

#[test]
fn a_send_that_has_returned_outlives_a_cut_with_no_warning() {
    let device = Device::new(3, SETTINGS);
    _ = device.try_boot(stuck, async |boot| {
        boot.store(0..20).await;
        die_after(&device, boot, 0).await;
    });
    _ = device.drain();
    assert_eq!(device.sent(), all(0..20));
}

#[test]
fn an_idempotent_item_that_is_running_at_the_seal_is_replayed() {
    for durable in [true, false] {
        let device = Device::new(3, SETTINGS.idempotent(true).durable(durable));
        let report = device.boot(stuck, async |boot| {
            boot.store(7..8).await;
            boot.wait(5).await;
            boot.brown_out();
        });
        assert_eq!((report.status, report.keys(Fate::InDoubt).collect()), (Status::Clean, vec![7]));
        _ = device.drain();
        assert_eq!((device.sent(), device.listed()), (vec![7, 7], vec![]));
    }
}

#[test]
fn any_other_that_is_running_at_the_seal_is_listed_and_not_repeated() {
    for durable in [true, false] {
        let device = Device::new(3, SETTINGS.durable(durable));
        let report = device.boot(stuck, async |boot| {
            boot.store(7..8).await;
            boot.wait(5).await;
            boot.brown_out();
        });
        assert_eq!(report.status, Status::InDoubt);
        _ = device.drain();
        assert_eq!((device.sent(), device.listed()), (vec![7], vec![7]));
    }
}

#[test]
fn each_verdict_has_its_fate_and_its_name() {
    let radio = |id| match id {
        0 => Radio::Says(|| Verdict::from("a plain error")),
        1 => Radio::Says(|| Verdict::in_doubt(())),
        _ => Radio::Says(|| Verdict::failed(())),
    };
    for (settings, names, listed, replayed) in [
        (SETTINGS, "in_doubt: 0, 1; failed: 2", &[0, 1][..], &[][..]),
        (SETTINGS.errors_in_doubt(false), "in_doubt: 1; failed: 0, 2", &[1], &[]),
        (SETTINGS.idempotent(true), "in_doubt: 0, 1; failed: 2", &[], &[0, 1]),
        (SETTINGS.idempotent(true).errors_in_doubt(false), "in_doubt: 1; failed: 0, 2", &[], &[1]),
    ] {
        let device = Device::new(3, settings);
        let report = device.boot(radio, async |boot| {
            boot.store(0..3).await;
            boot.stop_when_idle().await;
        });
        assert!(report.to_string().ends_with(names), "{report}");
        assert_eq!(device.record.take().listed, listed);
        _ = device.drain();
        assert_eq!((device.sent(), device.listed()), (replayed.to_vec(), vec![]));
    }
}

#[test]
fn a_doubt_that_arises_during_a_stop_is_left_for_the_next_boot_to_list() {
    let device = Device::new(3, SETTINGS);
    let report = device.boot(
        |_| Radio::Says(|| Verdict::in_doubt(())),
        async |boot| {
            boot.store(0..1).await;
            boot.trigger("the test");
        },
    );
    assert_eq!((report.status, device.listed()), (Status::InDoubt, vec![]));
    _ = device.drain();
    assert_eq!(device.listed(), [0]);
}

#[test]
fn a_new_run_takes_up_what_was_put_off_with_no_reboot() {
    let device = Device::new(3, SETTINGS);
    let radio =
        |id| if device.record.borrow().interrupted.contains(&id) { quick(id) } else { down(id) };
    let ledgers = device.power_on(radio, async |boot, store| {
        let program = async {
            boot.store(0..5).await;
            boot.stop_when_idle().await;
        };
        let (first, ()) = join(boot.run(&SETTINGS, store), program).await;
        let (second, ()) = join(boot.run(&SETTINGS, store), boot.stop_when_idle()).await;
        [first, second].map(|report| report.ledger.to_string())
    });
    assert_eq!(ledgers.unwrap(), ["5 accepted, 5 persisted", "5 accepted, 5 completed"]);
}

#[test]
fn a_run_that_is_dropped_at_any_moment_is_taken_up_with_nothing_lost_or_repeated() {
    for micros in (0..6000).step_by(30) {
        let device = Device::new(3, SETTINGS);
        let report = device.power_on(quick, async |boot, store| {
            let program = async {
                boot.wait(20).await;
                (0..8).for_each(|id| boot.try_send(sample(id)).unwrap());
                boot.time.sleep(std::time::Duration::from_micros(micros)).await;
            };
            select(boot.run(&SETTINGS, store), program).await;
            join(boot.run(&SETTINGS, store), boot.stop_when_idle()).await.0
        });
        let (report, mut sent) = (report.unwrap(), sorted(device.sent()));
        assert!(sent.is_sorted_by(|a, b| a < b), "after {micros} us: {sent:?}");
        sent.extend(report.keys(Fate::Unrecorded).chain(report.keys(Fate::InDoubt)));
        assert!((0..8).all(|id| sent.contains(&id)), "after {micros} us: {sent:?}; {report}");
    }
}
