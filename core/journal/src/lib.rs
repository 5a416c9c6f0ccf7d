#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod backup;
mod columns;
mod completed;
mod error;
mod file;
mod format;
mod held;
mod inspector;
mod journal;
mod lookups;
mod options;
mod origins;
mod queue;
mod retention;
mod runs;
mod statements;
mod table;
mod telling;
mod turn;
mod writes;

pub use error::{Error, ErrorKind};
pub use inspector::Inspector;
pub use journal::Journal;
pub use options::{Options, Survive};
pub use runs::PreviousRun;
pub use winddown_core::store::admin;
pub use winddown_core::{Key, Text};

/// Logs from another thread, since a full pipe must not hold up the journal's.
fn log_aside(log: impl FnOnce() + Send + 'static) {
    let _ = std::thread::Builder::new().name("winddown-log".into()).spawn(log);
}
