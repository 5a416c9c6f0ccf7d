//! Bits that stick, flip, are misread, or change their minds.

use std::cell::RefCell;
use std::rc::Rc;

use winddown_core::fixed::Status;

use crate::chip::{Operation, SECTOR};
use crate::device::{Device, Radio, SETTINGS, Settings, all, down, quick, sample, sorted};
use crate::reboots::with_backlog;

const HEADER: usize = 40;
const SLOT: usize = 28;
/// Where the parts of a slot are.
const ITEM: usize = 4;
const CLOSED: usize = 24;

fn slot(number: usize) -> usize {
    HEADER + number * SLOT
}

/// Samples 0 to 9 wait in the slots of the same numbers.
fn with_ten(settings: Settings) -> Device {
    let device = Device::new(3, settings);
    let report = device.boot(quick, async |boot| {
        boot.wait(20).await;
        (0..10).for_each(|id| boot.try_send(sample(id)).unwrap());
        boot.brown_out();
    });
    assert_eq!(report.ledger.persisted, 10);
    device
}

/// Boots, and leaves the chip as it was just before the first write to `address`.
fn cut_before(device: &mut Device, address: usize, radio: fn(u32) -> Radio) {
    let kept = Rc::new(RefCell::new(None));
    let keep = kept.clone();
    device.watcher = Some(Rc::new(move |cells, operation| {
        if matches!(operation, Operation::Write(at, _) if at == address) {
            keep.borrow_mut().get_or_insert_with(|| cells.clone());
        }
    }));
    _ = device.boot(radio, async |boot| boot.stop_when_idle().await);
    device.watcher = None;
    device.cells.replace(kept.take().expect("nothing was written there"));
    device.record.take();
}

#[test]
fn a_copy_whose_close_was_begun_never_takes_the_place_of_its_original() {
    for (idempotent, late_close) in [(false, 0xfe), (false, 0), (true, 0xfe), (true, 0)] {
        let mut device = with_backlog(Device::new(3, SETTINGS.idempotent(idempotent)), 1);
        let (original, copy) = (slot(1), slot(2));
        cut_before(&mut device, original + CLOSED, down);
        // The copy reads as torn on one boot, and as whole on the next.
        device.cells.borrow_mut().stuck.push(copy + ITEM);
        cut_before(&mut device, copy + CLOSED, down);
        device.cells.borrow_mut().stuck.clear();
        _ = device.boot(down, async |boot| boot.brown_out());
        // Only now does the close that was cut show.
        device.cells.borrow_mut().bytes[copy + CLOSED..][..4]
            .iter_mut()
            .for_each(|it| *it &= late_close);
        _ = device.drain();
        assert_eq!([device.sent(), device.listed()].concat(), [0]);
    }
}

#[test]
fn a_stuck_bit_anywhere_in_a_slot_costs_no_item() {
    for address in slot(3)..slot(4) {
        let device = Device::new(3, SETTINGS);
        device.cells.borrow_mut().stuck.push(address);
        let report = device.boot(quick, async |boot| {
            boot.store(0..10).await;
            boot.stop_when_idle().await;
        });
        assert_eq!(report.status, Status::Clean, "at {address}: {report}");
        assert_eq!(device.drain().ledger.accepted, 0);
        assert_eq!((device.sent(), device.listed()), (all(0..10), vec![]));
    }
}

#[test]
fn one_misread_costs_no_item() {
    for number in 0..10 {
        let device = with_ten(SETTINGS);
        device.cells.borrow_mut().misread = Some(slot(number) + ITEM);
        assert_eq!(device.drain().ledger.to_string(), "10 accepted, 10 completed");
    }
}

#[test]
fn an_item_that_cannot_be_read_is_in_doubt_in_one_report() {
    let device = with_ten(SETTINGS);
    device.cells.borrow_mut().bytes[slot(7) + ITEM] ^= 1;
    let report = device.drain();
    let ledger = report.ledger;
    assert_eq!((report.status, ledger.completed, ledger.in_doubt), (Status::InDoubt, 9, 1));
    assert_eq!(device.drain().status, Status::Clean);
}

#[test]
fn a_stray_bit_in_a_closed_mark_leaves_the_item_listed_or_replayed() {
    for (idempotent, id) in [(false, 7), (false, 9), (true, 7), (true, 9)] {
        let device = with_ten(SETTINGS.idempotent(idempotent));
        device.cells.borrow_mut().bytes[slot(id as usize) + CLOSED] = 0xfe;
        _ = device.drain();
        assert_eq!(device.listed(), if idempotent { vec![] } else { vec![id] });
        assert_eq!(sorted([device.sent(), device.listed()].concat()), all(0..10));
    }
}

#[test]
fn one_wrong_bit_in_any_header_costs_no_item() {
    let whole = with_backlog(Device::new(4, SETTINGS), 200).cells.borrow().clone();
    for address in (0..4).flat_map(|sector| (0..HEADER).map(move |at| sector * SECTOR + at)) {
        let device = Device::new(4, SETTINGS);
        device.cells.replace(whole.clone());
        device.cells.borrow_mut().bytes[address] ^= 1 << (address % 8);
        let ledger = device.drain().ledger;
        assert_eq!(ledger.to_string(), "200 accepted, 200 completed", "at {address}");
    }
}
