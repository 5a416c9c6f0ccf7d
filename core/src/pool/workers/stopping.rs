//! What a stop needs to know of the workers: which it waits for, and which are stuck.

use alloc::vec::Vec;
use core::mem;

use super::{Slot, WorkerState, Workers};
use crate::account::report::WorkerReport;
use crate::pool::item::LateKey;
use crate::pure::time::{Deadline, Instant};
use crate::value::key::Key;

impl<T> Workers<T> {
    /// Whether an item is running that shutdown has not given up on.
    pub(crate) fn has_moving_items(&self) -> bool {
        self.in_flight > self.stuck_items
    }

    pub(crate) fn has_early_items(&self) -> bool {
        self.early > 0
    }

    pub(crate) fn keys(&self, worker: usize, late_key: &LateKey<T>) -> impl Iterator<Item = Key> {
        self.states[worker].slots.iter().filter_map(|slot| {
            let (ticket, item) =
                (slot.ticket.as_ref()?, slot.lent.as_ref().and_then(|lent| lent.item.as_ref()));
            Some(late_key.read(item).unwrap_or_else(|| ticket.key.clone()))
        })
    }

    pub(crate) fn is_stuck(&self, worker: usize) -> bool {
        self.states[worker].watched.stuck_at().is_some()
    }

    /// Its attempt is past its timeout, so a stop does not wait for it.
    #[cfg(feature = "std")]
    pub(crate) fn give_up_on(&mut self, worker: usize, now: Instant) {
        self.moved(worker, now);
        self.end_timing(worker);
        self.watch.give_up(&mut self.states[worker].watched, now);
    }

    /// Shutdown has closed admission, and begins to wait for the workers.
    pub(crate) fn stop_accepting(&mut self, now: Instant) {
        self.watch.begin(now);
        for state in &mut self.states {
            state.is_early = state.tickets().count() > 0;
            self.early += usize::from(state.is_early);
        }
    }

    /// No more items will start. `now` is the time, if shutdown has begun.
    pub(crate) fn dismiss(&mut self, now: Option<Instant>) {
        self.watch.excuse_unused();
        if let Some(now) = now {
            self.watch.dismiss(now);
        }
    }

    /// Notes that a worker has started or finished an item, or left, during shutdown.
    pub(crate) fn moved(&mut self, worker: usize, now: Instant) {
        let state = &mut self.states[worker];
        self.stuck_items -= mem::take(&mut state.stuck_items);
        self.early -= usize::from(mem::take(&mut state.is_early));
        self.watch.moved(&mut state.watched, now);
    }

    pub(crate) fn finished_while_stopping(&mut self, worker: usize, now: Instant) {
        self.moved(worker, now);
        self.states[worker].finished += 1;
    }

    /// `now` is the time, if shutdown has begun. The slots are to be dropped outside the lock.
    pub(crate) fn leave(&mut self, worker: usize, now: Option<Instant>) -> Vec<Slot<T>> {
        if let Some(now) = now {
            self.moved(worker, now);
        }
        self.watch.remove(&mut self.states[worker].watched);
        mem::take(&mut self.states[worker].slots)
    }

    /// The workers that become stuck at `now`. `work` is the work deadline, once it has passed.
    pub(crate) fn find_stuck(&mut self, now: Instant, work: Option<Deadline>) -> Vec<usize> {
        let mut found = Vec::new();
        if work.is_none() && !self.watch.begin_search(now) {
            return found;
        }
        for (worker, state) in self.states.iter_mut().enumerate() {
            let items = state.tickets().count();
            let is_stuck = match work {
                Some(work) => self.watch.check_finally(&mut state.watched, items > 0, work, now),
                None => self.watch.check(&mut state.watched, now),
            };
            if is_stuck {
                state.stuck_items = items;
                self.stuck_items += items;
                self.early -= usize::from(mem::take(&mut state.is_early));
                found.push(worker);
            }
        }
        found
    }

    pub(crate) fn report(&self, triggered_at: Instant) -> Vec<WorkerReport> {
        let since_trigger = |at: Instant| at.saturating_since(triggered_at);
        let row = |state: &WorkerState<T>| WorkerReport {
            finished: state.finished,
            stuck: state.watched.stuck_at().map(since_trigger),
            ended: state.watched.ended_at().map(since_trigger),
        };
        self.states.iter().map(row).collect()
    }
}
