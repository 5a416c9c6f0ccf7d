//! Why a region cannot be opened, or a run cannot go on.

use core::fmt;

/// A failure of a [`FlashStore`](crate::FlashStore). During a run, its text is the report's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The region is not whole sectors inside the chip, or has fewer than three, or is too small
    /// for the pool's workers.
    Region,
    /// The region is neither blank nor a whole store: it holds something else, or a sector's header
    /// is damaged past correcting. Nothing has been changed. If what it holds is of no value,
    /// erase it with the chip's own `erase`, and open it again.
    Foreign,
    /// The region holds a store in another version of the format. Nothing has been changed.
    Version,
    /// The region holds a store that was made for another size of item, word, sector or region,
    /// or that began at another address. Nothing has been changed.
    Layout,
    /// The chip's driver returned an error.
    Driver,
    /// What was written did not read back, so the chip is worn out or protected.
    NotWritten,
    /// An item could not be put off, since power cuts have used up the room that is kept for
    /// that. The item is in doubt, and the next run goes on.
    Full,
}

impl From<Error> for &'static str {
    fn from(error: Error) -> Self {
        match error {
            Error::Region => "the flash region is misplaced or too small",
            Error::Foreign => "the flash region holds something else",
            Error::Version => "the flash store has another version",
            Error::Layout => "the flash store has another layout",
            Error::Driver => "the flash driver failed",
            Error::NotWritten => "the flash is worn or protected",
            Error::Full => "the flash store is full",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str((*self).into())
    }
}

impl core::error::Error for Error {}
