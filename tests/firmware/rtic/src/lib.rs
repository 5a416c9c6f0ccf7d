//! winddown on RTIC 2. [`clock`] is all that the fixed pool needs.

#![no_std]

#[cfg(feature = "suite")]
extern crate alloc;

pub mod board;
pub mod clock;
#[cfg(feature = "suite")]
pub mod runtime;
