//! Planned stops and brown-outs, and how they meet an erase.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use winddown_core::fixed::{Report, SendError, Status};

use crate::chip::{ERASE_TIME, Operation, SECTOR};
use crate::device::{Device, HOLD_UP, PLANNED, Radio, SETTINGS, Settings};
use crate::device::{all, quick, sample, sorted};
use crate::reboots::with_backlog;
use crate::time::millis;

fn slow(_: u32) -> Radio {
    Radio::Sends(millis(8))
}

#[test]
fn a_planned_stop_drains_unless_it_is_told_not_to() {
    for (drains, counts) in
        [(true, "12 accepted, 12 completed"), (false, "12 accepted, 12 persisted")]
    {
        let report = Device::new(3, SETTINGS.drain(drains)).boot(slow, async |boot| {
            boot.wait(20).await;
            (0..12).for_each(|id| boot.try_send(sample(id)).unwrap());
            boot.trigger("the test");
        });
        assert_eq!((report.ledger.to_string(), report.status), (counts.into(), Status::Clean));
    }
}

#[test]
fn a_brown_out_starts_nothing_more_and_lets_what_is_running_end() {
    for (durable, has_begun) in [(true, false), (true, true), (false, false), (false, true)] {
        let device = Device::new(3, SETTINGS.durable(durable));
        let report = device.boot(slow, async |boot| {
            boot.wait(20).await;
            (0..12).for_each(|id| boot.try_send(sample(id)).unwrap());
            if has_begun {
                boot.trigger("going to sleep");
            }
            boot.wait(5).await;
            boot.brown_out();
            assert_eq!(
                (boot.queued(), boot.try_send(sample(12))),
                (10, Err(SendError::Closed(sample(12))))
            );
        });
        assert_eq!(report.ledger.to_string(), "12 accepted, 2 completed, 10 persisted");
        assert_eq!(report.status, Status::Clean);
        _ = device.drain();
        assert_eq!((device.sent(), device.listed()), (all(0..12), vec![]));
    }
}

/// Samples every 2 ms, and browns out `after` an erase has begun. Gives how many were refused in it.
fn warn_during_an_erase(settings: Settings, hold_up: Duration, after: u64) -> (Report, u32) {
    let (device, accepted) = (Device::new(3, settings), RefCell::new(Vec::new()));
    // Samples that are put off make a pool that is not durable use its store too.
    let radio = |id| if id % 4 == 0 { Radio::IsDown } else { Radio::Sends(millis(3)) };
    let refused = Cell::new(0);
    let report = device.boot(radio, async |boot| {
        let mut ids = (0..).map(|id| id..id + 1);
        let mut offer = async || {
            let taken = boot.sample_every(millis(2), ids.next().unwrap()).await;
            accepted.borrow_mut().extend(taken);
        };
        while !device.is_erasing() {
            offer().await;
        }
        let before = boot.refused();
        for _ in 0..after / 2 {
            offer().await;
        }
        refused.set(boot.refused() - before);
        boot.brown_out();
    });
    assert!(report.elapsed() <= hold_up && report.ledger.unrecorded == 0, "{report}");
    _ = device.drain();
    let mut known = sorted([device.sent(), device.listed()].concat());
    known.dedup();
    assert_eq!(known, accepted.take(), "{report}");
    (report, refused.get())
}

#[test]
fn a_warning_during_an_erase_loses_nothing() {
    for after in (0..44).step_by(2) {
        for durable in [true, false] {
            let (_, refused) = warn_during_an_erase(SETTINGS.durable(durable), HOLD_UP, after);
            assert_eq!(u64::from(refused), after / 2, "what could not have been stored is refused");
        }
    }
}

#[test]
fn a_pool_that_budgets_for_an_erase_accepts_items_during_one() {
    let settings = PLANNED.hold_up(millis(65)).erase_time(ERASE_TIME);
    for after in (0..26).step_by(2) {
        for durable in [true, false] {
            let (report, refused) =
                warn_during_an_erase(settings.durable(durable), millis(65), after);
            assert_eq!((refused, report.status), (0, Status::Clean));
        }
    }
}

#[test]
fn a_stop_only_writes() {
    for items in (100..420).step_by(7) {
        let (device, erases) = (Device::new(3, SETTINGS), Cell::new(0));
        let report = device.boot(quick, async |boot| {
            boot.store(0..items).await;
            boot.wait(1000).await;
            (items..items + 16).for_each(|id| boot.try_send(sample(id)).unwrap());
            erases.set(device.erases());
            boot.brown_out();
        });
        assert_eq!((report.ledger.persisted, device.erases()), (16, erases.get()));
    }
}

#[test]
fn a_warning_just_before_an_erase_prevents_it() {
    const CLOSED_MARK_OF_A_HEADER: usize = 36;
    let (mut device, is_due) = (Device::new(3, SETTINGS), Rc::new(Cell::new(false)));
    let flag = is_due.clone();
    device.watcher = Some(Rc::new(move |_, operation| match operation {
        Operation::Write(at, _) if at % SECTOR == CLOSED_MARK_OF_A_HEADER => flag.set(true),
        Operation::Write(..) => {}
        Operation::Erase(_) => panic!("an erase began in the stop"),
    }));
    let report = device.boot(quick, async |boot| {
        for id in (0..).take_while(|_| !is_due.get()) {
            _ = boot.try_send(sample(id));
            boot.time.sleep(Duration::from_micros(50)).await;
        }
        boot.brown_out();
    });
    assert_eq!(report.status, Status::Clean, "{report}");
}

#[test]
fn a_long_backlog_that_is_being_read_does_not_hold_up_a_stop() {
    let device = with_backlog(Device::new(16, SETTINGS), 1000);
    let report = device.boot(quick, async |boot| {
        boot.wait(1).await;
        assert_eq!(boot.queued(), 0, "no other task ran until it had all been read");
        boot.trigger_within("the test", millis(2));
    });
    assert!(report.elapsed() <= millis(2), "{report}");
    assert_eq!(device.drain().ledger.to_string(), "1000 accepted, 1000 completed");
}

#[test]
fn a_send_that_the_stop_leaves_unstored_says_so() {
    let report = Device::new(3, SETTINGS).boot(quick, async |boot| {
        boot.wait(20).await;
        let stop = async { boot.trigger_within("the test", Duration::ZERO) };
        let (sent, ()) = embassy_futures::join::join(boot.send(sample(5)), stop).await;
        assert_eq!(sent, Err(SendError::Unconfirmed(sample(5))));
    });
    assert!(report.to_string().ends_with("unrecorded; 1 accepted, 1 unrecorded; unrecorded: 5"));
}
