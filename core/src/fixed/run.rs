//! One run of a pool, from its start to its report: the machines, and the counts that they ask for.
//!
//! It is told the time, holds no item and wakes nobody.
//!
//! 1. An accepted item is queued, running, given back or with the sink, until it gets its fate.
//! 2. Whoever admits, starts or takes an item first applies the deadlines, so they hold even if
//!    the driver is starved.
//! 3. Nothing here takes longer for a longer queue.

mod for_stores;

use core::time::Duration;

use super::names::Names;
use super::policy::Plan;
use super::report::Report;
use super::settings::{Terms, brown_out_spans};
use super::verdict::Verdict;
use crate::pure::budget::Spans;
use crate::pure::ledger::{Fate, Ledger};
use crate::pure::lifecycle::{Action, Facts, Lifecycle};
use crate::pure::phase::Phase;
use crate::pure::pool::attempt::{Decision, Ending, Errors, History, Rules};
use crate::pure::pool::backoff::Backoff;
use crate::pure::pool::pace::Pace;
use crate::pure::pool::stage::{Admission, Halt, Intake, Origin, Room, Stage};
use crate::pure::schedule::Schedule;
use crate::pure::status::Status;
use crate::pure::time::{Deadline, Instant};

/// How many recent items an estimate is learned from.
const SAMPLES: usize = 8;

/// A running item's claim to one fate.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub(super) key: u32,
    started: Instant,
}

/// Where the next leftover is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    GivenBack,
    Queue,
}

/// Small fields come first, where short instructions can reach them. The order also decides how
/// long `new` masks interrupts, which `cargo xtask embedded` holds.
#[repr(C)]
pub(super) struct Run {
    stage: Stage,
    status: Status,
    plan: Plan,
    /// The key of the item that the sink has.
    storing: Option<u32>,
    idempotent: bool,
    errors: Errors,
    queued: usize,
    running: usize,
    given_back: usize,
    ledger: Ledger,
    spans: Spans,
    hold_up: u64,
    names: Names,
    /// There from the trigger on.
    lifecycle: Option<Lifecycle>,
    pace: Pace<SAMPLES>,
}

impl Run {
    pub(super) fn new(terms: &Terms, plan: Plan) -> Self {
        Self {
            plan,
            idempotent: terms.idempotent,
            errors: if terms.errors_in_doubt { Errors::Doubt } else { Errors::Fail },
            spans: terms.spans,
            hold_up: terms.hold_up,
            stage: Stage::OPEN,
            pace: Pace::with_needs(terms.needs),
            lifecycle: None,
            status: Status::Clean,
            ledger: Ledger::new(),
            names: Names::NONE,
            queued: 0,
            running: 0,
            given_back: 0,
            storing: None,
        }
    }

    /// Goes on under the policy of a new driver.
    pub(super) fn adopt(&mut self, plan: Plan) {
        self.plan = plan;
    }

    pub(super) fn schedule(&self) -> Option<&Schedule> {
        self.lifecycle.as_ref().map(Lifecycle::schedule)
    }

    /// Begins the stop, or brings its end within `available` nanoseconds.
    pub(super) fn trigger(&mut self, available: u64, now: Instant) {
        let schedule = Schedule::from_spans(&self.spans, now, available.min(self.spans.grace));
        let lifecycle = self.lifecycle.get_or_insert_with(|| Lifecycle::new(schedule));
        lifecycle.tighten(schedule);
        // What follows the report needs the cleanup reserve.
        lifecycle.favour_recording(true);
    }

    /// Ends the drain, and lays the rest of the stop out over the hold-up time.
    pub(super) fn brown_out(&mut self) {
        self.spans = brown_out_spans(&self.spans, self.hold_up);
        self.spans.readiness_delay = 0;
        self.stage.stop_accepting(false);
    }

    pub(super) fn queued(&self) -> usize {
        self.queued
    }

    /// Applies the deadlines, and gives the next moment at which one of the pace's matters.
    pub(super) fn keep_time(&mut self, now: Instant) -> Deadline {
        let Some(lifecycle) = &self.lifecycle else { return Deadline::NEVER };
        let (schedule, mut next) = (lifecycle.schedule(), Deadline::NEVER);
        if schedule.deadline(Phase::NotReady).has_passed(now) {
            self.stage.stop_accepting(self.plan.drains);
        }
        if self.queued > 0 && self.stage.may_start() {
            let left = self.queued + self.occupied() + usize::from(self.storing.is_some());
            next = self.pace.too_late(schedule.work()).min(self.pace.store_from(schedule, left));
        }
        if schedule.work().has_passed(now) || next.has_passed(now) {
            self.stage.halt(Halt::CutShort);
        }
        match self.stage.halted() {
            None => next,
            Some(halt) => {
                if halt == Halt::CutShort && self.plan.drains && self.queued > 0 {
                    self.lower_status(Status::OverBudget);
                }
                Deadline::NEVER
            }
        }
    }

    /// Counts the item if it is accepted.
    pub(super) fn admit(&mut self, room: Room, now: Instant) -> Admission {
        self.keep_time(now);
        let admission = self.stage.admit(Origin::Outside, room, self.lifecycle.is_some());
        if admission == Admission::Accept {
            self.ledger.accept();
            self.queued += 1;
        }
        admission
    }

    /// Whether an item may start. One that was given back keeps a worker's place until the sink has it.
    pub(super) fn may_start(&self, workers: usize) -> bool {
        self.stage.may_start() && self.queued > 0 && self.occupied() < workers
    }

    /// Counts the first queued item out. Gives `key`, or else the item's place in the run.
    pub(super) fn dequeue(&mut self, key: Option<u32>) -> u32 {
        let number = (self.ledger.accepted as u32).wrapping_sub(self.queued as u32);
        self.queued -= 1;
        key.unwrap_or(number)
    }

    pub(super) fn start(&mut self, key: u32, now: Instant) -> Ticket {
        self.running += 1;
        Ticket { key, started: now }
    }

    /// Gives the item's fate, or `None` if it is given back for the policy.
    pub(super) fn finish(
        &mut self,
        ticket: &Ticket,
        verdict: Result<(), Verdict>,
        workers: usize,
        now: Instant,
    ) -> Option<Fate> {
        self.end_attempt(ticket, now);
        let fate = self.judge(verdict);
        if let Some(fate) = fate {
            self.record(ticket.key, fate);
        } else {
            self.given_back += 1;
            // A lone worker keeps the order, so no later item may overtake this one.
            if workers == 1 && self.plan.fate == Fate::Persisted && self.lifecycle.is_some() {
                self.stage.halt(Halt::AsPlanned);
            }
        }
        fate
    }

    /// The fate that `verdict` means, or `None` if the item is still to be done.
    pub(super) fn judge(&self, verdict: Result<(), Verdict>) -> Option<Fate> {
        let rules = Rules::new(self.errors, 0, Backoff::fixed(Duration::ZERO));
        let ending = verdict.map_or_else(Verdict::ending, |()| Ending::Succeeded);
        match rules.decide(ending, History::default(), 0) {
            Decision::Complete => Some(Fate::Completed),
            Decision::Fail => Some(Fate::Failed),
            Decision::Doubt(_) => Some(Fate::InDoubt),
            Decision::GiveToPolicy | Decision::Suspend | Decision::RetryAfter(_) => None,
        }
    }

    /// The last worker has gone. Says whether that is a crash, as it is while work may still come.
    pub(super) fn lose_workers(&mut self) -> bool {
        let is_crash = self.stage.expects_work(self.queued > 0);
        if is_crash {
            self.lower_status(Status::Crashed);
            self.stage.stop_accepting(false);
        }
        is_crash
    }

    /// Where the sink's next item is, if it is free for one.
    ///
    /// A queue that is abandoned waits for the seal, which counts it all at once.
    pub(super) fn next_leftover(&self) -> Option<Place> {
        let is_left = !self.stage.may_start() && self.plan.fate != Fate::Abandoned;
        if self.storing.is_some() {
            None
        } else if self.given_back > 0 {
            Some(Place::GivenBack)
        } else {
            (self.queued > 0 && (is_left || self.is_sealed())).then_some(Place::Queue)
        }
    }

    /// Notes that the sink has an item from `place`, or after the seal that it never will.
    ///
    /// `key` is as for [`dequeue`](Self::dequeue).
    pub(super) fn begin_storing(&mut self, place: Place, key: Option<u32>) {
        self.storing = match place {
            Place::Queue => Some(self.dequeue(key)),
            Place::GivenBack => {
                self.given_back -= 1;
                key
            }
        };
        if self.is_sealed() {
            self.end_storing(false);
        }
    }

    /// Gives the item that the sink has its fate, if there is one.
    pub(super) fn end_storing(&mut self, is_confirmed: bool) {
        if let Some(key) = self.storing.take() {
            self.record(key, if is_confirmed { self.plan.fate } else { self.unconfirmed() });
        }
    }

    /// Whether the sink has an item, or has one to come.
    pub(super) fn has_leftovers(&self) -> bool {
        self.storing.is_some() || self.next_leftover().is_some()
    }

    /// Steps the sequence, as far as the seal.
    pub(super) fn step(&mut self, is_recording: impl Fn(&Self) -> bool, now: Instant) -> Action {
        let next = self.keep_time(now);
        let recording = is_recording(self);
        let Some(lifecycle) = &mut self.lifecycle else { return Action::Wait(Deadline::NEVER) };
        self.stage.signal(lifecycle.phase() >= Some(Phase::SignalConsumers), false);
        self.stage.end_drain(self.queued > 0 || self.running > 0);
        let working = self.stage.may_start() || self.running > 0;
        match lifecycle.step(now, Facts { working, recording, ..Facts::default() }) {
            Action::Wait(deadline) => Action::Wait(deadline.min(next)),
            Action::Enter(Phase::Cleanup) => {
                self.stage.seal();
                self.end_storing(false);
                Action::Enter(Phase::Cleanup)
            }
            action => action,
        }
    }

    /// Whether what is left can only be counted: the run is sealed, and has no room for names.
    pub(super) fn only_counts(&self) -> bool {
        self.is_sealed() && !self.names.has_room()
    }

    /// Counts whatever is still left, and reports.
    pub(super) fn report(&mut self, reason: &'static str, now: Instant) -> Report {
        self.count(self.unconfirmed(), self.queued + self.given_back);
        let began = self.schedule().map_or(now, Schedule::triggered_at);
        Report {
            status: self.status,
            reason,
            elapsed_nanos: now.as_nanos().saturating_sub(began.as_nanos()),
            ledger: self.ledger,
            why_abandoned: self.plan.why_abandoned,
            names: self.names,
        }
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.stage.intake() == Intake::Sealed
    }

    fn end_attempt(&mut self, ticket: &Ticket, now: Instant) {
        self.running -= 1;
        self.pace.learn(now.as_nanos().saturating_sub(ticket.started.as_nanos()));
    }

    fn occupied(&self) -> usize {
        self.running + self.given_back
    }

    /// The fate of a leftover that no sink has confirmed.
    fn unconfirmed(&self) -> Fate {
        if self.plan.fate == Fate::Abandoned { Fate::Abandoned } else { Fate::Unrecorded }
    }

    fn record(&mut self, key: u32, fate: Fate) {
        self.names.add(key, fate);
        self.count(fate, 1);
    }

    fn count(&mut self, fate: Fate, items: usize) {
        self.ledger.record_many(fate, items as u64);
        let is_replayed = self.idempotent && self.plan.fate == Fate::HandedBack;
        match fate {
            Fate::Unrecorded if items > 0 => self.lower_status(Status::Unrecorded),
            Fate::InDoubt if self.lifecycle.is_some() && !is_replayed => {
                self.lower_status(Status::InDoubt);
            }
            _ => {}
        }
    }

    fn lower_status(&mut self, status: Status) {
        self.status = self.status.max(status);
    }
}
