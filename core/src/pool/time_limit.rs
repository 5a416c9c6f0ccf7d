//! Running an attempt until its time is up.

use core::future::{Future, poll_fn};
use core::pin::pin;
use core::task::Poll;

use super::shell::Shell;

/// Gives `None`, having dropped `attempt`, once that may not run: it has passed its timeout, or the
/// grace period of the whole process. Others may then conclude that it never had its effect.
pub(super) async fn run<T, F: Future>(
    pool: &Shell<T>,
    worker: usize,
    attempt: F,
) -> Option<F::Output> {
    let (until, control) = (pool.with(|engine| engine.begin_limit(worker)), &*pool.control);
    // It is dropped after the attempt, even in a panic.
    let _limited = Limited(pool, worker);
    let (mut attempt, mut timer) =
        (pin!(attempt), until.instant().map(|at| control.executor.sleep(at)));
    poll_fn(|cx| {
        // The clock decides, since a process that was frozen may wake before its timers do.
        let is_over =
            control.root().timing().is_some_and(|(schedule, now)| schedule.end().has_passed(now));
        if is_over || until.has_passed(control.now()) {
            return Poll::Ready(None);
        }
        match attempt.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => {
                timer.as_mut().map_or(Poll::Pending, |it| it.as_mut().poll(cx).map(|()| None))
            }
        }
    })
    .await
}

struct Limited<'a, T>(&'a Shell<T>, usize);

impl<T> Drop for Limited<'_, T> {
    fn drop(&mut self) {
        self.0.with(|engine| engine.end_limit(self.1));
    }
}
