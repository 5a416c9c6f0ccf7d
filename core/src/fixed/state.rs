//! All that a pool's lock covers, less the items: the run, the workers' seats, and whom to wake.
//!
//! None of this code depends on the item's type, so a second pool adds none of it to flash.
//!
//! 1. A new state is all zeros, so that a pool's `static` takes no flash for its first value.
//! 2. Each item that may start has a worker that will look for it, or else all are busy.
//! 3. During a stop, whatever moves an item wakes the driver.

mod for_stores;

use core::mem;
use core::task::Waker;

use super::policy::Plan;
use super::report::Report;
use super::run::{Place, Run, Ticket};
use super::settings::Terms;
use super::verdict::Verdict;
use super::wakers::{Due, Wakers};
use crate::pure::ledger::Fate;
use crate::pure::lifecycle::Action;
use crate::pure::phase::Phase;
use crate::pure::pool::stage::{Admission, Room};
use crate::pure::time::{Deadline, Instant};

/// The seat of a worker that has yet to ask for an item.
pub(super) const UNSEATED: usize = usize::MAX;

/// What a sender does when there is no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    None,
    Waits,
}

/// Small fields come first, where short instructions can reach them.
#[repr(C)]
pub(super) struct State<Seats: ?Sized = [Seat]> {
    has_driver: bool,
    /// How many runs have ended, modulo its range.
    ended: u32,
    /// How many sends have been refused, modulo its range.
    refused: u32,
    /// The first trigger's reason. One that comes between runs waits here for the next.
    reason: Option<&'static str>,
    wakers: Wakers,
    current: Current,
    seats: Seats,
}

/// An `Option` could mark its `None` with bits that are not zero.
#[repr(u8)]
#[expect(clippy::large_enum_variant, reason = "there is no heap")]
enum Current {
    Stopped,
    Running(Run),
}

/// The place of one worker.
pub(super) struct Seat {
    waker: Option<Waker>,
    worker: Worker,
}

#[repr(u8)]
enum Worker {
    Absent,
    /// It holds no ticket. Its handler may still be on an item that an earlier seal left in doubt.
    Idle,
    Running(Ticket),
}

impl<const WORKERS: usize> State<[Seat; WORKERS]> {
    pub(super) const fn new() -> Self {
        Self {
            current: Current::Stopped,
            reason: None,
            has_driver: false,
            ended: 0,
            refused: 0,
            wakers: Wakers::new(),
            seats: [const { Seat { waker: None, worker: Worker::Absent } }; WORKERS],
        }
    }
}

impl Current {
    fn run(&mut self) -> Option<&mut Run> {
        match self {
            Self::Running(run) => Some(run),
            Self::Stopped => None,
        }
    }
}

/// For senders and triggers.
impl State {
    pub(super) fn admit(&mut self, room: Room, patience: Patience, now: Instant) -> Admission {
        let admission = self.count_admission(room, patience, now);
        if admission == Admission::Accept {
            self.offer();
            self.note_move();
        }
        admission
    }

    /// `available` is in nanoseconds.
    pub(super) fn trigger(&mut self, reason: &'static str, available: u64, now: Instant) {
        self.reason.get_or_insert(reason);
        if let Some(run) = self.current.run() {
            run.trigger(available, now);
            self.wakers.wake_driver();
            self.wakers.wake_waiters();
        }
    }

    pub(super) fn brown_out(&mut self, now: Instant) {
        if let Some(run) = self.current.run() {
            run.brown_out();
        }
        self.trigger("a brown-out", u64::MAX, now);
    }

    pub(super) fn queued(&mut self) -> usize {
        self.current.run().map_or(0, |run| run.queued())
    }

    pub(super) fn refused(&self) -> u32 {
        self.refused
    }

    /// The work deadline, once there is one. Between runs it is long past.
    pub(super) fn work_deadline(&mut self) -> Option<Deadline> {
        match self.current.run() {
            Some(run) => run.schedule().map(|schedule| schedule.work()),
            None => Some(Deadline::at(Instant::ZERO)),
        }
    }

    pub(super) fn runs_ended(&self) -> u32 {
        self.ended
    }

    pub(super) fn wakers(&mut self) -> &mut Wakers {
        &mut self.wakers
    }

    /// Gives `None` once no more are due.
    pub(super) fn take_due(&mut self) -> Option<Waker> {
        loop {
            let waker = match self.wakers.take_due()? {
                Due::Own(waker) => waker,
                Due::Worker(seat) => self.seats.get_mut(seat)?.waker.take(),
            };
            if waker.is_some() {
                return waker;
            }
        }
    }

    fn count_admission(&mut self, room: Room, patience: Patience, now: Instant) -> Admission {
        let admission = self.current.run().map_or(Admission::Refuse, |run| run.admit(room, now));
        if let (Admission::Refuse, _) | (Admission::Wait, Patience::None) = (admission, patience) {
            self.refused = self.refused.wrapping_add(1);
        }
        admission
    }

    /// Wakes one parked worker, if an item may start.
    fn offer(&mut self) {
        if self.current.run().is_some_and(|run| run.may_start(self.seats.len())) {
            for (index, seat) in self.seats.iter().enumerate() {
                if seat.waker.is_some() && self.wakers.wake_worker(index) {
                    return;
                }
            }
        }
    }

    fn note_move(&mut self) {
        if self.reason.is_some() {
            self.wakers.wake_driver();
        }
    }
}

/// For workers.
impl State {
    /// Whether the worker may start the first item. If not, it is parked.
    pub(super) fn may_start(&mut self, seat: &mut usize, waker: &Waker, now: Instant) -> bool {
        self.find_seat(seat);
        let may_start = self.current.run().is_some_and(|run| {
            run.keep_time(now);
            run.may_start(self.seats.len())
        });
        if let Some(seat) = self.seats.get_mut(*seat) {
            seat.worker = Worker::Idle;
            seat.waker = (!may_start).then(|| waker.clone());
        }
        may_start
    }

    /// Gives a seat to a worker that is [`UNSEATED`]. Panics if none is free.
    fn find_seat(&self, seat: &mut usize) {
        if *seat == UNSEATED {
            let free = self.seats.iter().position(|seat| matches!(seat.worker, Worker::Absent));
            let Some(free) = free else { panic!("the pool has all of its WORKERS already") };
            *seat = free;
        }
    }

    /// `key` is the item's, if the pool has a key function.
    pub(super) fn start(&mut self, seat: usize, key: Option<u32>, now: Instant) {
        if let (Some(run), Some(seat)) = (self.current.run(), self.seats.get_mut(seat)) {
            let key = run.dequeue(key);
            seat.worker = Worker::Running(run.start(key, now));
            self.wakers.wake_waiters();
            self.note_move();
        }
    }

    /// Ends a worker's attempt, unless the seal has. Gives the key, and the fate unless the item
    /// is given back.
    pub(super) fn finish(
        &mut self,
        seat: usize,
        verdict: Result<(), Verdict>,
        now: Instant,
    ) -> Option<(u32, Option<Fate>)> {
        let worker = &mut self.seats.get_mut(seat)?.worker;
        let Worker::Running(ticket) = *worker else { return None };
        *worker = Worker::Idle;
        let fate = self.current.run()?.finish(&ticket, verdict, self.seats.len(), now);
        if fate.is_none() || self.reason.is_some() {
            self.wakers.wake_driver();
        }
        Some((ticket.key, fate))
    }

    /// Frees the seat of a worker that holds no item.
    pub(super) fn leave(&mut self, seat: usize, now: Instant) {
        if let Some(seat) = self.seats.get_mut(seat) {
            *seat = Seat { waker: None, worker: Worker::Absent };
        }
        let is_deserted = self.seats.iter().all(|seat| matches!(seat.worker, Worker::Absent));
        if is_deserted && self.current.run().is_some_and(Run::lose_workers) {
            self.trigger("the last worker was dropped", u64::MAX, now);
        }
        // It may have been woken for an item.
        self.offer();
        self.note_move();
    }
}

/// For the driver.
impl State {
    /// Begins a run, or takes up one whose driver was dropped. Panics if one still has its driver.
    pub(super) fn begin(&mut self, terms: &Terms, plan: Plan, now: Instant) {
        assert!(!mem::replace(&mut self.has_driver, true), "the pool is being run already");
        if let Some(run) = self.current.run() {
            run.adopt(plan);
        } else {
            self.current = Current::Running(Run::new(terms, plan));
            if let Some(reason) = self.reason {
                self.trigger(reason, 0, now);
            }
        }
    }

    /// The driver has ended or been dropped, and its sink with it.
    pub(super) fn lose_driver(&mut self) {
        self.has_driver = false;
        self.end_storing(false);
    }

    /// One turn of the driver, which is parked afterwards. `Finish` means that the run is sealed.
    pub(super) fn turn(&mut self, waker: &Waker, now: Instant) -> Action {
        let Some(run) = self.current.run() else { return Action::Finish };
        if run.is_sealed() {
            // One item falls in doubt on each turn, so that interrupts are served in between.
            let is_running = |seat: &Seat| matches!(seat.worker, Worker::Running(_));
            let Some(seat) = self.seats.iter().position(is_running) else { return Action::Finish };
            self.finish(seat, Err(Verdict::in_doubt(())), now);
            return Action::Enter(Phase::Cleanup);
        }
        let action = run.step(Run::has_leftovers, now);
        self.wakers.park_driver(waker);
        if run.next_leftover().is_some() {
            self.wakers.wake_driver();
        }
        match action {
            // The sink may have taken an item that kept a worker's place.
            Action::Wait(_) => self.offer(),
            _ => self.wakers.wake_waiters(),
        }
        action
    }

    /// Items that need neither a name nor a drop are left for [`end`](Self::end) to count at once.
    pub(super) fn next_leftover(&mut self, needs_drop: bool, now: Instant) -> Option<Place> {
        let run = self.current.run().filter(|run| needs_drop || !run.only_counts())?;
        run.keep_time(now);
        run.next_leftover()
    }

    pub(super) fn begin_storing(&mut self, place: Place, key: Option<u32>) {
        if let Some(run) = self.current.run() {
            run.begin_storing(place, key);
            self.wakers.wake_waiters();
        }
    }

    pub(super) fn end_storing(&mut self, is_confirmed: bool) {
        if let Some(run) = self.current.run() {
            run.end_storing(is_confirmed);
        }
    }

    /// Ends a run that is sealed.
    pub(super) fn end(&mut self, now: Instant) -> Report {
        let (Some(run), Some(reason)) = (self.current.run(), self.reason.take()) else {
            unreachable!("only a run that was triggered is sealed")
        };
        let report = run.report(reason, now);
        self.current = Current::Stopped;
        self.ended = self.ended.wrapping_add(1);
        report
    }
}
