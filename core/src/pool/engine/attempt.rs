//! An attempt at an item: its start, its end, and what its verdict calls for.

use alloc::boxed::Box;
use core::time::Duration;

use super::exchange::refusal;
use super::state::Engine;
use crate::account::report::Role;
use crate::job::{JobHost, JobId};
use crate::pool::item::{Entry, Life, Ticket};
use crate::pool::workers::{Kept, Place, Spent};
use crate::pure::ledger::Fate;
use crate::pure::pool::attempt::{Decision, Ending};
use crate::pure::pool::stage::Halt;
use crate::pure::time::Instant;
use crate::store::contract::{Answer, Update};
use crate::store::outgoing::Awaiter;
use crate::sync::reply::Pending;
use crate::value::key::Key;
use crate::value::text::Text;
use crate::value::verdict::Verdict;

const KEPT_JOB: &str = "its handler gave it back and kept hold of its job";

/// What a worker that asks for items is told, unless it is to wait.
pub(crate) enum Start {
    /// They are in its slots.
    Now,
    /// They are in its slots, and those that are still there once this ends may run.
    Confirming(Pending<()>),
    Dismissed,
}

/// What an attempt's end means for the items behind it.
#[derive(PartialEq, Eq)]
pub(super) enum Order {
    Unaffected,
    /// Another run will take the item up, and later ones should not overtake it.
    LeftForNextRun,
}

impl<T> Engine<T> {
    /// Gives `worker` up to `most` items. `None` parks it.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn start(
        &mut self,
        worker: usize,
        most: usize,
        job_host: &impl Fn() -> Box<dyn JobHost>,
    ) -> Option<Start> {
        if self.stage.is_dismissed() || (self.staffing.has_spare() && self.staffing.release()) {
            return Some(Start::Dismissed);
        }
        let now = self.catch_up();
        let is_throttled = now.is_some_and(|now| now < self.pace.next_start());
        // Only batches, and a store's suspects, leave anything to decide.
        let count = match self.may_give_items() && !is_throttled {
            true if self.portion.size() == 1 && !self.has_store() => self.queue.ready().min(1),
            true => self.take_portion(most),
            false => 0,
        };
        if count == 0 {
            self.workers.park(worker);
            self.end_drain_if_done(now);
            return self.stage.is_dismissed().then_some(Start::Dismissed);
        }
        for slot in 0..count.min(most) {
            // A suspect is never added to a batch.
            if slot > 0 && self.queue.first_is_suspect() {
                break;
            }
            self.workers.give(Place { worker, slot }, &mut self.queue, job_host);
        }
        if let Some(now) = now {
            self.note_start_while_stopping(worker, now);
        } else if self.pace.wants_sample(self.accounts.ledger.completed) {
            self.workers.begin_timing(worker, self.control.now());
        }
        Some(if self.has_store() { self.write_starts(worker) } else { Start::Now })
    }

    #[inline(never)]
    fn take_portion(&mut self, most: usize) -> usize {
        let count = self.portion.take(most, self.outlook(), || self.control.now());
        // A replica that has too few of the store's items ready runs its own.
        if let Some(link) = self.link.as_mut().filter(|_| count > self.queue.ready()) {
            link.session.note_overtaken();
            self.queue.let_in(count - self.queue.ready());
        }
        count
    }

    /// A stored item may run only once its store knows that it does.
    #[inline(never)]
    fn write_starts(&mut self, worker: usize) -> Start {
        let mut is_asking = false;
        for place in self.workers.places(worker) {
            // An item with no steps has no record to write with its start.
            let update = self.start_steps(place).unwrap_or(Update::Start);
            let ticket = self.workers.slot(place).ticket.as_mut().filter(|it| it.is_stored());
            let Some((ticket, link)) = ticket.zip(self.link.as_mut()) else { continue };
            (ticket.life, is_asking) = (Life::Starting, true);
            let write = link.write(self.outbox.new_id(), ticket, update);
            write.awaiter = Awaiter::Worker(JobId { worker, number: ticket.number });
        }
        if is_asking { Start::Confirming(self.workers.await_starts(worker)) } else { Start::Now }
    }

    /// An item whose start is not stored stays in the store, unstarted.
    pub(super) fn answer_start(&mut self, job: JobId, answer: Answer) {
        let Some((place, ticket)) = self.workers.find(job) else { return };
        let Some(cause) = refusal(&answer) else {
            ticket.life = Life::Taken;
            return self.confirm_starts(job.worker);
        };
        // Only the next run resumes it, and later items must not overtake it.
        if answer != Answer::Lost {
            self.crash(Role::Sink, cause.clone());
        }
        self.cancel_start(place, Fate::Persisted, cause);
    }

    /// Lets a worker go on, if none of its items is still starting.
    pub(super) fn confirm_starts(&mut self, worker: usize) {
        if self.has_store()
            && let Some(confirmed) = self.workers.take_confirmation(worker)
        {
            confirmed.send_locked((), &mut self.woken);
        }
    }

    /// Ends the attempt at the item in a worker's slot, unless the seal already has.
    ///
    /// What is returned may be the last hold on the item.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn finish(&mut self, place: Place, verdict: Result<(), Verdict>) -> Spent<T> {
        let now = self.catch_up();
        // An item with no details has no lane, receipt or row, so only the ledger hears of its success.
        if verdict.is_ok()
            && now.is_none()
            && !self.stage.is_draining()
            && let Some(item) = self.workers.end_plain(place)
        {
            self.accounts.ledger.record(Fate::Completed);
            return Spent::Owned(Some(item));
        }
        self.end_attempt(place, verdict, now)
    }

    #[inline(never)]
    fn end_attempt(
        &mut self,
        place: Place,
        verdict: Result<(), Verdict>,
        now: Option<Instant>,
    ) -> Spent<T> {
        if let Some(started) = self.workers.end_timing(place.worker) {
            let took = now.unwrap_or_else(|| self.control.now()).saturating_since(started);
            self.pace.sample(took, self.accounts.ledger.completed);
        }
        if let Some(ticket) = self.workers.take_ticket(place) {
            let order = self.conclude(place, ticket, verdict);
            if let Some(now) = now {
                self.workers.finished_while_stopping(place.worker, now);
                if order == Order::LeftForNextRun && self.settings.keeps_order() {
                    self.stage.halt(Halt::AsPlanned);
                }
            }
            self.end_drain_if_done(now);
        }
        self.workers.slot(place).reclaim()
    }

    /// Does what the verdict on the item in a worker's slot calls for.
    pub(super) fn conclude(
        &mut self,
        place: Place,
        ticket: Ticket,
        verdict: Result<(), Verdict>,
    ) -> Order {
        let (ending, cause) =
            verdict.map_or_else(Verdict::into_parts, |()| (Ending::Succeeded, "".into()));
        // This changes nothing for an item with no steps.
        let Some((ticket, ending, cause)) = self.conclude_steps(place, ticket, ending, cause)
        else {
            return Order::Unaffected;
        };
        let decision = self.rules.decide(ending, ticket.history(), self.seed ^ ticket.number);
        let (fate, cause) = match decision {
            Decision::Complete => {
                self.complete(ticket, Update::Complete);
                return Order::Unaffected;
            }
            Decision::Suspend => {
                self.record_taken(ticket, Fate::Persisted, Some(place.worker), None);
                return Order::LeftForNextRun;
            }
            Decision::Fail => (Fate::Failed, cause),
            Decision::Doubt(why) => (Fate::InDoubt, why.map_or(cause, Text::from)),
            Decision::GiveToPolicy | Decision::RetryAfter(_) => {
                match (self.workers.slot(place).take_back(), decision) {
                    (Ok(item), Decision::RetryAfter(wait)) => {
                        self.retry(Entry { item, ticket }, wait, cause);
                        return Order::Unaffected;
                    }
                    (Ok(item), _) => return self.give_back(Entry { item, ticket }),
                    (Err(Kept::Moved), _) => (Fate::Failed, cause),
                    (Err(Kept::Shared), _) => (Fate::InDoubt, KEPT_JOB.into()),
                }
            }
        };
        let lent = self.workers.slot(place).share();
        self.end_turn_in_lane(&ticket, fate);
        self.end_unfinished((Some(place.worker), ticket), lent, fate, cause);
        Order::Unaffected
    }

    /// An item has its fate at once. The seal waits until the store has heard of it too.
    pub(super) fn complete(&mut self, ticket: Ticket, update: Update) {
        if ticket.row().is_some() {
            self.tell_store(&ticket, update);
        }
        self.end_turn_in_lane(&ticket, Fate::Completed);
        self.accounts.ledger.record(Fate::Completed);
        self.close_ticket(ticket, Fate::Completed);
    }

    /// Has an item wait for another attempt: in the store if there is one, or else in the queue.
    fn retry(&mut self, Entry { item, mut ticket }: Entry<T>, wait: Duration, cause: Text) {
        self.accounts.retries += 1;
        // Even one with no wait is not ready yet, so that a stop does not run it.
        let (details, due) = (ticket.details_mut(), self.control.now().saturating_add(wait));
        (details.retries, details.result_refused) = (details.retries + 1, false);
        details.due = Some(due);
        if self.has_store() {
            let ticket = Ticket { life: Life::Leaving, ..ticket };
            self.send_to_store(Entry { item, ticket }, Update::Retry { due_in: wait, cause });
        } else {
            ticket.life = Life::Queued;
            self.queue.push_retry(due, Entry { item, ticket });
        }
    }

    /// Moves a lane on, unless the fate of its item holds it up. A store does that for itself.
    fn end_turn_in_lane(&mut self, ticket: &Ticket, fate: Fate) {
        match ticket.lane() {
            Some(lane) if fate == Fate::InDoubt && self.settings.holds_lanes_in_doubt() => {
                self.queue.block(lane);
            }
            Some(lane) => self.queue.move_on(lane.clone()),
            None => {}
        }
    }

    /// The end of every ticket.
    pub(super) fn close_ticket(&mut self, ticket: Ticket, fate: Fate) -> Key {
        if let Some(details) = ticket.details {
            #[cfg(feature = "std")]
            self.traces.end(details.trace, ticket.number);
            if let Some(receipt) = details.receipt {
                receipt.send_locked(fate, &mut self.woken);
            }
        }
        ticket.key
    }
}
