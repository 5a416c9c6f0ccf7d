//! The blocking forms of a pool's parts.

use std::ops::Deref;
use std::time::Duration;

use futures_lite::Stream;
use winddown_core::os::block_on;

use crate::{
    Backoff, BatchOutcome, CheckpointError, Claim, Error, Fate, Inlet, Key, Ledger, Outcome,
    SendError, Sent, Sink, Unfinished, Unsent,
};
#[cfg(feature = "json")]
use {
    crate::{BoxError, Doubt, Finding, ItemState, LookupError, Step, Text, Verdict},
    serde::{Serialize, de::DeserializeOwned},
};

/// The settings of a pool. See [`winddown_core::PoolBuilder`].
#[must_use = "call `spawn` or `build`"]
pub struct PoolBuilder<T>(pub(crate) winddown_core::PoolBuilder<T>);

impl<T: Send + Sync + 'static> PoolBuilder<T> {
    forward! {
        /// How many threads run items. The default is 1.
        fn workers(self, workers: usize) -> Self => Self;
        /// How many items may wait. The default is 64.
        fn capacity(self, capacity: usize) -> Self => Self;
        /// During shutdown, starts an item only if this much time is left for work.
        fn item_budget(self, budget: Duration) -> Self => Self;
        /// Gives up an attempt that has run for `timeout`, and starts another thread in its place.
        fn attempt_timeout(self, timeout: Duration) -> Self => Self;
        /// How many items may wait in the pool's store. The default is ten million.
        fn backlog_limit(self, items: u64) -> Self => Self;
        /// Declares that the handler has no effect outside its steps.
        #[cfg(feature = "json")]
        fn effects_are_steps(self) -> Self => Self;
        /// Declares that `step` is safe to repeat for `window` after its first try.
        #[cfg(feature = "json")]
        fn repeatable(self, step: impl Into<Text>, window: Duration) -> Self => Self;
        /// Declares that `step` completes inside a transaction in the store's own database.
        #[cfg(feature = "json")]
        fn in_transaction(self, step: impl Into<Text>) -> Self => Self;
        /// During the drain, starts at most one item in each `interval`.
        fn throttle(self, interval: Duration) -> Self => Self;
        /// How long the policy's sink needs for one item, so that the drain ends early enough.
        fn store_time(self, time: Duration) -> Self => Self;
        /// How many failed items the report lists from before the trigger, and how many in doubt.
        fn keep_failures(self, count: usize) -> Self => Self;
        /// Like `key`, for text that the item holds. It saves an allocation, and must only borrow.
        fn key_ref(self, key: fn(&T) -> &str) -> Self => Self;
        /// Declares that running an item twice does no harm.
        fn idempotent(self, idempotent: bool) -> Self => Self;
        /// With a store: `false` gives up surviving a kill, and `true` lets the key alone mark a repeat.
        fn durable(self, durable: bool) -> Self => Self;
        /// Whether a plain error leaves its item in doubt. With a store it does, unless the pool is idempotent.
        fn errors_in_doubt(self, errors_in_doubt: bool) -> Self => Self;
        /// Allows each item more attempts after its first, if its handler asks.
        fn retries(self, retries: u32, backoff: Backoff) -> Self => Self;
        /// Takes every error as asking for a retry. The pool must be idempotent.
        fn retry_errors(self, retry_errors: bool) -> Self => Self;
        /// Keeps a lane waiting behind an item in doubt, until that is resolved.
        fn hold_lanes_in_doubt(self, hold: bool) -> Self => Self;
        /// Gives a handler up to `size` items at once, waiting at most `wait` for them.
        fn batch(self, size: usize, wait: Duration) -> Self => Self;
        /// Gives each failed item to `sink`.
        fn on_failure(self, sink: Sink<Unfinished<T>>) -> Self => Self;
        /// Gives each item in doubt to `sink`.
        fn on_in_doubt(self, sink: Sink<Unfinished<T>>) -> Self => Self;
    }

    /// Names each item, once, in its sender's call. The default is its sequence number.
    pub fn key<K: Into<Key>>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        Self(self.0.key(key))
    }

    /// Runs the items of each lane one at a time, in the order accepted. `None` means no lane.
    pub fn lane<K: Into<Key>>(
        self,
        lane: impl Fn(&T) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.lane(lane))
    }

    /// Settles a doubt about `step` by calling `look_up`, on a thread of its own.
    #[cfg(feature = "json")]
    pub fn reconcile<V: Serialize + DeserializeOwned>(
        self,
        step: impl Into<Text>,
        under_way: Duration,
        look_up: impl FnOnce(Doubt<T>) -> Result<Finding<V>, BoxError> + Clone + Send + 'static,
    ) -> Self {
        Self(self.0.reconcile(step, under_way, |doubt| async { look_up(doubt) }))
    }

    /// Keeps `downstream` working until this pool has ended.
    pub fn feeds<U>(self, downstream: &Pool<U>) -> Self {
        Self(self.0.feeds(&downstream.0))
    }

    /// Starts the workers, each of which calls a clone of `handler` on one item at a time.
    pub fn spawn<O>(
        self,
        // The compiler quotes the line of a bound that is not met, so each says what to write.
        handler: impl FnOnce(Job<T>) -> O + Clone + Send + 'static, // Write `move |job| work(&job)`, and capture `Arc`s.
    ) -> Result<Pool<T>, Error>
    where
        O: Outcome, // After a `?`, end with `Ok::<_, Verdict>(())`.
    {
        self.0.spawn(|job| async { handler(Job(job)) }).map(Pool)
    }

    /// Like `spawn`, for a pool with a `batch` size.
    pub fn spawn_batches<O>(
        self,
        handler: impl FnOnce(Vec<Job<T>>) -> O + Clone + Send + 'static, // Write `move |jobs| work(&jobs)`, and capture `Arc`s.
    ) -> Result<Pool<T>, Error>
    where
        O: BatchOutcome, // After a `?`, end with `Ok::<_, Verdict>(())`.
    {
        self.0
            .spawn_batches(|jobs| async { handler(jobs.into_iter().map(Job).collect()) })
            .map(Pool)
    }

    /// Makes the pool and its workers, for loops that you write and spawn yourself.
    pub fn build(self) -> Result<(Pool<T>, Vec<Worker<T>>), Error> {
        let (pool, workers) = self.0.build()?;
        Ok((Pool(pool), workers.into_iter().map(Worker).collect()))
    }
}

impl<T> From<PoolBuilder<T>> for winddown_core::PoolBuilder<T> {
    fn from(builder: PoolBuilder<T>) -> Self {
        builder.0
    }
}

/// The way into a pool. Clone it for each sender. See [`winddown_core::Pool`].
pub struct Pool<T>(winddown_core::Pool<T>);

impl<T> Pool<T> {
    forward! {
        /// Queues `item`, blocking until there is room. A refused item is in the error.
        fn send(&self, item: T) -> Result<Sent, SendError<T>> => block_on;
        /// Like `send`, for an item that is not to start until `delay` has passed.
        fn send_after(&self, delay: Duration, item: T) -> Result<Sent, SendError<T>> => block_on;
        /// Like `send`, for each of `items` in order. They share the store's commits.
        fn send_all(&self, items: impl IntoIterator<Item = T>) -> Result<(), Unsent<T>> => block_on;
        /// Like `send`, and gives a way to wait for the item's fate.
        fn send_with_receipt(&self, item: T) -> Result<Receipt, SendError<T>> => Receipt::wrap;
        /// Like `send`, for an item that cannot go back. It is refused only after the seal.
        fn forward(&self, item: T) -> Result<Sent, SendError<T>> => block_on;
        /// Queues `item` if there is room.
        fn try_send(&self, item: T) -> Result<Sent, SendError<T>>;
        /// Blocks until there is room or admission has closed.
        fn ready(&self) => block_on;
        /// Waits until the pool has nothing left to do, and leaves it open.
        fn idle(&self) => block_on;
        /// Closes this pool alone. It works through its queue with no deadline.
        fn close(&self);
        /// Blocks until every worker has ended or the ledger is sealed.
        fn finished(&self) -> Ledger => block_on;
        /// Starts no more items until `resume`. A stop gives a paused pool's queue to the policy.
        fn pause(&self);
        /// Ends a pause.
        fn resume(&self);
        /// Changes how many threads run items. Spare ones end as their items do.
        fn set_workers(&self, workers: usize) -> Result<(), Error>;
    }
}

impl<T: Send + Sync + 'static> Pool<T> {
    /// Spawns a thread that moves each item of `inlet` into the pool. A stop closes the channel.
    pub fn take_from<I: Inlet<T>>(&self, inlet: I) -> Result<(), SendError<I>> {
        self.0.take_from(inlet)
    }

    /// Like `take_from`, for a stream. A stop drops it, with whatever it has not yielded.
    pub fn take_from_stream<S>(&self, stream: S) -> Result<(), SendError<S>>
    where
        S: Stream<Item = T> + Send + 'static,
    {
        self.0.take_from_stream(stream)
    }
}

#[cfg(feature = "json")]
impl<T> Pool<T> {
    /// Where the item with this `key` stands, as the pool's store has it.
    pub fn state<V: DeserializeOwned>(
        &self,
        key: impl Into<Key>,
    ) -> Result<ItemState<V>, LookupError> {
        block_on(self.0.state(key))
    }

    /// Like `state`, once the item is no longer waiting, running or settling, or this pool stops.
    pub fn outcome<V: DeserializeOwned>(
        &self,
        key: impl Into<Key>,
    ) -> Result<ItemState<V>, LookupError> {
        block_on(self.0.outcome(key))
    }

    forward! {
        /// Removes the item with this `key` if it has not started, and says whether it did.
        fn withdraw(&self, key: impl Into<Key>) -> Result<bool, LookupError> => block_on;
    }
}

impl<T> From<Pool<T>> for winddown_core::Pool<T> {
    fn from(pool: Pool<T>) -> Self {
        pool.0
    }
}

impl<T> AsRef<winddown_core::Pool<T>> for Pool<T> {
    fn as_ref(&self) -> &winddown_core::Pool<T> {
        &self.0
    }
}

impl<T> Clone for Pool<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A way to learn one item's fate.
#[derive(Debug)]
#[must_use = "use `send` if the fate is not needed"]
pub struct Receipt(winddown_core::Receipt);

impl Receipt {
    /// Blocks until the item has its fate, which is at the seal at the latest.
    pub fn wait(self) -> Fate {
        block_on(self.0)
    }

    fn wrap<E>(
        sending: impl Future<Output = Result<winddown_core::Receipt, E>>,
    ) -> Result<Self, E> {
        block_on(sending).map(Self)
    }
}

/// What a handler is given. It derefs to the item. See [`winddown_core::Job`].
pub struct Job<T>(winddown_core::Job<T>);

impl<T> Job<T> {
    /// A job with no pool, with which a test can call a handler.
    pub fn for_test(item: T) -> Self {
        Self(winddown_core::Job::for_test(item))
    }

    forward! {
        /// The time until the work deadline, or `None` if shutdown has not begun.
        fn time_left(&self) -> Option<Duration>;
        /// Which attempt at the item this is, from 1.
        fn attempt(&self) -> u32;
        /// The progress that an earlier attempt or run saved, if this job is resuming.
        fn checkpoint(&self) -> Option<&[u8]>;
        /// Writes `progress` to the pool's journal, and lets the job run on.
        fn save(&self, progress: impl Into<Vec<u8>>) -> Result<(), CheckpointError> => block_on;
        /// Writes `progress` to the pool's journal, and leaves the rest to the next run.
        fn suspend(self, progress: impl Into<Vec<u8>>) -> Result<(), CheckpointError> => block_on;
    }
}

#[cfg(feature = "json")]
impl<T> Job<T> {
    /// Runs `effect` as the step called `name`, unless an earlier attempt has, and gives its value.
    /// See [`winddown_core::Job::step`].
    pub fn step<V, E>(
        &self,
        name: &str,
        effect: impl FnOnce(Step) -> Result<V, E>,
    ) -> Result<V, Verdict>
    where
        V: Serialize + DeserializeOwned,
        E: Into<Verdict>,
    {
        block_on(self.0.step(name, |step| async { effect(step) }))
    }

    /// Has `value` stored with the item's key if this attempt completes it.
    pub fn keep<V: Serialize + DeserializeOwned>(&self, value: &V) -> Result<(), Verdict> {
        self.0.keep(value)
    }

    forward! {
        /// The whole item as one step, for a handler that has no others.
        fn as_step(&self) -> Result<Step, Verdict>;
    }
}

impl<T> Deref for Job<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// One of a pool's workers, for a loop of your own. See [`winddown_core::Worker`].
#[must_use = "a worker that is dropped leaves its pool"]
pub struct Worker<T>(winddown_core::Worker<T>);

impl<T> Worker<T> {
    /// Blocks for the next item and the claim on it, or gives `None` when the worker should end.
    #[expect(clippy::should_implement_trait, reason = "the claim borrows the worker")]
    pub fn next(&mut self) -> Option<(T, Claim<'_, T>)> {
        block_on(self.0.next())
    }

    /// Runs `handler` on each item until the pool ends, on this thread.
    pub fn run<O: Outcome>(self, handler: impl FnOnce(Job<T>) -> O + Clone) {
        block_on(self.0.run(|job| async { handler(Job(job)) }));
    }

    /// Like `run`, on each batch.
    pub fn run_batches<O: BatchOutcome>(self, handler: impl FnOnce(Vec<Job<T>>) -> O + Clone) {
        block_on(self.0.run_batches(|jobs| async { handler(jobs.into_iter().map(Job).collect()) }));
    }
}

forward_debug!(PoolBuilder, Pool, Job, Worker);
