//! The pool with a store, and what senders and interrupts call.

use core::fmt;
use core::future::{Future, poll_fn};
use core::time::Duration;

use super::shelf::Shelf;
use crate::fixed::send_error::SendError;
use crate::fixed::shell::Shell;
use crate::fixed::state::Patience;
use crate::pure::clock::Clock;

/// A pool of items of type `T` whose queue is in a store, with room for `WORKERS` workers.
///
/// An item stays in the store until it has a fate, and is marked there before its handler runs. So
/// after a reboot, what was waiting runs, and what was running is listed and does not run again.
///
/// `CAPACITY` is how many items can wait in RAM to be stored. Those in the store take none of it.
/// In all else it is used as a [`Pool`](crate::fixed::Pool) is, and interrupts may call the same
/// methods. The `winddown-flash` crate has a store, and a whole program.
pub struct StoredPool<T, C, const CAPACITY: usize, const WORKERS: usize> {
    pub(super) shell: Shell<Shelf<T, CAPACITY, WORKERS>, C, WORKERS>,
}

impl<T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize>
    StoredPool<T, C, CAPACITY, WORKERS>
{
    /// A pool that refuses items until it is [`run`](Self::run).
    pub const fn new(clock: C) -> Self {
        const { assert!(CAPACITY > 0, "a pool needs a capacity of at least 1") }
        Self { shell: Shell::new(clock, Shelf::new()) }
    }

    /// Accepts `item` if there is room now, in RAM and in the store.
    ///
    /// The item is stored a moment later. A stop waits for that, and a power cut with no warning
    /// does not. Use [`send`](Self::send) to know that it is stored.
    ///
    /// # Errors
    ///
    /// If admission is closed, or there is no room. There is none while a run reads its store at
    /// the start, nor during an erase unless [`erase_time`](super::StoredSettings::erase_time) is set.
    pub fn try_send(&self, item: T) -> Result<(), SendError<T>> {
        self.shell.with(|state, shelf, now| shelf.admit(state, item, Patience::None, now)).map(drop)
    }

    /// Waits for room, and then until `item` is in the store, unless the pool is not durable.
    ///
    /// If this is cancelled, the item may have been accepted.
    ///
    /// # Errors
    ///
    /// If admission is closed, or closes meanwhile, or the run ends with the item unconfirmed.
    pub async fn send(&self, item: T) -> Result<(), SendError<T>> {
        let admitted = poll_fn(|cx| {
            self.shell.wait(cx, |state, shelf, now| {
                let admitted = shelf.admit(state, item, Patience::Waits, now);
                (!matches!(admitted, Err(SendError::Full(_)))).then_some(admitted)
            })
        });
        let number = admitted.await?;
        let is_confirmed =
            poll_fn(|cx| self.shell.wait(cx, |_, shelf, _| shelf.is_confirmed(number)));
        if is_confirmed.await { Ok(()) } else { Err(SendError::Unconfirmed(item)) }
    }

    /// Begins a planned stop, as [`Pool::trigger`](crate::fixed::Pool::trigger) does.
    ///
    /// All that is in RAM is stored first, and then the queue is drained while there is time.
    pub fn trigger(&self, reason: &'static str) {
        self.trigger_within(reason, Duration::MAX);
    }

    /// Like [`trigger`](Self::trigger), and the stop ends within `available` of now.
    pub fn trigger_within(&self, reason: &'static str, available: Duration) {
        self.shell.trigger_within(reason, available);
    }

    /// Stops without draining, within the settings' [`hold_up`](super::StoredSettings::hold_up)
    /// time. Call it when the supply is failing. No further item starts, and nothing is erased.
    pub fn brown_out(&self) {
        self.shell.brown_out();
    }

    /// How many items are waiting for a worker in this run, in RAM and in the store.
    ///
    /// It leaves out those that are put off or [held back](Self::work).
    pub fn queued(&self) -> usize {
        self.shell.with(|state, shelf, _| shelf.queued(state))
    }

    /// How many sends have been refused since the pool was made. The count wraps around.
    pub fn refused(&self) -> u32 {
        self.shell.with_state(|state| state.refused())
    }

    /// The time until the work deadline, or `None` before the trigger. Between runs it is zero.
    pub fn time_left(&self) -> Option<Duration> {
        self.shell.time_left()
    }

    /// Ends once the present run has been triggered, and at once between runs. It is cancel-safe.
    pub fn triggered(&self) -> impl Future<Output = ()> {
        self.shell.triggered()
    }
}

impl<T, C, const CAPACITY: usize, const WORKERS: usize> fmt::Debug
    for StoredPool<T, C, CAPACITY, WORKERS>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredPool").finish_non_exhaustive()
    }
}
