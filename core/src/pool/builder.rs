//! Setting up a pool.

#[cfg(feature = "broker")]
mod for_brokers;
#[cfg(feature = "json")]
mod for_doubt;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::Future;
use core::time::Duration;

use super::assembly::{Lanes, Plan};
use super::feeders::Feeder;
use super::sender::Pool;
use super::shell::{Shell, Spawner};
use super::sinks::unstarted;
use super::worker::Worker;
use crate::debug::opaque_debug;
use crate::job::{Job, Unfinished};
use crate::pure::pool::backoff::Backoff;
use crate::sequence::control::Control;
use crate::sink::policy::Policy;
use crate::sink::runner::Sink;
use crate::sync::Arc;
use crate::sync::unwind::discard;
use crate::value::error::Error;
use crate::value::key::Key;
use crate::value::outcome::{BatchOutcome, Outcome};
use crate::value::text::Text;

/// The settings of a pool. Finish with `spawn`, or with `build` to write the loops yourself.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Policy, Shutdown};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// struct Thumbnail {
///     path: String,
/// }
///
/// let thumbnails = shutdown
///     .pool("thumbnails", Policy::drain().then_abandon("they are made again on demand"))
///     .workers(4)
///     .capacity(256)
///     .key(|thumbnail: &Thumbnail| thumbnail.path.clone())
///     .idempotent(true)
///     .spawn(|job| async move { println!("scaling {}", job.path) })?;
/// thumbnails.send(Thumbnail { path: "cat.png".into() }).await?;
/// # assert_eq!(shutdown.finish().await.pools[0].ledger.completed, 1);
/// # Ok(()) }
/// ```
///
/// # Limits
///
/// Each setter gives its own limit. These have no setter:
///
/// | what | limit | past it |
/// |---|---|---|
/// | leftovers that wait for their sink before a stop | 4,096 | Senders wait. |
/// | a key or a message in any output | 300 bytes | The first 256 are shown, with the length and a hash. Keys are compared whole. |
/// | an error's message in memory | 4,096 bytes | It is cut. |
#[must_use = "call `spawn` or `build`"]
pub struct PoolBuilder<T>(Plan<T>);

impl<T: Send + Sync + 'static> PoolBuilder<T> {
    pub(crate) fn new(control: Arc<Control>, name: Text, policy: Policy<T>) -> Self {
        Self(Plan::new(control, name, policy))
    }

    /// How many items may run at once, up to 1,048,576. The default of 1 keeps them in order.
    pub fn workers(mut self, workers: usize) -> Self {
        self.0.settings.workers = workers;
        self
    }

    /// How many items may wait, up to 16,777,216. The default of 64 drains quickly.
    ///
    /// The room is allocated at once. With a store, it counts only those that could start now.
    pub fn capacity(mut self, capacity: usize) -> Self {
        self.0.settings.capacity = capacity;
        self
    }

    /// How many items may wait in the pool's store, as for a retry or behind their lane. Past
    /// that, a send that would have to wait there too is refused. The default is ten million.
    ///
    /// The refusal is `SendError::NotStored`. Leftovers are always stored.
    ///
    /// In the ledger, such an item counts once however often it comes back. It is queued meanwhile,
    /// and `persisted` if the pool ends first or another replica takes it. Beyond 4,096 such items,
    /// the rest count as `persisted` until they come back, and the report does not list them.
    pub fn backlog_limit(mut self, items: u64) -> Self {
        self.0.settings.backlog_limit = Some(items);
        self
    }

    /// Names each item, once, in its sender's call. The default is its sequence number.
    ///
    /// A pool with a store runs each key once. The same item again is a
    /// [duplicate](crate::Sent::Duplicate), and a different one is [refused](crate::SendError::Conflict).
    ///
    /// Return an integer or a `String`. For text that the item holds, see [`key_ref`](Self::key_ref).
    ///
    /// Keys are compared byte for byte, and the integer `7` is not the text `"7"`. Two items are
    /// the same if their JSON is, in any order of fields. A `HashSet` is written in no fixed order,
    /// so use a `BTreeSet`. An item also differs from its repeat if its type gained a field in
    /// between.
    ///
    /// A new delivery replaces a failed item, and goes on from its checkpoint. It replaces an
    /// unreadable item too, unless that has a checkpoint.
    pub fn key<K: Into<Key>>(mut self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        self.0.key = Some(Box::new(move |item| key(item).into()));
        self.0.key_ref = None;
        self
    }

    /// Like [`key`](Self::key), for text that the item holds, as in `|order| &order.id`.
    ///
    /// An item that completes then allocates nothing, unless the pool has a store, spans, metrics
    /// or hand-written loops. The key is read when it is needed, under the pool's lock, so `key`
    /// must do nothing but borrow.
    pub fn key_ref(self, key: fn(&T) -> &str) -> Self {
        let mut builder = self.key(move |item| Key::from(key(item)));
        builder.0.key_ref = Some(key);
        builder
    }

    /// During shutdown, starts an item only if this much time is left for work.
    ///
    /// Unset, an item needs twice the 90th percentile of the last 32 that were timed, plus 2% of
    /// the grace (at most 100 ms). The slowest is always left out if there are two, and with no
    /// samples the item starts. Until the trigger, items under 50 µs are timed only once in 250 or
    /// so. Set this if a pool mixes such items with rare slow ones.
    pub fn item_budget(mut self, budget: Duration) -> Self {
        self.0.settings.item_budget = Some(budget);
        self
    }

    /// Gives up an attempt that has run for `timeout`. Its item is in doubt, and its worker is free again.
    ///
    /// An async handler is dropped, and is never polled after that time. A thread cannot be
    /// stopped, so it starts no further step, and another takes its place, for up to 64 at once.
    /// The pool must be made with `spawn` or `spawn_batches`.
    ///
    /// It needs no store. A stop does not wait for a thread that has timed out. A reconciler's "it
    /// did not happen" does not count until that thread returns or its replica is lost.
    #[cfg(feature = "std")]
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.0.settings.attempt_timeout = Some(timeout);
        self
    }

    /// During the drain, starts at most one item in each `interval`, to spare what is downstream.
    pub fn throttle(mut self, interval: Duration) -> Self {
        self.0.settings.throttle = interval;
        self
    }

    /// How long the policy's sink needs for one item, as slow flash does.
    ///
    /// The drain then ends early enough for the rest to be stored. Unset, it runs to the work deadline.
    pub fn store_time(mut self, time: Duration) -> Self {
        self.0.settings.store_time = time;
        self
    }

    /// How many failed items the report lists from before the trigger, and how many in doubt.
    ///
    /// The latest are kept, and the counts are always exact. The default is 1,000, or 8 without `std`.
    pub fn keep_failures(mut self, count: usize) -> Self {
        self.0.settings.kept_failures = count;
        self
    }

    /// Declares that running an item twice does no harm.
    ///
    /// An item in doubt then leaves the stop clean, and a store replays it. A plain error fails its item.
    ///
    /// An item that kills its process would do so at each replay, so a store replays it once in
    /// each run, and counts the deaths that it was running at. After two it runs alone, which
    /// clears its neighbours. After four it is no longer replayed, and its cause says so.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.0.settings.idempotent = idempotent;
        self
    }

    /// Changes what a pool with a store does with the items that it is sent.
    ///
    /// | | an item is stored | an item whose [key](Self::key) the store knows |
    /// |---|---|---|
    /// | not set | before it is acknowledged, so it survives SIGKILL | is a duplicate if it is the same item, and is refused if not |
    /// | `true` | the same | is a duplicate, whatever it holds |
    /// | `false` | only if it has a lane, is left over, is retried, does not complete or saves a checkpoint | runs again |
    ///
    /// Set it to `true` if a repeat can differ from its original, as by the time of its delivery.
    pub fn durable(mut self, durable: bool) -> Self {
        self.0.settings.durable = Some(durable);
        self
    }

    /// Whether a handler's plain error leaves its item in doubt, or fails it.
    ///
    /// An error may come after an effect, as when a card was charged and the reply was lost, and a
    /// store runs a failed item's key again. So it is on in a pool with a store, unless that is
    /// [`idempotent`](Self::idempotent). A [`Verdict`](crate::Verdict) says which it is for one error.
    pub fn errors_in_doubt(mut self, errors_in_doubt: bool) -> Self {
        self.0.settings.errors_in_doubt = Some(errors_in_doubt);
        self
    }

    /// Allows each item `retries` more attempts after its first, if its handler asks with
    /// [`Verdict::retry`](crate::Verdict::retry). When they run out, it fails. The default is none.
    ///
    /// A waiting retry holds no worker. It waits in the pool's store, or with no store counts
    /// toward the capacity. A stop does not wait for it.
    ///
    /// [`Pool::close`] and `finish` do wait for it. A kill during the wait leaves nothing in doubt.
    /// An item has one fate and one receipt, however many attempts it takes.
    pub fn retries(mut self, retries: u32, backoff: Backoff) -> Self {
        (self.0.settings.retries, self.0.settings.backoff) = (retries, backoff);
        self
    }

    /// Takes every error as asking for a retry. The pool must be [`idempotent`](Self::idempotent).
    pub fn retry_errors(mut self, retry_errors: bool) -> Self {
        self.0.settings.retry_errors = retry_errors;
        self
    }

    /// Runs the items of each lane one at a time, in the order accepted. `None` means no lane.
    ///
    /// A lane moves on when its item has a final fate, so it waits behind a retry. The items that
    /// wait are in the pool's store. With no store they count toward the capacity, which all lanes share.
    ///
    /// - Behind an item that was suspended or interrupted, a lane waits for the next run. It moves
    ///   on if the policy abandoned that item.
    /// - Behind an item that no longer deserializes, it waits until that can be read or is
    ///   resolved.
    /// - Behind an item that is stuck during a stop, it goes to the policy, which cuts a drain
    ///   short. If the stuck item is given back after all, a plain sink gets it after the rest.
    /// - A version of your program that adds `lane` first gives the stored items their lanes, and
    ///   they run in order. One that changes the function corrects each stored item only as its
    ///   turn comes, so let the store empty first if that order matters.
    pub fn lane<K: Into<Key>>(
        mut self,
        lane: impl Fn(&T) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        self.0.lanes = Some(Lanes::new(Box::new(move |item| lane(item).map(K::into))));
        self.0.settings.has_lanes = true;
        self
    }

    /// Whether a lane waits behind an item in doubt, until that is resolved in the pool's store.
    ///
    /// It is on in a pool with a store. With no store the lane would wait until the pool closes,
    /// and its items then go to the policy.
    pub fn hold_lanes_in_doubt(mut self, hold: bool) -> Self {
        self.0.settings.holds_lanes_in_doubt = Some(hold);
        self
    }

    /// Gives a handler up to `size` items at once, and has a free worker wait at most `wait` for
    /// them. Finish with [`spawn_batches`](Self::spawn_batches).
    ///
    /// A part batch goes at once when admission closes. The item budget and the throttle apply to
    /// each batch, and a batch has at most one item of a lane.
    ///
    /// A part batch also goes at once when the queue is full. At a stop, a policy that does not
    /// drain takes it instead. `size` cannot be more than the capacity.
    pub fn batch(mut self, size: usize, wait: Duration) -> Self {
        self.0.settings.batch = Some((size, wait));
        self
    }

    /// Gives each failed item to `sink`, and again while there is time if the sink fails.
    ///
    /// While 4,096 failed or in-doubt items wait for their sinks, workers take no more.
    ///
    /// A sink that fails is given each item again, singly, after 10 ms and then twice as long each
    /// time, up to 1 s. That goes on until the seal, or for a minute of a stop with no deadline.
    /// The item is then named in the report, and the status is `unrecorded`.
    pub fn on_failure(mut self, sink: Sink<Unfinished<T>>) -> Self {
        self.0.on_failure = Some(unstarted(sink));
        self
    }

    /// Like [`on_failure`](Self::on_failure), for each item that falls in doubt, even by the
    /// death of another process that shared the store. See [`Unfinished::needs_person`].
    pub fn on_in_doubt(mut self, sink: Sink<Unfinished<T>>) -> Self {
        self.0.on_in_doubt = Some(unstarted(sink));
        self
    }

    /// Keeps `downstream` working until this pool has ended, even if it is [closed](Pool::close).
    /// A stop does that for every pool without being told.
    ///
    /// If `downstream` cannot store a result, an item of this pool that then fails is in doubt.
    /// `downstream` may be outside this pool's scope, but not in a scope of its own.
    pub fn feeds<U>(mut self, downstream: &Pool<U>) -> Self {
        self.0.feeds_foreign_pool |=
            !self.0.control.ancestry().any(|outer| core::ptr::eq(outer, &*downstream.0.control));
        self.0.feeding.push(Feeder::new(&downstream.0.feeders));
        self.0.feeds.push(downstream.0.serial);
        self
    }

    /// Starts the workers, each of which calls a clone of `handler` on one item at a time.
    ///
    /// `Ok` completes the item, and a panic leaves it in doubt. An error fails it, or with a store
    /// [leaves it in doubt](Self::errors_in_doubt). A [`Verdict`](crate::Verdict) can say more. The worker survives them all, and a handler is
    /// cancelled only by `attempt_timeout`.
    ///
    /// If the compiler asks for a type, name the item's on the policy and the error's on `Ok`:
    ///
    /// ```
    /// # use winddown_tokio::{BoxError, Error, Handle, Policy, Pool};
    /// # fn prices(shutdown: &Handle) -> Result<Pool<String>, Error> {
    /// let policy = Policy::<String>::drain().then_abandon("the file is read again");
    /// shutdown.pool("prices", policy).spawn(|line| async move {
    ///     println!("{} cents", line.parse::<u64>()?);
    ///     Ok::<_, BoxError>(())
    /// })
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), or if the runtime cannot spawn a worker.
    pub fn spawn<H, F>(self, handler: H) -> Result<Pool<T>, Error>
    where
        // The compiler quotes the line of a bound that is not met, so each says what to write.
        H: FnOnce(Job<T>) -> F,    // Write `|job| async move { work(&job).await }`.
        H: Clone + Send + 'static, // Write `move`, and put what it captures in an `Arc`.
        F: Future,                 // Write `|job| async move { .. }`.
        F: Send + 'static, // Write `async move`, and hold no `Rc` or guard across an `await`.
        F::Output: Outcome, // After a `?`, end with `Ok::<_, Verdict>(())`.
    {
        if self.0.settings.batch.is_some() {
            return Err(self.0.setting_error("batch", "needs `spawn_batches` in place of `spawn`"));
        }
        self.spawn_each(move |worker| worker.run(handler.clone()))
    }

    /// Like [`spawn`](Self::spawn), for a pool with a [`batch`](Self::batch) size.
    ///
    /// The handler answers for the whole batch, or for each item. See [`BatchOutcome`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use winddown_tokio::{Error, Handle, Job, Policy, Pool};
    /// # async fn insert(_: Vec<&String>) -> std::io::Result<()> { Ok(()) }
    /// # fn rows(shutdown: &Handle) -> Result<Pool<String>, Error> {
    /// shutdown
    ///     .pool("rows", Policy::drain().then_abandon("the importer starts over"))
    ///     .batch(50, Duration::from_millis(20))
    ///     .spawn_batches(|jobs: Vec<Job<String>>| async move {
    ///         insert(jobs.iter().map(|job| &**job).collect()).await
    ///     })
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for `spawn`.
    pub fn spawn_batches<H, F>(self, handler: H) -> Result<Pool<T>, Error>
    where
        H: FnOnce(Vec<Job<T>>) -> F, // Write `|jobs| async move { work(&jobs).await }`.
        H: Clone + Send + 'static,   // Write `move`, and put what it captures in an `Arc`.
        F: Future,                   // Write `|jobs| async move { .. }`.
        F: Send + 'static, // Write `async move`, and hold no `Rc` or guard across an `await`.
        F::Output: BatchOutcome, // After a `?`, end with `Ok::<_, Verdict>(())`.
    {
        if self.0.settings.batch.is_none() {
            return Err(self.0.setting_error("batch", "must be set for `spawn_batches`"));
        }
        self.spawn_each(move |worker| worker.run_batches(handler.clone()))
    }

    fn spawn_each<F>(
        mut self,
        run: impl Fn(Worker<T>) -> F + Send + 'static,
    ) -> Result<Pool<T>, Error>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.0.settings.is_spawned = true;
        let (pool, workers) = self.build()?;
        let spawn = move |pool: &Shell<T>, mut worker: Worker<T>| {
            worker.mark_used();
            pool.control.spawn(&pool.name, run(worker))
        };
        workers.into_iter().try_for_each(|worker| spawn(&pool.0, worker))?;
        let spawner: Spawner<T> =
            Box::new(move |pool, index| spawn(pool, Worker::new(pool.clone(), index)));
        discard(pool.0.read(|engine| pool.0.keep_spawner(spawner, engine)));
        Ok(pool)
    }

    /// Makes the pool and its workers, for loops that you write and spawn yourself.
    ///
    /// # Errors
    ///
    /// If a setting is out of range or contradicts another, or the name is taken.
    pub fn build(self) -> Result<(Pool<T>, Vec<Worker<T>>), Error> {
        self.0.assemble()
    }
}

opaque_debug!(PoolBuilder<T>);
