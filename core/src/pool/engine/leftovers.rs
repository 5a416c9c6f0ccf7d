//! Items that will not start now: those that wait in the store, and those that go to the policy.

use core::mem;

use super::attempt::Order;
use super::state::Engine;
use crate::pool::item::{Entry, Life, Ticket};
use crate::pool::outbox::UNAWAITED;
use crate::pool::queue::STEP;
use crate::pure::ledger::Fate;
use crate::store::contract::{ItemId, Update};
use crate::value::key::Key;
use crate::value::text::Text;

/// The most tickets of items that wait in the store. The rest are only counted, so that a backlog
/// takes no memory. One with a receipt is always kept.
const MOST_AWAY: usize = 4096;

impl<T> Engine<T> {
    /// Gives back a stored item that has not started, for the store to offer again.
    pub(super) fn yield_to_store(&mut self, Entry { item, ticket }: Entry<T>) {
        self.tell_store(&ticket, Update::Yield);
        self.leave_in_store(Some(item), ticket);
    }

    /// Notes that an accepted item waits in the store, and lets go of the pool's copy.
    pub(super) fn leave_in_store(&mut self, item: Option<T>, mut ticket: Ticket) {
        // A stop waits out no backoff, and a replica that stops leaves all to the others.
        let is_not_awaited = ticket.due().is_some() || self.has_shared_store();
        let is_given_up = !self.stage.may_start() || (self.has_begun_to_stop() && is_not_awaited);
        let Some(link) = self.link.as_mut() else { return };
        item.into_iter().for_each(|item| link.discard(item));
        if is_given_up {
            self.record_left_in_store(ticket);
        } else if link.away.len() < MOST_AWAY || ticket.has_receipt() {
            ticket.life = Life::Away;
            // A replica that lost its lease may have been offered an item that it was still running.
            if let Some(twin) = link.away.insert(link.row(&ticket).id, ticket) {
                self.record_leftover(twin, Fate::Persisted, None);
            }
        } else {
            self.accounts.left_in_store += 1;
            self.close_ticket(ticket, Fate::Persisted);
        }
    }

    pub(super) fn lose_lease(&mut self) {
        self.note(None, "ended this replica's lease, so others may take what it had not started");
        for Entry { item, ticket } in self.take_stored() {
            self.leave_in_store(Some(item), ticket);
        }
    }

    /// Another replica has taken an item that this one left.
    pub(super) fn note_taken(&mut self, id: ItemId) {
        if let Some(mut ticket) = self.store().away.remove(&id) {
            self.follow(&mut ticket);
            self.accounts.count_leftovers(Fate::Persisted, 1);
            self.close_ticket(ticket, Fate::Persisted);
        }
    }

    /// Records as persisted the items in the store that this run waits for no longer, or `all`.
    pub(super) fn give_up_on_store(&mut self, all: bool) {
        self.end_inquiries();
        let Some(link) = self.link.as_mut() else { return };
        for ticket in mem::take(&mut link.away).into_values() {
            match all {
                true => self.record_left_in_store(ticket),
                false => self.leave_in_store(None, ticket),
            }
        }
        if all || self.has_shared_store() {
            self.accounts.ledger.persisted += mem::take(&mut self.accounts.left_in_store);
        }
    }

    /// Gives the policy an item that was taken, and that has had no effect.
    pub(super) fn give_back(&mut self, mut entry: Entry<T>) -> Order {
        // An abandoned item never comes back, and a redelivered one needs its lane open.
        let comes_again = self.settings.is_redelivered && !self.accounts.is_stopping();
        if (comes_again || self.destinations.leftovers == Fate::Abandoned)
            && let Some(lane) = entry.ticket.details.as_mut().and_then(|it| it.lane.take())
        {
            self.queue.move_on(lane);
        }
        self.queue.push_leftover(entry);
        // Now, so that a store hears of it before this worker's next start.
        self.hand_over();
        match self.destinations.leftovers {
            Fate::Persisted => Order::LeftForNextRun,
            _ => Order::Unaffected,
        }
    }

    /// Gives the policy one [`STEP`] of leftovers. The driver's next turn gives it more.
    pub(super) fn hand_over(&mut self) {
        if self.queue.leftovers() > STEP {
            // A long list that grew would be copied under the lock.
            let handed_over = self.outbox.count(Life::HandedOver);
            self.accounts.reserve(self.queue.len() + self.workers.in_flight() + handed_over);
        }
        for _ in 0..STEP {
            let Some(entry) = self.queue.take_leftover() else { break };
            self.hand_over_one(entry);
        }
    }

    fn hand_over_one(&mut self, Entry { item, mut ticket }: Entry<T>) {
        self.late_key.fill_in(&mut ticket, Some(&item));
        let due_in = ticket.due().map(|due| due.saturating_since(self.control.now()));
        let release = Update::Release { due_in: due_in.unwrap_or_default(), checkpoint: None };
        if self.destinations.needs_no_answer(&ticket) {
            if self.has_shared_store() {
                self.tell_store(&ticket, release);
            }
            let reason = self.destinations.reason.clone();
            self.record_leftover(ticket, self.destinations.leftovers, reason.as_ref());
            return self.post.leftovers.push((UNAWAITED, item));
        }
        ticket.life = Life::HandedOver;
        match self.has_store() {
            true => self.send_to_store(Entry { item, ticket }, release),
            false => self.post.leftovers.push((self.outbox.add(ticket), item)),
        }
    }

    /// Accounts for an inlet's item that could not be stored, and has no sender to go back to.
    pub(crate) fn lose(&mut self, key: Option<Key>, cause: &Text) {
        let ticket = self.issue_ticket(key, None);
        self.accounts.ledger.accept();
        self.record_leftover(ticket, Fate::Unrecorded, Some(cause));
    }

    /// Records an item that waits in the store, and that this run waits for no longer.
    pub(super) fn record_left_in_store(&mut self, ticket: Ticket) {
        match ticket.details.as_ref().and_then(|details| details.steps.doubt()) {
            Some(cause) => self.record_leftover(ticket, Fate::InDoubt, Some(&cause)),
            None => self.record_leftover(ticket, Fate::Persisted, None),
        }
    }

    /// Records an item that will not start, or not again.
    pub(super) fn record_leftover(&mut self, ticket: Ticket, fate: Fate, cause: Option<&Text>) {
        self.accounts.count_leftovers(fate, 1);
        self.list_leftover(ticket, fate, cause);
    }

    pub(super) fn list_leftover(&mut self, ticket: Ticket, fate: Fate, cause: Option<&Text>) {
        let (retries, key) = (ticket.retries(), self.close_ticket(ticket, fate));
        self.accounts.list_leftover(key, retries, fate, cause);
    }
}
