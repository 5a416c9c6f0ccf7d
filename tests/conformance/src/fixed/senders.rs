//! Admission, and what a sender is told.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::ready;

use winddown_core::fixed::{Budget, Fate, SendError, Status};

use super::jobs::{DRAIN, Jobs, Plan, ReportExt, SETTINGS, timed, within};
use crate::Verdict;
use crate::rig::{AT_ONCE, GRACE, Log, Rig, RuntimeExt, poll_once, secs};

pub(super) async fn a_send_that_races_the_close_is_refused_or_counted_once(rig: Rig) -> Verdict {
    for last_straw in 0..12 {
        let jobs = Jobs::<2, 2>::open(&rig, SETTINGS, Plan::AtOnce(Fate::HandedBack)).await?;
        let (pool, started, accepted) = (jobs.share(), rig.started.clone(), Log::default());
        jobs.staff(move |_| {
            if started.with(|started| started.len()) > last_straw {
                pool.trigger("enough");
            }
            ready(Ok(()))
        })?;
        let mut senders = Vec::new();
        for first in 0..3 {
            let (pool, accepted) = (jobs.share(), accepted.clone());
            senders.push(rig.launch(async move {
                let mut item = first;
                loop {
                    match pool.send(item).await {
                        Ok(()) => accepted.push(item),
                        Err(refusal) => return refusal == SendError::Closed(item),
                    }
                    item += 3;
                }
            })?);
        }

        let report = jobs.report().await?;
        for got_its_item_back in senders {
            check_eq!(got_its_item_back.recv().await, Some(true));
        }
        let mut seen = [rig.started.take(), rig.sunk.take()].concat();
        seen.sort_unstable();
        check_eq!(seen, accepted.sorted());
        check_eq!((report.status, report.ledger.accepted), (Status::Clean, seen.len() as u64));
    }
    Ok(())
}

pub(super) async fn parked_senders_wake_with_their_own_items(rig: Rig) -> Verdict {
    let jobs = Jobs::<1, 1>::open(&rig, SETTINGS, DRAIN).await?;
    jobs.staff(timed(&rig, |_| secs(1)))?;
    jobs.load(0..2).await?;
    let mut parked = Vec::new();
    for item in 2..6 {
        let pool = jobs.share();
        parked.push((item, rig.launch(async move { pool.send(item).await })?));
    }
    rig.rest().await;

    let report = jobs.stop();
    rig.rest().await;
    for (item, sender) in parked {
        check_eq!(sender.try_recv(), Ok(Err(SendError::Closed(item))));
    }
    // The drain has made room by now.
    rig.pass(secs(1)).await;
    check_eq!(jobs.try_send(6), Err(SendError::Closed(6)));
    check_eq!(report.await?.counts(), "2 accepted, 2 completed");
    Ok(())
}

pub(super) async fn a_dropped_send_is_not_counted_and_wakes_the_next(rig: Rig) -> Verdict {
    let jobs = Jobs::<1, 1>::open(&rig, SETTINGS, DRAIN).await?;
    jobs.staff(timed(&rig, |_| secs(1)))?;
    jobs.load(0..2).await?;
    let mut first = Box::pin(jobs.send(2));
    check!(poll_once(&mut first).await.is_pending());
    let pool = jobs.share();
    let second = rig.launch(async move { pool.send(3).await })?;

    rig.pass(secs(1)).await;
    drop(first);
    rig.rest().await;
    check_eq!(second.try_recv(), Ok(Ok(())));
    check_eq!(jobs.stop().await?.counts(), "3 accepted, 3 completed");
    check_eq!(rig.started.in_order(), [0, 1, 3]);
    Ok(())
}

pub(super) async fn nothing_is_refused_during_the_readiness_delay(rig: Rig) -> Verdict {
    let settings = within(Budget::new(GRACE).readiness_delay(secs(5)));
    let jobs = Jobs::<1>::open(&rig, settings, Plan::AtOnce(Fate::Abandoned)).await?;
    jobs.staff(timed(&rig, |_| AT_ONCE))?;

    let report = jobs.stop();
    for item in 0..5 {
        check_eq!(jobs.try_send(item), Ok(()));
        rig.sleep(secs(1)).await;
    }
    check_eq!(jobs.try_send(5), Err(SendError::Closed(5)));

    let report = report.await?;
    check_eq!(report.counts(), "5 accepted, 5 completed");
    check_eq!(report.ending(), (Status::Clean, secs(5)));
    Ok(())
}

/// Each leaves its waker behind, and there are more of them than the pool has room for.
pub(super) async fn senders_that_stopped_waiting_do_not_keep_others_out(rig: Rig) -> Verdict {
    let jobs = Jobs::<1, 1>::open(&rig, SETTINGS, DRAIN).await?;
    jobs.staff(timed(&rig, |_| secs(1)))?;
    jobs.load(0..2).await?;
    for _ in 0..24 {
        let pool = jobs.share();
        let quitter = async move { poll_once(Box::pin(pool.send(9))).await.is_pending() };
        check_eq!(rig.launch(quitter)?.recv().await, Some(true));
        rig.rest().await;
    }

    jobs.load(2..3).await?;
    check_eq!(jobs.stop().await?.counts(), "3 accepted, 3 completed");
    check_eq!(rig.started.in_order(), [0, 1, 2]);
    Ok(())
}

pub(super) async fn the_queues_length_and_the_refusals_can_be_read(rig: Rig) -> Verdict {
    let jobs = Jobs::<1, 2>::new(&rig)?;
    check_eq!(jobs.try_send(0), Err(SendError::Closed(0)));
    jobs.begin(SETTINGS, DRAIN).await?;
    jobs.load(0..2).await?;
    check_eq!(jobs.try_send(2), Err(SendError::Full(2)));
    check_eq!((jobs.queued(), jobs.refused()), (2, 2));

    // A send that only waits for room is not refused.
    jobs.staff(timed(&rig, |_| secs(1)))?;
    jobs.load(2..5).await?;
    check_eq!((jobs.queued(), jobs.refused()), (2, 2));

    check_eq!(jobs.stop().await?.counts(), "5 accepted, 5 completed");
    check_eq!(jobs.send(5).await, Err(SendError::Closed(5)));
    check_eq!((jobs.queued(), jobs.refused()), (0, 3));
    Ok(())
}
