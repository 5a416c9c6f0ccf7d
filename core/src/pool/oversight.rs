//! What goes on around an attempt, in a pool that asks for it: a span, metrics and a time limit.

use core::future::{Future, poll_fn};
use core::pin::pin;
use core::task::Poll;

use super::probe::Attempt;
use super::shell::Shell;
use super::worker::Worker;

impl<T> Worker<T> {
    pub(super) fn begin_attempt(&mut self) {
        let Self { pool, index, .. } = &*self;
        let Some(probe) = &pool.probe else { return };
        let items = pool.read(|engine| Attempt::items(engine.workers.tickets(*index)));
        self.attempt = probe.begin(&pool.name, items, pool.control.now());
    }

    /// Runs `attempt` in its span. Gives `None`, having dropped it, if it runs out of time.
    pub(super) async fn watch_over<F: Future>(&mut self, attempt: F) -> Option<F::Output> {
        #[cfg(feature = "tracing")]
        let attempt = {
            let span = self.attempt.as_mut().and_then(|attempt| attempt.take_span());
            tracing::Instrument::instrument(attempt, span.unwrap_or_else(tracing::Span::none))
        };
        match self.pool.is_timed {
            true => in_time(&self.pool, self.index, attempt).await,
            false => Some(attempt.await),
        }
    }

    pub(super) fn end_attempt(&mut self) {
        if let Some(probe) = &self.pool.probe
            && let Some(attempt) = self.attempt.take()
        {
            probe.end(*attempt, self.pool.control.now());
        }
    }
}

/// Gives `None`, having dropped `attempt`, once that may not run: it has passed its timeout, or the
/// grace period of the whole process. Others may then conclude that it never had its effect.
async fn in_time<T, F: Future>(pool: &Shell<T>, worker: usize, attempt: F) -> Option<F::Output> {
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
