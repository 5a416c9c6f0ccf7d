//! Finding out what became of an effect: holding its item, having it looked up, and acting on the finding.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::job::Lent;
use crate::pool::doubts::inquiries::{Inquiry, LONGEST_LOOKUP, Lookup, MOST_LOOKUPS, Question};
use crate::pool::engine::exchange::LOST;
use crate::pool::engine::offers::RELEASE;
use crate::pool::engine::state::Engine;
use crate::pool::item::{Entry, Row, Ticket};
use crate::pure::ledger::Fate;
use crate::pure::time::{Deadline, Instant};
use crate::step::Doubt;
use crate::store::contract::{Answer, ItemId, Offered, Settlement, Update};
use crate::store::outgoing::{Awaiter, Encoding, Outgoing};
use crate::store::steps::attempt::Steps;
use crate::store::steps::inquiry::{Arrival, Next};
use crate::store::steps::record::{End, Record};
use crate::store::steps::remedies::Finding;
use crate::sync::LeanArc;
use crate::value::text::Text;

impl<T> Engine<T> {
    fn arrival(&self, offered: &Offered<()>) -> Arrival {
        Arrival {
            is_in_doubt: offered.doubt.is_some(),
            is_restored: offered.is_restored,
            has_died: offered.crashes > 0 && !self.has_shared_store(),
            may_replay: self.may_replay(offered.crashes),
        }
    }

    /// The cause of a doubt that the store tells of, and whether this pool would leave it to a person.
    pub(crate) fn foresee(&self, offered: &Offered<()>) -> (Text, bool) {
        let (cause, arrival) = (offered.doubt.clone().unwrap_or("".into()), self.arrival(offered));
        let Ok(mut record) = Record::read(offered.checkpoint.as_deref()) else {
            return (cause, true);
        };
        let is_offered = arrival.may_replay || self.remedies.settle_doubts();
        let (cause, scene) = (record.locate(cause), self.scene_for((offered.id, 0, 0)));
        (cause, !is_offered || record.arrive(arrival, &scene) == Next::Pass)
    }

    /// Takes in an offered item that has a record, or is in doubt. It comes back if it may run.
    pub(crate) fn examine(
        &mut self,
        Entry { item, mut ticket }: Entry<T>,
        offered: &Offered<()>,
    ) -> Option<Entry<T>> {
        let checkpoint = ticket.details.as_ref().and_then(|it| it.checkpoint.as_deref());
        let is_to_settle = offered.doubt.is_some() && self.remedies.settle_doubts();
        if !is_to_settle && !checkpoint.is_some_and(Record::is_in) {
            return Some(Entry { item, ticket });
        }
        let mut record = match Record::read(checkpoint) {
            Ok(record) => record,
            Err(cause) => {
                self.store().discard(item);
                self.set_aside(ticket, cause);
                return None;
            }
        };
        let arrival = self.arrival(offered);
        let (mut next, mut doubt) =
            (record.arrive(arrival, &self.scene(&ticket)), offered.doubt.clone());
        let is_news = next == Next::StillInDoubt;
        if is_news {
            doubt = Some(
                record.locate("its attempt ended, and how its effect went was not stored".into()),
            );
            self.tell_store(&ticket, Update::Save(record.write()));
            next = record.arrive(Arrival { is_in_doubt: true, ..arrival }, &self.scene(&ticket));
        }
        if next == Next::Run {
            let details = ticket.details_mut();
            details.checkpoint = record.checkpoint.clone();
            details.steps.machine = Some(Box::new(Steps::new(record)));
            return Some(Entry { item, ticket });
        }
        let is_accepted = self.store().away.contains_key(&offered.id)
            || (offered.was_left_here && self.accounts.left_in_store > 0);
        if is_accepted {
            self.accept_offered(&mut ticket, offered);
        }
        let mut inquiry =
            Inquiry::new((ticket, record, Lent::new(Some(item), None)), doubt.clone(), is_accepted);
        if let Some(cause) = doubt.filter(|_| is_news) {
            self.fall_in_doubt(&mut inquiry, cause, next == Next::Pass);
        }
        self.proceed(inquiry, if self.is_ending() { Next::Pass } else { next });
        None
    }

    /// An attempt of this pool has left an effect unsettled, for `cause`.
    pub(super) fn inquire_after_attempt(
        &mut self,
        (worker, is_overdue): (usize, bool),
        item: (Ticket, Record, LeanArc<Lent<T>>),
        cause: Text,
    ) {
        let doubt = item.1.is_in_doubt().then(|| self.store().sign(&cause));
        let mut inquiry = Inquiry {
            overdue: is_overdue.then_some(worker),
            ..Inquiry::new(item, doubt.clone(), true)
        };
        match doubt {
            Some(signed) if self.is_ending() => {
                inquiry.record.stop_holding(self.end_of_process());
                let Inquiry { ticket, mut record, lent, .. } = inquiry;
                let update = Update::Defer {
                    checkpoint: record.write(),
                    cause: signed,
                    due_in: Some(Duration::ZERO),
                };
                self.tell_store(&ticket, update);
                return self.record_unfinished(
                    (Some(worker), ticket),
                    Some(lent),
                    (Fate::InDoubt, cause),
                    false,
                );
            }
            Some(signed) => self.fall_in_doubt(&mut inquiry, signed, false),
            None if self.is_ending() => return self.put_off(inquiry),
            None => {}
        }
        let next = inquiry.record.inquire(&self.scene(&inquiry.ticket));
        self.proceed(inquiry, next);
    }

    fn proceed(&mut self, mut inquiry: Inquiry<T>, next: Next) {
        let now = self.control.now();
        match next {
            Next::Ask { step, key } => self.ask_reconciler(inquiry, step, key),
            Next::Fence(token) => {
                let id = self.outbox.new_id();
                let link = self.store();
                link.write(id, &inquiry.ticket, Update::Fence(token)).awaiter = Awaiter::Query;
                link.doubts.inquiries.insert(id, Inquiry { until: Deadline::NEVER, ..inquiry });
            }
            // Letting go of it would let another replica take its attempt to have ended.
            Next::Later { wait, why } if inquiry.overdue.is_some() && inquiry.doubt.is_some() => {
                self.hold_in_doubt(&mut inquiry, why.into());
                let (id, until) = (self.outbox.new_id(), Deadline::after(now, wait));
                self.store()
                    .doubts
                    .inquiries
                    .insert(id, Inquiry { asked_at: None, until, ..inquiry });
            }
            Next::Later { wait, why } => self.defer(inquiry, why.into(), wait),
            Next::Resume { wait, has_happened, note } => {
                self.resume(inquiry, wait, has_happened, note.into())
            }
            Next::Done { json, note } => self.complete_found(inquiry, json, note.into()),
            Next::NeedsPerson(why) => self.refer_to_person(inquiry, why.into()),
            Next::Fail(why) => {
                let (Inquiry { ticket, mut record, lent, .. }, why) =
                    (self.accepted(inquiry), why.into());
                self.tell_store(&ticket, Update::Rest(record.write()));
                self.end_unfinished((None, ticket), Some(lent), Fate::Failed, why);
            }
            Next::Run | Next::StillInDoubt | Next::Pass => {
                let update = if inquiry.doubt.is_some() { Update::Pass } else { RELEASE };
                self.tell_store(&inquiry.ticket, update);
                if let Some(ticket) = self.let_go(inquiry) {
                    self.record_left_in_store(ticket);
                }
            }
        }
    }

    fn ask_reconciler(&mut self, inquiry: Inquiry<T>, step: String, effect_key: String) {
        let (id, asked_at) = (self.outbox.new_id(), Some(self.moment()));
        let until = Deadline::after(self.control.now(), LONGEST_LOOKUP);
        let link = self.store();
        if link.doubts.inquiries.lookups >= MOST_LOOKUPS {
            return self.learn(inquiry, Err("too many lookups are under way".into()));
        }
        link.doubts.inquiries.lookups += 1;
        let doubt = Doubt { lent: inquiry.lent.clone(), effect_key };
        link.chores.questions.push(Question { id, step, doubt });
        link.doubts.inquiries.insert(id, Inquiry { asked_at, until, ..inquiry });
    }

    /// A reconciler has answered, or has been dropped.
    pub(crate) fn handle_lookup(&mut self, id: u64, lookup: Lookup) {
        self.store().doubts.inquiries.lookups -= 1;
        if let Some(inquiry) = self.store().doubts.inquiries.open.remove(&id) {
            self.learn(inquiry, lookup);
        }
    }

    pub(super) fn answer_fence(&mut self, id: u64, answer: Answer) {
        let Some(inquiry) = self.store().doubts.inquiries.open.remove(&id) else { return };
        let lookup = match answer {
            Answer::Committed(json) => Ok(Finding::Happened(json)),
            Answer::Stored => Ok(Finding::DidNotHappen),
            Answer::Refused(cause) => Err(cause),
            _ => Err(LOST.into()),
        };
        self.learn(inquiry, lookup);
    }

    fn learn(&mut self, mut inquiry: Inquiry<T>, lookup: Lookup) {
        let began = inquiry.asked_at.unwrap_or_default();
        let next = inquiry.record.learn(lookup, began, &self.scene(&inquiry.ticket));
        self.proceed(inquiry, next);
    }

    /// Gives up the lookups that take too long, and begins those that are due.
    pub(crate) fn time_inquiries(&mut self, now: Instant) {
        let Some(link) =
            self.link.as_mut().filter(|it| it.doubts.inquiries.next_check.has_passed(now))
        else {
            return;
        };
        for mut inquiry in link.doubts.inquiries.take(|it| it.until.has_passed(now)) {
            if inquiry.asked_at.is_some() {
                self.learn(inquiry, Err("its reconciler did not answer in time".into()));
            } else {
                let next = inquiry.record.inquire(&self.scene(&inquiry.ticket));
                self.proceed(inquiry, next);
            }
        }
    }

    /// A worker that was overdue has returned, so its attempt sends no more requests.
    pub(crate) fn note_return(&mut self, worker: usize) {
        let (ends, now) = (End::By(self.moment().latest), self.control.now());
        let Some(link) = self.link.as_mut() else { return };
        for inquiry in link.doubts.inquiries.open.values_mut() {
            if inquiry.overdue.take_if(|overdue| *overdue == worker).is_some() {
                inquiry.record.stop_holding(ends);
                if inquiry.asked_at.is_none() && inquiry.doubt.is_some() {
                    (inquiry.until, link.doubts.inquiries.next_check) =
                        (Deadline::at(now), Deadline::at(now));
                }
            }
        }
    }

    /// Leaves every inquiry to another replica, or to the next run, and lets receipts wait no longer.
    pub(crate) fn end_inquiries(&mut self) {
        let Some(link) = self.link.as_mut() else { return };
        link.doubts.inquiries.take(|_| true).into_iter().for_each(|inquiry| self.put_off(inquiry));
        self.hurry_lookups();
    }

    /// A write was lost. If it was an inquiry's, an operator or another replica got there first.
    pub(crate) fn lose_inquiry(&mut self, lost: &Outgoing<T>) {
        if matches!(lost.update, Update::Defer { .. } | Update::Settle { .. } | Update::Pass) {
            self.drop_inquiry(|row| (row.id, row.term) == (lost.id, lost.term));
            // After an operator's retry the pool still holds it.
            let (serial, key, lane) = (self.outbox.new_id(), lost.key.clone(), lost.lane.clone());
            self.store().session.queue(Outgoing {
                serial,
                awaiter: Awaiter::Seal,
                update: Update::Yield,
                key,
                lane,
                lent: None,
                encoding: Encoding::NotBegun,
                value: None,
                ..*lost
            });
        }
    }

    pub(crate) fn drop_inquiries_about(&mut self, id: ItemId) {
        self.drop_inquiry(|row| row.id == id);
    }

    /// Ends an inquiry whose item the pool no longer holds for it, so that it writes nothing more.
    fn drop_inquiry(&mut self, is_it: impl Fn(Row) -> bool) {
        for inquiry in self.store().doubts.inquiries.take(|it| it.ticket.row().is_some_and(&is_it))
        {
            if let Some(ticket) = self.let_go(inquiry) {
                self.leave_in_store(None, ticket);
            }
        }
    }

    fn put_off(&mut self, mut inquiry: Inquiry<T>) {
        inquiry.record.stop_holding(self.end_of_process());
        let cause = inquiry.doubt.clone().unwrap_or("its transaction may have committed".into());
        self.defer(inquiry, cause, Duration::ZERO);
    }

    fn fall_in_doubt(&mut self, inquiry: &mut Inquiry<T>, cause: Text, needs_person: bool) {
        self.hold_in_doubt(inquiry, cause.clone());
        self.accounts.doubts += 1;
        self.announce(&inquiry.ticket, inquiry.lent.clone(), cause, needs_person);
    }

    fn hold_in_doubt(&mut self, inquiry: &mut Inquiry<T>, cause: Text) {
        inquiry.doubt = Some(cause.clone());
        let update = Update::Defer { checkpoint: inquiry.record.write(), cause, due_in: None };
        self.tell_store(&inquiry.ticket, update);
    }

    /// Gives the item back as it is, to be looked into again after `wait`.
    fn defer(&mut self, mut inquiry: Inquiry<T>, cause: Text, wait: Duration) {
        let checkpoint = inquiry.record.write();
        let update = match &mut inquiry.doubt {
            Some(doubt) => {
                *doubt = cause.clone();
                Update::Defer { checkpoint, cause, due_in: Some(wait) }
            }
            None => self.retry_from(&inquiry.ticket, checkpoint, cause, wait),
        };
        self.hand_back(inquiry, update, wait);
    }

    fn resume(&mut self, mut inquiry: Inquiry<T>, wait: Duration, has_happened: bool, note: Text) {
        let checkpoint = inquiry.record.write();
        let update = match inquiry.doubt.take() {
            Some(_) => {
                self.accounts.note_settled(inquiry.ticket.key.clone(), note.clone());
                Update::Settle {
                    settlement: Settlement::Resume { checkpoint, due_in: wait, has_happened },
                    note,
                }
            }
            None => self.retry_from(&inquiry.ticket, checkpoint, note, wait),
        };
        self.hand_back(inquiry, update, wait);
    }

    /// Writes the record of an item that is not in doubt, and gives the write that is to follow.
    fn retry_from(
        &mut self,
        ticket: &Ticket,
        checkpoint: Vec<u8>,
        cause: Text,
        due_in: Duration,
    ) -> Update {
        self.tell_store(ticket, Update::Rest(checkpoint));
        Update::Retry { due_in, cause }
    }

    fn hand_back(&mut self, inquiry: Inquiry<T>, update: Update, wait: Duration) {
        if !inquiry.is_accepted {
            self.tell_store(&inquiry.ticket, update);
            self.let_go(inquiry);
        } else if let Some(ticket) = self.let_go(inquiry) {
            self.give_back_to_store(ticket, update, wait);
        }
    }

    fn complete_found(&mut self, inquiry: Inquiry<T>, json: String, note: Text) {
        let Inquiry { mut ticket, lent, doubt, .. } = self.accepted(inquiry);
        self.store().discard_shared(Some(lent));
        ticket.details_mut().steps.value = Some(json).filter(|json| json != "null");
        if doubt.is_none() {
            return self.complete(ticket, Update::Complete);
        }
        self.accounts.note_settled(ticket.key.clone(), note.clone());
        self.complete(ticket, Update::Settle { settlement: Settlement::Done, note });
    }

    fn refer_to_person(&mut self, inquiry: Inquiry<T>, why: Text) {
        let Inquiry { ticket, mut record, lent, doubt, is_accepted, .. } = inquiry;
        record.stop_holding(End::Unknown);
        if doubt.is_some() {
            let update = Update::Defer {
                checkpoint: record.write(),
                cause: why.clone(),
                due_in: Some(Duration::ZERO),
            };
            self.tell_store(&ticket, update);
        } else {
            self.accounts.doubts += 1;
            self.tell_store(&ticket, Update::Save(record.write()));
            let update = Update::Doubt(self.store().sign(&why));
            self.tell_store(&ticket, update);
        }
        match is_accepted {
            true => self.record_unfinished((None, ticket), Some(lent), (Fate::InDoubt, why), true),
            false => self.announce(&ticket, lent, why, true),
        }
    }

    /// Enters its item in the ledger, since it is about to get a fate.
    fn accepted(&mut self, inquiry: Inquiry<T>) -> Inquiry<T> {
        if !inquiry.is_accepted {
            self.accept(&inquiry.ticket);
        }
        inquiry
    }

    /// Gives the ticket, if the ledger has its item.
    fn let_go(
        &mut self,
        Inquiry { mut ticket, lent, doubt, is_accepted, .. }: Inquiry<T>,
    ) -> Option<Ticket> {
        self.store().discard_shared(Some(lent));
        ticket.details_mut().steps.doubt = doubt;
        is_accepted.then_some(ticket)
    }
}
