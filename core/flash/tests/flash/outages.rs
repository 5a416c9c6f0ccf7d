//! A backlog, while the network is down.

use std::cell::Cell;

use winddown_core::fixed::{Status, Verdict};

use crate::device::{Device, Radio, SETTINGS, WORKERS, all, down, quick, sorted};
use crate::reboots::with_backlog;

#[test]
fn a_run_with_the_network_down_does_not_rewrite_the_backlog() {
    let device = with_backlog(Device::new(16, SETTINGS), 1000);
    let erases = device.erases();
    for run in 0..10 {
        let report = device.boot(down, async |boot| match run % 2 {
            0 => boot.stop_when_idle().await,
            _ => {
                boot.wait(100).await;
                boot.trigger("the test");
            }
        });
        assert_eq!(report.ledger.to_string(), "1000 accepted, 1000 persisted");
        assert!(report.status == Status::Clean && report.elapsed().as_millis() < 100, "{report}");
        assert!(device.record.take().interrupted.len() <= 8 + WORKERS);
    }
    assert!(device.erases() <= erases + 1, "{} more erases", device.erases() - erases);
    _ = device.drain();
    assert_eq!(sorted(device.sent()), all(0..1000));
}

#[test]
fn a_new_item_restarts_a_backlog_that_was_held_back() {
    let (device, is_up) = (with_backlog(Device::new(4, SETTINGS), 100), Cell::new(false));
    let radio = |id| if is_up.get() { quick(id) } else { down(id) };
    let report = device.boot(radio, async |boot| {
        boot.wait(1000).await;
        is_up.set(true);
        boot.store(100..101).await;
        boot.stop_when_idle().await;
    });
    let put_off = device.record.borrow().interrupted.len() as u32;
    assert!(put_off <= 10, "{report}");
    assert_eq!(device.sent(), all(put_off..101));
}

#[test]
fn plain_errors_delete_nothing_from_an_idempotent_pool() {
    let device = with_backlog(Device::new(4, SETTINGS.idempotent(true)), 100);
    let radio = |_| Radio::Says(|| Verdict::from("no network"));
    _ = device.boot(radio, async |boot| boot.stop_when_idle().await);
    assert!(device.record.take().sent.len() <= 8 + WORKERS);
    _ = device.drain();
    assert_eq!(sorted(device.sent()), all(0..100));
}
