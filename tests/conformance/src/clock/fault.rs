//! How a clock fails, with no heap for a message.

use core::fmt;
use core::time::Duration;

/// How long a case may take, by the clock under test.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(20);
/// How many polls stand in for a time limit, where the clock cannot be trusted to give one.
pub(super) const POLL_LIMIT: u32 = 2_000_000;

/// Why a clock failed a case. `Display` explains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// `now` gave an earlier time than it had before.
    WentBack {
        /// The difference.
        by: Duration,
    },
    /// `now` gave the same time in two million polls.
    StoodStill,
    /// A sleep ended before `now` had reached its instant.
    EndedEarly {
        /// The length of the sleep.
        of: Duration,
        /// The time that it still had to go.
        by: Duration,
    },
    /// A sleep ended at once, after others had been dropped.
    OutOfTimers {
        /// How many had been dropped.
        dropped: u32,
    },
    /// Making or polling a sleep did not return until the sleep was over.
    Blocked,
    /// The case was not over after 20 s, since a sleep never ended or never woke its task.
    Hung,
    /// No other task was in [`Check::watch`](super::Check::watch), so the case was not run.
    Unwatched,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WentBack { by } => write!(f, "the clock went back by {by:?}"),
            Self::StoodStill => {
                write!(f, "the clock stood still for {POLL_LIMIT} polls: was its timer started?")
            }
            Self::EndedEarly { of, by } => write!(f, "a sleep of {of:?} ended {by:?} early"),
            Self::OutOfTimers { dropped } => {
                write!(f, "an hour ended after {dropped} were dropped")
            }
            Self::Blocked => f.write_str("a sleep blocked, where it should have been pending"),
            Self::Hung => write!(f, "a sleep did not end, or wake its task, in {TIME_LIMIT:?}"),
            Self::Unwatched => f.write_str("`watch` must run in another task of the same priority"),
        }
    }
}

impl core::error::Error for Fault {}
