//! Workers that park, fail, panic, stick and are dropped.

use alloc::boxed::Box;
use core::future::{pending, ready};

use winddown_core::fixed::{Fate, SendError, Status, Verdict as Says};

use super::jobs::{DRAIN, Jobs, Plan, ReportExt, SETTINGS, error_if, scripted, timed};
use crate::Verdict;
use crate::rig::{
    AT_ONCE, FOREVER, HOUR, Rig, RuntimeExt, WORK_DEADLINE, first_takes, planned_panic, poll_once,
    secs,
};

pub(super) async fn a_close_between_the_flag_check_and_the_wait_is_seen(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::open(&rig, SETTINGS, DRAIN).await?;
    check_eq!(jobs.time_left(), None);
    let triggered = jobs.triggered();

    // The whole stop is over, and another run has begun, before the wait does.
    check_eq!(jobs.stop().await?.ending(), (Status::Clean, AT_ONCE));
    jobs.begin(SETTINGS, DRAIN).await?;
    triggered.await;
    check!(poll_once(Box::pin(jobs.triggered())).await.is_pending());
    Ok(())
}

pub(super) async fn a_worker_that_stops_waiting_passes_its_wake_up_on(rig: Rig) -> Verdict {
    let jobs = Jobs::<2>::open(&rig, SETTINGS, DRAIN).await?;
    let mut first = Box::pin(jobs.work(async |_| ()));
    check!(poll_once(&mut first).await.is_pending());
    let _other = jobs.hire(timed(&rig, |_| AT_ONCE))?;
    rig.rest().await;

    check_eq!(jobs.try_send(0), Ok(()));
    drop(first);
    rig.rest().await;
    check_eq!(rig.started.in_order(), [0]);
    Ok(())
}

pub(super) async fn when_every_worker_dies_the_queue_goes_to_the_policy(rig: Rig) -> Verdict {
    let jobs = Jobs::<2, 2>::open(&rig, SETTINGS, DRAIN).await?;
    let mut workers = [(); 2].map(|()| Box::pin(jobs.work(async |_| ())));
    for worker in &mut workers {
        check!(poll_once(worker).await.is_pending());
    }
    jobs.load(0..2).await?;
    let pool = jobs.share();
    let parked = rig.launch(async move { pool.send(2).await })?;
    rig.rest().await;

    drop(workers);
    check_eq!(jobs.try_send(3), Err(SendError::Closed(3)));
    check_eq!(parked.recv().await, Some(Err(SendError::Closed(2))));
    let report = jobs.report().await?;
    check_eq!(report.reason, "the last worker was dropped");
    check_eq!(report.ending(), (Status::Crashed, AT_ONCE));
    check_eq!(report.counts(), "2 accepted, 2 persisted");
    check_eq!(rig.sunk.in_order(), [0, 1]);
    Ok(())
}

pub(super) async fn nobody_waits_for_loops_that_returned_or_panicked(rig: Rig) -> Verdict {
    let jobs = Jobs::<2>::open(&rig, SETTINGS, DRAIN).await?;
    let pool = jobs.share();
    let _doomed = jobs.hire(move |_| {
        let pool = pool.clone();
        async move {
            pool.triggered().await;
            planned_panic();
            Ok(())
        }
    })?;
    lose_the_worker_of_item_0(&rig, &jobs, ()).await
}

pub(super) async fn a_dropped_claim_leaves_its_item_in_doubt(rig: Rig) -> Verdict {
    let jobs = Jobs::<2>::open(&rig, SETTINGS, DRAIN).await?;
    lose_the_worker_of_item_0(&rig, &jobs, jobs.hire(|_| pending())?).await
}

/// The pool's one worker takes item 0, and another joins it. `held` is dropped at the trigger.
async fn lose_the_worker_of_item_0(rig: &Rig, jobs: &Jobs<2>, held: impl Sized) -> Verdict {
    jobs.load(0..1).await?;
    let _other = jobs.hire(timed(rig, |_| secs(1)))?;
    jobs.load(1..5).await?;

    let report = jobs.stop();
    drop(held);
    let report = report.await?;
    check_eq!(report.counts(), "5 accepted, 4 completed, 1 in_doubt");
    check_eq!(report.ending(), (Status::InDoubt, secs(4)));
    check_eq!(report.named(Fate::InDoubt), [0]);
    Ok(())
}

pub(super) async fn one_item_fails_and_another_is_stuck_during_the_drain(rig: Rig) -> Verdict {
    let jobs = Jobs::<2>::open(&rig, SETTINGS, DRAIN).await?;
    jobs.staff(scripted(&rig, |item| (first_takes(FOREVER, secs(1))(item), error_if(item == 2))))?;
    jobs.load(0..5).await?;

    let report = jobs.stop().await?;
    check_eq!(report.counts(), "5 accepted, 3 completed, 1 failed, 1 in_doubt");
    check_eq!(report.named(Fate::InDoubt), [0]);
    check_eq!(report.ending(), (Status::InDoubt, WORK_DEADLINE));
    Ok(())
}

pub(super) async fn a_stuck_item_that_ends_before_the_seal_is_completed(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::new(&rig)?;
    let _run = jobs.begin_with(SETTINGS, DRAIN, timed(&rig, |_| secs(2))).await?;
    jobs.staff(timed(&rig, |_| WORK_DEADLINE + secs(1)))?;
    jobs.load(0..2).await?;

    let report = jobs.stop().await?;
    check_eq!(report.counts(), "2 accepted, 1 completed, 1 persisted");
    check_eq!(report.ending(), (Status::OverBudget, WORK_DEADLINE + secs(2)));
    Ok(())
}

pub(super) async fn a_stuck_item_in_an_idempotent_pool_leaves_the_stop_clean(rig: Rig) -> Verdict {
    stop_with_a_stuck_idempotent_item(&rig, Fate::HandedBack, Status::Clean).await
}

pub(super) async fn an_idempotent_item_that_nothing_will_replay_leaves_the_stop_in_doubt(
    rig: Rig,
) -> Verdict {
    stop_with_a_stuck_idempotent_item(&rig, Fate::Persisted, Status::InDoubt).await?;
    stop_with_a_stuck_idempotent_item(&rig, Fate::Abandoned, Status::InDoubt).await
}

async fn stop_with_a_stuck_idempotent_item(rig: &Rig, leftovers: Fate, status: Status) -> Verdict {
    let jobs = Jobs::<1>::open(rig, SETTINGS.idempotent(true), Plan::DrainThen(leftovers)).await?;
    jobs.staff(|_| pending())?;
    jobs.load(0..1).await?;

    let report = jobs.stop().await?;
    check_eq!(report.ending(), (status, WORK_DEADLINE));
    check_eq!(report.named(Fate::InDoubt), [0]);
    check!(rig.sunk.in_order().is_empty());
    Ok(())
}

pub(super) async fn a_worker_that_finishes_after_the_report_changes_nothing(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::open(&rig, SETTINGS, DRAIN).await?;
    jobs.staff(timed(&rig, first_takes(HOUR, AT_ONCE)))?;
    jobs.load(0..2).await?;
    check_eq!(jobs.stop().await?.counts(), "2 accepted, 1 persisted, 1 in_doubt");

    // It finishes during the next run, and then serves that.
    jobs.begin(SETTINGS, DRAIN).await?;
    jobs.load(2..3).await?;
    check_eq!(rig.started.in_order(), [0]);
    rig.pass(HOUR).await;
    check_eq!(jobs.stop().await?.counts(), "1 accepted, 1 completed");
    check_eq!(rig.started.in_order(), [0, 2]);
    Ok(())
}

pub(super) async fn a_failure_before_the_trigger_leaves_the_stop_clean(rig: Rig) -> Verdict {
    let jobs = Jobs::<1>::open(&rig, SETTINGS, Plan::AtOnce(Fate::Abandoned)).await?;
    jobs.staff(|item| ready(Err(if item == 0 { Says::failed(()) } else { Says::in_doubt(()) })))?;
    jobs.load(0..2).await?;

    let report = jobs.stop().await?;
    check_eq!(report.counts(), "2 accepted, 1 failed, 1 in_doubt");
    check_eq!(report.ending(), (Status::Clean, AT_ONCE));
    Ok(())
}

pub(super) async fn workers_that_are_never_used_are_not_waited_for(rig: Rig) -> Verdict {
    let jobs = Jobs::<2>::open(&rig, SETTINGS, DRAIN).await?;
    let _only = jobs.hire(timed(&rig, |_| secs(1)))?;
    jobs.load(0..3).await?;

    let report = jobs.stop().await?;
    check_eq!(report.counts(), "3 accepted, 3 completed");
    check_eq!(report.ending(), (Status::Clean, secs(3)));
    Ok(())
}
