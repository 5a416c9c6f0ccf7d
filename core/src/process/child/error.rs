//! How a child ended, if not well, and what that means for its item.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use core::fmt;
use std::process::Output;

use super::record;
use super::status::was_cut_off;
use crate::pure::pool::attempt::Ending;
use crate::value::text::prefix;
use crate::{Text, Verdict};

/// How much of the last line of stderr goes in the cause, which leaves a log room for the rest.
const QUOTED_BYTES: usize = 200;

/// A child did not succeed. `?` makes it a [`Verdict`].
///
/// | the child | its item |
/// |---|---|
/// | could not be started, or exited with a code other than 0 | has a plain error |
/// | was stopped by shutdown, or died of a signal | is in doubt, since it may have done part of its work |
/// | exited with 129 to 192, as a script does whose program died of a signal | is in doubt |
/// | on Windows, was ended by an exception, whose code begins with `0xC` | is in doubt |
/// | was reaped by other code, so that its status is lost | is in doubt |
///
/// Like a verdict it is not `Display`, since wrapping it in another error would lose its meaning.
pub struct ChildError {
    cause: Text,
    kind: Kind,
}

enum Kind {
    NotRun,
    Ended(Box<Output>),
    Lost,
    Stopped,
}

impl ChildError {
    /// Whether the stop ended the child, or had gone too far to start it.
    ///
    /// That includes a child that got the platform's SIGTERM along with this process.
    ///
    /// A handler that can undo what the child did may then give [`Verdict::interrupted`].
    pub fn is_stopped(&self) -> bool {
        matches!(self.kind, Kind::Stopped)
    }

    /// The status and the piped output of a child that ended without being told to.
    pub fn output(&self) -> Option<&Output> {
        match &self.kind {
            Kind::Ended(output) => Some(output),
            Kind::NotRun | Kind::Lost | Kind::Stopped => None,
        }
    }

    /// The program and how it ended, with the last line of its stderr if that was piped.
    pub fn cause(&self) -> &Text {
        &self.cause
    }

    pub(super) fn judge(program: &Text, ending: record::Ending) -> Result<Output, Self> {
        let (what, kind) = match ending {
            record::Ending::Exited(output) if output.status.success() => return Ok(output),
            record::Ending::Exited(output) => (describe(&output), Kind::Ended(output.into())),
            record::Ending::NotRun(error) => (format!("could not be run: {error}"), Kind::NotRun),
            record::Ending::Lost(why) => {
                (format!("may have run, and its result is lost: {}", why.as_str()), Kind::Lost)
            }
            record::Ending::Stopped => ("was stopped by the shutdown".into(), Kind::Stopped),
        };
        Err(Self { cause: format!("{} {what}", program.as_str()).into(), kind })
    }
}

fn describe(Output { status, stderr, .. }: &Output) -> String {
    let last_line = stderr.trim_ascii_end().rsplit(|byte| b"\r\n".contains(byte)).next();
    match prefix(&String::from_utf8_lossy(last_line.unwrap_or_default()), QUOTED_BYTES) {
        "" => format!("ended with {status}"),
        line => format!("ended with {status}: {line}"),
    }
}

impl From<ChildError> for Verdict {
    fn from(ChildError { cause, kind }: ChildError) -> Self {
        let ending = match kind {
            Kind::Stopped | Kind::Lost => Ending::InDoubt,
            Kind::Ended(output) if was_cut_off(output.status) => Ending::InDoubt,
            Kind::Ended(_) | Kind::NotRun => Ending::Erred,
        };
        Self::new(ending, cause)
    }
}

impl fmt::Debug for ChildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChildError").field(&self.cause).finish()
    }
}
