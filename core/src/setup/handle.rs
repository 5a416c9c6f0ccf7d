//! Registering work, triggering, and looking on.

use core::future::{Future, IntoFuture};
use core::time::Duration;

use crate::account::event::Event;
use crate::account::report::Reason;
use crate::account::snapshot::Snapshot;
use crate::channel::Receiver;
use crate::debug::opaque_debug;
use crate::pool::PoolBuilder;
use crate::sentinel::{Sentinel, Sentinels};
use crate::sequence::control::Control;
use crate::sequence::task_table::Stage;
use crate::sink::policy::Policy;
use crate::sink::runner::Sink;
use crate::sync::Arc;
use crate::sync::gate::{Gate, Stop};
use crate::task::{TaskBuilder, Tracker};
use crate::value::error::Error;
use crate::value::outcome::Outcome;
use crate::value::text::Text;

/// A cheap, cloneable way into a `Shutdown` or a `Scope`.
///
/// What is registered after the trigger starts out stopping.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Shutdown, report::Reason};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// let handle = shutdown.handle();
/// let report = shutdown.wait();
/// assert!(handle.is_ready());
///
/// handle.trigger_within("preempted", Duration::from_secs(2));
/// assert!(!handle.is_ready());
/// assert_eq!(report.await.reason, Reason::Requested("preempted".into()));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Handle {
    pub(crate) control: Arc<Control>,
    /// The shutdown flag, one pointer away.
    triggered: Gate,
}

impl Handle {
    pub(crate) fn new(control: Arc<Control>) -> Self {
        Self { triggered: control.triggered.clone(), control }
    }

    /// Starts setting up a queue with workers, whose every item is accounted for.
    pub fn pool<T: Send + Sync + 'static>(
        &self,
        name: impl Into<Text>,
        policy: Policy<T>,
    ) -> PoolBuilder<T> {
        PoolBuilder::new(self.control.clone(), self.control.qualify(name.into()), policy)
    }

    /// Spawns something that brings work in, such as a listener or a broker consumer.
    ///
    /// Its [`Stop`] ends when admission closes, and shutdown then waits for it to return.
    /// If it fails or panics, shutdown begins and the status is `crashed`. So deal with a
    /// refused send in the source, rather than returning it with `?`.
    pub fn source<F>(&self, name: impl Into<Text>, run: impl FnOnce(Stop) -> F)
    where
        F: IntoFuture<Output: Outcome, IntoFuture: Send + 'static>,
    {
        self.staged(name, Stage::Source).spawn(run);
    }

    /// Like [`source`](Self::source), for code that is not `Send`. Spawn the runner yourself.
    pub fn source_runner<N, S, F>(&self, name: N, run: S) -> impl Future<Output = ()> + use<N, S, F>
    where
        N: Into<Text>,
        S: FnOnce(Stop) -> F,
        F: IntoFuture<Output: Outcome>,
    {
        self.staged(name, Stage::Source).runner(run)
    }

    /// Starts setting up a named background task, which shutdown stops and waits for.
    pub fn task(&self, name: impl Into<Text>) -> TaskBuilder {
        self.staged(name, Stage::BeforePools)
    }

    /// Makes a counter of short-lived work, such as requests, which shutdown waits for.
    pub fn tracker(&self, name: impl Into<Text>) -> Tracker {
        Tracker::new(self.control.clone(), self.task(name))
    }

    /// Runs `hook` after every fate is final. Hooks run last in, first out.
    ///
    /// Each gets an equal share of the time that is left, and one that overruns is named
    /// and left running. If one fails, the status is `crashed`.
    pub fn cleanup<F>(&self, name: impl Into<Text>, hook: F)
    where
        F: Future<Output: Outcome> + Send + 'static,
    {
        self.staged(name, Stage::Hook).spawn(|turn| in_turn(turn, hook));
    }

    /// Like [`cleanup`](Self::cleanup), for code that is not `Send`. Spawn the runner yourself.
    pub fn cleanup_runner<N, F>(&self, name: N, hook: F) -> impl Future<Output = ()> + use<N, F>
    where
        N: Into<Text>,
        F: Future<Output: Outcome>,
    {
        self.staged(name, Stage::Hook).runner(|turn| in_turn(turn, hook))
    }

    /// Takes charge of stopping the consumers of a queue that has no close.
    ///
    /// `send` puts one sentinel in the queue, and is called once for each live consumer.
    ///
    /// # Errors
    ///
    /// If the name is taken, or the sink cannot be started.
    pub fn sentinels(
        &self,
        name: impl Into<Text>,
        send: Sink<Sentinel>,
    ) -> Result<Sentinels, Error> {
        Sentinels::new(&self.control, self.control.qualify(name.into()), send)
    }

    /// Begins shutdown, unless it has begun.
    ///
    /// It only stores and wakes, so a handler may call it. So may an interrupt, since with
    /// a `&'static str` it does not allocate.
    pub fn trigger(&self, reason: impl Into<Text>) {
        self.trigger_within(reason, Duration::MAX);
    }

    /// Like [`trigger`](Self::trigger), when there is less time than the grace period.
    ///
    /// The readiness delay is given up first, then the drain, then cleanup, and recording last.
    /// A deadline that is already running only ever moves earlier.
    pub fn trigger_within(&self, reason: impl Into<Text>, time: Duration) {
        self.control.trigger(Reason::Requested(reason.into()), time);
    }

    /// Whether shutdown has begun. This is one atomic load.
    #[inline]
    pub fn is_triggered(&self) -> bool {
        self.triggered.is_open()
    }

    /// A future that ends at the trigger. Work is still accepted for the readiness delay.
    pub fn triggered(&self) -> Stop {
        self.triggered.stop()
    }

    /// Stops taking work ahead of a deploy, and starts no deadline. It cannot be undone.
    ///
    /// Readiness fails at once, and sources are told to stop after the readiness delay. Pools
    /// work through what they hold, and take nothing more from a store that replicas share.
    /// Like [`trigger`](Self::trigger), it only stores and wakes.
    ///
    /// It applies to the scopes below this handle too. Tasks run on. The process stays until its
    /// trigger, which does not wait out the delay a second time. A batch job ends when its pools
    /// are empty, and exits 1, since its input may be unread.
    pub fn quiet(&self) {
        self.control.quiet();
    }

    /// The answer for a readiness probe: true from the owner's `wait` until the trigger or quiet mode.
    pub fn is_ready(&self) -> bool {
        self.control.is_ready()
    }

    /// The events from now on. The channel closes after the last one.
    ///
    /// An observer that falls 16,384 events behind misses those about single items and
    /// tasks, and is told how many. It never holds up the shutdown.
    ///
    /// Items in doubt have as much room again. Each event is also logged through `tracing`, under
    /// the target `winddown`:
    ///
    /// | level | events |
    /// |---|---|
    /// | error | an item that is in doubt or unrecorded, a `Doubt` that needs a person, and a `Problem` that calls for `crashed` or worse |
    /// | warn | an item that failed or was abandoned, any other `Doubt` or `Problem`, `Stuck`, `Hastened`, `Inherited`, `Duplicate`, `Conflict`, `Missed`, and a `Finished` that is not clean |
    /// | info | all others |
    pub fn events(&self) -> Receiver<Event> {
        self.control.observers.subscribe()
    }

    /// The report so far, and what is running, which is what shutdown waits for.
    ///
    /// It works at any time and from any thread. It prints as text, and with the `json` feature it
    /// has `to_json`.
    pub fn snapshot(&self) -> Snapshot {
        self.control.snapshot()
    }

    fn staged(&self, name: impl Into<Text>, stage: Stage) -> TaskBuilder {
        TaskBuilder::new(self.control.clone(), self.control.qualify(name.into()), stage)
    }
}

opaque_debug!(Handle);

/// A hook is a task that does nothing until it is told to stop.
async fn in_turn<F: Future>(turn: Stop, hook: F) -> F::Output {
    turn.await;
    hook.await
}
