//! How a case fails without panicking.

use alloc::format;
use alloc::string::String;
use core::fmt;
use core::panic::Location;

use winddown_core::{BoxError, Dismissed, Error, SendError};

use crate::clock::Fault;

/// How a case ended.
pub type Verdict = Result<(), Failure>;

/// Why a case failed, and where in the suite's source.
#[derive(Clone)]
pub struct Failure {
    message: String,
    location: &'static Location<'static>,
}

impl Failure {
    /// A failure at the caller's location, as for a harness whose runtime did not start.
    #[track_caller]
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: format!("{message}"), location: Location::caller() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}:{})", self.message, self.location.file(), self.location.line())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Failure {}

macro_rules! fails_a_case {
    ($($(<$parameter:ident>)? for $error:ty),*) => {$(
        impl$(<$parameter>)? From<$error> for Failure {
            #[track_caller]
            fn from(error: $error) -> Self {
                Self::new(error)
            }
        }
    )*};
}

fails_a_case!(for BoxError, for Dismissed, for Error, for Fault, <T> for SendError<T>);

/// Like `assert!`, and returns a [`Failure`].
macro_rules! check {
    ($condition:expr) => {
        check!($condition, "expected {}", stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Failure::new(format_args!($($message)+)));
        }
    };
}

/// Like `assert_eq!`, and returns a [`Failure`].
macro_rules! check_eq {
    ($actual:expr, $expected:expr $(,)?) => {
        match (&$actual, &$expected) {
            (actual, expected) => check!(
                *actual == *expected,
                "{} is {actual:?}, not {expected:?}",
                stringify!($actual)
            ),
        }
    };
}
