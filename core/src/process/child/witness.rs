//! Learning that a signal was sent to every process, as Heroku and systemd may send SIGTERM.
//!
//! A child that catches the signal may exit with any code, even 0, and its parent is told nothing
//! more. So each child has an idle process beside it, which such a signal kills. That one is the
//! older, so a sender that goes through the processes in order has reached it first.

use alloc::boxed::Box;
use std::process::{Command, Stdio};

use process_wrap::std::ChildWrapper;

use super::group::Group;

pub(super) struct Witness {
    process: Box<dyn ChildWrapper>,
    _group: Group,
}

impl Witness {
    /// There is none without a shell, as in a bare container, where only PID 1 is signalled.
    pub(super) fn start() -> Option<Self> {
        if cfg!(windows) {
            return None;
        }
        let mut shell = Command::new("/bin/sh");
        // The last word names it in a list of processes.
        shell.args(["-c", "read line", "winddown-witness"]).env_clear();
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let (process, _group) = Group::spawn(shell).ok()?;
        Some(Self { process, _group })
    }

    /// Ends it, and says whether a signal had done so already.
    pub(super) fn saw_signal(&mut self) -> bool {
        drop(self.process.stdin().take());
        self.process.wait().is_ok_and(|status| status.code().is_none())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.saw_signal();
    }
}
