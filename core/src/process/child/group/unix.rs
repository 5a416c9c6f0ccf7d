//! A child and its descendants, as a process group.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use std::io;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use nix::sys::signal::{SIGCHLD, SIGKILL, SIGTERM, killpg};
use nix::unistd::Pid;
use process_wrap::std::{ChildWrapper, CommandWrap, ProcessSession, ResetSigmask};

use crate::os::dispositions::Dispositions;

/// Every group, for an exit that cannot wait for the driver.
static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// The system gives a group's id to no other process for as long as the group has a member.
pub(crate) struct Group(Pid);

impl Group {
    /// The calling thread must outlive the child, which on Linux dies with it.
    pub(crate) fn spawn(command: Command) -> io::Result<(Box<dyn ChildWrapper>, Self)> {
        keep_exit_statuses();
        let mut command = CommandWrap::from(command);
        // A group in the terminal's own session would be suspended when it touched the terminal.
        command.wrap(ProcessSession).wrap(ResetSigmask);
        #[cfg(target_os = "linux")]
        command.wrap(process_wrap::std::PropagateThreadDeath::new(SIGKILL as i32)?);
        let child = command.spawn()?;
        let id = Pid::from_raw(child.id().cast_signed());
        groups().push(id);
        Ok((child, Self(id)))
    }

    pub(crate) fn terminate(&self) {
        let _ = killpg(self.0, SIGTERM);
    }

    pub(crate) fn kill(&self) {
        let _ = killpg(self.0, SIGKILL);
    }

    pub(crate) fn has_members(&self) -> bool {
        killpg(self.0, None).is_ok()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        groups().retain(|&id| id != self.0);
    }
}

/// Kills every group, just before the process exits.
pub(crate) fn kill_all() {
    for &id in groups().iter() {
        let _ = killpg(id, SIGKILL);
    }
}

/// A launcher may leave SIGCHLD ignored, which has the system throw them away. Any handler ends that.
fn keep_exit_statuses() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if Dispositions::open().ignores(SIGCHLD) {
            // Only a signal that cannot be caught is refused.
            let _ = signal_hook::flag::register(SIGCHLD as i32, Arc::default());
        }
    });
}

fn groups() -> MutexGuard<'static, Vec<Pid>> {
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}
