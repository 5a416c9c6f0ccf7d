//! Items that a worker took and did not complete: getting them on record, with the store and the sinks.

use alloc::vec::Vec;

use super::admission::Incoming;
use super::state::{Destinations, Engine};
use crate::account::report::{ItemReport, Role};
use crate::job::{Lent, Unfinished};
use crate::pool::item::{Entry, Life, Ticket};
use crate::pool::workers::{Place, Slot};
use crate::pure::ledger::Fate;
use crate::pure::pool::attempt::Ending;
use crate::pure::pool::stage::Halt;
use crate::pure::time::Instant;
use crate::store::contract::Update;
use crate::sync::LeanArc;
use crate::value::error::CONFLICT;
use crate::value::text::Text;
use crate::value::verdict::Verdict;

impl<T> Engine<T> {
    /// Stores and records that an item has failed or is in doubt, and needs a person.
    pub(super) fn end_unfinished(
        &mut self,
        (worker, ticket): (Option<usize>, Ticket),
        lent: Option<LeanArc<Lent<T>>>,
        fate: Fate,
        cause: Text,
    ) {
        let update = self.link.as_ref().map(|link| match fate {
            Fate::Failed => Update::Fail(cause.clone()),
            _ => Update::Doubt(link.sign(&cause)),
        });
        if let Some(write) = update.and_then(|update| self.tell_store(&ticket, update)) {
            write.lent = lent.clone();
        }
        self.record_unfinished((worker, ticket), lent, (fate, cause), true);
    }

    /// Records an item that failed or is in doubt, and tells the sink that cares.
    pub(super) fn record_unfinished(
        &mut self,
        (worker, mut ticket): (Option<usize>, Ticket),
        lent: Option<LeanArc<Lent<T>>>,
        (fate, cause): (Fate, Text),
        needs_person: bool,
    ) {
        self.late_key.fill_in(&mut ticket, lent.as_ref().and_then(|lent| lent.item.as_ref()));
        self.tell_sink(&ticket, lent, (fate, &cause), needs_person);
        self.accounts.doubts += u64::from(fate == Fate::InDoubt && worker.is_some());
        self.record_taken(ticket, fate, worker, Some(cause));
    }

    /// `lent` is dropped by the sink or the store's reader, unless a worker's slot has it too.
    pub(super) fn tell_sink(
        &mut self,
        ticket: &Ticket,
        lent: Option<LeanArc<Lent<T>>>,
        (fate, cause): (Fate, &Text),
        needs_person: bool,
    ) {
        let Destinations { has_failure_sink, has_doubt_sink, .. } = self.destinations;
        let (has_sink, post) = match fate {
            Fate::Failed => (has_failure_sink, &mut self.post.failed),
            _ => (has_doubt_sink, &mut self.post.in_doubt),
        };
        if has_sink {
            let (key, attempts) = (ticket.key.clone(), ticket.retries().saturating_add(1));
            let item = Unfinished { key, cause: cause.clone(), attempts, needs_person, lent };
            post.push((self.outbox.add(ticket.stub(Life::Recording)), item));
        } else if let Some(link) = self.link.as_mut() {
            link.discard_shared(lent);
        }
    }

    /// Records an item that did not complete, and the worker that took it, if one did.
    pub(super) fn record_taken(
        &mut self,
        ticket: Ticket,
        fate: Fate,
        worker: Option<usize>,
        cause: Option<Text>,
    ) {
        let (retries, suspended) = (ticket.retries(), ticket.life == Life::Suspended);
        let attempts = (retries > 0).then(|| retries.saturating_add(1));
        let worker = worker.map(|worker| self.accounts.pool.member(worker));
        let key = self.close_ticket(ticket, fate);
        self.accounts.record_taken(ItemReport { key, fate, worker, cause, suspended, attempts });
    }

    /// Accepts and fails a stored item that must not start, and that has no sender to go back to.
    pub(super) fn fail_unstarted(&mut self, Entry { item, ticket }: Entry<T>, cause: Text) {
        self.accounts.ledger.accept();
        self.end_unfinished((None, ticket), Some(Lent::new(Some(item), None)), Fate::Failed, cause);
    }

    /// The same, for an inlet's item whose key a different one has.
    pub(crate) fn fail_conflicting(&mut self, Incoming { item, key, details }: Incoming<T>) {
        let ticket = self.issue_ticket(key, details);
        self.fail_unstarted(Entry { item, ticket }, CONFLICT.into());
    }

    /// Takes an item that is `Starting` from its worker, which goes on without it.
    pub(super) fn cancel_start(&mut self, place: Place, fate: Fate, cause: Text) {
        if let Some(mut ticket) = self.workers.take_ticket(place) {
            if fate == Fate::Persisted {
                self.follow(&mut ticket);
            }
            self.record_taken(ticket, fate, Some(place.worker), Some(cause));
        }
        let item = self.workers.slot(place).reclaim();
        self.store().chores.trash.push(item);
        if self.workers.tickets(place.worker).next().is_none() {
            self.workers.end_timing(place.worker);
        }
        self.confirm_starts(place.worker);
    }

    /// Takes from a worker the items that no handler has seen, for the policy. With a `cause`,
    /// the rest are in doubt.
    pub(super) fn take_items_from(&mut self, worker: usize, cause: Option<&'static str>) {
        for place in self.workers.places(worker) {
            let verdict = match (self.workers.ticket(place).map(|ticket| ticket.life), cause) {
                (Some(Life::Starting | Life::Taken), _) => Verdict::interrupted(),
                (_, Some(cause)) => Verdict::new(Ending::RunsOn, cause.into()),
                (_, None) => continue,
            };
            if let Some(ticket) = self.workers.take_ticket(place) {
                self.conclude(place, ticket, Err(verdict));
            }
        }
        self.confirm_starts(worker);
    }

    /// A worker is dropped. `left_at` was read just before the lock was taken, if shutdown had
    /// begun by then. The slots are to be dropped outside the lock.
    pub(crate) fn leave(&mut self, worker: usize, left_at: Option<Instant>) -> Vec<Slot<T>> {
        let has_no_deadline_left = !self.stage.may_start() && self.has_begun_to_stop();
        let now = left_at.filter(|_| has_no_deadline_left).or_else(|| self.catch_up());
        self.take_items_from(worker, Some("its worker was dropped"));
        let slots = self.workers.leave(worker, now);
        if self.workers.watch.live() == 0 {
            if self.stage.expects_work(self.has_work()) {
                let cause = "its last worker left while there was still work to expect";
                self.crash(Role::Pool, cause.into());
            }
            self.stage.halt(Halt::AsPlanned);
        }
        self.end_drain_if_done(now);
        slots
    }

    /// A sender does not say whose result was refused, so it may be any running item's.
    pub(crate) fn note_result_refused(&mut self) {
        for worker in 0..self.workers.size() {
            let tickets = self.workers.slots(worker).iter_mut().filter_map(|it| it.ticket.as_mut());
            tickets.for_each(|ticket| ticket.details_mut().result_refused = true);
        }
    }
}
