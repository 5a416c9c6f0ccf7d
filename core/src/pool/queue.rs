//! The items that have not started, and which of them starts next.
//!
//! An item is *ready*, or it waits: for its due time, behind its lane's head, or for the policy to
//! take it. Ready items start in the order that they became ready. A store keeps lanes and due
//! times for its pool, whose queue then holds little but ready items.

pub(super) mod lanes;
mod leftovers;
pub(super) mod not_due;

use alloc::boxed::Box;
use alloc::collections::VecDeque;

use self::lanes::Lanes;
use self::not_due::NotDue;
use super::item::Entry;
use crate::pure::time::{Deadline, Instant};
use crate::value::key::Key;

/// The most items that are settled under one hold of the lock. A server's driver must keep its
/// deadlines, and firmware has its interrupts masked meanwhile.
pub(super) const STEP: usize = if cfg!(feature = "std") { 16_384 } else { 4 };

/// What is still waited for. Each step makes leftovers of more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Awaiting {
    All,
    /// The pool is closed, so a blocked lane is given up.
    Retries,
    /// Shutdown has closed admission, and does not wait out a backoff.
    ReadyItems,
}

pub(super) struct Queue<T> {
    ready: VecDeque<Entry<T>>,
    /// New items that a store's older ones go ahead of, until they are [let in](Self::let_in).
    behind: VecDeque<Entry<T>>,
    not_due: NotDue<T>,
    lanes: Option<Box<dyn Lanes<T>>>,
    /// Items that were given back. They are the first of the leftovers.
    given_back: VecDeque<Entry<T>>,
    /// How many of the ready items, from the first, are leftovers.
    given_up: usize,
    /// How many items are not ready.
    waiting: usize,
    awaiting: Awaiting,
}

impl<T> Queue<T> {
    pub(super) fn new(
        ready: VecDeque<Entry<T>>,
        not_due: NotDue<T>,
        lanes: Option<Box<dyn Lanes<T>>>,
    ) -> Self {
        let (behind, given_back) = Default::default();
        let awaiting = Awaiting::All;
        Self { ready, behind, not_due, lanes, given_back, given_up: 0, waiting: 0, awaiting }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.ready.len() + self.waiting
    }

    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.ready.len()
    }

    #[inline]
    pub(super) fn behind(&self) -> usize {
        self.behind.len()
    }

    /// Whether an item here will be ready without another having to end first.
    pub(super) fn has_work(&self) -> bool {
        self.next_due() != Deadline::NEVER || !(self.ready.is_empty() && self.behind.is_empty())
    }

    /// When the next retry that is waited for is due.
    #[inline]
    pub(super) fn next_due(&self) -> Deadline {
        match self.not_due.len() > 0 && self.awaiting < Awaiting::ReadyItems {
            true => self.not_due.next_due(),
            false => Deadline::NEVER,
        }
    }

    #[inline]
    pub(super) fn first_is_suspect(&self) -> bool {
        self.ready.front().is_some_and(|entry| entry.ticket.is_suspect())
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Entry<T>> {
        self.ready.pop_front()
    }

    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn push(&mut self, entry: Entry<T>) {
        // Knowing that the queue will not grow lets the compiler build an entry in place.
        match entry.ticket.details.is_none() && self.ready.len() != self.ready.capacity() {
            true => self.ready.push_back(entry),
            false => self.join_lane(entry),
        }
    }

    #[inline(never)]
    fn join_lane(&mut self, entry: Entry<T>) {
        let head = match (&mut self.lanes, entry.ticket.lane()) {
            (Some(lanes), Some(lane)) => lanes.join(lane.clone(), entry),
            _ => Some(entry),
        };
        match head {
            Some(head) => self.push_head(head),
            None => self.waiting += 1,
        }
    }

    /// Places an item that no other holds up.
    fn push_head(&mut self, head: Entry<T>) {
        match head.ticket.due().filter(|_| cfg!(feature = "std")) {
            Some(due) => self.push_retry(due, head),
            None => self.ready.push_back(head),
        }
    }

    pub(super) fn push_behind(&mut self, entry: Entry<T>) {
        self.waiting += 1;
        self.behind.push_back(entry);
    }

    /// Makes ready up to `most` of the items that are behind.
    pub(super) fn let_in(&mut self, most: usize) {
        let count = self.behind.len().min(most);
        self.waiting -= count;
        self.ready.extend(self.behind.drain(..count));
    }

    /// Takes an item that is not to start before `due`. It is its lane's head.
    pub(super) fn push_retry(&mut self, due: Instant, entry: Entry<T>) {
        if self.awaiting == Awaiting::ReadyItems {
            return self.push_leftover(entry);
        }
        self.waiting += 1;
        self.not_due.push(due, entry);
    }

    /// The head of `lane` has its final fate.
    pub(super) fn move_on(&mut self, lane: Key) {
        if let Some(head) = self.lanes.as_mut().and_then(|lanes| lanes.move_on(lane)) {
            self.waiting -= 1;
            self.push_head(head);
        }
    }

    /// Makes ready a [`STEP`] of what is due at `now`.
    pub(super) fn keep_time(&mut self, now: Instant) {
        for _ in 0..STEP {
            let is_due = self.next_due().has_passed(now);
            let Some(mut entry) = is_due.then(|| self.not_due.pop()).flatten() else { break };
            entry.ticket.details_mut().due = None;
            self.waiting -= 1;
            self.ready.push_back(entry);
        }
    }
}
