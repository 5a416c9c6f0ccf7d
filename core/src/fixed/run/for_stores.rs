//! What only a pool with a store asks of its run. Its queue counts the items that wait in the store.

use super::{Run, Ticket};
use crate::pure::ledger::Fate;
use crate::pure::pool::stage::Halt;
use crate::pure::status::Status;
use crate::pure::time::Instant;

impl Run {
    /// Accepts the items that earlier runs left in the store.
    pub(crate) fn resume(&mut self, waiting: usize, damaged: usize) {
        self.ledger.accepted += (waiting + damaged) as u64;
        self.queued += waiting;
        self.ledger.in_doubt += damaged as u64;
        if damaged > 0 {
            // They cannot be listed, so the report is their only record.
            self.lower_status(Status::InDoubt);
        }
    }

    /// Leaves the first queued items in the store, for a later run.
    pub(crate) fn leave_stored(&mut self, items: usize) {
        self.queued -= items;
        self.count(Fate::Persisted, items);
    }

    /// Gives the first queued item a fate without starting it.
    pub(crate) fn lose(&mut self, key: Option<u32>, fate: Fate) {
        let key = self.dequeue(key);
        self.record(key, fate);
    }

    /// Gives an item that was started its fate. `is_kept` says whether the store still has it.
    pub(crate) fn settle(&mut self, ticket: &Ticket, fate: Fate, is_kept: bool, now: Instant) {
        let status = self.status;
        self.end_attempt(ticket, now);
        self.record(ticket.key, fate);
        if self.idempotent && is_kept {
            // The next run replays it.
            self.status = status;
        }
    }

    pub(crate) fn is_idempotent(&self) -> bool {
        self.idempotent
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.lifecycle.is_some()
    }

    pub(crate) fn end_drain(&mut self, halt: Halt) {
        self.stage.halt(halt);
    }

    pub(crate) fn crash(&mut self) {
        self.lower_status(Status::Crashed);
    }
}
