//! A pool that lives in a `static` and needs no allocator.
//!
//! It has the fates, policies, deadlines and statuses of the pool with a heap, and decides with
//! the same machines. Its capacity and its workers are fixed at compile time. Start at [`Pool`], or
//! at [`StoredPool`] if items must outlive a reboot.

mod driver;
mod log;
mod names;
mod policy;
mod pool;
mod report;
mod run;
mod send_error;
mod settings;
mod shell;
mod state;
mod stored;
mod verdict;
mod wakers;
mod worker;

pub use policy::{Drain, Policy};
pub use pool::Pool;
pub use report::Report;
pub use send_error::SendError;
pub use settings::Settings;
pub use stored::{StoredPool, StoredSettings, store};
pub use verdict::{Outcome, Verdict};

pub use crate::pure::{
    budget::Budget,
    ledger::{Fate, Ledger},
    status::Status,
};
