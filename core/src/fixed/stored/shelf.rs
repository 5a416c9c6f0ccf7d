//! The items that a pool with a store has in RAM, and what its driver does next.
//!
//! 1. An item is accepted only if the store has erased room for it, so a stop only writes.
//! 2. The items that wait in the store are older than those in the inbox, and start first.
//! 3. A started item keeps its desk and its ticket until the store has been told how it ended.
//! 4. Unless an erase is in the budget, one begins only when every item is in the store, and none
//!    is accepted until it ends.
//! 5. Putting an item off writes it again, so a run does that only as often as it has earned.

use core::mem;

use heapless::Deque;

use super::settings::StoredSettings;
use super::store::{Outlook, Place, Resumed, Standing, Upkeep};
use crate::fixed::run::{Run, Ticket};
use crate::fixed::send_error::SendError;
use crate::fixed::state::{Patience, State};
use crate::fixed::verdict::Verdict;
use crate::pure::ledger::Fate;
use crate::pure::pool::stage::{Admission, Halt, Room};
use crate::pure::time::Instant;

/// How many items may be put off in a row, beyond one for each new item, before no more start.
const PUT_OFFS: usize = 8;

/// A new one is all zeros, and small fields come first, as in [`State`].
#[repr(C)]
pub(super) struct Shelf<T, const CAPACITY: usize, const WORKERS: usize> {
    driver: Activity,
    /// Whether the store has failed, and so is not used again by this driver.
    has_failed: bool,
    is_durable: bool,
    accepts_while_erasing: bool,
    /// How many items the inbox may hold, for the store's part.
    room: usize,
    /// How many items wait in the store for this run.
    stored: usize,
    /// How many more items may be put off. At zero, those in the store do not start.
    put_offs_left: usize,
    key: Option<fn(&T) -> u32>,
    /// How many items have ever left the inbox, and how many had when the last of them was lost.
    departed: u64,
    last_lost: u64,
    desks: [Desk<T>; WORKERS],
    inbox: Deque<T, CAPACITY>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Idle,
    /// It is adding the first item of the inbox to the store.
    Adding,
    /// It has just done so, and it is the workers' turn.
    Added,
    Busy,
}

/// Where the driver and one worker meet.
#[repr(u8)]
enum Desk<T> {
    /// No worker has asked for an item. One may still be on an item that a seal left in doubt.
    Away,
    Free,
    Taken(Job<T>),
}

struct Job<T> {
    step: Step,
    /// Where the store has the item, marked as started.
    place: Option<Place>,
    ticket: Ticket,
    item: T,
}

#[derive(Clone, Copy)]
enum Step {
    Marking,
    Handed,
    Running,
    /// With its fate, unless it is still to be done.
    Ended(Option<Fate>),
}

/// What the driver does next.
pub(super) enum Chore<T> {
    Add(T, Standing, Sequel),
    /// Lists the item if there is one, and closes the place if there is one.
    Close(Option<T>, Option<Place>, Sequel),
    Start,
    Upkeep(Upkeep),
}

/// What follows when the store has done a chore. Each number is a desk's.
#[derive(Clone, Copy)]
pub(super) enum Sequel {
    Stored,
    Placed(usize),
    Settled(usize, Fate),
}

/// For senders.
impl<T: Copy, const CAPACITY: usize, const WORKERS: usize> Shelf<T, CAPACITY, WORKERS> {
    pub(super) const fn new() -> Self {
        Self {
            driver: Activity::Idle,
            has_failed: false,
            is_durable: false,
            accepts_while_erasing: false,
            room: 0,
            stored: 0,
            put_offs_left: 0,
            key: None,
            departed: 0,
            last_lost: 0,
            desks: [const { Desk::Away }; WORKERS],
            inbox: Deque::new(),
        }
    }

    /// Gives the item's number, for [`is_confirmed`](Self::is_confirmed).
    pub(super) fn admit(
        &mut self,
        state: &mut State,
        item: T,
        patience: Patience,
        now: Instant,
    ) -> Result<u64, SendError<T>> {
        let room = if self.inbox.len() < self.room.min(CAPACITY) { Room::Free } else { Room::Full };
        match state.admit_for_store(room, patience, now) {
            Admission::Accept => self.inbox.push_back(item).map_err(SendError::Full)?,
            Admission::Wait => return Err(SendError::Full(item)),
            Admission::Refuse => return Err(SendError::Closed(item)),
        }
        self.put_offs_left = self.put_offs_left.saturating_add(1);
        Ok(self.departed + self.inbox.len() as u64)
    }

    /// Leaves out a backlog that is held back, so that firmware which waits for zero can sleep.
    pub(super) fn queued(&self, state: &mut State) -> usize {
        if self.put_offs_left == 0 { self.inbox.len() } else { state.queued() }
    }

    /// Gives `None` until that is known. It errs towards `false`, if a later item has been lost.
    pub(super) fn is_confirmed(&self, number: u64) -> Option<bool> {
        (!self.is_durable || number <= self.departed).then_some(self.last_lost < number)
    }
}

/// For workers.
impl<T: Copy, const CAPACITY: usize, const WORKERS: usize> Shelf<T, CAPACITY, WORKERS> {
    /// Takes the item that the driver has left at `desk`, or else asks for one.
    pub(super) fn take(&mut self, state: &mut State, desk: usize) -> Option<T> {
        match self.desks.get_mut(desk)? {
            Desk::Taken(job @ Job { step: Step::Handed, .. }) => {
                job.step = Step::Running;
                return Some(job.item);
            }
            desk @ Desk::Away => {
                *desk = Desk::Free;
                state.wakers().wake_driver();
            }
            Desk::Free | Desk::Taken(_) => {}
        }
        None
    }

    /// The worker at `desk` has ended its attempt with `verdict`, or is leaving.
    pub(super) fn finish(&mut self, state: &mut State, desk: usize, verdict: Result<(), Verdict>) {
        match self.desks.get_mut(desk) {
            Some(Desk::Taken(job)) => {
                job.step = match job.step {
                    Step::Marking | Step::Handed => Step::Ended(None),
                    Step::Running => Step::Ended(state.run().and_then(|run| run.judge(verdict))),
                    ended @ Step::Ended(_) => ended,
                };
                state.wakers().wake_driver();
            }
            Some(desk) => *desk = Desk::Away,
            None => {}
        }
    }
}

/// For the driver.
impl<T: Copy, const CAPACITY: usize, const WORKERS: usize> Shelf<T, CAPACITY, WORKERS> {
    pub(super) fn begin(&mut self, settings: &StoredSettings<T, CAPACITY, WORKERS>) {
        self.driver = Activity::Busy;
        self.has_failed = false;
        self.put_offs_left = PUT_OFFS;
        self.is_durable = settings.durable;
        self.accepts_while_erasing = settings.erase_time.is_some();
        self.key = settings.key_function();
    }

    pub(super) fn resume(&mut self, run: &mut Run, Resumed { waiting, damaged }: Resumed) {
        self.stored = waiting;
        run.resume(waiting, damaged);
    }

    /// Chooses a chore. What could be lost comes first, and then what could fall in doubt.
    ///
    /// Outside a stop the workers have a turn after each new item, or a busy sender would starve them.
    pub(super) fn next_chore(
        &mut self,
        state: &mut State,
        outlook: Outlook,
        now: Instant,
    ) -> Option<Chore<T>> {
        if mem::replace(&mut self.room, outlook.room) < outlook.room {
            state.wakers().wake_waiters();
        }
        let run = state.run()?;
        let upkeep = outlook.upkeep.filter(|_| !run.is_stopping());
        let must_close = upkeep == Some(Upkeep::Erase) && !self.accepts_while_erasing;
        let stores_all = self.is_durable || run.is_stopping() || must_close;

        let must_add = !self.inbox.is_empty() && (stores_all || self.stored > 0);
        // Their chore may take a slot, which must not be one that the inbox was promised.
        let is_workers_turn = mem::replace(&mut self.driver, Activity::Busy) == Activity::Added
            && !run.is_stopping()
            && self.inbox.len() < outlook.room;
        if must_add && !is_workers_turn {
            return self.add_first();
        }
        for (index, desk) in self.desks.iter().enumerate() {
            if let Desk::Taken(job) = desk
                && let Some(chore) = job.chore(run, index, stores_all)
            {
                return Some(chore);
            }
        }
        if let Some(upkeep) = upkeep.filter(|_| !must_add) {
            if must_close {
                self.room = 0;
            }
            return Some(Chore::Upkeep(upkeep));
        }
        if self.stored == 0 {
            self.start_unstored(state, now);
        } else if self.free_desk(run, now).is_some() {
            let is_held_back = self.put_offs_left == 0;
            if outlook.may_start && !is_held_back {
                return Some(Chore::Start);
            } else if run.is_stopping() {
                // If it is not held back, the store waits for upkeep, which a stop does not do.
                run.end_drain(if is_held_back { Halt::AsPlanned } else { Halt::CutShort });
            }
        }
        if must_add {
            return self.add_first();
        }
        self.driver = Activity::Idle;
        None
    }

    fn add_first(&mut self) -> Option<Chore<T>> {
        self.driver = Activity::Adding;
        Some(Chore::Add(*self.inbox.front()?, Standing::Waiting, Sequel::Stored))
    }

    /// The store has done a chore, which left the item at `place` if it still has it.
    ///
    /// Gives the key and the fate, if the item now has one.
    pub(super) fn follow(
        &mut self,
        state: &mut State,
        sequel: Sequel,
        place: Option<Place>,
        now: Instant,
    ) -> Option<(u32, Fate)> {
        self.driver = Activity::Busy;
        let (Sequel::Placed(desk) | Sequel::Settled(desk, _)) = sequel else {
            self.depart(state);
            self.stored += 1;
            self.driver = Activity::Added;
            return None;
        };
        let Desk::Taken(job) = self.desks.get_mut(desk)? else { return None };
        job.place = place;
        if let Sequel::Settled(_, fate) = sequel {
            let key = job.ticket.key;
            if place.is_some() {
                self.put_offs_left = self.put_offs_left.saturating_sub(1);
            } else if fate == Fate::Completed {
                self.put_offs_left = self.put_offs_left.max(PUT_OFFS);
            }
            self.settle(state, desk, fate, now);
            return Some((key, fate));
        }
        if let Step::Marking = job.step {
            job.step = Step::Handed;
            state.wakers().wake_worker(desk);
        }
        None
    }

    /// Gives the store's first item a desk, if it may still start.
    pub(super) fn start_stored(&mut self, run: &mut Run, item: T, now: Instant) -> Option<usize> {
        let desk = self.assign(run, item, Step::Marking, now)?;
        self.stored -= 1;
        Some(desk)
    }

    pub(super) fn lose_stored(&mut self, run: &mut Run) {
        self.stored -= 1;
        run.lose(None, Fate::InDoubt);
    }

    pub(super) fn note_move(&mut self, from: Place, to: Place) {
        for desk in &mut self.desks {
            if let Desk::Taken(job) = desk
                && job.place == Some(from)
            {
                job.place = Some(to);
            }
        }
    }

    /// Stops at once, since nothing more can be stored or marked.
    pub(super) fn fail(&mut self, state: &mut State, reason: &'static str, now: Instant) {
        self.has_failed = true;
        if let Some(run) = state.run() {
            run.crash();
        }
        state.trigger(reason, 0, now);
    }

    /// Whether the seal should wait for the store.
    pub(super) fn is_storing(&self) -> bool {
        let is_untold = |desk: &Desk<T>| {
            matches!(desk, Desk::Taken(Job { place: None, .. } | Job { step: Step::Ended(_), .. }))
        };
        match self.driver {
            Activity::Idle => !self.inbox.is_empty() || self.desks.iter().any(is_untold),
            Activity::Adding | Activity::Added | Activity::Busy => !self.has_failed,
        }
    }

    /// The driver has let go of the store. Gives a fate to one more item, until that gives `None`.
    ///
    /// Before the seal, the inbox is kept for the next driver, less an item that may have landed.
    pub(super) fn let_go(&mut self, state: &mut State, now: Instant) -> Option<()> {
        self.room = 0;
        let run = state.run()?;
        run.leave_stored(mem::take(&mut self.stored));
        for (index, desk) in self.desks.iter().enumerate() {
            if let Desk::Taken(job) = desk {
                let fate = job.untold_fate();
                self.settle(state, index, fate, now);
                return Some(());
            }
        }
        let was_adding = mem::replace(&mut self.driver, Activity::Idle) == Activity::Adding;
        let item = self.inbox.front().filter(|_| was_adding || run.is_sealed())?;
        run.lose(self.key.map(|key| key(item)), Fate::Unrecorded);
        self.depart(state);
        self.last_lost = self.departed;
        Some(())
    }

    fn start_unstored(&mut self, state: &mut State, now: Instant) -> Option<()> {
        let desk = self.assign(state.run()?, *self.inbox.front()?, Step::Handed, now)?;
        self.depart(state);
        state.wakers().wake_worker(desk);
        // Another may start.
        state.wakers().wake_driver();
        Some(())
    }

    fn free_desk(&self, run: &mut Run, now: Instant) -> Option<usize> {
        run.keep_time(now);
        let desk = self.desks.iter().position(|desk| matches!(desk, Desk::Free));
        desk.filter(|_| run.may_start(WORKERS))
    }

    fn assign(&mut self, run: &mut Run, item: T, step: Step, now: Instant) -> Option<usize> {
        let desk = self.free_desk(run, now)?;
        let key = run.dequeue(self.key.map(|key| key(&item)));
        *self.desks.get_mut(desk)? =
            Desk::Taken(Job { step, place: None, ticket: run.start(key, now), item });
        Some(desk)
    }

    fn settle(&mut self, state: &mut State, index: usize, fate: Fate, now: Instant) {
        if let (Some(run), Some(desk)) = (state.run(), self.desks.get_mut(index))
            && let Desk::Taken(job) = desk
        {
            run.settle(&job.ticket, fate, job.place.is_some(), now);
            *desk = Desk::Away;
            state.wakers().wake_worker(index);
        }
    }

    fn depart(&mut self, state: &mut State) {
        self.inbox.pop_front();
        self.departed += 1;
        state.wakers().wake_waiters();
    }
}

impl<T: Copy> Job<T> {
    /// What the store has yet to be told of this item.
    fn chore(&self, run: &Run, desk: usize, stores_all: bool) -> Option<Chore<T>> {
        let &Self { item, place, .. } = self;
        let Step::Ended(fate) = self.step else {
            let add = Chore::Add(item, Standing::Started, Sequel::Placed(desk));
            return (stores_all && place.is_none()).then_some(add);
        };
        let fate = fate.unwrap_or(Fate::Persisted);
        let sequel = Sequel::Settled(desk, fate);
        Some(match fate {
            Fate::Completed | Fate::Failed => Chore::Close(None, place, sequel),
            Fate::InDoubt if !run.is_idempotent() => match place {
                // The power may be failing, so the next run lists it.
                Some(_) if run.is_stopping() => Chore::Close(None, None, sequel),
                _ => Chore::Close(Some(item), place, sequel),
            },
            _ => Chore::Add(item, Standing::PutOff(place), sequel),
        })
    }

    /// Its fate if the store is told no more.
    fn untold_fate(&self) -> Fate {
        match (self.step, self.place) {
            (Step::Ended(Some(fate)), _) => fate,
            (Step::Ended(None), None) => Fate::Unrecorded,
            // One that could not be put off is still marked as started.
            _ => Fate::InDoubt,
        }
    }
}
