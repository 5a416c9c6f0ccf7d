//! What a failed send gives back.

use core::fmt;

/// Why a send failed, with its item.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError<T> {
    /// The pool is stopping, or is between runs.
    Closed(T),
    /// `try_send` found no room.
    Full(T),
    /// A [`StoredPool`](super::StoredPool) accepted the item, and stopped before its store had
    /// confirmed it. It may or may not run after the next boot.
    Unconfirmed(T),
}

impl<T> SendError<T> {
    /// The item.
    pub fn into_inner(self) -> T {
        let (Self::Closed(item) | Self::Full(item) | Self::Unconfirmed(item)) = self;
        item
    }

    fn summary(&self) -> &'static str {
        match self {
            Self::Closed(_) => "the pool is stopping, or is not running",
            Self::Full(_) => "the queue is full",
            Self::Unconfirmed(_) => "the pool stopped before its store confirmed the item",
        }
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.summary())
    }
}

/// Never shows the payload.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SendError({self})")
    }
}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for SendError<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str}", self.summary());
    }
}

impl<T> core::error::Error for SendError<T> {}
