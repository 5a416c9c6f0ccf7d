//! What the passing of time does to a pool, from the close of admission to the end of its drain.

use core::mem;

use super::state::Engine;
use crate::account::event::Event;
use crate::account::report::{Participant, Role};
use crate::pool::item::Ticket;
use crate::pool::queue::Awaiting;
use crate::pure::phase::Phase;
use crate::pure::pool::stage::{Halt, Intake};
use crate::pure::schedule::Schedule;
use crate::pure::status::Status;
use crate::pure::time::{Deadline, Instant};
use crate::sequence::part::Turn;

impl<T> Engine<T> {
    /// Brings the pool up to the driver's phase and time, and gives the policy what will not start.
    pub(super) fn advance(&mut self, turn: &mut Turn, is_fed: bool) {
        if turn.input_ended() {
            self.close();
        }
        #[cfg(feature = "std")]
        self.give_up_on_overdue(turn.now);
        self.time_inquiries(turn.now);
        self.drain.is_quiet = turn.stops_sources;
        self.drain.awaits_results = turn.may_bring_results && !self.is_closed_alone;
        self.stage.signal(turn.has_reached(Phase::SignalConsumers), is_fed);
        if let Some(schedule) = turn.schedule {
            self.keep_time(&schedule, turn.now);
            self.give_up_on_stuck(turn, schedule.work());
            if !self.awaits_workers() || turn.has_reached(Phase::Settle) {
                self.stage.halt(Halt::CutShort);
            }
        }
        if self.has_begun_to_stop() {
            self.queue.await_only(Awaiting::ReadyItems);
        } else if self.stage.is_draining() {
            self.queue.await_only(Awaiting::Retries);
        }
        self.queue.keep_time(turn.now);
        self.portion.keep_time(turn.now);
        self.end_drain_if_done(turn.schedule.map(|_| turn.now));
        self.give_up_what_cannot_start(turn);
        if let Some(schedule) = turn.schedule.filter(|_| self.stage.may_start()) {
            self.time_the_drain(&schedule, turn);
        }
    }

    pub(super) fn give_up_what_cannot_start(&mut self, turn: &mut Turn) {
        let announced = self.drain.unannounced.take();
        if let Some(load) = announced {
            let (pool, leftovers) = (self.accounts.pool.clone(), self.destinations.leftovers);
            turn.events.push(Event::Policy { pool, drains: self.settings.drains, leftovers, load });
        }
        if let Some(halt) = self.stage.halted() {
            // Only at the halt, since later the store has the leftovers too.
            let link =
                self.link.as_ref().filter(|_| !mem::replace(&mut self.drain.has_halted, true));
            if let Some(link) = link.filter(|link| link.unread > 0 && halt == Halt::CutShort) {
                let cause = link
                    .describe("offered items that were still being decoded when the drain ended");
                self.accounts.note(Role::Sink, cause, Status::Clean);
            }
            let store_had_more = link.is_some_and(|link| {
                link.unread > 0 || (link.session.has_backlog() && !link.session.is_shared())
            });
            if (self.queue.give_up() || store_had_more) && halt == Halt::CutShort {
                self.note_drain_cut_short();
            }
        }
        self.hand_over();
        // A sender that waits for a receipt may be what keeps the drain from ending.
        let is_over = !self.stage.may_start() || (self.has_begun_to_stop() && !self.has_work());
        if is_over || announced.is_some() {
            self.give_up_on_store(is_over);
        }
    }

    fn time_the_drain(&mut self, schedule: &Schedule, turn: &mut Turn) {
        if self.stage.intake() < Intake::Overflowing && self.has_work() {
            turn.wake_by(self.overflow_from(schedule));
        }
        if self.ready() == 0 {
            return;
        }
        turn.wake_by(self.pace.too_late(schedule.work()).min(self.store_from(schedule)));
        match self.pace.next_start() {
            due if due > turn.now => turn.wake_by(Deadline::at(due)),
            // The workers' clock may lag the driver's, so this is decided for them.
            _ => self.pace.allow_start(),
        }
    }

    #[cold]
    pub(super) fn note_start_while_stopping(&mut self, worker: usize, now: Instant) {
        self.workers.begin_timing(worker, now);
        self.workers.moved(worker, now);
        if self.has_begun_to_stop() {
            self.pace.started(now);
        }
    }

    /// Notes that a worker gave up waiting for an item, and so is away doing something else.
    pub(crate) fn unpark(&mut self, worker: usize) {
        self.workers.unpark(worker);
        if let Some(now) = self.catch_up() {
            self.workers.moved(worker, now);
        }
    }

    /// Applies the deadlines, and gives the time, once shutdown has begun.
    #[inline]
    pub(super) fn catch_up(&mut self) -> Option<Instant> {
        if self.accounts.is_stopping() { self.catch_up_now() } else { None }
    }

    #[cold]
    fn catch_up_now(&mut self) -> Option<Instant> {
        let (schedule, now) = self.control.timing()?;
        self.keep_time(&schedule, now);
        Some(now)
    }

    fn keep_time(&mut self, schedule: &Schedule, now: Instant) {
        if !self.has_begun_to_stop() && schedule.deadline(Phase::NotReady).has_passed(now) {
            self.workers.stop_accepting(now);
            self.drain.unannounced = Some(self.load());
            self.stage.stop_accepting(self.settings.drains);
            self.halt_if_paused_for_good();
        }
        if self.overflow_from(schedule).has_passed(now) {
            self.stage.overflow();
        }
        let (work, next_start) = (schedule.work(), now.max(self.pace.next_start()));
        let is_too_late = (self.stage.may_start() && self.ready() > 0)
            && (self.pace.too_late(work).has_passed(next_start)
                || self.store_from(schedule).has_passed(now));
        if work.has_passed(now) || is_too_late {
            self.stage.halt(Halt::CutShort);
        }
        self.end_drain_if_done(Some(now));
    }

    /// A handler that waited to forward its result until it was given up on would leave its
    /// own item in doubt. So forwarding waits for room for only half of that time.
    fn overflow_from(&self, schedule: &Schedule) -> Deadline {
        let watch = &self.workers.watch;
        let half_way = |began| watch.limit(began).min(schedule.work()).first_share(began, 2);
        watch.began_at().map_or(Deadline::NEVER, half_way)
    }

    /// When the drain must end, for the policy's sink to have time for all that is left.
    fn store_from(&self, schedule: &Schedule) -> Deadline {
        self.pace.store_from(schedule, self.queue.len() + self.workers.in_flight())
    }

    /// `now` is the time, if shutdown has begun.
    pub(super) fn end_drain_if_done(&mut self, now: Option<Instant>) {
        if self.stage.is_draining() {
            // A suspect that waits for a stuck item would wait until the deadline.
            if !self.workers.has_moving_items() && self.portion.waits_for_suspect(self.outlook()) {
                self.stage.halt(Halt::CutShort);
            }
            self.stage.end_drain(self.drain.awaits_results || self.has_work());
        }
        if self.stage.is_dismissed() {
            self.workers.dismiss(now);
        }
    }

    /// Names the workers that are now stuck, and gives up the items behind theirs.
    fn give_up_on_stuck(&mut self, turn: &mut Turn, work: Deadline) {
        let is_settling = turn.has_reached(Phase::Settle);
        if mem::replace(&mut self.drain.has_passed_work_deadline, is_settling) {
            return;
        }
        if is_settling && self.has_store() {
            self.stage.halt(Halt::CutShort);
            (0..self.workers.size()).for_each(|worker| self.take_items_from(worker, None));
        }
        let mut has_given_up = false;
        for worker in self.workers.find_stuck(turn.now, is_settling.then_some(work)) {
            turn.events.extend(self.participants(worker).map(Event::Stuck));
            for lane in self.workers.tickets(worker).filter_map(Ticket::lane) {
                self.queue.await_only(Awaiting::ReadyItems);
                has_given_up |= self.queue.block(lane);
            }
        }
        if has_given_up {
            self.note_drain_cut_short();
        }
        if !is_settling {
            turn.wake_by(self.workers.watch.next_search());
        }
    }

    /// A worker with each item that it holds, or alone if it holds none.
    pub(super) fn participants(&self, worker: usize) -> impl Iterator<Item = Participant> {
        let name = self.accounts.pool.member(worker);
        let mut keys = self.workers.keys(worker, &self.late_key);
        let keys = [keys.next()].into_iter().chain(keys.map(Some));
        keys.map(move |key| Participant { role: Role::Worker, name: name.clone(), key })
    }

    #[cold]
    pub(super) fn note_drain_cut_short(&mut self) {
        if self.settings.drains {
            self.accounts.note_drain_cut_short();
        }
    }
}
