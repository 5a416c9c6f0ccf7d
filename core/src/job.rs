//! An item while it is shared between its handler and the ledger.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Deref;
use core::time::Duration;

use crate::debug::opaque_debug;
use crate::sync::LeanArc;
use crate::sync::reply::{self, Pending};
use crate::value::key::Key;
use crate::value::text::Text;
#[cfg(feature = "json")]
use {crate::pure::pool::attempt::Ending, crate::value::verdict::Verdict, alloc::string::String};

/// Why a checkpoint comes too late.
pub(crate) const HAS_FATE: &str = "the item was already given its fate";
pub(crate) const NO_STORE: &str =
    "the pool does not persist to a store, which steps and checkpoints need";

/// Names a job among its pool's, by its worker and the number of its item's ticket.
#[derive(Clone, Copy)]
pub(crate) struct JobId {
    pub(crate) worker: usize,
    pub(crate) number: u64,
}

/// What a job can ask of its pool.
pub(crate) trait JobHost: Send + Sync {
    fn time_left(&self) -> Option<Duration>;
    /// Writes the checkpoint of the item with this `number`.
    fn write(&self, number: u64, checkpoint: Checkpoint) -> Result<Written, &'static str>;
    /// Makes `call` on the steps of the item with this `number`.
    #[cfg(feature = "json")]
    fn step(&self, number: u64, call: StepCall<'_>) -> Result<StepAnswer, Verdict>;
}

#[cfg(feature = "json")]
pub(crate) enum StepCall<'a> {
    Begin(&'a str),
    /// With the store's word on the step's start.
    Enter(Result<(), Text>),
    /// With its value as JSON.
    End(Result<String, Ending>),
    /// A value could not be written or read, which only a person can mend.
    Refer(Text),
    Whole,
    Keep(String),
}

#[cfg(feature = "json")]
pub(crate) enum StepAnswer {
    /// The step has this value already.
    Done(String),
    /// It may run once its start is written, if that is to be waited for.
    Open(Step, Option<Written>),
    Proceed,
}

/// What a step is known by in the systems that it acts on.
#[cfg(feature = "json")]
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) effect_key: String,
    pub(crate) token: Option<String>,
}

#[cfg(feature = "json")]
impl Step {
    /// A UUID to give the other system, as its idempotency key or as a reference to look up.
    ///
    /// It is the same in every attempt and on every replica. It differs between steps, items and
    /// pools, even if an item's own key is used again.
    pub fn effect_key(&self) -> String {
        self.effect_key.clone()
    }

    /// What the step's transaction gives to the SQL function `winddown.complete_step`.
    ///
    /// # Errors
    ///
    /// If the pool has not declared the step [`in_transaction`](crate::PoolBuilder::in_transaction).
    pub fn token(&self) -> Result<String, Verdict> {
        let undeclared =
            || Verdict::failed("a step has a token only if its pool names it in `in_transaction`");
        self.token.clone().ok_or_else(undeclared)
    }
}

/// The store's word on a checkpoint.
pub(crate) type Written = Pending<Result<(), Text>>;

pub(crate) struct Checkpoint {
    pub(crate) progress: Vec<u8>,
    pub(crate) suspends: bool,
}

/// What an item's earlier attempts left.
pub(crate) struct Earlier {
    pub(crate) retries: u32,
    pub(crate) checkpoint: Option<Vec<u8>>,
}

/// An item that a handler, the ledger and a store may all see. A worker reuses its own from
/// item to item, unless someone keeps hold of it.
pub(crate) struct Lent<T> {
    pub(crate) item: Option<T>,
    /// The number of the item's ticket.
    pub(crate) number: u64,
    pub(crate) earlier: Option<Box<Earlier>>,
    pub(crate) job_host: Option<Box<dyn JobHost>>,
}

// So that a `Job` is `Unpin` with either kind of `LeanArc`.
impl<T> Unpin for Lent<T> {}

impl<T> Lent<T> {
    pub(crate) fn new(item: Option<T>, job_host: Option<Box<dyn JobHost>>) -> LeanArc<Self> {
        LeanArc::new(Self { item, number: 0, earlier: None, job_host })
    }
}

impl Earlier {
    /// The number of the attempt after `earlier`.
    pub(crate) fn attempt(earlier: Option<&Self>) -> u32 {
        earlier.map_or(1, |earlier| earlier.retries.saturating_add(1))
    }
}

/// What a handler is given. It derefs to the item.
///
/// The item is shared, not owned, since one moved into a stuck handler could not be
/// recorded. To own it, write a loop around a [`Worker`](crate::Worker).
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Job, Policy, Shutdown};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// async fn resize(job: Job<String>) {
///     let hurried = job.time_left().is_some_and(|left| left < Duration::from_secs(5));
///     println!("resizing {} at {} quality", *job, if hurried { "low" } else { "high" });
/// }
///
/// let images = shutdown.pool("images", Policy::abandon("a cache")).spawn(resize)?;
/// images.send("cat.png".into()).await?;
/// # assert_eq!(shutdown.finish().await.pools[0].ledger.completed, 1);
/// # Ok(()) }
/// ```
pub struct Job<T>(pub(crate) LeanArc<Lent<T>>);

impl<T> Job<T> {
    /// A job with no pool, with which a test can call a handler.
    ///
    /// It is a first attempt with no checkpoint. Its steps all run, and nothing is stored.
    pub fn for_test(item: T) -> Self {
        Self(Lent::new(Some(item), Some(Box::new(NoPool))))
    }

    /// The time until the work deadline, or `None` if shutdown has not begun.
    pub fn time_left(&self) -> Option<Duration> {
        self.0.job_host.as_ref()?.time_left()
    }

    /// Which attempt at the item this is, from 1. Only one that asked for a retry is counted.
    pub fn attempt(&self) -> u32 {
        Earlier::attempt(self.0.earlier.as_deref())
    }

    /// The progress that an earlier attempt or run saved, if this job is resuming.
    pub fn checkpoint(&self) -> Option<&[u8]> {
        self.0.earlier.as_ref()?.checkpoint.as_deref()
    }

    /// Writes `progress` to the pool's store, and lets the job run on.
    ///
    /// If the process is then killed, the item is in doubt, and a retry gets this progress.
    /// Cancelling the wait does not withdraw the write.
    ///
    /// # Errors
    ///
    /// If the pool has no store, or the write fails.
    pub async fn save(&self, progress: impl Into<Vec<u8>>) -> Result<(), CheckpointError> {
        self.write(Checkpoint { progress: progress.into(), suspends: false }).await
    }

    /// Writes `progress` to the pool's store, and leaves the rest of the job to the next run.
    ///
    /// The handler should return straight after. The item counts as persisted. Cancelling
    /// the wait does not withdraw the write, and a handler that returns before it is on disk
    /// leaves the item in doubt.
    ///
    /// In a pool that persists and has one worker and no lanes, an item that is suspended or
    /// interrupted during a stop also ends the drain, so that it keeps its place.
    ///
    /// # Errors
    ///
    /// If the pool has no store, or the write fails. The job is then not suspended. A job that
    /// has had no effect needs neither: it can return `Verdict::interrupted()`.
    pub async fn suspend(self, progress: impl Into<Vec<u8>>) -> Result<(), CheckpointError> {
        self.write(Checkpoint { progress: progress.into(), suspends: true }).await
    }

    async fn write(&self, checkpoint: Checkpoint) -> Result<(), CheckpointError> {
        let refuse = |cause: &'static str| CheckpointError(cause.into());
        let job_host = self.0.job_host.as_ref().ok_or_else(|| refuse(HAS_FATE))?;
        let written = job_host.write(self.0.number, checkpoint).map_err(refuse)?;
        written.await.ok_or_else(|| refuse(HAS_FATE))?.map_err(CheckpointError)
    }
}

impl<T> Deref for Job<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.item.as_ref().expect("an item is reclaimed only once no job holds it")
    }
}

opaque_debug!(Job<T>);

struct NoPool;

impl JobHost for NoPool {
    fn time_left(&self) -> Option<Duration> {
        None
    }

    fn write(&self, _: u64, _: Checkpoint) -> Result<Written, &'static str> {
        let (reply, written) = reply::pair();
        reply.send(Ok(()));
        Ok(written)
    }

    #[cfg(feature = "json")]
    fn step(&self, _: u64, call: StepCall<'_>) -> Result<StepAnswer, Verdict> {
        let open = |name: &str| {
            let step =
                Step { effect_key: alloc::format!("test-{name}"), token: Some("test".into()) };
            Ok(StepAnswer::Open(step, None))
        };
        match call {
            StepCall::Begin(name) => open(name),
            StepCall::Whole => open("item"),
            StepCall::Refer(why) => Err(Verdict::new(Ending::InDoubt, why)),
            _ => Ok(StepAnswer::Proceed),
        }
    }
}

/// A job's progress was not saved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct CheckpointError(Text);

impl fmt::Display for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "could not save the checkpoint: {}", self.0)
    }
}

impl core::error::Error for CheckpointError {}

/// An item that failed or is in doubt, as its sink gets it.
pub struct Unfinished<T> {
    pub(crate) key: Key,
    pub(crate) cause: Text,
    pub(crate) attempts: u32,
    pub(crate) needs_person: bool,
    pub(crate) lent: Option<LeanArc<Lent<T>>>,
}

impl<T> Unfinished<T> {
    /// The item's key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The handler's error, or why the item is in doubt.
    pub fn cause(&self) -> &Text {
        &self.cause
    }

    /// How many attempts it had.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Whether it stays as it is until a person acts. If not, the pool is settling its doubt, and
    /// the sink gets it again should that fail.
    pub fn needs_person(&self) -> bool {
        self.needs_person
    }

    /// The item, unless a hand-written loop took it. A stuck handler may still be using it.
    pub fn item(&self) -> Option<&T> {
        self.lent.as_ref()?.item.as_ref()
    }

    /// A copy to give a sink again, if it fails.
    pub(crate) fn duplicate(&self) -> Self {
        Self { key: self.key.clone(), cause: self.cause.clone(), lent: self.lent.clone(), ..*self }
    }
}

opaque_debug!(Unfinished<T>);
