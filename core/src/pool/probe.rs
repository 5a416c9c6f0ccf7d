//! Spans and metrics for single items. Only a pool that has one of them on runs any of this.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::item::{Ticket, Trace};
#[cfg(feature = "metrics")]
use crate::observe::metrics::Timers;
use crate::pure::time::Instant;
use crate::sequence::control::Settings;
use crate::sync::unwind::catch;
use crate::value::key::Key;
use crate::value::text::Text;

/// The part that runs user code, and so is outside the pool's lock.
pub(super) struct Probe {
    #[cfg(feature = "tracing")]
    has_spans: bool,
    #[cfg(feature = "metrics")]
    timers: Option<Timers>,
}

/// An item that a worker has taken.
#[cfg_attr(
    not(all(feature = "tracing", feature = "metrics")),
    allow(dead_code, reason = "each reads some")
)]
pub(super) struct Item {
    key: Key,
    attempt: u32,
    trace: Trace,
}

/// A worker's attempt at an item or a batch.
#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "it also keeps spans open"))]
pub(super) struct Attempt {
    began: Instant,
    items: Vec<Item>,
    #[cfg(feature = "tracing")]
    span: Option<tracing::Span>,
}

#[cfg_attr(
    not(all(feature = "tracing", feature = "metrics")),
    allow(unused, reason = "each reads some")
)]
impl Probe {
    pub(super) fn new(pool: &Text, settings: &Settings) -> Option<Self> {
        if !settings.traces_items() {
            return None;
        }
        Some(Self {
            #[cfg(feature = "tracing")]
            has_spans: settings.has_spans,
            #[cfg(feature = "metrics")]
            timers: settings.metrics_interval.map(|_| Timers::new(pool)),
        })
    }

    /// Call it in the sender's span.
    pub(super) fn trace(&self, since: Instant) -> Trace {
        Trace {
            since,
            #[cfg(feature = "tracing")]
            sender: self.has_spans.then(|| tracing::Span::current().into()),
        }
    }

    /// A recorder or a subscriber that panics costs the item only its figures.
    #[cold]
    pub(super) fn begin(
        &self,
        pool: &Text,
        items: Vec<Item>,
        began: Instant,
    ) -> Option<Box<Attempt>> {
        let begin = || {
            #[cfg(feature = "metrics")]
            if let Some(timers) = &self.timers {
                let first_attempts = items.iter().filter(|item| item.attempt == 1);
                first_attempts.for_each(|item| {
                    timers.waiting.record(began.saturating_since(item.trace.since))
                });
            }
            Box::new(Attempt {
                began,
                #[cfg(feature = "tracing")]
                span: self.has_spans.then(|| span(pool, &items)),
                items,
            })
        };
        catch(begin).ok()
    }

    #[cold]
    pub(super) fn end(&self, attempt: Attempt, now: Instant) {
        let _ = catch(|| {
            #[cfg(feature = "metrics")]
            if let Some(timers) = &self.timers {
                timers
                    .working
                    .record_many(now.saturating_since(attempt.began), attempt.items.len());
            }
            drop(attempt);
        });
    }
}

impl Attempt {
    pub(super) fn items<'a>(tickets: impl Iterator<Item = &'a Ticket>) -> Vec<Item> {
        let item = |ticket: &Ticket| {
            let (key, attempt) = (ticket.key.clone(), ticket.retries().saturating_add(1));
            Some(Item { key, attempt, trace: ticket.details.as_ref()?.trace.as_deref()?.clone() })
        };
        tickets.filter_map(item).collect()
    }

    #[cfg(feature = "tracing")]
    pub(super) fn take_span(&mut self) -> Option<tracing::Span> {
        self.span.take()
    }
}

#[cfg(feature = "tracing")]
fn span(pool: &Text, items: &[Item]) -> tracing::Span {
    let span = match items {
        [Item { key, attempt, .. }] => {
            tracing::info_span!(target: "winddown", parent: None, "job", %pool, %key, attempt)
        }
        _ => {
            tracing::info_span!(target: "winddown", parent: None, "job", %pool, items = items.len())
        }
    };
    for sender in items.iter().filter_map(|item| item.trace.sender.as_deref()) {
        span.follows_from(sender);
    }
    span
}

/// The part under the pool's lock: the traces of the items that have no fate yet.
#[derive(Default)]
pub(super) struct Traces {
    /// When each was accepted, and its number.
    open: BTreeSet<(Instant, u64)>,
    /// Those that are the last to hold their senders' spans.
    /// They are to be dropped outside the lock, and not by the driver.
    pub(super) spent: Vec<Trace>,
}

impl Traces {
    #[inline]
    pub(super) fn begin(&mut self, ticket: &Ticket) {
        if let Some(trace) = ticket.details.as_ref().and_then(|details| details.trace.as_ref()) {
            self.open.insert((trace.since, ticket.number));
        }
    }

    /// `ticket` has taken over the trace of the one with `number`.
    pub(super) fn renumber(&mut self, ticket: &Ticket, number: u64) {
        if let Some(trace) = ticket.details.as_ref().and_then(|details| details.trace.as_ref()) {
            self.open.remove(&(trace.since, number));
        }
        self.begin(ticket);
    }

    pub(super) fn end(&mut self, trace: Option<Box<Trace>>, number: u64) {
        let Some(trace) = trace else { return };
        self.open.remove(&(trace.since, number));
        #[cfg(feature = "tracing")]
        if let Some(sender) = trace.sender.and_then(alloc::sync::Arc::into_inner) {
            self.spent.push(Trace { since: trace.since, sender: Some(sender.into()) });
        }
    }

    pub(super) fn oldest(&self) -> Option<Instant> {
        self.open.first().map(|&(since, _)| since)
    }
}
