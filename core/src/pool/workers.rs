//! The table of workers, and the items that each holds.

mod stopping;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::item::{Entry, Life, Ticket};
use super::queue::Queue;
use crate::job::{Earlier, Job, JobHost, JobId, Lent};
use crate::pure::time::Instant;
use crate::pure::watch::{Watch, Watched};
use crate::sync::LeanArc;
use crate::sync::reply::{self, Pending, Reply};
use crate::value::key::Key;

/// Where a [`Slot`] is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) worker: usize,
    pub(super) slot: usize,
}

/// Room for one item. A worker has one, or one for each item of its largest batch.
pub(super) struct Slot<T> {
    /// `None` once the attempt has ended.
    pub(super) ticket: Option<Ticket>,
    /// Shared with the handler, and reused from item to item.
    lent: Option<LeanArc<Lent<T>>>,
}

/// A finished item, to be dropped outside the lock.
pub(super) enum Spent<T> {
    Owned(Option<T>),
    #[expect(dead_code, reason = "it is only ever dropped")]
    Shared(Option<LeanArc<Lent<T>>>),
}

/// Why an item cannot be taken back.
pub(super) enum Kept {
    Shared,
    Moved,
}

impl<T> Slot<T> {
    /// Another hold on the item, for a sink or a store.
    pub(super) fn share(&self) -> Option<LeanArc<Lent<T>>> {
        self.lent.clone()
    }

    /// Shares the item with a handler.
    #[inline]
    pub(super) fn begin_running(&mut self) -> Option<Job<T>> {
        self.ticket.as_mut()?.life = Life::Running;
        self.lent.clone().map(Job)
    }

    /// Moves the item out, for a hand-written loop.
    pub(super) fn take_item(&mut self) -> Option<(T, Option<Box<Earlier>>)> {
        self.ticket.as_mut()?.life = Life::Running;
        let lent = self.lent.as_mut().and_then(LeanArc::get_mut)?;
        Some((lent.item.take()?, lent.earlier.take()))
    }

    /// Takes the item back from its handler, unless that has moved it or still shares it.
    pub(super) fn take_back(&mut self) -> Result<T, Kept> {
        let lent = self.lent.as_mut().and_then(LeanArc::get_mut).ok_or(Kept::Shared)?;
        lent.item.take().ok_or(Kept::Moved)
    }

    /// Puts back an item that was moved out. Gives what it replaces, to be dropped outside the lock.
    pub(super) fn put_back(&mut self, item: T) -> Spent<T> {
        match self.lent.as_mut().and_then(LeanArc::get_mut) {
            Some(lent) => Spent::Owned(lent.item.replace(item)),
            None => Spent::Shared(self.lent.replace(Lent::new(Some(item), None))),
        }
    }

    /// Takes the item out, and keeps the allocation if nobody else has it.
    #[inline]
    pub(super) fn reclaim(&mut self) -> Spent<T> {
        match self.lent.as_mut().and_then(LeanArc::get_mut) {
            Some(lent) => Spent::Owned(lent.item.take()),
            None => Spent::Shared(self.lent.take()),
        }
    }

    /// Takes the next ready item.
    #[cfg_attr(feature = "std", inline(always))]
    fn fill(&mut self, queue: &mut Queue<T>, job_host: &impl Fn() -> Box<dyn JobHost>) {
        let shared = self.lent.get_or_insert_with(|| Lent::new(None, Some(job_host())));
        let lent = LeanArc::get_mut(shared).expect("a shared item was taken off its slot");
        let Entry { item, ticket } = queue.pop().expect("an item is ready");
        let ticket = self.ticket.get_or_insert(ticket);
        ticket.life = Life::Taken;
        (lent.item, lent.number) = (Some(item), ticket.number);
        if ticket.details.is_some() || lent.earlier.is_some() {
            lent.earlier = earlier(ticket);
        }
    }
}

fn earlier(ticket: &Ticket) -> Option<Box<Earlier>> {
    let details = ticket.details.as_ref().filter(|it| it.retries > 0 || it.checkpoint.is_some())?;
    Some(Box::new(Earlier { retries: details.retries, checkpoint: details.checkpoint.clone() }))
}

/// What is known of one worker.
struct WorkerState<T> {
    slots: Vec<Slot<T>>,
    watched: Watched,
    timed_from: Option<Instant>,
    /// Tells it when none of its items is `Starting`.
    confirming: Option<Reply<()>>,
    /// Whether it holds items that started before admission closed, and are still awaited.
    is_early: bool,
    /// How many items it held when it became stuck.
    stuck_items: usize,
    /// How many items it has finished since the trigger.
    finished: u64,
}

impl<T> WorkerState<T> {
    fn new(watch: &mut Watch) -> Self {
        Self {
            slots: Vec::new(),
            watched: watch.add_unused(),
            timed_from: None,
            confirming: None,
            is_early: false,
            stuck_items: 0,
            finished: 0,
        }
    }

    fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.slots.iter().filter_map(|slot| slot.ticket.as_ref())
    }
}

pub(super) struct Workers<T> {
    states: Vec<WorkerState<T>>,
    pub(super) watch: Watch,
    in_flight: usize,
    /// Sums over the states.
    early: usize,
    stuck_items: usize,
}

impl<T> Workers<T> {
    pub(super) fn new(workers: usize, stuck_after: Duration) -> Self {
        let mut watch = Watch::new(stuck_after);
        Self {
            states: (0..workers).map(|_| WorkerState::new(&mut watch)).collect(),
            watch,
            in_flight: 0,
            early: 0,
            stuck_items: 0,
        }
    }

    /// Adds a worker, in the first place from `from` on that one has left.
    pub(super) fn add(&mut self, from: usize) -> usize {
        let (state, size) = (WorkerState::new(&mut self.watch), self.size());
        let vacant = (from..size).find(|&worker| self.states[worker].watched.ended_at().is_some());
        match vacant {
            Some(worker) => self.states[worker] = state,
            None => self.states.push(state),
        }
        vacant.unwrap_or(size)
    }

    pub(super) fn size(&self) -> usize {
        self.states.len()
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(super) fn tickets(&self, worker: usize) -> impl Iterator<Item = &Ticket> {
        self.states[worker].tickets()
    }

    pub(super) fn ticket(&self, Place { worker, slot }: Place) -> Option<&Ticket> {
        self.states[worker].slots[slot].ticket.as_ref()
    }

    #[inline]
    pub(super) fn slots(&mut self, worker: usize) -> &mut [Slot<T>] {
        &mut self.states[worker].slots
    }

    #[inline]
    pub(super) fn slot(&mut self, Place { worker, slot }: Place) -> &mut Slot<T> {
        &mut self.states[worker].slots[slot]
    }

    pub(super) fn places(&self, worker: usize) -> impl Iterator<Item = Place> + use<T> {
        (0..self.states[worker].slots.len()).map(move |slot| Place { worker, slot })
    }

    /// A job's place and ticket, if its worker still holds it.
    pub(super) fn find(&mut self, JobId { worker, number }: JobId) -> Option<(Place, &mut Ticket)> {
        self.states[worker].slots.iter_mut().enumerate().find_map(|(slot, it)| {
            Some((Place { worker, slot }, it.ticket.as_mut().filter(|it| it.number == number)?))
        })
    }

    pub(super) fn mark_used(&mut self, worker: usize) {
        self.watch.mark_used(&mut self.states[worker].watched);
    }

    pub(super) fn park(&mut self, worker: usize) {
        self.states[worker].watched.park();
    }

    pub(super) fn unpark(&mut self, worker: usize) {
        self.states[worker].watched.unpark();
    }

    /// Puts the next ready item in a worker's slot. Slots are filled in order.
    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn give(
        &mut self,
        Place { worker, slot }: Place,
        queue: &mut Queue<T>,
        job_host: &impl Fn() -> Box<dyn JobHost>,
    ) {
        let state = &mut self.states[worker];
        state.watched.unpark();
        self.in_flight += 1;
        if slot == state.slots.len() {
            // Most workers never need a second.
            state.slots.reserve_exact(usize::from(slot == 0));
            state.slots.push(Slot { ticket: None, lent: None });
        }
        state.slots[slot].fill(queue, job_host);
    }

    #[inline]
    pub(super) fn take_ticket(&mut self, place: Place) -> Option<Ticket> {
        let ticket = self.slot(place).ticket.take()?;
        self.in_flight -= 1;
        Some(ticket)
    }

    /// Empties a slot and gives its item, unless that has details, is timed, or is still shared.
    #[inline]
    pub(super) fn end_plain(&mut self, Place { worker, slot }: Place) -> Option<T> {
        let state = self.states.get_mut(worker).filter(|state| state.timed_from.is_none())?;
        let Slot { ticket: held @ Some(Ticket { details: None, .. }), lent: Some(lent) } =
            state.slots.get_mut(slot)?
        else {
            return None;
        };
        let item = LeanArc::get_mut(lent)?.item.take()?;
        // Only the key has anything to drop, which the compiler cannot see.
        held.as_mut()?.key = Key::from(0_u64);
        mem::forget(held.take());
        self.in_flight -= 1;
        Some(item)
    }

    pub(super) fn begin_timing(&mut self, worker: usize, now: Instant) {
        self.states[worker].timed_from = Some(now);
    }

    #[inline]
    pub(super) fn end_timing(&mut self, worker: usize) -> Option<Instant> {
        self.states[worker].timed_from.take()
    }

    /// Makes a worker wait for a store to answer its starts.
    pub(super) fn await_starts(&mut self, worker: usize) -> Pending<()> {
        let (reply, confirmed) = reply::pair();
        self.states[worker].confirming = Some(reply);
        confirmed
    }

    /// How to let the worker go on, if it waits and none of its items is still starting.
    pub(super) fn take_confirmation(&mut self, worker: usize) -> Option<Reply<()>> {
        // Starts are answered in order.
        let slots = &self.states[worker].slots;
        let is_starting =
            |slot: &Slot<T>| slot.ticket.as_ref().is_some_and(|it| it.life == Life::Starting);
        let waits = slots.iter().rev().any(is_starting);
        self.states[worker].confirming.take_if(|_| !waits)
    }
}
