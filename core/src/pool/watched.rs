//! An attempt that has a span, metrics or a [time limit](time_limit).

use super::probe::Attempt;
use super::time_limit;
use super::worker::Worker;

impl<T> Worker<T> {
    pub(super) fn begin_probe(&mut self) {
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
            true => time_limit::run(&self.pool, self.index, attempt).await,
            false => Some(attempt.await),
        }
    }

    pub(super) fn end_probe(&mut self) {
        if let Some(probe) = &self.pool.probe
            && let Some(attempt) = self.attempt.take()
        {
            probe.end(*attempt, self.pool.control.now());
        }
    }
}
