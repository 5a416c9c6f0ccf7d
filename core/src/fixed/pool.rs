//! The pool, and what senders and interrupts call.

use core::fmt;
use core::future::{Future, poll_fn};
use core::time::Duration;

use heapless::{Deque, Vec};

use super::send_error::SendError;
use super::shell::Shell;
use super::state::{Patience, State};
use crate::pure::clock::Clock;
use crate::pure::pool::stage::{Admission, Room};
use crate::pure::time::Instant;

/// A queue of `CAPACITY` items of type `T` with room for `WORKERS` workers, on the clock `C`.
///
/// | to | call |
/// |---|---|
/// | open it, and get the report of its next stop | [`run`](Self::run) |
/// | be one of its workers | [`work`](Self::work) |
/// | give it an item | [`try_send`](Self::try_send), or in a task [`send`](Self::send) |
/// | stop it | [`trigger`](Self::trigger), [`trigger_within`](Self::trigger_within), [`brown_out`](Self::brown_out) |
///
/// It spawns nothing: poll `run` and `work` wherever you like, in one task or in many. Methods that
/// are not futures never wait, so an interrupt may call them. Each masks interrupts for a time that
/// does not depend on the length of the queue.
///
/// The capacity must be at least 1, and the workers from 1 to 16:
///
/// ```compile_fail,E0080
/// # use winddown_core::{Clock, Instant, fixed::Pool};
/// # struct Rtc;
/// # impl Clock for Rtc {
/// #     type Sleep = core::future::Pending<()>;
/// #     fn now(&self) -> Instant { Instant::ZERO }
/// #     fn sleep_until(&self, _: Instant) -> Self::Sleep { core::future::pending() }
/// # }
/// static SAMPLES: Pool<u16, Rtc, 32, 0> = Pool::new(Rtc);
/// ```
pub struct Pool<T, C, const CAPACITY: usize, const WORKERS: usize> {
    pub(super) shell: Shell<Items<T, CAPACITY, WORKERS>, C, WORKERS>,
}

#[repr(C)]
pub(super) struct Items<T, const CAPACITY: usize, const WORKERS: usize> {
    pub(super) key: Option<fn(&T) -> u32>,
    /// Items that handlers gave back, with their keys. The queue may have filled up behind them.
    pub(super) given_back: Vec<(u32, T), WORKERS>,
    pub(super) queue: Deque<T, CAPACITY>,
}

impl<T, const CAPACITY: usize, const WORKERS: usize> Items<T, CAPACITY, WORKERS> {
    /// The first queued item, with its key if there is a key function.
    pub(super) fn pop(&mut self) -> Option<(Option<u32>, T)> {
        let key = self.queue.front().zip(self.key).map(|(item, key)| key(item));
        Some((key, self.queue.pop_front()?))
    }
}

impl<T, C: Clock, const CAPACITY: usize, const WORKERS: usize> Pool<T, C, CAPACITY, WORKERS> {
    /// A pool that refuses items until it is [`run`](Self::run).
    pub const fn new(clock: C) -> Self {
        const { assert!(CAPACITY > 0, "a pool needs a capacity of at least 1") }
        let items = Items { queue: Deque::new(), given_back: Vec::new(), key: None };
        Self { shell: Shell::new(clock, items) }
    }

    /// Queues `item` if there is room now.
    ///
    /// # Errors
    ///
    /// If the queue is full, or admission is closed. The error has the item.
    pub fn try_send(&self, item: T) -> Result<(), SendError<T>> {
        self.shell.with(|state, items, now| Self::admit(state, items, item, Patience::None, now))
    }

    /// Queues `item`, and waits for room if need be. If this is cancelled, the item is not sent.
    ///
    /// Eight tasks can wait here or in [`triggered`](Self::triggered) at once. More are still
    /// served, but they keep waking each other.
    ///
    /// # Errors
    ///
    /// If admission is closed, or closes meanwhile. The error has the item.
    pub async fn send(&self, item: T) -> Result<(), SendError<T>> {
        let mut unsent = Some(item);
        poll_fn(|cx| {
            self.shell.wait(cx, |state, items, now| {
                match Self::admit(state, items, unsent.take()?, Patience::Waits, now) {
                    Err(SendError::Full(item)) => {
                        unsent = Some(item);
                        None
                    }
                    sent => Some(sent),
                }
            })
        })
        .await
    }

    /// Begins the stop. Later calls change nothing.
    ///
    /// A trigger that comes between runs is kept, and the next run stops at once.
    pub fn trigger(&self, reason: &'static str) {
        self.trigger_within(reason, Duration::MAX);
    }

    /// Like [`trigger`](Self::trigger), and the stop ends within `available` of now.
    /// It may shorten a stop that has begun, and never lengthens one.
    ///
    /// The missing time comes out of the drain first, and out of the sink's time last.
    pub fn trigger_within(&self, reason: &'static str, available: Duration) {
        self.shell.trigger_within(reason, available);
    }

    /// Stops without draining, whatever the policy, and within the settings'
    /// [`hold_up`](super::Settings::hold_up) time. Call it when the supply is failing.
    ///
    /// No further item starts, even in a stop that has begun, and the sink gets the queue at once.
    pub fn brown_out(&self) {
        self.shell.brown_out();
    }

    /// How many items are waiting for a worker.
    pub fn queued(&self) -> usize {
        self.shell.with_state(State::queued)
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

    fn admit(
        state: &mut State,
        items: &mut Items<T, CAPACITY, WORKERS>,
        item: T,
        patience: Patience,
        now: Instant,
    ) -> Result<(), SendError<T>> {
        let room = if items.queue.is_full() { Room::Full } else { Room::Free };
        match state.admit(room, patience, now) {
            Admission::Accept => items.queue.push_back(item).map_err(SendError::Full),
            Admission::Wait => Err(SendError::Full(item)),
            Admission::Refuse => Err(SendError::Closed(item)),
        }
    }
}

impl<T, C, const CAPACITY: usize, const WORKERS: usize> fmt::Debug
    for Pool<T, C, CAPACITY, WORKERS>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}
