//! A handler's steps: telling their machine what happens, and writing its record.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;

use crate::job::{HAS_FATE, JobId, NO_STORE, Step, StepAnswer, StepCall};
use crate::pool::engine::checkpoints::saving;
use crate::pool::engine::state::Engine;
use crate::pool::item::{Details, Life, Row, Ticket};
use crate::pool::link::ClockReading;
use crate::pool::timeouts::{Limit, TIMED_OUT};
use crate::pool::workers::Place;
use crate::pure::pool::attempt::{Decision, Ending, Suspension};
use crate::pure::time::{Deadline, Instant};
use crate::step::too_late;
use crate::store::contract::{ItemId, Update};
use crate::store::steps::attempt::{After, Begin, Steps};
use crate::store::steps::keys::effect_key;
use crate::store::steps::record::{End, Record};
use crate::store::steps::remedies::{Moment, Scene, WHOLE_ITEM, later};
use crate::value::text::Text;
use crate::value::verdict::Verdict;

const MOST_BYTES_KEPT: usize = 1 << 20;

impl<T> Engine<T> {
    /// What the store's clock can show now.
    pub(super) fn moment(&self) -> Moment {
        let Some(link) = self.link.as_ref() else { return Moment::default() };
        let (ClockReading { shown, between: (asked, heard) }, now) =
            (link.clock, self.control.now());
        let [earliest, latest] =
            [heard, asked].map(|then| later(shown.as_nanos(), now.saturating_since(then)));
        Moment { earliest, latest }
    }

    pub(super) fn scene(&self, ticket: &Ticket) -> Scene<'_> {
        let link = self.link.as_ref().expect("only an item with a store has steps");
        let Row { id, term, .. } = link.row(ticket);
        self.scene_for((id, link.origin, term))
    }

    pub(super) fn scene_for(&self, hold: (ItemId, u64, u64)) -> Scene<'_> {
        Scene {
            remedies: &self.remedies,
            now: self.moment(),
            pool: self.accounts.pool.as_str(),
            hold,
        }
    }

    /// `deadline`, by the store's clock.
    fn end_at(&self, deadline: Deadline) -> End {
        let end =
            |at: Instant| later(self.moment().latest, at.saturating_since(self.control.now()));
        deadline.instant().map_or(End::Unknown, |at| End::By(end(at)))
    }

    /// When no handler can be running any more, since the whole process has stopped.
    pub(super) fn end_of_process(&self) -> End {
        // Only then does a worker see to that.
        let stop = self.control.root().timing().filter(|_| self.remedies.are_declared());
        self.end_at(stop.map_or(Deadline::NEVER, |(schedule, _)| schedule.end()))
    }

    fn ticket_at(&self, place: Place) -> &Ticket {
        self.workers.ticket(place).expect("the slot has an item")
    }

    fn details_at(&mut self, place: Place) -> &mut Details {
        self.workers.slot(place).ticket.as_mut().expect("the slot has an item").details_mut()
    }

    /// Gives `change` the steps of the item at `place`. One that had none begins to keep them.
    fn with_steps<R>(
        &mut self,
        place: Place,
        change: impl FnOnce(&mut Steps, &Scene<'_>) -> R,
    ) -> R {
        let details = self.details_at(place);
        let (kept, checkpoint) = (details.steps.machine.take(), details.checkpoint.clone());
        let scene = self.scene(self.ticket_at(place));
        let mut steps = kept.unwrap_or_else(|| {
            let mut steps = Box::new(Steps::new(Record::holding(checkpoint)));
            steps.start(End::Unknown, &scene);
            steps
        });
        let result = change(&mut steps, &scene);
        self.details_at(place).steps.machine = Some(steps);
        result
    }

    /// The write that starts the item in a worker's slot, if it has a record.
    pub(crate) fn start_steps(&mut self, place: Place) -> Option<Update> {
        let details = self.workers.ticket(place)?.details.as_ref()?;
        if details.steps.machine.is_none() && !self.remedies.are_declared() {
            return None;
        }
        let now = self.control.now();
        // The record of a step says when that ends. That of a whole item must say so now.
        let timeout = self.settings.attempt_timeout.filter(|_| self.remedies.are_for_whole_items());
        let ends = self.end_at(Deadline::after(now, timeout.unwrap_or(Duration::MAX)));
        let Details { steps, checkpoint, .. } = self.details_at(place);
        steps.machine.get_or_insert_with(|| Steps::new(Record::holding(checkpoint.clone())).into());
        let (update, time_to_repeat) = self.with_steps(place, |steps, scene| {
            steps.start(ends, scene);
            (steps.update(), steps.time_to_repeat(scene))
        });
        let limit = timeout.into_iter().chain(time_to_repeat).min();
        self.details_at(place).ends_by =
            limit.and_then(|limit| Deadline::after(now, limit).instant());
        Some(update)
    }

    /// The write of a handler's checkpoint, inside its item's record if it has one.
    pub(crate) fn save_with_steps(
        &mut self,
        place: Place,
        progress: Vec<u8>,
        suspends: bool,
    ) -> Result<Update, &'static str> {
        if self.details_at(place).steps.machine.is_none() && !Record::is_in(&progress) {
            return Ok(saving(progress, suspends));
        }
        self.with_steps(place, |steps, _| {
            if !suspends {
                steps.record.checkpoint = Some(progress);
                return Ok(steps.update());
            }
            let mut record = steps.suspended().ok_or("one of its steps has not ended")?;
            record.checkpoint = Some(progress);
            Ok(saving(record.write(), true))
        })
    }

    pub(crate) fn step(&mut self, job: JobId, call: StepCall<'_>) -> Result<StepAnswer, Verdict> {
        if self.link.is_none() {
            return Err(Verdict::failed(NO_STORE));
        }
        let (place, _) = self.workers.find(job).ok_or_else(too_late)?;
        match call {
            StepCall::Begin(name) => return self.begin_step(place, name),
            StepCall::Whole => return self.whole_step(place),
            StepCall::Enter(written) => self.enter_step(place, written)?,
            StepCall::End(result) => {
                let ended = self.with_steps(place, |steps, scene| steps.end(result, scene));
                ended.map_err(|why| self.refer(place, why.into()))?;
                self.write_steps_at(place);
            }
            StepCall::Refer(why) => return Err(self.refer(place, why)),
            StepCall::Keep(json) if json.len() > MOST_BYTES_KEPT => {
                return Err("a value that is kept may have 1 MiB of JSON".into());
            }
            StepCall::Keep(json) => self.details_at(place).steps.value = Some(json),
        }
        Ok(StepAnswer::Proceed)
    }

    fn begin_step(&mut self, place: Place, name: &str) -> Result<StepAnswer, Verdict> {
        let (ends, is_stopping) =
            (self.end_at(self.time_limit(place.worker)?), self.has_no_time_for_a_step());
        let begun = self.with_steps(place, |steps, scene| {
            match steps.begin(name, (ends, is_stopping), scene) {
                Begin::Done(json) => Ok(Err(json)),
                Begin::Open => Ok(Ok((steps.names(false), steps.update()))),
                Begin::Refused(ending, why) => Err(Verdict::new(ending, why.into())),
            }
        });
        let (names, update) = match begun? {
            Ok(open) => open,
            Err(json) => return Ok(StepAnswer::Done(json)),
        };
        let (effect_key, token) = names.ok_or_else(too_late)?;
        self.details_at(place).steps.asked_at = self.control.now();
        let written = self.write_for_handler(place, update).ok_or_else(too_late)?;
        Ok(StepAnswer::Open(Step { effect_key, token }, Some(written)))
    }

    /// The store has answered for a step's start. The step runs only if that still means something.
    fn enter_step(&mut self, place: Place, written: Result<(), Text>) -> Result<(), Verdict> {
        let (asked_at, now) = (self.details_at(place).steps.asked_at, self.control.now());
        let entered = match written {
            Err(cause) => Err(format!("its step could not begin: {}", cause.as_str())),
            Ok(()) if self.store().session.may_have_lapsed(asked_at, now) => {
                Err("its step could not begin: the store took longer than the lease".into())
            }
            Ok(()) if self.with_steps(place, |steps, scene| steps.is_too_late_to_repeat(scene)) => {
                Err("its step could not begin in time to be repeated".into())
            }
            Ok(()) => Ok(()),
        };
        let entered = entered.map_err(|cause| Verdict::new(Ending::CutOff, cause.into()));
        let entered = entered.and_then(|()| self.time_limit(place.worker).map(drop));
        self.with_steps(
            place,
            |steps, _| if entered.is_ok() { steps.enter() } else { steps.withdraw() },
        );
        entered
    }

    fn whole_step(&mut self, place: Place) -> Result<StepAnswer, Verdict> {
        if self.remedies.effects_are_steps {
            return Err(Verdict::failed("`as_step` contradicts the pool's `effects_are_steps`"));
        }
        let names =
            self.details_at(place).steps.machine.as_ref().and_then(|steps| steps.names(true));
        let Scene { pool, hold: (id, ..), .. } = self.scene(self.ticket_at(place));
        let (effect_key, token) = names.unwrap_or_else(|| (effect_key(pool, id, WHOLE_ITEM), None));
        Ok(StepAnswer::Open(Step { effect_key, token }, None))
    }

    /// When the attempt of `worker` must end, unless that has come.
    fn time_limit(&self, worker: usize) -> Result<Deadline, Verdict> {
        match self.timeouts.limit(worker) {
            Limit::Until(until) if !until.has_passed(self.control.now()) => Ok(until),
            _ => Err(Verdict::new(Ending::CutOff, TIMED_OUT.into())),
        }
    }

    fn has_no_time_for_a_step(&mut self) -> bool {
        self.catch_up();
        let timing = self.control.timing().filter(|_| self.has_begun_to_stop());
        timing.is_some_and(|(schedule, now)| {
            !self.stage.may_start() || self.pace.too_late(schedule.work()).has_passed(now)
        })
    }

    fn refer(&mut self, place: Place, why: Text) -> Verdict {
        self.with_steps(place, |steps, _| steps.record.refer(why.as_str()));
        Verdict::new(Ending::InDoubt, why)
    }

    /// Nobody waits for this write: the next step's start, or the item's end, is stored after it.
    fn write_steps_at(&mut self, place: Place) {
        let update = self.with_steps(place, |steps, _| steps.update());
        let ticket = self.workers.ticket(place).expect("the slot has an item");
        if let Some(link) = self.link.as_mut() {
            link.write(self.outbox.add(ticket.stub(Life::Recording)), ticket, update);
        }
    }

    /// Does what an item's record calls for when its attempt ends. What comes back goes on as for
    /// an item with none.
    pub(crate) fn conclude_steps(
        &mut self,
        place: Place,
        mut ticket: Ticket,
        ending: Ending,
        cause: Text,
    ) -> Option<(Ticket, Ending, Text)> {
        let history = ticket.history();
        let steps = ticket.details.as_mut().and_then(|details| details.steps.machine.take());
        let Some(mut steps) = steps.filter(|_| history.suspension == Suspension::None) else {
            return Some((ticket, ending, cause));
        };
        let is_overdue = self.timeouts.is_overdue(place.worker);
        let ends = match ending {
            Ending::RunsOn if is_overdue => End::WithHold,
            Ending::RunsOn => self.end_of_process(),
            _ => End::By(self.moment().latest),
        };
        let would_fail = self.rules.decide(ending, history, 0) == Decision::Fail;
        let after = steps.finish((ending, would_fail), ends, &self.scene(&ticket));
        if after == After::Plain(Ending::Succeeded, None) {
            return Some((ticket, ending, cause));
        }
        ticket.details_mut().steps.value = None;
        if after != After::Inquire {
            steps.record.stop_holding(End::Unknown);
        }
        if ticket.is_stored() {
            self.tell_store(&ticket, steps.update());
        }
        let cause = if ending == Ending::Succeeded {
            "its handler went on without it".into()
        } else {
            cause
        };
        match after {
            After::Plain(ending, Some(why)) => return Some((ticket, ending, why.into())),
            After::Plain(ending, None) => {
                return Some((ticket, ending, steps.record.locate(cause)));
            }
            After::Again(wait) => {
                self.give_back_to_store(ticket, Update::Retry { due_in: wait, cause }, wait)
            }
            After::Inquire => {
                let lent = self.workers.slot(place).share().expect(HAS_FATE);
                let cause = steps.record.locate(cause);
                self.inquire_after_attempt(
                    (place.worker, is_overdue),
                    (ticket, steps.record, lent),
                    cause,
                );
            }
        }
        None
    }

    /// Writes `update`, after which an accepted item waits in the store for `wait`.
    pub(super) fn give_back_to_store(
        &mut self,
        mut ticket: Ticket,
        update: Update,
        wait: Duration,
    ) {
        self.tell_store(&ticket, update);
        ticket.details_mut().due = Some(self.control.now().saturating_add(wait));
        self.leave_in_store(None, ticket);
    }
}
