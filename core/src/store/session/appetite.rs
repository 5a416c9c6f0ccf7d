//! How many of its store's items a pool asks for, and when.
//!
//! A replica asks for no more than its workers are about to start. A pool that has its store to
//! itself fills its queue.

use super::{AT_ONCE, Demand, Era, MOST, PATIENCE, Session};
use crate::pure::time::Deadline;
use crate::store::contract::Update;
use crate::store::outgoing::Outgoing;

impl<T> Session<T> {
    /// The store says that it has news.
    pub(crate) fn notify(&mut self) {
        self.is_notified = true;
    }

    /// Takes the store to have items, until it says otherwise.
    pub(crate) fn suspect_backlog(&mut self) {
        (self.ready_at, self.is_outdated) = (AT_ONCE, true);
    }

    pub(crate) fn note_overtaken(&mut self) {
        self.is_overtaken = true;
    }

    /// When the store's items are worth a request of their own.
    pub(super) fn read_at(&self, demand: Demand) -> Deadline {
        let is_worth_it = match self.is_shared() {
            true => self.room(demand) > 0,
            // Even with a full queue, since senders must hear that older work has become ready.
            false if !self.has_backlog() => true,
            // Refilling at half keeps the workers fed, in reads of a useful size.
            false => demand.free > 0 && (demand.ready == 0 || demand.free * 2 >= demand.capacity),
        };
        match (is_worth_it, self.is_notified) {
            (false, _) => Deadline::NEVER,
            (true, true) => AT_ONCE,
            (true, false) => self.ready_at,
        }
    }

    /// How many more of the store's items the pool should hold.
    pub(super) fn room(&self, demand: Demand) -> usize {
        let Demand { ready, behind, in_flight, at_once, .. } = demand;
        let room = match self.is_shared() {
            false => usize::MAX,
            // A replica that its own senders keep busy must not leave older work waiting for good.
            true if self.is_overtaken && behind > 0 => at_once.saturating_sub(ready),
            true => {
                let rounds = if demand.items_are_quick { 2 } else { 1 };
                at_once.saturating_mul(rounds).saturating_sub(ready + behind + in_flight)
            }
        };
        room.min(demand.free).min(MOST)
    }

    /// Whether workers are idle, and all that is queued are starts and the completions of lanes' items.
    pub(super) fn lanes_wait(&self, demand: Demand) -> bool {
        let ends_a_turn =
            |write: &Outgoing<T>| write.update == Update::Complete && write.lane.is_some();
        let is_idle = demand.has_away && demand.ready == 0 && demand.in_flight < demand.at_once;
        (is_idle && !self.is_shared() && self.owed == 0)
            && self.queued.iter().all(|write| ends_a_turn(write) || write.update == Update::Start)
            && self.queued.iter().any(ends_a_turn)
    }

    /// Whether a drain should wait for items from the store. A stop waits out no backoff.
    ///
    /// A write may free the next item of its lane, or be that of a retry that `is_leaving`.
    pub(crate) fn expects_items(&self, era: Era, has_lanes: bool, is_leaving: bool) -> bool {
        let is_writing = self.waiting_since().is_some() || self.queued.len() > self.owed;
        let tries_again = self.owed + self.set_aside.len() > 0 && self.rejections < PATIENCE;
        match era {
            Era::Running | Era::Closing => {
                is_writing
                    || (tries_again && (has_lanes || is_leaving))
                    || self.ready_at != Deadline::NEVER
            }
            Era::Stopping | Era::Sealed => {
                ((is_writing || tries_again) && has_lanes) || self.has_backlog()
            }
        }
    }

    /// Whether the store has said that it has an item to offer now.
    pub(crate) fn has_backlog(&self) -> bool {
        self.ready_at == AT_ONCE
    }
}
