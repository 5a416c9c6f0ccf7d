//! Requests to a store: queueing a write, and taking each answer to whoever awaits it.

use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::state::Engine;
use crate::account::report::Role;
use crate::job::Lent;
use crate::pool::item::{Entry, Life, Row, Ticket};
use crate::pool::link::{ClockReading, Link};
use crate::pure::ledger::Fate;
use crate::pure::status::Status;
use crate::pure::time::Instant;
use crate::store::connection::Packed;
use crate::store::contract::{Answer, Failure, Response, Update};
use crate::store::outgoing::{Awaiter, Encoding, Outgoing};
use crate::store::session::Call;
use crate::sync::LeanArc;
use crate::value::key::Key;
use crate::value::text::Text;

pub(super) const LOST: &str = "this replica no longer holds the item";

impl<T> Link<T> {
    /// Queues a write about `ticket`'s item. The caller adds the item, and who awaits the answer.
    pub(super) fn write(
        &mut self,
        serial: u64,
        ticket: &Ticket,
        update: Update,
    ) -> &mut Outgoing<T> {
        let Row { id, term, is_stored } = self.row(ticket);
        self.session.queue(Outgoing {
            serial,
            awaiter: Awaiter::Seal,
            id,
            update,
            key: ticket.key.clone(),
            lane: ticket.lane().cloned(),
            retries: ticket.retries(),
            term,
            is_new: !is_stored,
            lent: None,
            encoding: Encoding::NotBegun,
            delay: Duration::ZERO,
            value: ticket.details.as_ref().and_then(|details| details.steps.value()),
        })
    }
}

impl<T> Engine<T> {
    /// Queues a write that only the seal waits for, if there is a store.
    pub(super) fn tell_store(
        &mut self,
        ticket: &Ticket,
        update: Update,
    ) -> Option<&mut Outgoing<T>> {
        let life = match update {
            Update::Yield | Update::Release { .. } | Update::Pass => Life::Releasing,
            _ => Life::Recording,
        };
        Some(self.link.as_mut()?.write(self.outbox.add(ticket.stub(life)), ticket, update))
    }

    /// Queues a write that takes the item with it, and whose answer decides what becomes of it.
    pub(super) fn send_to_store(&mut self, Entry { item, ticket }: Entry<T>, update: Update) {
        let serial = self.outbox.new_id();
        self.store().write(serial, &ticket, update).lent = Some(Lent::new(Some(item), None));
        self.outbox.keep(serial, ticket);
    }

    /// What to ask of the store next.
    pub(crate) fn next_call(&mut self, now: Instant) -> Call<T> {
        let (demand, link) = (self.demand(), self.store());
        let mut call = link.session.next_call(now, demand);
        let Call::Ask(ask, _) = &mut call else { return call };
        if ask.is_poll {
            // With no other replica, only an operator can take an item.
            let is_shared = link.session.is_shared();
            let watched = link.away.iter().filter(|(_, it)| is_shared || it.has_receipt());
            ask.watched.extend(watched.map(|(id, _)| id));
        }
        ask.asked = link.doubts.keys_to_ask(now);
        call
    }

    /// Takes in what came of a request. Its `writes` are left in place if it is to be sent again.
    pub(crate) fn handle_reply(
        &mut self,
        writes: &mut Vec<Outgoing<T>>,
        reply: Result<Response<Packed<T>>, Failure>,
    ) {
        let (now, outage) = (self.control.now(), self.store().outage.take());
        match reply {
            Ok(response) => self.handle_response(mem::take(writes), response, now),
            Err(failure) => self.handle_failure(writes, failure, outage, now),
        }
        self.end_store_step(now);
    }

    fn handle_response(
        &mut self,
        mut writes: Vec<Outgoing<T>>,
        response: Response<Packed<T>>,
        now: Instant,
    ) {
        let Response { answers, offered, ready_in, taken, term, notices, in_doubt, .. } = response;
        notices.into_iter().for_each(|it| self.accounts.note(Role::Sink, it, Status::Clean));
        let link = self.store();
        link.session.put_back(writes.split_off(answers.len()));
        let between = (link.session.waiting_since().unwrap_or(now), now);
        link.clock = ClockReading { shown: response.now, between };
        let is_stale = link.session.has_outlived_lease(now);
        let (mut slow, mut answered) = (Vec::new(), Vec::new());
        for (write, answer) in writes.into_iter().zip(answers) {
            match (&write.encoding, &write.awaiter, &answer) {
                (Encoding::Slow, ..) => slow.push(write),
                (_, Awaiter::Worker(_), Answer::Stored) if is_stale => {
                    _ = link.session.queue(write)
                }
                _ => answered.push((write, answer)),
            }
        }
        link.session.answered((offered.len(), ready_in), slow.is_empty(), now);
        link.unread += in_doubt.len() + offered.len();
        link.chores.offers.extend(in_doubt.into_iter().map(|item| (item, None)));
        link.chores.offers.extend(offered.into_iter().map(|item| (item, Some(term))));
        if mem::replace(&mut link.term, term) != term {
            self.lose_lease();
        }
        if !slow.is_empty() {
            self.reject(slow, &Encoding::SLOW.into(), now);
        }
        answered.into_iter().for_each(|(write, answer)| self.answer(write, answer));
        taken.into_iter().for_each(|id| self.note_taken(id));
        self.handle_found(Ok(response.found), now);
    }

    pub(super) fn answer(&mut self, write: Outgoing<T>, answer: Answer) {
        // There is none if the seal has given up on it.
        let ticket = self.outbox.take(write.serial).map(|(ticket, _)| ticket);
        match write.awaiter {
            Awaiter::Sender(item, sender) => {
                self.answer_admission((item, sender), ticket, write.id, answer)
            }
            Awaiter::Worker(job) => self.answer_start(job, answer),
            Awaiter::Handler(job) => self.answer_checkpoint(job, write, answer),
            Awaiter::Query => self.answer_query(&write, answer),
            Awaiter::Seal => self.answer_ending(ticket, write, answer),
        }
    }

    fn answer_ending(&mut self, ticket: Option<Ticket>, mut write: Outgoing<T>, answer: Answer) {
        // One that is lost is the store's, or another replica's.
        let refusal = refusal(&answer).filter(|_| answer != Answer::Lost);
        if answer == Answer::Lost {
            self.lose_inquiry(&write);
            if matches!(write.update, Update::Complete | Update::Fail(_)) {
                let what = "had taken this item from the replica that then ended it";
                self.note(Some(write.key), what);
            }
        }
        if let Some(ticket) = ticket {
            let stays = ticket.life == Life::Leaving && refusal.is_some() && !ticket.is_stored();
            if let (true, Some(due), Some(lent)) = (stays, ticket.due(), &mut write.lent)
                && let Some(item) = LeanArc::get_mut(lent).and_then(|lent| lent.item.take())
            {
                // A retry that was never stored, and cannot be, waits in the pool.
                let ticket = Ticket { life: Life::Queued, ..ticket };
                return self.queue.push_retry(due, Entry { item, ticket });
            }
            self.answer_from_outbox(ticket, refusal.as_ref());
        }
        self.store().discard_shared(write.lent);
    }

    /// Acts on the final answer, from a sink or a store, about a ticket that was in the outbox.
    pub(super) fn answer_from_outbox(&mut self, ticket: Ticket, failure: Option<&Text>) {
        match (ticket.life, failure) {
            // The item has had its fate, and the seal need now wait no longer.
            (Life::Recording | Life::Releasing, None) => {}
            (Life::Recording, Some(cause)) => {
                self.accounts.note_unconfirmed(ticket.key, cause.clone())
            }
            (Life::Releasing, Some(cause)) => {
                self.accounts.note(Role::Sink, cause.clone(), Status::OverBudget);
            }
            (Life::Leaving, None) => self.leave_in_store(None, ticket),
            (_, None) => self.record_leftover(ticket, self.destinations.leftovers, None),
            (_, Some(_)) => self.record_leftover(ticket, Fate::Unrecorded, failure),
        }
    }

    pub(super) fn end_store_step(&mut self, now: Instant) {
        if !self.has_shared_store() && !self.store_goes_first() {
            self.queue.let_in(usize::MAX);
        }
        self.end_drain_if_done(self.accounts.is_stopping().then_some(now));
    }

    /// Warns that the store did `what`.
    pub(super) fn note(&mut self, key: Option<Key>, what: &str) {
        let cause = self.store().describe(what);
        self.accounts.note_about(key, Role::Sink, cause, Status::Clean);
    }
}

/// Why a write was not made, if it was not.
pub(super) fn refusal(answer: &Answer) -> Option<Text> {
    match answer {
        Answer::Stored => None,
        Answer::Refused(cause) => Some(cause.clone()),
        _ => Some(LOST.into()),
    }
}
