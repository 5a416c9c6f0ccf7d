//! What takes several tasks to check of a clock. The rest is in [`duties`](crate::clock::duties).

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::pending;

use winddown_core::{Clock, Deadline, Instant};

use crate::Verdict;
use crate::rig::{Host, RuntimeExt, millis, poll_once};

pub(crate) async fn clones_of_the_clock_share_one_epoch(host: Host) -> Verdict {
    host.sleep(millis(20)).await;
    let before = host.now();
    let clone = host.duplicate();
    let reading = host.launch(async move { clone.now() })?.recv().await;
    let between = before..=host.now();
    check!(
        reading.is_some_and(|reading| between.contains(&reading)),
        "a clone in another task read {reading:?}, which is outside {between:?}"
    );
    Ok(())
}

pub(crate) async fn many_tasks_can_sleep_at_once(host: Host) -> Verdict {
    let mut sleepers = Vec::new();
    for sleeper in 0..8 {
        let clock = host.clone();
        sleepers.push(host.launch(async move {
            let due = clock.now().saturating_add(millis(30 - 3 * sleeper));
            let earlier = clock.now().saturating_add(millis(2));
            let mut kept = clock.sleep_until(due);
            let ended = poll_once(&mut kept).await.is_ready();
            for instant in [earlier, due, Instant::MAX] {
                let _ = poll_once(clock.sleep_until(instant)).await;
            }
            if !ended {
                kept.await;
            }
            clock.now() >= due
        })?);
    }
    for on_time in sleepers {
        check_eq!(on_time.recv().await, Some(true));
    }
    Ok(())
}

/// It holds even if the clock's own sleeps keep their first waker.
pub(crate) async fn a_deadline_wakes_the_task_that_polled_it_last(host: Host) -> Verdict {
    let (deadline, clock) = (Deadline::after(host.now(), millis(20)), host.clone());
    let mut wait = Box::pin(async move { deadline.bound(&clock, pending::<()>()).await });
    if poll_once(&mut wait).await.is_pending() {
        check_eq!(host.launch(wait)?.recv().await, Some(None));
    }
    check!(deadline.has_passed(host.now()));
    Ok(())
}
