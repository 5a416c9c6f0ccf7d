//! A write on its way to a store, with what it owns.

use alloc::string::String;
use core::time::Duration;

use super::contract::{ItemId, Update, Write};
use crate::job::{JobId, Lent};
use crate::sync::LeanArc;
use crate::sync::reply::Reply;
use crate::value::error::SendError;
use crate::value::key::Key;
use crate::value::text::Text;

/// The answer to a send that waits for the store.
pub(crate) type Admitted<T> = Result<(), SendError<T>>;

pub(crate) struct Outgoing<T> {
    /// Unique to it. The pool's outbox has its ticket under this id, if it has one.
    pub(crate) serial: u64,
    pub(crate) awaiter: Awaiter<T>,
    pub(crate) id: ItemId,
    pub(crate) update: Update,
    pub(crate) key: Key,
    pub(crate) lane: Option<Key>,
    pub(crate) retries: u32,
    pub(crate) term: u64,
    pub(crate) is_new: bool,
    /// The item, if the store may not have it and no sender is waiting to hear that.
    pub(crate) lent: Option<LeanArc<Lent<T>>>,
    pub(crate) encoding: Encoding,
    pub(crate) delay: Duration,
    pub(crate) value: Option<String>,
}

/// Who waits for the answer to a write.
pub(crate) enum Awaiter<T> {
    /// It gets its item back if that is not accepted.
    Sender(T, Reply<Admitted<T>>),
    /// This job is to start.
    Worker(JobId),
    /// This job is saving its progress.
    Handler(JobId),
    /// An inquiry about a transaction, or a withdrawal.
    #[cfg_attr(not(feature = "json"), allow(dead_code, reason = "both need JSON"))]
    Query,
    /// Nobody before the end of the pool.
    Seal,
}

/// How far a store that keeps text has come with an item.
#[cfg_attr(not(feature = "json"), allow(dead_code, reason = "JSON is the only encoding"))]
pub(crate) enum Encoding {
    NotBegun,
    Done(String),
    Failed(Text),
    /// It is taking too long, so the write is left out of this request.
    Slow,
}

impl<T> Outgoing<T> {
    pub(crate) fn item(&self) -> Option<&T> {
        match &self.awaiter {
            Awaiter::Sender(item, _) => Some(item),
            _ => self.lent.as_ref()?.item.as_ref(),
        }
    }

    pub(crate) fn holds_up_a_worker(&self) -> bool {
        matches!(self.awaiter, Awaiter::Worker(_) | Awaiter::Handler(_))
    }

    /// That an item went wrong is worth storing, even under its key alone.
    pub(crate) fn needs_payload(&self) -> bool {
        !matches!(self.update, Update::Fail(_) | Update::Doubt(_))
    }

    pub(crate) fn as_write<'a, P>(&'a self, payload: Option<&'a P>) -> Write<'a, P> {
        let Self { id, ref update, ref key, ref lane, retries, term, is_new, delay, .. } = *self;
        let (lane, value) = (lane.as_ref(), self.value.as_deref());
        Write { id, update, key, lane, retries, term, is_new, payload, delay, value }
    }
}

impl Encoding {
    pub(crate) const SLOW: &str = "the item's Serialize did not return in time";
}
