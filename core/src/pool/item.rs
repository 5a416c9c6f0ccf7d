//! The record of one item, from its admission to its fate.
//!
//! ```text
//!                        Starting
//!                          ^  v
//! Admitting -> Queued ---> Taken ---> Running -> (a fate) -> Recording
//!     |         ^  |                   | | |
//!     v         |  '--> HandedOver <---' | '-> Suspending -> Suspended
//!    Away ------'                        |
//!     ^------------------ Leaving <------'
//! ```
//!
//! An item has its fate at once, and a [stub](Ticket::stub) of its ticket is then `Recording` or
//! `Releasing` until the store or a sink has heard. With no store an item begins as `Queued`, is
//! never `Starting`, and is `Queued` again for a retry.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use super::step_details::StepDetails;
use crate::pure::ledger::Fate;
use crate::pure::pool::attempt::{History, Suspension};
use crate::pure::time::Instant;
use crate::store::contract::ItemId;
use crate::sync::reply::Reply;
use crate::sync::unwind::catch;
use crate::value::key::Key;

/// Where an item stands, which also says who has its ticket.
#[derive(Clone, Copy, PartialEq, Eq)]
// A narrower one makes each copy of a ticket unaligned, which stalls the processor.
#[repr(usize)]
pub(super) enum Life {
    // The queue.
    Queued,

    // A worker's slot.
    /// No handler has seen it yet.
    Taken,
    /// The same, while the store has yet to confirm its start.
    Starting,
    Running,
    Suspending,
    Suspended,

    // The outbox, until a store or a sink answers.
    /// The answer decides whether it is accepted.
    Admitting,
    /// It is on its way to wait in the store for a retry.
    Leaving,
    /// It will not start in this run. The answer decides its fate.
    HandedOver,
    /// It has its fate, which stands whatever the answer.
    Recording,
    /// It is safe in the store, and other replicas cannot take it until this lands.
    Releasing,

    // The link.
    /// It waits in the store, which will offer it when it can run.
    Away,
}

/// An item that has not started, with its ticket.
pub(super) struct Entry<T> {
    pub(super) item: T,
    pub(super) ticket: Ticket,
}

/// An item's claim to a fate. Recording one consumes it, so an item gets only one.
pub(super) struct Ticket {
    /// Its place in the order of arrival.
    pub(super) number: u64,
    pub(super) key: Key,
    pub(super) life: Life,
    /// Boxed, so that a plain item is small and allocates nothing.
    pub(super) details: Option<Box<Details>>,
}

/// How to read a key from its item, if tickets hold only their numbers until a key is needed.
pub(super) struct LateKey<T>(pub(super) Option<fn(&T) -> &str>);

impl<T> LateKey<T> {
    pub(super) fn read(&self, item: Option<&T>) -> Option<Key> {
        let (key, item) = self.0.zip(item)?;
        catch(|| key(item).into()).ok()
    }

    pub(super) fn fill_in(&self, ticket: &mut Ticket, item: Option<&T>) {
        if let Some(key) = self.read(item) {
            ticket.key = key;
        }
    }
}

#[derive(Default)]
pub(super) struct Details {
    pub(super) receipt: Option<Reply<Fate>>,
    pub(super) lane: Option<Key>,
    /// It may not start before then.
    pub(super) due: Option<Instant>,
    /// Earlier attempts that asked for another.
    pub(super) retries: u32,
    /// Whether a downstream pool refused a result while this attempt ran.
    pub(super) result_refused: bool,
    pub(super) checkpoint: Option<Vec<u8>>,
    pub(super) row: Option<Row>,
    /// The item as text, until its admission is written to a store that keeps text.
    pub(super) json: Option<String>,
    /// Whether it may be what crashed the process.
    pub(super) is_suspect: bool,
    #[cfg(feature = "std")]
    pub(super) trace: Option<Box<Trace>>,
    /// When its attempt must have ended, as its record says.
    #[cfg(feature = "std")]
    pub(super) ends_by: Option<Instant>,
    pub(super) steps: StepDetails,
}

#[cfg(feature = "std")]
impl Details {
    /// Whether they hold no more than a due time and a count of retries.
    pub(super) fn is_only_a_retry(&self) -> bool {
        matches!(
            self,
            Self { receipt: None, lane: None, checkpoint: None, row: None, trace: None, .. }
        )
    }
}

/// What spans and metrics need to know of an item.
#[cfg(feature = "std")]
#[derive(Clone)]
pub(super) struct Trace {
    pub(super) since: Instant,
    /// Closing a span runs user code, so the last hold on it must not end under the lock.
    #[cfg(feature = "tracing")]
    pub(super) sender: Option<alloc::sync::Arc<tracing::Span>>,
}

#[cfg(feature = "std")]
impl Trace {
    pub(super) fn since(since: Instant) -> Self {
        Self {
            since,
            #[cfg(feature = "tracing")]
            sender: None,
        }
    }
}

/// An item's place in a store.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) id: ItemId,
    /// The term of the lease in which the pool came to hold it.
    pub(super) term: u64,
    /// False while the write that would add it has not been confirmed.
    pub(super) is_stored: bool,
}

impl Ticket {
    /// Stands for this item in the outbox, where a write about it is `Recording` or `Releasing`.
    pub(super) fn stub(&self, life: Life) -> Self {
        Self { number: self.number, key: self.key.clone(), life, details: None }
    }

    pub(super) fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    pub(super) fn lane(&self) -> Option<&Key> {
        self.details.as_ref()?.lane.as_ref()
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.details.as_ref()?.due
    }

    pub(super) fn retries(&self) -> u32 {
        self.details.as_ref().map_or(0, |details| details.retries)
    }

    pub(super) fn history(&self) -> History {
        History {
            retries: self.retries(),
            suspension: match self.life {
                Life::Suspending => Suspension::Committing,
                Life::Suspended => Suspension::Stored,
                _ => Suspension::None,
            },
            result_refused: self.details.as_ref().is_some_and(|details| details.result_refused),
        }
    }

    pub(super) fn has_receipt(&self) -> bool {
        self.details.as_ref().is_some_and(|details| details.receipt.is_some())
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.details.as_ref().is_some_and(|details| details.is_suspect)
    }

    pub(super) fn row(&self) -> Option<Row> {
        self.details.as_ref()?.row
    }

    /// Whether a store is known to have it.
    pub(super) fn is_stored(&self) -> bool {
        self.row().is_some_and(|row| row.is_stored)
    }
}
