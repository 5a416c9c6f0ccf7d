//! Taking items in a loop of your own.

use alloc::boxed::Box;
use core::fmt::Display;

use super::worker::{Taken, Worker};
use super::workers::Slot;
use crate::debug::opaque_debug;
use crate::job::Earlier;
use crate::sync::unwind::discard;
use crate::value::verdict::Verdict;

/// An item for a hand-written loop.
struct Owned<T>(T, Option<Box<Earlier>>);

impl<T> Taken<T> for Owned<T> {
    const MOST: usize = 1;

    fn from_slots(slots: &mut [Slot<T>]) -> Option<(Self, usize)> {
        slots.first_mut()?.take_item().map(|(item, earlier)| (Self(item, earlier), 1))
    }
}

impl<T> Worker<T> {
    /// The next item and the claim on it, or `None` when the worker should end. Cancel-safe.
    pub async fn next(&mut self) -> Option<(T, Claim<'_, T>)> {
        self.doubt_held_items("its claim was leaked".into());
        let Owned(item, earlier) = self.take().await?;
        Some((item, Claim { worker: self, earlier }))
    }
}

/// A worker's duty to say what became of its item. Dropping it leaves the item in doubt.
#[must_use = "call `complete` or `fail`, or the item is in doubt"]
pub struct Claim<'a, T> {
    worker: &'a mut Worker<T>,
    earlier: Option<Box<Earlier>>,
}

impl<T> Claim<'_, T> {
    /// Which attempt at the item this is, from 1. Only one that asked for a retry is counted.
    pub fn attempt(&self) -> u32 {
        Earlier::attempt(self.earlier.as_deref())
    }

    /// The progress that an earlier run saved, if this item is resuming.
    pub fn checkpoint(&self) -> Option<&[u8]> {
        self.earlier.as_ref()?.checkpoint.as_deref()
    }

    /// Records the item as completed.
    pub fn complete(self) {
        self.worker.finish_slot(0, Ok(()));
    }

    /// Records a plain error, which fails the item or [leaves it in doubt](crate::PoolBuilder::errors_in_doubt).
    /// The sink gets its key and the error. It is never retried, since the pool no longer has it.
    pub fn fail(self, error: impl Display) {
        self.worker.finish_slot(0, Err(error.into()));
    }

    /// Like [`fail`](Self::fail), and gives the item back for the sink or the journal.
    pub fn fail_with(self, item: T, error: impl Display) {
        self.give_back(item, error.into());
    }

    /// Records that the item may have had its effect. See [`Verdict::in_doubt`].
    pub fn in_doubt(self, cause: impl Display) {
        self.worker.finish_slot(0, Err(Verdict::in_doubt(cause)));
    }

    /// Gives the item back with a verdict: for a retry, for the policy, or for a sink.
    pub fn give_back(self, item: T, verdict: Verdict) {
        let Worker { pool, index, .. } = &*self.worker;
        discard(pool.with(|engine| engine.workers.slots(*index)[0].put_back(item)));
        self.worker.finish_slot(0, Err(verdict));
    }
}

impl<T> Drop for Claim<'_, T> {
    fn drop(&mut self) {
        self.worker.doubt_held_items("its claim was dropped".into());
    }
}

opaque_debug!(Claim<'a, T>);
