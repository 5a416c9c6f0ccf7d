//! The owner of a shutdown.

use core::future::Future;
use core::marker::PhantomData;
use core::ops::Deref;

use crate::account::report::{Reason, Report};
use crate::debug::opaque_debug;
use crate::sequence::control::{Control, Owner};
use crate::sequence::runtime::Runtime;
use crate::setup::handle::Handle;
use crate::sync::Arc;

/// The one owner of a shutdown. It derefs to a [`Handle`], which does everything but wait.
///
/// Dropping it without waiting, as an early `?` does, skips all waiting and still records
/// what is left. The status is then `crashed` or worse.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Shutdown, Status};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let shutdown = Shutdown::builder(Duration::from_secs(30)).install()?;
/// shutdown.source("listener", |stop| stop);
/// shutdown.cleanup("database", async { println!("closed") });
///
/// // A service leaves this line out, and waits for SIGTERM.
/// shutdown.trigger("a new version");
/// assert_eq!(shutdown.wait().await.status, Status::Clean);
/// # Ok(()) }
/// ```
///
/// # Ending `main` after `install`
///
/// | if `main` | then |
/// |---|---|
/// | returns the report, or calls its `exit` | The code is the report's `exit_code`, which `main` may change first. |
/// | collects the report, and ends in any other way | The code is the report's, even over `process::exit`. If that is 0, or the code that you gave to `clean`, the code of `main` stands. |
/// | does not collect the report within 250 ms | The process exits with the report's code. |
/// | hangs after collecting it | The process says so on stderr, and exits half-way through the exit reserve. The code is the report's, or that of `watchdog` in place of 0. |
/// | returns early, as by `?` | Dropping the owner blocks until what is left is recorded. The error is printed, and the code is the report's. On a single-threaded executor, async sinks cannot run meanwhile, so their items are `unrecorded`. |
/// | calls `process::exit` before the stop, or returns while another thread holds the owner | No stop runs, and nothing is recorded. Call `trigger` instead, and wait in `main`. |
///
/// The report's code takes the place of the code of `main` in an `atexit` handler. Handlers that
/// were registered before `install` then do not run, and C's buffered streams are not flushed. On
/// Windows, `process::exit` runs no such handler, so its code stands.
///
/// # Output after `install`
///
/// Warnings and errors go to stderr if no `tracing` subscriber takes them, except for the events
/// `Hastened` and `Finished`. To send them elsewhere, have a subscriber take `winddown=warn`.
/// Either way, the report goes to stderr if the stop is not clean, if a batch job exits 1, or if an
/// item fell in doubt in a pool with no store.
///
/// An output that is closed or blocked changes neither the status nor the code. It delays the exit
/// by at most 0.5 s, plus 3 µs for each listed item, and what it has not taken is lost. The stop
/// needs no new thread or descriptor, since `install` took them.
#[must_use = "dropping a `Shutdown` stops everything at once; call `wait`"]
pub struct Shutdown<R> {
    handle: Handle,
    collected: bool,
    process: &'static Process,
    runtime: PhantomData<fn() -> R>,
}

/// What the owner does for the process, if it owns that too.
pub(crate) struct Process {
    pub(crate) before_waiting: fn(),
    pub(crate) after_early_drop: fn(&Control),
}

impl Process {
    pub(crate) const NOT_OWNED: &Self = &Self { before_waiting: || {}, after_early_drop: |_| {} };
}

impl<R: Runtime> Shutdown<R> {
    pub(crate) fn new(control: Arc<Control>, process: &'static Process) -> Self {
        #[cfg(feature = "metrics")]
        super::sampler::start(&control);
        Self { handle: Handle::new(control), collected: false, process, runtime: PhantomData }
    }

    /// A handle to pass around.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Ends the setup, and waits for a trigger and then for the report.
    ///
    /// Readiness turns true at the call. Not cancel-safe: dropping the future drops the owner.
    #[must_use = "dropping this future stops everything at once; await it"]
    pub fn wait(self) -> impl Future<Output = Report> + Send {
        self.end_setup(Owner::Waiting);
        self.collect()
    }

    /// Like [`wait`](Self::wait), for a batch job, which also ends when its work does.
    ///
    /// Once every source has returned, all queues close and drain with no deadline,
    /// whatever their policies. An item that is in doubt or unrecorded counts toward the status,
    /// however early that happened. Only sources keep the queues open, so any other sender is
    /// refused.
    ///
    /// A trigger that comes first starts the usual sequence, which may well be `clean`. So with
    /// `std` the exit code tells whether the work was done: 130 after Ctrl-C, 143 after SIGTERM,
    /// and otherwise 1 if an item did not complete or is still in a store, or a task or a scope
    /// failed. A status of `forced` or graver keeps its own code. Not cancel-safe, like `wait`.
    #[must_use = "dropping this future stops everything at once; await it"]
    pub fn finish(self) -> impl Future<Output = Report> + Send {
        self.end_setup(Owner::Finishing);
        let report = self.collect();
        // The report may have been made before this call, by a driver that could not know.
        #[cfg(feature = "std")]
        let report = async { super::exit_style::ExitStyle::TOOL.apply(report.await) };
        report
    }

    fn end_setup(&self, owner: Owner) {
        // First, so that a process that is ready hears all its signals.
        (self.process.before_waiting)();
        self.handle.control.set_owner(owner);
    }

    async fn collect(mut self) -> Report {
        let report = self.handle.control.collect().await;
        self.collected = true;
        report
    }
}

impl<R> Deref for Shutdown<R> {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl<R> Drop for Shutdown<R> {
    fn drop(&mut self) {
        if !self.collected {
            let control = &self.handle.control;
            control.set_owner(Owner::Gone);
            control.skip_waiting(Reason::Crashed("Shutdown".into()), false);
            (self.process.after_early_drop)(control);
        }
    }
}

opaque_debug!(Shutdown<R>);
