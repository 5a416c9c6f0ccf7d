#![doc = include_str!("../README.md")]
#![doc = include_str!("../FORMAT.md")]
#![no_std]
#![forbid(unsafe_code)]

mod blocks;
mod error;
mod format;
mod ring;

pub use error::Error;
pub use ring::FlashStore;
