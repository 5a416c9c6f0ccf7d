//! A full region, and wear.

use std::cell::Cell;

use winddown_core::fixed::{SendError, Status};
use winddown_flash::FlashStore;

use crate::chip::{Chip, Health};
use crate::device::{Device, Radio, SETTINGS, Sample, all, down, quick, sample, sorted, stuck};
use crate::reboots::with_backlog;
use crate::time::millis;

const PER_SECTOR: u32 = FlashStore::<Chip<4>, Sample>::ITEMS_PER_SECTOR;

/// Offers more than fits, slowly enough that only a full store refuses. Gives those accepted.
fn fill(device: &Device, radio: fn(u32) -> Radio) -> Vec<u32> {
    let accepted = Cell::new(Vec::new());
    let report = device.boot(radio, async |boot| {
        accepted.set(boot.sample_every(millis(500), 0..10 * PER_SECTOR).await);
        assert_eq!(boot.try_send(sample(0)), Err(SendError::Full(sample(0))));
        boot.brown_out();
    });
    assert_eq!(report.ledger.unrecorded, 0);
    accepted.take()
}

#[test]
fn a_full_region_refuses_new_items_and_keeps_the_old() {
    let device = Device::new(8, SETTINGS);
    let accepted = fill(&device, stuck);
    assert_eq!(accepted, all(0..7 * PER_SECTOR - PER_SECTOR / 8 - 5));
    _ = device.drain();
    assert_eq!(device.sent(), accepted);
}

#[test]
fn items_that_are_put_off_can_fill_most_of_a_region() {
    let device = Device::new(8, SETTINGS);
    let accepted = fill(&device, down);
    assert!(accepted.len() as u32 > 5 * PER_SECTOR, "{} fitted", accepted.len());
    _ = device.drain();
    assert_eq!(sorted(device.sent()), accepted);
}

#[test]
fn a_full_region_outlasts_any_number_of_boots_with_the_network_down() {
    let device = Device::new(3, SETTINGS);
    let accepted = fill(&device, stuck);
    for round in 0..1200 {
        let report = device.boot(down, async |boot| {
            boot.wait([7, 9, 60, 1000][round % 4]).await;
            boot.trigger_within("the test", millis(5000));
        });
        assert_eq!(report.ledger.accepted, report.ledger.persisted, "{report}");
    }
    assert!(device.record.borrow().interrupted.len() > 20 * accepted.len());
    _ = device.drain();
    assert_eq!((sorted(device.sent()), device.listed()), (accepted, vec![0, 1]));
}

#[test]
fn a_full_region_that_is_cut_over_and_over_still_accounts_for_every_item() {
    let device = Device::new(3, SETTINGS);
    let accepted = fill(&device, stuck);
    for round in 0..300 {
        device.set(Health::CutAfter(3 + round % 17));
        _ = device.try_boot(down, async |boot| {
            boot.wait(200).await;
            boot.brown_out();
        });
    }
    _ = device.drain();
    _ = device.drain();
    let mut known = sorted([device.sent(), device.listed()].concat());
    known.dedup();
    assert_eq!(known, accepted);
    assert!(sorted(device.sent()).is_sorted_by(|a, b| a < b));
}

#[test]
fn a_backlog_takes_no_room_from_live_items_and_goes_first() {
    for durable in [true, false] {
        let device = with_backlog(Device::new(8, SETTINGS.durable(durable)), 200);
        _ = device.boot(
            |_| Radio::Sends(millis(400)),
            async |boot| {
                assert_eq!(boot.sample_every(millis(100), 200..300).await, all(200..300));
                assert!(boot.queued() > 200);
                boot.brown_out();
            },
        );
        _ = device.drain();
        assert_eq!(device.sent(), all(0..300));
    }
}

#[test]
fn items_that_are_put_off_or_stuck_do_not_hold_up_the_ring_and_wear_is_even() {
    let (device, items) = (Device::new(4, SETTINGS), 40 * PER_SECTOR);
    let radio = |id| match id {
        1 => stuck(id),
        _ if id % 100 == 0 => down(id),
        _ => Radio::Sends(millis(0)),
    };
    _ = device.boot(radio, async |boot| {
        boot.store(0..items).await;
        boot.brown_out();
    });
    let erases = device.cells.borrow().erases.clone();
    assert!(erases.iter().all(|erases| (9..=12).contains(erases)), "{erases:?}");
    assert!(erases.iter().max().unwrap() - erases.iter().min().unwrap() <= 1, "{erases:?}");
    _ = device.drain();
    assert_eq!((sorted(device.sent()), device.listed()), (all(0..items), vec![1]));
}

#[test]
fn a_busy_sender_does_not_starve_the_workers() {
    let device = Device::new(8, SETTINGS);
    _ = device.boot(quick, async |boot| {
        boot.store(0..100).await;
        assert!(device.sent().len() >= 25, "only {:?} were started", device.sent());
        boot.brown_out();
    });
}

#[test]
fn a_pool_that_is_not_durable_writes_nothing_while_it_keeps_up() {
    let device = Device::new(3, SETTINGS.durable(false));
    _ = device.drain();
    let before = device.cells.borrow().operations;
    let report = device.boot(quick, async |boot| {
        assert_eq!(boot.sample_every(millis(10), 0..1000).await, all(0..1000));
        boot.stop_when_idle().await;
    });
    assert_eq!((report.ledger.completed, report.status), (1000, Status::Clean));
    assert_eq!(device.cells.borrow().operations, before);
}

#[test]
fn boots_that_store_nothing_write_nothing() {
    let device = with_backlog(Device::new(3, SETTINGS), 3);
    _ = device.drain();
    let before = device.cells.borrow().operations;
    (0..5).for_each(|_| _ = device.drain());
    assert_eq!(device.cells.borrow().operations, before);
}
