//! Sending to a pool.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::Future;
use core::ops::Deref;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use super::engine::{Caller, Engine, Entered, Incoming};
use super::item::Details;
use super::shell::Shell;
use crate::debug::opaque_debug;
use crate::pure::ledger::Fate;
use crate::pure::pool::stage::{Admission, Origin};
use crate::store::outgoing::Admitted;
use crate::sync::monitor::On;
use crate::sync::reply::{self, Pending};
use crate::sync::{Arc, out_of_line, worker_scope};
use crate::value::error::{SendError, Unsent};
use crate::value::key::Key;

/// What the clones of a [`Pool`] share, so that the last to go is known without the lock.
pub(super) struct Senders<T>(pub(super) Arc<Shell<T>>);

impl<T> Deref for Senders<T> {
    type Target = Arc<Shell<T>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> Drop for Senders<T> {
    fn drop(&mut self) {
        self.with(Engine::lose_senders);
    }
}

type Refusal<T> = fn(T) -> SendError<T>;

/// A send that is past its wait for room.
pub(super) struct Commit<T> {
    entered: Result<Option<Pending<Admitted<T>>>, SendError<T>>,
    /// Whether its item is the result of work that is done.
    is_result: bool,
}

impl<T> Commit<T> {
    pub(super) fn needs_answer(&self) -> bool {
        !matches!(self.entered, Ok(None))
    }

    /// Whether [`Pool::await_commit`] would not wait.
    pub(super) fn poll_answered(&self, cx: &mut Context<'_>) -> Poll<()> {
        match &self.entered {
            Ok(Some(admitted)) => admitted.poll_answered(cx),
            _ => Poll::Ready(()),
        }
    }
}

/// The way into a pool. Clone it for each sender.
///
/// A refused item always comes back in the error. When the last clone is dropped, the pool
/// finishes its queue and ends, which is clean. One whose store is shared by replicas works on.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Fate, Policy, Shutdown};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// let policy = Policy::abandon("each sender waits for its receipt");
/// let orders = shutdown.pool("orders", policy).spawn(|_job| async {})?;
///
/// let receipt = orders.send_with_receipt("first").await?;
/// assert_eq!(receipt.await, Fate::Completed);
///
/// shutdown.trigger("a new version");
/// assert_eq!(orders.send("second").await.unwrap_err().into_inner(), "second");
/// # let _ = shutdown.wait().await;
/// # Ok(()) }
/// ```
pub struct Pool<T>(pub(super) Arc<Senders<T>>);

/// How a pool acknowledged an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
// A narrower one makes each copy of a send's result unaligned, which stalls the processor.
#[repr(usize)]
pub enum Sent {
    /// The item is in the ledger, and will get a fate.
    Accepted,
    /// The pool's store already has or had this item, so it does not run again.
    Duplicate,
}

impl<T> Pool<T> {
    /// Queues `item`, waiting for room, and for the pool's store if it has one.
    ///
    /// Not cancel-safe: cancelling the wait for room drops the item, which was never
    /// accepted. Where that matters, use [`ready`](Self::ready) and [`try_send`](Self::try_send).
    /// Cancelling the wait for the store does not withdraw the item.
    ///
    /// What a handler sends is the result of its work, so a stop treats it as
    /// [forwarded](Self::forward). In the handler's own pool it never waits for room, which only
    /// that handler could make.
    ///
    /// # Errors
    ///
    /// If admission has closed, the item could not be stored, or a different item has its key.
    pub fn send(&self, item: T) -> impl Future<Output = Result<Sent, SendError<T>>> {
        self.send_from(Origin::Outside, item)
    }

    /// Like [`send`](Self::send), for an item that is not to start until `delay` has passed.
    ///
    /// It is accepted now, and waits as a retry does: in the pool's store if it has one, ahead of
    /// the later items of its lane. A stop leaves it to the policy, and [`close`](Self::close)
    /// waits for it. A delay counts as a century at most.
    ///
    /// # Errors
    ///
    /// As for `send`.
    #[cfg(feature = "std")]
    pub async fn send_after(
        &self,
        delay: core::time::Duration,
        item: T,
    ) -> Result<Sent, SendError<T>> {
        const CENTURY: core::time::Duration =
            core::time::Duration::from_secs(36_525 * 24 * 60 * 60);
        let (mut incoming, due) =
            (self.describe(item), self.0.control.now().saturating_add(delay.min(CENTURY)));
        let details = incoming.details.get_or_insert_default();
        details.due = (!delay.is_zero()).then_some(due);
        details.trace.iter_mut().for_each(|trace| trace.since = due);
        self.submit(incoming, Origin::Outside).await
    }

    /// Like [`send`](Self::send), for each of `items` in order. They share the store's commits.
    ///
    /// Not cancel-safe: cancelling drops the items that are yet to be sent, and those that were refused.
    ///
    /// # Errors
    ///
    /// If any item is refused. The rest are still sent, and the error has those that were not.
    pub async fn send_all(&self, items: impl IntoIterator<Item = T>) -> Result<(), Unsent<T>> {
        let (mut commits, mut refused) = (Vec::new(), Vec::new());
        for item in items {
            let commit = self.enter(self.describe(item), Origin::Outside).await;
            commits.extend(commit.needs_answer().then_some(commit));
        }
        for commit in commits {
            match self.await_commit(commit).await {
                Ok(()) | Err(SendError::Duplicate(_)) => {}
                Err(refusal) => refused.push(refusal),
            }
        }
        if refused.is_empty() { Ok(()) } else { Err(Unsent(refused)) }
    }

    /// Like [`send`](Self::send), and gives a future for the item's fate.
    ///
    /// With it a sender can answer its own caller after the work, which makes abandoning safe.
    /// Not cancel-safe, as for `send`.
    ///
    /// # Errors
    ///
    /// As for `send`, or if a durable pool already knows the key.
    pub async fn send_with_receipt(&self, item: T) -> Result<Receipt, SendError<T>> {
        let (reply, fate) = reply::pair();
        let mut incoming = self.describe(item);
        incoming.details.get_or_insert_default().receipt = Some(reply);
        self.await_commit(self.enter(incoming, Origin::Outside).await).await?;
        Ok(Receipt(fate))
    }

    /// Like [`send`](Self::send), for an item that cannot go back: a result from a hand-written
    /// loop or a spawned task, or a message that a broker had already delivered.
    ///
    /// It is accepted even after admission has closed. If the pool will start no more
    /// items, it goes to the policy. See [`PoolBuilder::feeds`](super::PoolBuilder::feeds).
    ///
    /// Cancelling the wait does not withdraw the item: it goes in, even past the capacity.
    ///
    /// It waits for room, but during a stop only for half of `stuck_after` or of the time for work,
    /// and then goes in anyway. A pool that you have closed, or whose scope has stopped alone,
    /// still accepts it, while it refuses the `send` of a handler from outside.
    ///
    /// # Errors
    ///
    /// If the ledger is sealed, or the item could not be written. An upstream handler that
    /// then fails leaves its own item in doubt, so that it is not delivered and run again.
    pub fn forward(&self, item: T) -> impl Future<Output = Result<Sent, SendError<T>>> {
        self.send_from(Origin::Forwarded, item)
    }

    /// Queues `item` if there is room.
    ///
    /// It never waits, and with integer keys and no lanes it never allocates, so an interrupt may call it.
    ///
    /// # Errors
    ///
    /// If the queue is full, admission has closed, or the item must be stored first: the pool has a
    /// store and is [durable](super::PoolBuilder::durable), or it has a store and the item has a lane.
    pub fn try_send(&self, item: T) -> Result<Sent, SendError<T>> {
        let caller = self.0.caller(worker_scope::calling());
        self.try_enter(item, caller).map_err(|(refusal, it)| refusal(it.item))
    }

    /// Waits until there is room or admission has closed. Cancel-safe.
    ///
    /// The room is not reserved, so another sender may get there first.
    pub async fn ready(&self) {
        let caller = self.0.caller(worker_scope::awaiting().await);
        let is_settled = |engine: &mut Engine<T>| {
            (engine.admission(Origin::Outside, caller) != Admission::Wait).then_some(())
        };
        self.0.until(On::Room, is_settled).await;
    }

    pub(super) fn key_of(&self, item: &T) -> Option<Key> {
        self.0.key.as_ref().map(|key| key(item))
    }

    pub(crate) fn lane_of(&self, item: &T) -> Option<Key> {
        self.0.lane.as_ref()?(item)
    }

    /// Runs the user's functions, in the sender's call and outside the lock.
    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn describe(&self, item: T) -> Incoming<T> {
        let lane = self.lane_of(&item);
        #[cfg_attr(not(feature = "std"), expect(unused_mut, reason = "a probe needs std"))]
        let mut details =
            lane.map(|lane| Box::new(Details { lane: Some(lane), ..Details::default() }));
        #[cfg(feature = "std")]
        if let Some(probe) = &self.0.probe {
            details.get_or_insert_default().trace = Some(probe.trace(self.0.control.now()).into());
        }
        Incoming { key: self.key_of(&item), item, details }
    }

    #[inline]
    fn stores_first(&self, incoming: &Incoming<T>) -> bool {
        self.0.settings.stores_first(incoming.details.as_deref())
    }

    /// Gives the item back, with the reason, unless it is accepted with no wait of any kind.
    #[cfg_attr(feature = "std", inline(always))]
    fn try_enter(&self, item: T, caller: Caller) -> Result<Sent, (Refusal<T>, Incoming<T>)> {
        let mut incoming = Some(self.describe(item));
        let refusal: Refusal<T> = if incoming.as_ref().is_some_and(|it| self.stores_first(it)) {
            SendError::Durable
        } else {
            match self.0.offer(&mut incoming, caller) {
                Entered::Wait => SendError::Full,
                _ => SendError::Closed,
            }
        };
        incoming.map_or(Ok(Sent::Accepted), |incoming| Err((refusal, incoming)))
    }

    fn send_from(
        &self,
        origin: Origin,
        item: T,
    ) -> impl Future<Output = Result<Sent, SendError<T>>> {
        // On an `async fn` the attribute would apply to making the future, not to polling it.
        core::convert::identity(
            #[cfg_attr(feature = "std", inline(always))]
            async move {
                // Who sends, and why, matters only if the item cannot come in at once.
                match self.try_enter(item, Caller::Other) {
                    Ok(sent) => Ok(sent),
                    Err((_, incoming)) => out_of_line(pin!(self.submit(incoming, origin))).await,
                }
            },
        )
    }

    async fn submit(&self, incoming: Incoming<T>, origin: Origin) -> Result<Sent, SendError<T>> {
        match self.await_commit(self.enter(incoming, origin).await).await {
            Ok(()) => Ok(Sent::Accepted),
            Err(SendError::Duplicate(_)) => Ok(Sent::Duplicate),
            Err(refusal) => Err(refusal),
        }
    }

    /// The first half of a send, which waits for room.
    pub(super) async fn enter(&self, mut incoming: Incoming<T>, origin: Origin) -> Commit<T> {
        let caller = self.0.caller(worker_scope::awaiting().await);
        let is_result = origin == Origin::Forwarded || caller != Caller::Other;
        if let Some(encode) = self.0.encode.filter(|_| self.stores_first(&incoming)) {
            match encode(&incoming.item) {
                Ok(json) => incoming.details.get_or_insert_default().json = Some(json),
                Err(cause) => {
                    let entered = Err(SendError::NotStored(incoming.item, cause));
                    return Commit { entered, is_result };
                }
            }
        }
        let mut waiting = Waiting { pool: &self.0, origin, incoming: Some(incoming) };
        let admit =
            |engine: &mut Engine<T>| match engine.admit(&mut waiting.incoming, origin, caller) {
                Entered::Accepted => Some(Ok(None)),
                Entered::Committing(admitted) => Some(Ok(Some(admitted))),
                Entered::Wait => None,
                Entered::Refused => {
                    waiting.incoming.take().map(|it| Err(SendError::Closed(it.item)))
                }
            };
        Commit { entered: self.0.until(On::Room, admit).await, is_result }
    }

    /// The second half, which waits for the store.
    pub(super) async fn await_commit(
        &self,
        Commit { entered, is_result }: Commit<T>,
    ) -> Admitted<T> {
        let admitted = match entered {
            Ok(Some(admitted)) => admitted.await.expect("a pool answers each send before it ends"),
            ended => ended.map(drop),
        };
        if is_result
            && let Err(
                SendError::NotStored(..) | SendError::Unconfirmed(_) | SendError::Conflict(_),
            ) = admitted
        {
            self.0.control.result_refused(self.0.serial);
        }
        admitted
    }
}

/// A send that waits for room.
struct Waiting<'a, T> {
    pool: &'a Shell<T>,
    origin: Origin,
    incoming: Option<Incoming<T>>,
}

/// A forwarded item has nowhere to go back to, so it enters as a handler's follow-up does.
impl<T> Drop for Waiting<'_, T> {
    fn drop(&mut self) {
        if self.incoming.is_some() && self.origin == Origin::Forwarded {
            self.pool
                .with(|engine| engine.admit(&mut self.incoming, self.origin, Caller::OwnHandler));
        }
    }
}

impl<T> Clone for Pool<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

opaque_debug!(Pool<T>);

/// A future for one item's fate. It ends at the seal at the latest.
///
/// In a durable pool with keys, that is the item's fate wherever it ran. It is `Persisted` if
/// this pool stops first, or if another replica takes the item of any other pool.
///
/// It is cancel-safe, and dropping it does not affect the item.
#[must_use = "use `send` if the fate is not needed"]
pub struct Receipt(Pending<Fate>);

impl Future for Receipt {
    type Output = Fate;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Fate> {
        Pin::new(&mut self.0).poll(cx).map(|fate| fate.unwrap_or(Fate::Unrecorded))
    }
}

opaque_debug!(Receipt);
