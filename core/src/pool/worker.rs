//! Taking items from a pool: the one worker loop.

#[cfg(feature = "std")]
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::Future;
use core::mem;
use core::pin::pin;

use super::engine::{Engine, Start};
#[cfg(feature = "std")]
use super::probe::Attempt;
use super::shell::Shell;
use super::workers::{Place, Slot, Spent};
use crate::debug::opaque_debug;
use crate::job::Job;
use crate::pure::pool::attempt::Ending;
use crate::sync::monitor::On;
use crate::sync::reply::Pending;
use crate::sync::unwind::{catch_future, discard};
use crate::sync::{Arc, worker_scope, yield_now, yield_with};
use crate::value::outcome::sealed::{Sealed, SealedBatch};
use crate::value::outcome::{BatchOutcome, Outcome};
use crate::value::text::Text;
use crate::value::verdict::Verdict;

/// How many items a worker takes before it lets other tasks run, as tokio's own channels do.
const ITEMS_PER_YIELD: usize = 128;

/// One of a pool's workers, for a loop that keeps state or owns its items.
///
/// It leaves the pool when it is dropped. If the last one leaves while there is work to
/// expect, senders are refused and shutdown begins as `crashed`. One that is never asked for an
/// item is not waited for.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Policy, Shutdown};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// let policy = Policy::abandon("the input is read again");
/// let (lines, workers) = shutdown.pool("lines", policy).workers(2).build()?;
/// for mut worker in workers {
///     tokio::spawn(async move {
///         let mut output = String::new();
///         while let Some((line, claim)) = worker.next().await {
///             output.push_str(line);
///             claim.complete();
///         }
///     });
/// }
/// lines.send("hello").await?;
/// assert_eq!(shutdown.finish().await.pools[0].ledger.completed, 1);
/// # Ok(()) }
/// ```
#[must_use = "a worker that is dropped leaves its pool"]
pub struct Worker<T> {
    pub(super) pool: Arc<Shell<T>>,
    pub(super) index: usize,
    is_used: bool,
    /// Items finished since it last yielded.
    streak: usize,
    hand: Hand,
    /// Set while it holds items, if spans or metrics are on.
    #[cfg(feature = "std")]
    pub(super) attempt: Option<Box<Attempt>>,
    /// Whether its attempts have spans, metrics or a time limit.
    is_watched: bool,
}

/// What the pool has given or told a worker. It is kept between polls, so that `next` is cancel-safe.
#[derive(Default)]
struct Hand {
    /// How many items a handler or a claim has now.
    holding: usize,
    /// The wait for a store to confirm its starts.
    confirming: Option<Pending<()>>,
    is_dismissed: bool,
}

impl Hand {
    /// Asks for items. With none, it is to wait for some, unless it is confirming or dismissed.
    #[cfg_attr(feature = "std", inline(always))]
    fn ask<T, U: Taken<T>>(
        &mut self,
        pool: &Arc<Shell<T>>,
        worker: usize,
        engine: &mut Engine<T>,
    ) -> Option<U> {
        match engine.start(worker, U::MOST, &|| (pool.job_host)(pool, worker))? {
            Start::Now => return self.pick_up(worker, engine),
            Start::Confirming(confirmed) => self.confirming = Some(confirmed),
            Start::Dismissed => self.is_dismissed = true,
        }
        None
    }

    #[inline]
    fn pick_up<T, U: Taken<T>>(&mut self, worker: usize, engine: &mut Engine<T>) -> Option<U> {
        let (unit, count) = U::from_slots(engine.workers.slots(worker))?;
        self.holding = count;
        Some(unit)
    }
}

impl<T> Worker<T> {
    pub(super) fn new(pool: Arc<Shell<T>>, index: usize) -> Self {
        Self {
            #[cfg(feature = "std")]
            is_watched: pool.is_timed || pool.probe.is_some(),
            #[cfg(not(feature = "std"))]
            is_watched: false,
            pool,
            index,
            is_used: false,
            streak: 0,
            hand: Hand::default(),
            #[cfg(feature = "std")]
            attempt: None,
        }
    }

    /// Runs `handler` on each item until the pool ends, surviving its errors and panics.
    ///
    /// This is the loop that `spawn` starts. Spawn it yourself if the handler is not `Send`.
    /// Not cancel-safe: dropping it leaves its current item in doubt.
    pub async fn run<H, F>(mut self, handler: H)
    where
        H: FnOnce(Job<T>) -> F + Clone,
        F: Future<Output: Outcome>,
    {
        self.survive(handler, Sealed::into_verdict).await;
    }

    /// Like [`run`](Self::run), on each batch. This is the loop that `spawn_batches` starts.
    pub async fn run_batches<H, F>(mut self, handler: H)
    where
        H: FnOnce(Vec<Job<T>>) -> F + Clone,
        F: Future<Output: BatchOutcome>,
    {
        self.survive(handler, SealedBatch::into_verdicts).await;
    }

    async fn survive<U: Unit<T>, F: Future>(
        &mut self,
        mut handler: impl FnOnce(U) -> F + Clone,
        verdicts: impl Fn(F::Output) -> U::Verdicts + Copy,
    ) {
        let (own, mut cause) = (self.pool.handler(), "its claim was leaked".into());
        loop {
            self.doubt_held_items(cause);
            let work = pin!(self.work(&mut handler, verdicts));
            let work = pin!(catch_future(work));
            let Err(panic) = worker_scope::enter(own, work).await else { return };
            cause = panic;
        }
    }

    /// The one worker loop. It ends with the pool, or by a handler's panic.
    async fn work<U: Unit<T>, F: Future>(
        &mut self,
        handler: &mut (impl FnOnce(U) -> F + Clone),
        verdicts: impl Fn(F::Output) -> U::Verdicts,
    ) {
        while let Some(mut unit) = self.take().await {
            // Apart from the loop below, so that a pool with no spans or timeouts pays nothing for them.
            #[cfg(feature = "std")]
            if self.is_watched {
                let handler = handler.clone();
                match Box::pin(self.watch_over(async { handler(unit).await })).await {
                    Some(output) => drop(self.finish_and_ask::<U>(verdicts(output))),
                    None => self.doubt_held_items(super::timeouts::TIMED_OUT.into()),
                }
                continue;
            }
            loop {
                let verdicts = verdicts(handler.clone()(unit).await);
                let Some(next) = self.finish_and_ask(verdicts) else { break };
                unit = next;
            }
        }
    }

    /// Waits for items, or gives `None` when the worker should end. Cancel-safe.
    pub(super) async fn take<U: Taken<T>>(&mut self) -> Option<U> {
        self.mark_used();
        if self.hand.confirming.is_none() {
            self.yield_if_due().await;
        }
        while !self.hand.is_dismissed {
            let Self { pool, index, hand, .. } = self;
            let unit = if let Some(confirmed) = &mut hand.confirming {
                confirmed.await;
                hand.confirming = None;
                pool.with(|engine| hand.pick_up(*index, engine))
            } else {
                let parked = Parked(pool, *index);
                let ask = |engine: &mut Engine<T>| {
                    let unit = hand.ask(pool, *index, engine);
                    (unit.is_some() || hand.confirming.is_some() || hand.is_dismissed)
                        .then_some(unit)
                };
                let unit = pool.until(On::Item, ask).await;
                mem::forget(parked);
                unit
            };
            if unit.is_some() {
                #[cfg(feature = "std")]
                self.begin_probe();
                return unit;
            }
        }
        None
    }

    /// Ends the attempts at all that the handler had. It asks for more, unless it is time to yield
    /// or the attempt was watched.
    #[cfg_attr(feature = "std", inline(always))]
    fn finish_and_ask<U: Unit<T>>(&mut self, verdicts: U::Verdicts) -> Option<U> {
        let count = mem::take(&mut self.hand.holding);
        self.streak += count;
        let asks = self.streak < ITEMS_PER_YIELD && !self.is_watched;
        let Self { pool, index, hand, .. } = self;
        // A `Drop` may block, and the next item would then fall in doubt without having run.
        let drops_first = mem::needs_drop::<T>();
        // During a stop it yields after each item.
        let (mut next, mut ask) = (
            None,
            #[cfg_attr(feature = "std", inline(always))]
            |engine: &mut Engine<T>| {
                if engine.accounts.is_stopping() { None } else { hand.ask(pool, *index, engine) }
            },
        );
        let spent = pool.with(
            #[cfg_attr(feature = "std", inline(always))]
            |engine| {
                let spent = U::finish(
                    count,
                    verdicts,
                    #[cfg_attr(feature = "std", inline(always))]
                    |slot, verdict| engine.finish(Place { worker: *index, slot }, verdict),
                );
                if asks && !drops_first {
                    next = ask(engine);
                }
                spent
            },
        );
        U::discard(spent);
        if asks {
            return if drops_first { pool.with(ask) } else { next };
        }
        #[cfg(feature = "std")]
        self.end_probe();
        None
    }

    async fn yield_if_due(&mut self) {
        let control = &*self.pool.control;
        if self.streak >= ITEMS_PER_YIELD {
            self.streak = 0;
            yield_with(|task| control.executor.wake_later(task)).await;
        } else if control.triggered.is_open() {
            // The driver and the sinks may need this thread after any item.
            yield_now().await;
        }
    }

    pub(super) fn mark_used(&mut self) {
        if !mem::replace(&mut self.is_used, true) {
            self.pool.with(|engine| {
                engine.workers.mark_used(self.index);
                // A shutdown that has begun awaits it from now.
                engine.unpark(self.index);
            });
        }
    }

    pub(super) fn doubt_held_items(&mut self, cause: Text) {
        for slot in 0..self.hand.holding {
            self.finish_slot(slot, Err(Verdict::new(Ending::CutOff, cause.clone())));
        }
    }

    pub(super) fn finish_slot(&mut self, slot: usize, verdict: Result<(), Verdict>) {
        self.streak += mem::take(&mut self.hand.holding);
        discard(
            self.pool.with(|engine| engine.finish(Place { worker: self.index, slot }, verdict)),
        );
        #[cfg(feature = "std")]
        self.end_probe();
    }
}

/// What is made of the items in a worker's slots.
pub(super) trait Taken<T>: Sized {
    /// How many items it can hold.
    const MOST: usize;

    /// Gives it with its count of items, which are then in the first slots.
    fn from_slots(slots: &mut [Slot<T>]) -> Option<(Self, usize)>;
}

/// What a handler is given at once: one job, or a [batch](super::batch).
pub(super) trait Unit<T>: Taken<T> {
    type Verdicts;
    /// What is to be dropped outside the lock.
    type Spent;

    /// Passes each of `count` slots, with its verdict, to `finish`.
    fn finish(
        count: usize,
        verdicts: Self::Verdicts,
        finish: impl FnMut(usize, Result<(), Verdict>) -> Spent<T>,
    ) -> Self::Spent;

    fn discard(spent: Self::Spent);
}

impl<T> Taken<T> for Job<T> {
    const MOST: usize = 1;

    #[inline]
    fn from_slots(slots: &mut [Slot<T>]) -> Option<(Self, usize)> {
        Some((slots.first_mut()?.begin_running()?, 1))
    }
}

impl<T> Unit<T> for Job<T> {
    type Verdicts = Result<(), Verdict>;
    type Spent = Spent<T>;

    #[cfg_attr(feature = "std", inline(always))]
    fn finish(
        _: usize,
        verdict: Self::Verdicts,
        mut finish: impl FnMut(usize, Result<(), Verdict>) -> Spent<T>,
    ) -> Self::Spent {
        finish(0, verdict)
    }

    #[inline]
    fn discard(spent: Self::Spent) {
        discard(spent);
    }
}

/// Tells the pool if a wait for an item is cancelled, since the worker is then parked no more.
struct Parked<'a, T>(&'a Shell<T>, usize);

impl<T> Drop for Parked<'_, T> {
    fn drop(&mut self) {
        let Self(pool, index) = *self;
        pool.with(|engine| engine.unpark(index));
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        let Self { pool, index, .. } = self;
        // All workers leave at once, so the clock is read before the lock is taken.
        let now = pool.control.triggered.is_open().then(|| pool.control.now());
        let (slots, spawner) = pool.with(|engine| {
            let (slots, is_last) = (engine.leave(*index, now), engine.workers.watch.has_ended());
            (slots, is_last.then(|| pool.spawner.with(Option::take)))
        });
        slots.into_iter().for_each(discard);
        discard(spawner);
    }
}

opaque_debug!(Worker<T>);
