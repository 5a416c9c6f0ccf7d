//! Policies, sinks good and bad, and the time that they get.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::future::{pending, ready};
use core::time::Duration;

use winddown_core::fixed::{Fate, Report, Status};

use super::jobs::{DRAIN, Jobs, PERSIST, Plan, ReportExt, SETTINGS, Said, Settings};
use super::jobs::{error_if, scripted, timed};
use crate::rig::{AT_ONCE, FOREVER, Rig, SETTLE_DEADLINE, WORK_DEADLINE, millis, secs};
use crate::{Failure, Verdict};

pub(super) async fn without_a_drain_no_queued_item_starts(rig: Rig) -> Verdict {
    split_twelve(&rig, (SETTINGS, Plan::AtOnce), secs(1), 2, (Status::Clean, secs(1))).await
}

pub(super) async fn a_drain_with_time_completes_every_item(rig: Rig) -> Verdict {
    split_twelve(&rig, (SETTINGS, Plan::DrainThen), secs(1), 12, (Status::Clean, secs(6))).await
}

pub(super) async fn a_drain_without_time_leaves_the_rest_to_the_policy(rig: Rig) -> Verdict {
    let pool = (SETTINGS.item_budget(secs(7)), Plan::DrainThen as _);
    split_twelve(&rig, pool, secs(7), 6, (Status::OverBudget, secs(21))).await
}

/// Checks for each fate of leftovers that of twelve items the first `completed` ran, and the rest met it.
async fn split_twelve(
    rig: &Rig,
    (settings, plan): (Settings, fn(Fate) -> Plan),
    each: Duration,
    completed: u64,
    ending: (Status, Duration),
) -> Verdict {
    for fate in [Fate::Abandoned, Fate::Persisted, Fate::HandedBack] {
        let jobs = Jobs::<2>::open(rig, settings, plan(fate)).await?;
        jobs.staff(timed(rig, move |_| each))?;
        jobs.load(0..12).await?;

        let report = jobs.stop().await?;
        check_eq!(report.ending(), ending);
        check_eq!(
            (report.ledger.completed, report.ledger.count(fate)),
            (completed, 12 - completed)
        );
        let (ran, left): (Vec<_>, Vec<_>) = (0..12).partition(|&item| item < completed);
        check_eq!(rig.started.sorted(), ran);
        rig.started.take();
        check_eq!([report.named(Fate::Abandoned), rig.sunk.take()].concat(), left);
    }
    Ok(())
}

pub(super) async fn abandoned_items_are_logged_by_key_with_the_reason(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::open(&rig, SETTINGS, Plan::AtOnce(Fate::Abandoned)).await?;
    jobs.staff(timed(&rig, |_| secs(1)))?;
    jobs.load(7..10).await?;
    check_eq!(
        jobs.stop().await?.to_string(),
        "stopped in 1.0s after the case: clean; 3 accepted, 1 completed, 2 abandoned; \
         abandoned: 8, 9 (the case says so)"
    );
    Ok(())
}

pub(super) async fn leftovers_do_not_wait_for_a_stuck_worker(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::open(&rig, SETTINGS, PERSIST).await?;
    jobs.staff(|_| pending())?;
    jobs.load(0..3).await?;

    let report = jobs.stop();
    rig.rest().await;
    check_eq!(rig.sunk.in_order(), [1, 2]);
    check_eq!(report.await?.ending(), (Status::InDoubt, WORK_DEADLINE));
    check_eq!(rig.sunk.in_order(), [1, 2]);
    Ok(())
}

pub(super) async fn a_sink_that_errs_leaves_its_item_unrecorded(rig: Rig) -> Verdict {
    let report = settle_three_with(&rig, |item| (AT_ONCE, error_if(item == 2))).await?;
    check_eq!(report.counts(), "4 accepted, 1 completed, 2 persisted, 1 unrecorded");
    check_eq!(report.ending(), (Status::Unrecorded, secs(1)));
    check_eq!(report.named(Fate::Unrecorded), [2]);
    Ok(())
}

pub(super) async fn a_sink_that_hangs_leaves_its_items_unrecorded_on_time(rig: Rig) -> Verdict {
    let sink = |item| (if item == 2 { FOREVER } else { AT_ONCE }, Ok(()));
    let report = settle_three_with(&rig, sink).await?;
    check_eq!((rig.sunk.in_order(), report.named(Fate::Unrecorded)), ([1].into(), [2, 3].into()));
    check_eq!(report.ending(), (Status::Unrecorded, SETTLE_DEADLINE));
    Ok(())
}

/// Stops a pool with item 0 running for a second, and items 1 to 3 for `sink`.
async fn settle_three_with(
    rig: &Rig,
    sink: fn(u64) -> (Duration, Said),
) -> Result<Report, Failure> {
    let jobs = Jobs::<1>::new(rig)?;
    let _run = jobs.begin_with(SETTINGS, PERSIST, scripted(rig, sink)).await?;
    jobs.staff(timed(rig, |_| secs(1)))?;
    jobs.load(0..4).await?;
    jobs.stop().await
}

pub(super) async fn an_item_handed_back_is_not_a_failure(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::open(&rig, SETTINGS, Plan::AtOnce(Fate::HandedBack)).await?;
    jobs.staff(timed(&rig, |_| secs(1)))?;
    jobs.load(0..3).await?;

    let report = jobs.stop().await?;
    check_eq!(report.counts(), "3 accepted, 1 completed, 2 handed_back");
    check_eq!(report.status, Status::Clean);
    Ok(())
}

pub(super) async fn a_process_that_wakes_late_records_before_it_cleans_up(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::new(&rig)?;
    let _run = jobs.begin_with(SETTINGS, DRAIN, timed(&rig, |_| millis(500))).await?;
    jobs.staff(|_| pending())?;
    jobs.load(0..3).await?;

    let report = jobs.stop();
    rig.rest().await;
    rig.burn(secs(27));
    check_eq!(report.await?.ending(), (Status::InDoubt, secs(28)));
    check_eq!(rig.sunk.in_order(), [1, 2]);
    Ok(())
}

pub(super) async fn a_store_time_ends_the_drain_in_time_to_store_the_rest(rig: Rig) -> Verdict {
    for (store_time, counts) in [
        (AT_ONCE, "60 accepted, 23 completed, 13 persisted, 24 unrecorded"),
        (millis(300), "60 accepted, 9 completed, 51 persisted"),
    ] {
        let jobs = Jobs::<1>::new(&rig)?;
        let settings = SETTINGS.item_budget(millis(990)).store_time(store_time);
        let _run = jobs.begin_with(settings, DRAIN, timed(&rig, |_| millis(290))).await?;
        jobs.staff(timed(&rig, |_| millis(990)))?;
        jobs.load(0..60).await?;

        let report = jobs.stop().await?;
        check_eq!(report.counts(), counts);
        check_eq!(rig.sunk.take().len() as u64, report.ledger.persisted);
    }
    Ok(())
}

pub(super) async fn a_brown_out_stores_the_queue_at_once_whatever_the_policy(rig: Rig) -> Verdict {
    let settings = SETTINGS.hold_up(millis(1600));
    for has_begun in [false, true] {
        let jobs = Jobs::<2>::open(&rig, settings, DRAIN).await?;
        jobs.staff(timed(&rig, |item| if item == 0 { secs(1) } else { FOREVER }))?;
        jobs.load(0..5).await?;
        if has_begun {
            jobs.trigger("going to sleep");
            rig.rest().await;
        }

        jobs.brown_out();
        rig.rest().await;
        check_eq!(rig.sunk.take(), [2, 3, 4]);
        let report = jobs.report().await?;
        check_eq!(report.counts(), "5 accepted, 1 completed, 3 persisted, 1 in_doubt");
        check_eq!(report.elapsed(), millis(1200));
    }
    Ok(())
}

pub(super) async fn failed_items_are_named_and_leave_room_for_those_that_are_lost(
    rig: Rig,
) -> Verdict {
    let jobs = Jobs::<1>::new(&rig)?;
    let _run = jobs.begin_with(SETTINGS, PERSIST, |_| ready(error_if(true))).await?;
    jobs.staff(scripted(&rig, |item| (if item < 20 { AT_ONCE } else { secs(1) }, error_if(true))))?;
    jobs.load(0..23).await?;

    let report = jobs.stop().await?;
    check_eq!(report.named(Fate::Failed), (0..8).collect::<Vec<_>>());
    check_eq!(report.named(Fate::Unrecorded), [21, 22]);
    check!(report.to_string().ends_with("failed: 0, 1, 2, 3, 4, 5, 6, 7 and 13 more"), "{report}");
    Ok(())
}

pub(super) async fn a_full_report_still_names_all_that_was_running(rig: Rig) -> Verdict {
    let jobs = Jobs::<2>::new(&rig)?;
    let _run = jobs.begin_with(SETTINGS, PERSIST, |_| ready(error_if(true))).await?;
    jobs.staff(|_| pending())?;
    jobs.load(0..42).await?;

    let report = jobs.stop().await?;
    check_eq!(report.counts(), "42 accepted, 2 in_doubt, 40 unrecorded");
    check_eq!(report.named(Fate::InDoubt), [0, 1]);
    check_eq!(report.named(Fate::Unrecorded), (4..18).collect::<Vec<_>>());
    check!(report.to_string().ends_with("16, 17 and 26 more"), "{report}");
    Ok(())
}
