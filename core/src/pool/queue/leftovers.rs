//! Taking out of the queue the items that will not start from it.
//!
//! 1. Items that are given up are only counted, and then taken a [`STEP`](super::STEP) at a time. So nothing
//!    here visits every item, unless a store calls for it.
//! 2. The items of one lane become leftovers in their order, and none behind a leftover starts.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;

use super::not_due::NotDue;
use super::{Awaiting, Queue};
use crate::pool::item::{Entry, Ticket};
use crate::value::key::Key;

impl<T> Queue<T> {
    /// Takes back an item that will not start again in this run.
    pub(crate) fn push_leftover(&mut self, entry: Entry<T>) {
        self.waiting += 1;
        self.block_lane_of(&entry);
        self.given_back.push_back(entry);
    }

    /// Lets no more of `lane` start in this run. Says whether items were given up for it.
    pub(crate) fn block(&mut self, lane: &Key) -> bool {
        let before = self.leftovers();
        self.lanes.iter_mut().for_each(|lanes| lanes.block(lane));
        self.leftovers() > before
    }

    pub(crate) fn await_only(&mut self, awaiting: Awaiting) {
        self.awaiting = self.awaiting.max(awaiting);
    }

    /// Makes leftovers of all but the items behind a running one. Says whether any could have started.
    pub(crate) fn give_up(&mut self) -> bool {
        self.await_only(Awaiting::ReadyItems);
        if cfg!(feature = "std") {
            self.let_in(usize::MAX);
        }
        self.given_up = self.ready.len();
        self.given_up > 0
    }

    /// Takes out the items that a store has. None may have been given up.
    pub(crate) fn take_stored(&mut self) -> Vec<Entry<T>> {
        let (mut stored, was_behind) = (Vec::new(), self.behind.len());
        for items in [&mut self.ready, &mut self.behind] {
            for _ in 0..items.len() {
                match items.pop_front() {
                    Some(entry) if entry.ticket.is_stored() => stored.push(entry),
                    entry => items.extend(entry),
                }
            }
        }
        self.waiting -= was_behind - self.behind.len();
        stored
    }

    /// Takes out the item that `is_it` picks, if it is ready or behind. None may have been given up.
    #[cfg(feature = "json")]
    pub(crate) fn remove(&mut self, is_it: impl Fn(&Ticket) -> bool) -> Option<Entry<T>> {
        let take = |items: &mut VecDeque<Entry<T>>| {
            items.remove(items.iter().position(|it| is_it(&it.ticket))?)
        };
        take(&mut self.ready).or_else(|| take(&mut self.behind).inspect(|_| self.waiting -= 1))
    }

    /// How many are known. The followers of a leftover are counted once it is taken.
    pub(crate) fn leftovers(&self) -> usize {
        let held_up = self.lanes.as_ref().filter(|_| self.awaiting > Awaiting::All);
        let not_due = if self.awaiting == Awaiting::ReadyItems { self.not_due.len() } else { 0 };
        self.given_back.len() + held_up.map_or(0, |lanes| lanes.held_up()) + not_due + self.given_up
    }

    /// The queue keeps its allocation, since an interrupt may still send.
    pub(crate) fn take_leftover(&mut self) -> Option<Entry<T>> {
        let lanes = self.lanes.as_mut().filter(|_| self.awaiting > Awaiting::All);
        let mut next = self.given_back.pop_front().or_else(|| lanes?.give_up_one());
        if next.is_none() && self.awaiting == Awaiting::ReadyItems {
            next = self.not_due.pop();
        }
        if next.is_some() {
            self.waiting -= 1;
        } else {
            self.given_up = self.given_up.checked_sub(1)?;
            next = self.ready.pop_front();
        }
        next.inspect(|entry| self.block_lane_of(entry))
    }

    /// Moves every item to a queue of its own, in one step. It is for the seal.
    pub(crate) fn take_all(&mut self) -> Self {
        let empty = Self::new(VecDeque::new(), NotDue::new(), None);
        mem::replace(self, Self { awaiting: self.awaiting, ..empty })
    }

    /// How many of the items that were ready pass `test`.
    pub(crate) fn count(&self, test: impl Fn(&Ticket) -> bool) -> usize {
        self.ready.iter().filter(|entry| test(&entry.ticket)).count()
    }

    fn block_lane_of(&mut self, leftover: &Entry<T>) {
        if let Some(lane) = leftover.ticket.lane() {
            self.block(lane);
        }
    }
}
