//! What a test asks of the `fixture` program, which misbehaves to order on any runtime.
//!
//! The fixture reads a [`Plan`] from `plan.json` in its working folder. On stdout it tells what
//! really happened, apart from winddown's own account:
//!
//! | line | when |
//! |---|---|
//! | `ready` | setup is over |
//! | `accepted KEY`, `started KEY`, `completed KEY`, `persisted KEY` | an item got that far |
//! | `cleaned up` | the hook ran to its end |
//! | `event TEXT` | winddown sent an event |

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use winddown_core::Status;

/// The file that holds the plan.
pub const PLAN_FILE: &str = "plan.json";

/// The shell script that [`Act::RunChild`] runs.
pub const SCRIPT_FILE: &str = "child.sh";

/// One run of the fixture, which has one pool.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Plan {
    /// What it runs on.
    pub runtime: Runtime,
    /// The parts of its grace period.
    pub times: Times,
    /// The longest that it waits for one item or source.
    pub stuck_after: Duration,
    /// The codes that it remaps.
    pub exit_codes: Vec<(Status, u8)>,
    /// Whether it exits as a tool does.
    pub is_tool: bool,
    /// Whether it stops on SIGHUP, SIGQUIT and SIGUSR2, and goes quiet on SIGTSTP.
    /// A service then has a source that says when it is told to stop.
    pub opts_in: bool,
    /// Where it writes its report.
    pub report_file: PathBuf,
    /// Where it writes its termination log.
    pub termination_log: PathBuf,
    /// The size of the pool.
    pub workers: usize,
    /// Whether the pool is idempotent.
    pub idempotent: bool,
    /// The pool's policy.
    pub leftovers: Leftovers,
    /// What `main` queues during setup.
    pub items: Vec<Item>,
    /// How many more items it queues behind those, without a word.
    pub flood: usize,
    /// What the source named `source` does, if there is one.
    pub source: Option<Act>,
    /// What the cleanup hook named `hook` does, if there is one.
    pub hook: Option<Act>,
    /// What else `main` does.
    pub main: Main,
}

impl Plan {
    /// An idle service with one worker, which behaves well and has ample time.
    pub fn on(runtime: Runtime) -> Self {
        Self {
            runtime,
            times: Times::AMPLE,
            stuck_after: Duration::MAX,
            exit_codes: Vec::new(),
            is_tool: false,
            opts_in: false,
            report_file: "report.json".into(),
            termination_log: "termination-log".into(),
            workers: 1,
            idempotent: false,
            leftovers: Leftovers::DrainThenPersist,
            items: Vec::new(),
            flood: 0,
            source: None,
            hook: None,
            main: Main::Exits,
        }
    }
}

/// What runs the fixture's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Runtime {
    /// tokio's multi-thread scheduler.
    Tokio,
    /// tokio's current-thread scheduler, where `main` shares the one thread.
    TokioCurrentThread,
    /// smol.
    Smol,
    /// A thread for each task.
    Threads,
}

impl Runtime {
    /// Every runtime.
    pub const ALL: [Self; 4] = [Self::Tokio, Self::TokioCurrentThread, Self::Smol, Self::Threads];

    /// How many threads its executor has, and so how many blocked workers stop it.
    pub fn threads(self) -> usize {
        if self == Self::TokioCurrentThread { 1 } else { 2 }
    }
}

/// A grace period, by its parts.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Times {
    /// Until the work deadline.
    pub work: Duration,
    /// The settle reserve.
    pub settle: Duration,
    /// The cleanup reserve.
    pub cleanup: Duration,
    /// The exit reserve.
    pub exit: Duration,
}

impl Times {
    const MINUTE: Duration = Duration::from_secs(60);

    /// More of each than a test allows, so that sleeping one out gets the fixture killed.
    pub const AMPLE: Self = Self {
        work: Self::MINUTE,
        settle: Self::MINUTE,
        cleanup: Self::MINUTE,
        exit: Self::MINUTE,
    };

    /// The whole grace period.
    pub fn grace(self) -> Duration {
        self.work + self.settle + self.cleanup + self.exit
    }
}

/// What becomes of the queue.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Leftovers {
    /// It is drained, and the rest goes to a sink that has its own thread.
    DrainThenPersist,
    /// It goes to a sink that has its own thread.
    Persist,
    /// It goes to a sink that needs the executor.
    PersistOnExecutor,
    /// It goes to a sink that fails.
    FailToPersist,
    /// It is dropped.
    Abandon,
}

/// One item of work.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Item {
    /// Its key.
    pub key: String,
    /// What its handler does.
    pub act: Act,
    /// What its `Drop` does wrong, if anything.
    pub on_drop: Option<BadDrop>,
}

impl Item {
    /// An item whose `Drop` behaves.
    pub fn new(key: impl Into<String>, act: Act) -> Self {
        Self { key: key.into(), act, on_drop: None }
    }
}

/// What a handler, a source or a hook does.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Act {
    /// Succeeds at once.
    Succeed,
    /// Succeeds after this long.
    Take(Duration),
    /// Succeeds once shutdown has begun.
    AwaitTrigger,
    /// Succeeds once stdin has closed.
    AwaitRelease,
    /// Returns an error at once.
    Fail,
    /// Returns an error once shutdown has begun.
    FailAtTrigger,
    /// Panics once shutdown has begun.
    PanicAtTrigger,
    /// Waits for ever, and leaves its executor free.
    Hang,
    /// Blocks its thread for ever.
    Block,
    /// Blocks its thread for ever, once shutdown has begun.
    BlockAtTrigger,
    /// Runs [`SCRIPT_FILE`] as a child process. Only a handler can.
    RunChild,
    /// Like the last, and is interrupted if shutdown stops the child.
    RunChildOrUndo,
}

/// What an item's `Drop` can do wrong.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum BadDrop {
    /// Blocks its thread for ever.
    Block,
    /// Panics.
    Panic,
}

/// What `main` does besides setting up. Unless it says otherwise, it returns the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Main {
    /// Calls the report's `exit`.
    Exits,
    /// Calls `finish` in place of `wait`.
    Finishes,
    /// Sends itself SIGTERM straight after `install`.
    IsSignalledAtInstall,
    /// Calls `install` again, and prints `second install: ERROR`.
    InstallsTwice,
    /// Leaves a blocking task that never ends, which prints `straying`.
    LeavesBlockingTask,
    /// Like the last, where the task reads stdin.
    LeavesStdinRead,
    /// Collects the report and then blocks for ever.
    HangsAfterReport,
    /// Collects the report, prints `working`, and returns 42 once stdin has closed.
    WorksAfterReport,
    /// Can open no more files once setup is over.
    RunsOutOfDescriptors,
    /// Can start no more threads once setup is over, on Linux, if their stacks are 1 GiB.
    RunsOutOfThreads,
    /// Calls `trigger_within` with no time, once stdin has closed.
    HastensOnRelease,
    /// Never gets to the end of setup.
    NeverWaits,
    /// Has a source whose waker blocks, which stops the sequence itself.
    JamsTheSequence,
    /// Has a hook whose waker blocks, which stops the sequence after the seal.
    JamsTheCleanup,
    /// Returns an error as soon as an item has started.
    ReturnsError,
    /// Returns success as soon as an item has started.
    ReturnsOk,
    /// Panics as soon as an item has started.
    Panics,
}
