//! The pool's side of the driver: a turn, the sinks' answers, the seal, and the account.

use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::state::Engine;
use crate::account::event::Event;
use crate::account::report::{ItemReport, Participant, Problem, Role};
use crate::account::row::Row;
use crate::account::snapshot::Survey;
use crate::pool::item::{Entry, Life};
use crate::pool::link::Link;
use crate::pool::outbox::UNAWAITED;
use crate::pool::queue::STEP;
use crate::pool::sinks::Post;
use crate::pure::ledger::Fate;
use crate::pure::phase::Phase;
use crate::pure::pool::stage::{Halt, Intake};
use crate::pure::status::Status;
use crate::pure::time::{Deadline, Instant};
use crate::sequence::part::Turn;
use crate::sink::mailbox::Answer;
use crate::store::session::LONG_WAIT;
use crate::value::text::Text;

/// How long a stop with no deadline goes on trying what keeps failing.
const LAST_PATIENCE: Duration = Duration::from_secs(60);
/// How long a store may keep a stop waiting for one answer before it is named.
const SLOW: Duration = Duration::from_secs(1);
/// How many of the items that the seal gives up are listed with the counts.
const LISTED_AT_ONCE: usize = 1000;
/// Listing more items than this needs the cleanup reserve, as their keys may be their only record.
const SLOW_TO_LIST: usize = 100_000;

impl<T> Engine<T> {
    /// Does what `turn` calls for, and tells it what is still under way.
    pub(crate) fn take_turn(&mut self, turn: &mut Turn, serial: u64, is_fed: bool) {
        if turn.finishing {
            self.accounts.begin_finishing();
        }
        self.advance(turn, is_fed);
        if turn.last_call {
            self.give_up_on_workers(turn);
            // Sealed in the step that finds nothing pending, so no late item slips between.
            if !self.is_recording(turn.now) {
                self.stage.seal();
            }
        }
        self.time_the_answers(turn);
        turn.has_left = self.retire(turn, is_fed);
        if turn.has_left {
            self.give_account(turn, serial);
        }

        let (is_working, load) = (self.awaits_workers(), self.load());
        let is_closing = self.stage.intake() == Intake::Sealed
            && self.link.as_ref().is_some_and(|link| !link.session.is_closed());
        turn.load.add(load);
        // A handler of this pool may yet send to another pool or a scope.
        turn.pools_busy |= is_working && self.has_work();
        turn.admitted = turn.admitted.wrapping_add(self.next_number);
        turn.facts.in_flight |= self.workers.has_early_items();
        turn.facts.working |= is_working;
        turn.facts.recording |= self.is_recording(turn.now) || is_closing;
        turn.needs_cleanup_reserve |=
            self.queue.leftovers() + self.outbox.count(Life::HandedOver) > SLOW_TO_LIST;
        if let Some(schedule) = turn.schedule.filter(|_| is_working && turn.progress_due) {
            let time_left = schedule.work().remaining(turn.now);
            turn.events.push(Event::Progress { pool: self.accounts.pool.clone(), load, time_left });
        }
    }

    /// Gives the driver what is to be published, and what is due to the sinks.
    pub(crate) fn end_turn(&mut self, turn: &mut Turn) -> Post<T> {
        self.accounts.tell(turn);
        turn.wake_by(self.tell_driver());
        mem::take(&mut self.post)
    }

    /// Acts on a sink's `answer`, as far as `ids` of its items are concerned.
    pub(crate) fn handle_sink_answer(&mut self, answer: &Answer, ids: &[u64], now: Instant) {
        let failure = answer.result.as_ref().err();
        if let Some(cause) = failure.filter(|_| answer.is_kept) {
            ids.iter().for_each(|&id| self.outbox.note_failure(id, cause));
            if self.turns.respite_ends == Deadline::NEVER {
                if self.turns.respite.begin(now) {
                    self.accounts.note(Role::Sink, cause.clone(), Status::Clean);
                }
                self.turns.respite_ends = self.turns.respite.end(Duration::ZERO);
            }
            return;
        }
        for &id in ids {
            if let Some((ticket, _)) = self.outbox.take(id) {
                self.answer_from_outbox(ticket, failure);
            }
        }
    }

    /// Whether the seal should wait. It waits for what keeps failing only while a stop has time for it.
    fn is_recording(&self, now: Instant) -> bool {
        let keeps_trying =
            self.accounts.is_stopping() && !self.turns.stops_trying_at.has_passed(now);
        let hopeless = if keeps_trying { 0 } else { self.outbox.failing() };
        self.queue.leftovers() > 0 || self.outbox.len() > hopeless
    }

    /// Tries again what a sink failed on, and names a store that holds up a stop or the work.
    fn time_the_answers(&mut self, turn: &mut Turn) {
        let turns = &mut self.turns;
        if self.outbox.failing() == 0 {
            turns.respite.reset();
            turns.respite_ends = Deadline::NEVER;
        } else if turns.respite_ends.has_passed(turn.now) {
            (self.post.again, turns.respite_ends) = (true, Deadline::NEVER);
        }
        turn.wake_by(turns.respite_ends);
        if let Some(link) = self.link.as_mut()
            && link.session.lags(turn.now)
            && link.outage.is_none()
            && turn.schedule.is_none()
        {
            let what = alloc::format!(
                "is slow, and has kept sends and starts waiting for over {LONG_WAIT:?}"
            );
            self.accounts.note(Role::Sink, link.describe(&what), Status::Clean);
        }
        let Some(schedule) = turn.schedule.filter(|_| !turn.has_reached(Phase::Cleanup)) else {
            return;
        };
        if schedule.end() == Deadline::NEVER && turn.has_reached(Phase::Settle) {
            turns.stops_trying_at =
                turns.stops_trying_at.min(Deadline::after(turn.now, LAST_PATIENCE));
        }
        if !turns.stops_trying_at.has_passed(turn.now) {
            turn.wake_by(turns.stops_trying_at);
        }
        if let Some(link) = self.link.as_mut().filter(|link| !link.is_named_as_slow)
            && let Some(since) = link.session.waiting_since()
        {
            let slow_at = Deadline::after(since.max(schedule.triggered_at()), SLOW);
            link.is_named_as_slow = slow_at.has_passed(turn.now);
            if link.is_named_as_slow {
                let cause = link.describe("has kept the stop waiting for over a second");
                self.accounts.note(Role::Sink, cause, Status::Clean);
            } else {
                turn.wake_by(slow_at);
            }
        }
    }

    /// Whether it holds up a stop. One that is overdue has no item, and was named when it lost that.
    fn is_stuck(&self, worker: usize) -> bool {
        self.workers.is_stuck(worker) && !self.timeouts.is_overdue(worker)
    }

    /// Leaves the items that are still running in doubt, and names the workers stuck without one.
    fn give_up_on_workers(&mut self, turn: &mut Turn) {
        if self.turns.final_load.is_none() {
            self.turns.final_load = Some(self.load());
            for worker in 0..self.workers.size() {
                if self.is_stuck(worker) && self.workers.tickets(worker).next().is_none() {
                    let name = self.accounts.pool.member(worker);
                    let problem =
                        Problem::new(Role::Worker, name, "did not end in time", Status::OverBudget);
                    turn.events.push(Event::Problem(problem));
                }
                self.take_items_from(worker, Some("still running at the seal"));
            }
        }
        self.give_up_what_cannot_start(turn);
    }

    /// Gives every remaining item its fate, and adds the account to `turn`.
    pub(crate) fn seal(&mut self, turn: &mut Turn, serial: u64) {
        self.stage.halt(Halt::CutShort);
        self.give_up_on_workers(turn);
        self.stage.seal();
        self.give_up_on_answers();
        self.list_unanswered(LISTED_AT_ONCE.min(STEP));
        self.give_account(turn, serial);
    }

    /// Counts all that is not on record yet. Writes may still land, which is what unrecorded means.
    fn give_up_on_answers(&mut self) {
        let (outbox, queue) = (self.outbox.take_all(), self.queue.take_all());
        // With no store they are all alike, and need not be visited.
        let settled = match self.link.as_ref() {
            Some(_) => queue.count(|ticket| self.destinations.needs_no_answer(ticket)),
            None if self.destinations.leftovers == Fate::Abandoned => queue.len(),
            None => 0,
        };
        let unanswered = [Life::Admitting, Life::Leaving, Life::HandedOver];
        let unanswered: usize = unanswered.into_iter().map(|life| outbox.count(life)).sum();
        self.accounts.ledger.accepted += outbox.count(Life::Admitting) as u64;
        self.accounts.count_leftovers(self.destinations.leftovers, settled);
        self.accounts.count_leftovers(Fate::Unrecorded, queue.len() - settled + unanswered);
        self.accounts.count_unconfirmed(outbox.count(Life::Recording));
        if let Some(link) = self.link.as_mut() {
            if outbox.count(Life::Releasing) > 0 && link.session.is_shared() {
                let what =
                    "was not told to release the leftovers, so they wait for the lease to end";
                self.accounts.note(Role::Sink, link.describe(what), Status::OverBudget);
            } else if !link.session.is_closed() {
                self.accounts.note(Role::Sink, link.why_unanswered(), Status::Clean);
            }
            for handler in mem::take(&mut link.saving).into_values() {
                handler.send_locked(Err(link.why_unanswered()), &mut self.woken);
            }
        }
        self.end_lookups();
        self.turns.unlisted = Some((outbox, queue));
    }

    /// Lists up to `most` of the items that a sink or a store never answered for. Says how many.
    fn list_unanswered(&mut self, most: usize) -> usize {
        let late = self.link.as_ref().map(Link::why_unanswered);
        let late = late.unwrap_or("the sink did not answer in time".into());
        for listed in 0..most {
            let next = self.turns.unlisted.as_mut().and_then(|(outbox, _)| outbox.take_oldest());
            let Some((ticket, failure)) = next else { return listed };
            let cause = failure.as_ref().unwrap_or(&late);
            match ticket.life {
                Life::Recording => self.accounts.note_unconfirmed(ticket.key, cause.clone()),
                Life::Releasing | Life::Suspending => {}
                _ => self.list_leftover(ticket, Fate::Unrecorded, Some(cause)),
            }
        }
        most
    }

    /// Lists a [`STEP`] more of what the seal only counted. Gives those, and the items to drop.
    pub(crate) fn list_more(&mut self) -> Option<(Vec<ItemReport>, Post<T>)> {
        let late = Text::from("there was no time to give it to the sink");
        let mut listed = self.list_unanswered(STEP);
        while listed < STEP
            && let Some(Entry { item, mut ticket }) =
                self.turns.unlisted.as_mut()?.1.take_leftover()
        {
            self.late_key.fill_in(&mut ticket, Some(&item));
            let (fate, cause) = match self.destinations.needs_no_answer(&ticket) {
                true => (self.destinations.leftovers, self.destinations.reason.clone()),
                false => (Fate::Unrecorded, Some(late.clone())),
            };
            self.list_leftover(ticket, fate, cause.as_ref());
            self.post.leftovers.push((UNAWAITED, item));
            listed += 1;
        }
        (listed > 0).then(|| (self.accounts.take_items(), mem::take(&mut self.post)))
    }

    /// Adds the pool's account to `turn`, with the items that it has listed so far.
    fn give_account(&mut self, turn: &mut Turn, serial: u64) {
        let triggered_at = turn.schedule.map_or(turn.now, |schedule| schedule.triggered_at());
        let items = self.accounts.take_items();
        let mut row = self.accounts.row(serial, items);
        row.report.workers = self.workers.report(triggered_at);
        row.report.stored = self.link.as_ref().and_then(|link| link.stored);
        row.load = self.turns.final_load.unwrap_or_default();
        turn.pools.push(row);
    }

    pub(crate) fn observe(&self, survey: &mut Survey, serial: u64, now: Instant) {
        survey.pools.add(Row {
            load: self.load(),
            outage: self.link.as_ref().and_then(|link| link.outage.clone()),
            #[cfg(feature = "std")]
            oldest: self.traces.oldest().map(|since| now.saturating_since(since)),
            ..self.accounts.row(serial, self.accounts.latest_items())
        });
        for worker in 0..self.workers.size() {
            if self.is_stuck(worker) || self.workers.tickets(worker).next().is_some() {
                survey.waiting_for.extend(self.participants(worker));
            }
        }
        if self.is_recording(now) {
            let name = self.accounts.pool.clone();
            survey.waiting_for.push(Participant { role: Role::Sink, name, key: None });
        }
    }
}
