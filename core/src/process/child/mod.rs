//! Child processes that end with the shutdown.

mod error;
mod group;
mod keeper;
mod part;
mod record;
mod status;
mod witness;

use alloc::boxed::Box;
use alloc::format;
use core::sync::atomic::{AtomicUsize, Ordering};
use std::io;
use std::process::{Command, Output};

pub use self::error::ChildError;
pub(super) use self::group::kill_all;
use self::part::ChildPart;
use self::record::Record;
use crate::os::spawn_thread;
use crate::sync::Arc;
use crate::sync::monitor::{Monitor, On};
use crate::{Handle, Text};

impl Handle {
    /// Runs `command` to its end, as a child that shutdown stops with its own children.
    ///
    /// Ctrl-C does not reach it, so it may finish during the drain. When shutdown stops waiting
    /// for work it gets SIGTERM, and a third of the settle reserve later SIGKILL. Whatever it
    /// leaves running is killed when it exits, and cancelling the wait kills them all.
    ///
    /// Some platforms send SIGTERM to every process. A child that was running then counts as
    /// stopped, whatever code it gives. To learn of that, each child on Unix has an idle `/bin/sh`
    /// beside it, named `winddown-witness`. A child that is signalled alone counts as stopped if it
    /// dies of SIGTERM or exits with 143 or 255, and a shutdown has begun 250 ms later.
    ///
    /// The output has what was piped. The other streams are inherited, as for `Command::spawn`.
    ///
    /// - A child that has to be stopped is named in the report, whose status is then at least
    ///   `over_budget`.
    /// - A child belongs to the handle that ran it. In a scope, use the scope's handle, so that the
    ///   child stops with the scope.
    /// - It has a session of its own and no controlling terminal, so it cannot ask for a password
    ///   on `/dev/tty`, and Ctrl-Z does not suspend it.
    /// - Each running child has a thread, and one more for each piped stream. None needs the
    ///   executor.
    /// - From the `settle` phase on, nothing is started. A cleanup hook uses `Command` itself.
    /// - A descendant that starts its own session or group is not stopped.
    /// - If this process gets SIGKILL, Linux kills the child but not the child's own children.
    ///   Other Unix systems kill neither.
    /// - On Linux the first call undoes an ignored SIGCHLD, under which the system would throw away
    ///   every child's exit status.
    /// - On Windows the child runs in a job object, and is killed where Unix would send SIGTERM.
    ///
    /// ```
    /// use std::process::Command;
    /// use winddown_core::{Handle, Job, Verdict};
    ///
    /// async fn compress(shutdown: Handle, job: Job<String>) -> Result<(), Verdict> {
    ///     let mut gzip = Command::new("gzip");
    ///     gzip.arg("--").arg(&*job);
    ///     shutdown.run_child(gzip).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Unless it exits with 0 before it is told to stop. `?` gives the item the right fate.
    pub async fn run_child(&self, command: Command) -> Result<Output, ChildError> {
        let program = Text::from(command.get_program().to_string_lossy().into_owned());
        let ending = match Running::start(self, &program, command) {
            Ok(running) => running.record.until(On::Change, |record, _| record.take_ending()).await,
            Err(error) => record::Ending::NotRun(error),
        };
        ChildError::judge(&program, ending)
    }
}

/// A child while someone waits for it.
struct Running<'a> {
    shutdown: &'a Handle,
    part: Text,
    record: Arc<Monitor<Record>>,
}

impl<'a> Running<'a> {
    fn start(shutdown: &'a Handle, program: &Text, command: Command) -> io::Result<Self> {
        static STARTED: AtomicUsize = AtomicUsize::new(0);

        let control = &shutdown.control;
        let part = format!("child process {}", STARTED.fetch_add(1, Ordering::Relaxed)).into();
        let record = Arc::new(Monitor::new(Record::new(), Some(&control.driver_wake)));
        // First, so that a child that comes too late for the sequence is never started.
        let stopper = ChildPart::new(shutdown.clone(), program, record.clone());
        control.register(&part, Box::new(stopper)).map_err(io::Error::other)?;
        let running = Self { shutdown, part, record: record.clone() };
        let control = control.clone();
        spawn_thread("winddown-child", move || keeper::keep(command, &record, &control))?;
        Ok(running)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let was_stopped = self.record.with(|record, wake| {
            record.kill(wake);
            record.stopped_at().is_some()
        });
        // The part of one that was stopped stays, to give its handler time for a verdict.
        if !was_stopped {
            let control = &self.shutdown.control;
            control.state.with(|state, _| state.parts.retain(|(name, _)| *name != self.part));
        }
    }
}
