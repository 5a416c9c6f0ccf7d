//! The suite for stores. It holds a [`Storage`] to the rules that are written on that trait.
//!
//! Implement [`Harness`], and give the suite a function that makes one over an empty store.
//! [`store_conformance!`](crate::store_conformance) makes each case a `#[test]`, and [`check`]
//! runs them all from any program. [`compare`] adds random requests. No case sleeps, and a store may block.
//!
//! ```
//! # use std::sync::{Arc, Mutex};
//! # use std::time::Duration;
//! use winddown_conformance::store::{Harness, Kind, check};
//! use winddown_core::BoxError;
//! use winddown_core::store::{Memory, admin::Admin, memory::Run};
//! # use winddown_core::{Clock, Instant};
//! # #[derive(Clone, Default)]
//! # struct ManualClock(Arc<Mutex<Instant>>);
//! # impl Clock for ManualClock {
//! #     type Sleep = std::future::Pending<()>;
//! #     fn now(&self) -> Instant { *self.0.lock().unwrap() }
//! #     fn sleep_until(&self, _: Instant) -> Self::Sleep { std::future::pending() }
//! # }
//! # impl ManualClock {
//! #     fn advance(&self, by: Duration) { let later = self.now().saturating_add(by); *self.0.lock().unwrap() = later }
//! # }
//!
//! struct Mine(Memory<String>, ManualClock);
//!
//! impl Harness for Mine {
//!     type Store = Run<String>;
//!     const HAS_TRANSACTIONS: bool = true;
//!
//!     fn open(&mut self) -> Result<Self::Store, BoxError> {
//!         Ok(self.0.open())
//!     }
//!
//!     fn advance(&mut self, by: Duration) -> Result<(), BoxError> {
//!         Ok(self.1.advance(by))
//!     }
//!
//!     fn admin(&mut self) -> Result<Box<dyn Admin>, BoxError> {
//!         Ok(Box::new(self.0.inspector()))
//!     }
//!
//!     fn complete(&mut self, token: &str, json: &str) -> Result<bool, BoxError> {
//!         Ok(self.0.complete(token, &json.parse::<serde_json::Value>()?))
//!     }
//! }
//!
//! fn empty() -> Result<Mine, BoxError> {
//!     let clock = ManualClock::default();
//!     Ok(Mine(Memory::new(clock.clone()), clock))
//! }
//!
//! check(Kind::Single, empty).unwrap();
//! ```
//!
//! The suite plays the pool's part, so it needs no runtime. It makes one request at a time, and its
//! kill comes between requests. So test for yourself what your store does when replicas write at
//! the same instant, when a fence meets a transaction that is still open, and when a process or a
//! connection dies in mid-commit.

mod cases;
mod comparison;
mod reference;
mod rig;
mod site;

use std::boxed::Box;
use std::ops::Range;
use std::string::String;
use std::time::Duration;
use std::vec::Vec;
use std::{format, vec};

use winddown_core::BoxError;
use winddown_core::store::Storage;
use winddown_core::store::admin::Admin;

pub use self::reference::Reference;
use self::rig::Rig;
use crate::{Failure, Verdict};

/// The name of the pool in every case.
pub const POOL: &str = "charges";

/// How to open one store again and again, and what only its surroundings can do to it.
///
/// Each case has a harness of its own, and makes every call from one thread.
pub trait Harness: 'static {
    /// The store under test. Its payloads are JSON.
    type Store: Storage<String>;

    /// How long a case may take before it counts as hung.
    const TIME_LIMIT: Duration = Duration::from_secs(120);

    /// Whether the store has [fences](winddown_core::store::Update::Fence). If so, implement
    /// [`complete`](Self::complete). If not, it must refuse a pool that has transactions.
    const HAS_TRANSACTIONS: bool = false;

    /// Opens the store as a new process would, and does not attach it.
    ///
    /// Give it a lease of a minute or more, if it has one, so that none ends by itself.
    fn open(&mut self) -> Result<Self::Store, BoxError>;

    /// Ends a run as `SIGKILL` would. The suite sees to the end of its lease.
    fn kill(&mut self, store: Self::Store) -> Result<(), BoxError> {
        drop(store);
        Ok(())
    }

    /// Lets time pass for due times and leases, up to hours of it. If the store's clock cannot
    /// be moved on, move the times that it has stored back.
    fn advance(&mut self, by: Duration) -> Result<(), BoxError>;

    /// The store as an operator sees it. It is called once at most, after the store has been opened.
    fn admin(&mut self) -> Result<Box<dyn Admin>, BoxError>;

    /// Commits an application's transaction that completes the step of `token` with `json`.
    /// It is `false` if the store would not let it.
    fn complete(&mut self, _token: &str, _json: &str) -> Result<bool, BoxError> {
        Err("a harness with `HAS_TRANSACTIONS` must implement `complete`".into())
    }

    /// Makes adding an item with this text as its key fail, as a database's trigger can, or ends
    /// that if given `None`. Leave this out only if the store cannot fail in mid-request.
    fn fail_on(&mut self, _key: Option<&'static str>) -> Result<(), BoxError> {
        Ok(())
    }
}

/// Whether a store has a lease. One that does also gets the cases that need two live pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It has no lease, and serves one pool at a time.
    Single,
    /// It has a lease, and replicas share it.
    Shared,
}

/// One behaviour that every store of a kind must show.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    name: &'static str,
    kind: Kind,
    body: fn(&Rig) -> Verdict,
}

impl Case {
    /// The behaviour, in snake case.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Runs the case on a new thread, on the harness that `empty` makes there.
    ///
    /// # Errors
    ///
    /// If the case fails, panics or hangs. The thread of a hung case is left behind.
    pub fn run<H: Harness>(
        self,
        empty: impl FnOnce() -> Result<H, BoxError> + Send + 'static,
    ) -> Verdict {
        let body = move || (self.body)(&Rig::new(self.kind, empty()?));
        crate::harness::watch_thread(self.name, H::TIME_LIMIT, Box::new(body))
    }
}

/// Every case for a store of this kind.
pub fn cases(kind: Kind) -> impl Iterator<Item = Case> {
    let list = match kind {
        Kind::Single => cases::SINGLE,
        Kind::Shared => cases::SHARED,
    };
    list.iter().map(move |&(name, body)| Case { name, kind, body })
}

/// Runs every case for a store of this kind, one at a time, and says how many there were.
///
/// # Errors
///
/// If any fails. The error names all that did, and why.
pub fn check<H: Harness>(
    kind: Kind,
    empty: impl Fn() -> Result<H, BoxError> + Clone + Send + 'static,
) -> Result<usize, Failure> {
    let mut lines: Vec<String> = vec!["the store breaks its contract:".into()];
    for case in cases(kind) {
        if let Err(failure) = case.run(empty.clone()) {
            lines.push(format!("  {}: {failure}", case.name));
        }
    }
    check!(lines.len() == 1, "{}", lines.join("\n"));
    Ok(cases(kind).count())
}

/// For each seed, makes the same random requests of an empty store and of `Memory`, among kills,
/// reopenings under other settings, lapsed leases and an operator's resolutions.
///
/// # Errors
///
/// At the first difference in a response or a stored item. The error gives the seed, the step and
/// what led to it.
pub fn compare<H: Harness>(
    kind: Kind,
    seeds: Range<u64>,
    empty: impl Fn() -> Result<H, BoxError> + Clone + Send + 'static,
) -> Verdict {
    seeds.into_iter().try_for_each(|seed| {
        let empty = empty.clone();
        let body = move || comparison::run(kind, seed, empty()?);
        crate::harness::watch_thread("the comparison with Memory", H::TIME_LIMIT, Box::new(body))
    })
}

/// Declares a module with a `#[test]` for each case of the [store suite](crate::store).
///
/// Write `store_conformance!(module: Single, empty)`, or `Shared` for a store with a lease.
/// `empty` is a function that makes a [`Harness`](crate::store::Harness) over an empty store.
#[macro_export]
macro_rules! store_conformance {
    ($module:ident: $kind:ident, $empty:expr $(,)?) => {
        #[cfg(test)]
        mod $module {
            use super::*;

            $crate::with_store_cases!($kind, $crate::declare_store_tests, $kind, $empty;);
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! declare_store_tests {
    ($kind:ident, $empty:expr; $($file:ident { $($name:ident,)* })*) => {$($(
        #[test]
        fn $name() -> $crate::Verdict {
            let mut cases = $crate::store::cases($crate::store::Kind::$kind);
            let case = cases.find(|case| case.name() == stringify!($name));
            case.expect("the macro names only cases").run($empty)
        }
    )*)*};
}
