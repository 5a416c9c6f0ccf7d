#![doc = include_str!("../README.md")]
//!
//! # On firmware
//!
//! Turn off the default features. That leaves [`clock`], which needs no allocator. To check a
//! `Runtime`, turn on `alloc` and go through [`CASES`]. Failures are values, so nothing
//! has to unwind. A case has at most [`MAX_TASKS`] tasks at once, and ends them before it returns.
//!
//! ```
//! use winddown_conformance::{CASES, Failure};
//!
//! async fn check(runtime: impl winddown_core::Runtime) -> Result<(), Failure> {
//!     for case in CASES.iter().filter(|case| case.needs().is_empty()) {
//!         case.run(runtime.clone()).await?;
//!     }
//!     Ok(())
//! }
//! ```
//!
//! # Time
//!
//! No case depends on the speed of the machine. Those about the runtime's own clock check
//! only that nothing happens too early, and that it does happen. The rest run their tasks on
//! the runtime under a virtual clock, which moves only when every task is parked.

#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[cfg(feature = "alloc")]
#[macro_use]
mod verdict;

#[cfg(feature = "alloc")]
#[macro_use]
mod case;
#[cfg(feature = "alloc")]
mod cases;
pub mod clock;
#[cfg(feature = "fixed")]
pub mod fixed;
#[cfg(feature = "std")]
mod harness;
mod lock;
mod polling;
#[cfg(all(unix, feature = "process"))]
pub mod process;
#[cfg(feature = "alloc")]
mod rig;
#[cfg(feature = "std")]
pub mod store;

#[cfg(feature = "alloc")]
pub use case::{Case, MAX_TASKS, Need};
#[cfg(feature = "alloc")]
pub use cases::CASES;
#[cfg(feature = "std")]
pub use harness::{Harness, watch};
#[cfg(feature = "std")]
#[doc(hidden)]
pub use harness::{test, test_among};
#[cfg(feature = "alloc")]
pub use verdict::{Failure, Verdict};
