//! Asking the store after a key, and withdrawing its item.

use alloc::vec::Vec;

use crate::pool::doubts::lookups::{Heard, Listener};
use crate::pool::engine::outages::STORE_CLOSED;
use crate::pool::engine::state::Engine;
use crate::pool::item::{Details, Entry, Life, Row, Ticket};
use crate::pure::ledger::Fate;
use crate::pure::time::Instant;
use crate::store::contract::{Answer, Found, ItemId, State, Update};
use crate::store::outgoing::{Awaiter, Outgoing};
use crate::store::session::Era;
use crate::store::steps::record::Record;
use crate::sync::reply::Reply;
use crate::value::key::Key;
use crate::value::text::Text;

impl<T> Engine<T> {
    pub(crate) fn look_up(&mut self, key: Key, listener: Listener) {
        match self.can_ask() {
            true => self.store().doubts.lookups.add(key, listener),
            false => self.tell(listener, Err(STORE_CLOSED.into())),
        }
    }

    fn can_ask(&self) -> bool {
        self.era() != Era::Sealed
            && self.link.as_ref().is_some_and(|link| !link.session.is_closed())
    }

    /// Another replica has taken this item, so its receipt waits to hear the fate from the store.
    pub(crate) fn follow(&mut self, ticket: &mut Ticket) {
        if self.settings.knows_keys()
            && !self.is_ending()
            && let Some(receipt) = ticket.details.as_mut().and_then(|it| it.receipt.take())
        {
            self.look_up(ticket.key.clone(), Listener::Receipt(receipt));
        }
    }

    /// Takes in what the store found under the keys that it was asked, or why it refused.
    pub(crate) fn handle_found(&mut self, found: Result<Vec<Found>, &Text>, now: Instant) {
        let mut found = found.map(Vec::into_iter);
        for waiter in self.store().doubts.lookups.take_asked() {
            let heard = match &mut found {
                Ok(found) => found.next().map(|found| Ok(self.interpret(found))),
                Err(cause) => Some(Err((*cause).clone())),
            };
            let is_final = matches!(waiter.listener, Listener::State(_)) || self.is_ending();
            match heard.filter(|heard| is_final || has_ended(heard)) {
                Some(heard) => self.tell(waiter.listener, heard),
                None => self.store().doubts.lookups.ask_again(waiter, now),
            }
        }
    }

    fn interpret(&self, found: Found) -> (Found, bool) {
        let is_settling = matches!(&found, Found::Item { state: State::InDoubt, checkpoint, .. }
            if Record::read(checkpoint.as_deref()).is_ok_and(|it| self.remedies.will_settle(&it)));
        (found, is_settling)
    }

    fn tell(&mut self, listener: Listener, heard: Heard) {
        match listener {
            Listener::State(reply) | Listener::Outcome(reply) => {
                drop(reply.send_locked(heard, &mut self.woken))
            }
            Listener::Receipt(receipt) => {
                let fate = match heard {
                    Ok((Found::Completed(_), _)) => Fate::Completed,
                    Ok((Found::Item { state: State::Failed, .. }, _)) => Fate::Failed,
                    Ok((Found::Item { state: State::InDoubt, .. }, _)) => Fate::InDoubt,
                    _ => Fate::Persisted,
                };
                receipt.send_locked(fate, &mut self.woken);
            }
        }
    }

    /// The pool is stopping. Receipts hear at once that their items are stored, and the rest are asked after once more.
    pub(super) fn hurry_lookups(&mut self) {
        for listener in self.store().doubts.lookups.hurry() {
            self.tell(listener, Err(STORE_CLOSED.into()));
        }
    }

    /// Answers all who still wait, since the store never will.
    pub(crate) fn end_lookups(&mut self) {
        let Some(link) = self.link.as_mut() else { return };
        let cause =
            if link.session.is_closed() { STORE_CLOSED.into() } else { link.why_unanswered() };
        for reply in core::mem::take(&mut link.doubts.lookups.withdrawals).into_values() {
            reply.send_locked(Err(cause.clone()), &mut self.woken);
        }
        for waiter in link.doubts.lookups.take_all() {
            self.tell(waiter.listener, Err(cause.clone()));
        }
    }

    pub(crate) fn withdraw(&mut self, id: ItemId, key: Key, reply: Reply<Result<bool, Text>>) {
        if !self.can_ask() {
            return drop(reply.send_locked(Err(STORE_CLOSED.into()), &mut self.woken));
        }
        let row = Some(Row { id, term: self.store().term, is_stored: true });
        let ticket =
            self.issue_ticket(Some(key), Some(Details { row, ..Details::default() }.into()));
        let (serial, link) = (self.outbox.new_id(), self.store());
        link.write(serial, &ticket, Update::Withdraw).awaiter = Awaiter::Query;
        link.doubts.lookups.withdrawals.insert(serial, reply);
    }

    pub(super) fn answer_withdrawal(&mut self, write: &Outgoing<T>, answer: Answer) {
        let withdrawn = match answer {
            Answer::Refused(cause) => Err(cause),
            answer => Ok(answer == Answer::Stored),
        };
        if withdrawn == Ok(true) {
            self.abandon_withdrawn(write.id);
        }
        if let Some(reply) = self.store().doubts.lookups.withdrawals.remove(&write.serial) {
            reply.send_locked(withdrawn, &mut self.woken);
        }
    }

    fn abandon_withdrawn(&mut self, id: ItemId) {
        let (is_it, cause) =
            (|it: &Ticket| it.row().is_some_and(|row| row.id == id), "it was withdrawn".into());
        let queued = self.stage.may_start().then(|| self.queue.remove(is_it)).flatten();
        let queued = queued.map(|Entry { item, ticket }| {
            self.store().discard(item);
            ticket
        });
        if let Some(ticket) = queued.or_else(|| self.store().away.remove(&id)) {
            return self.record_leftover(ticket, Fate::Abandoned, Some(&cause));
        }
        let mut places = (0..self.workers.size()).flat_map(|worker| self.workers.places(worker));
        let starting = places.find(|&place| {
            self.workers.ticket(place).is_some_and(|it| it.life == Life::Starting && is_it(it))
        });
        if let Some(place) = starting {
            self.cancel_start(place, Fate::Abandoned, cause);
        }
    }
}

/// Whether the item will go no further by itself. A store's refusal may pass.
fn has_ended(heard: &Heard) -> bool {
    match heard {
        Ok((Found::Item { state: State::Waiting | State::Running, .. }, _)) | Err(_) => false,
        Ok((_, is_settling)) => !is_settling,
    }
}
