//! A store in memory, for tests of what a service does across restarts and replicas.

mod disk;
#[cfg(feature = "json")]
mod inspector;
mod item;
mod table;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::{Future, ready};
use core::time::Duration;

use self::disk::{Disk, Shared};
#[cfg(feature = "json")]
pub use self::inspector::Inspector;
pub use self::item::Item;
use super::admin::{Decision, Resolution};
use super::contract::{Attachment, Failure, Opening, Request, Response, Storage};
use crate::account::report::Stored;
use crate::debug::opaque_debug;
use crate::pure::clock::Clock;
use crate::pure::ledger::Ledger;
use crate::pure::lock::Lock;
use crate::sync::Arc;
use crate::value::key::Key;
use crate::value::text::Text;

/// Stands in for a disk or a database in tests: it outlives the pools that use it.
///
/// Give a clone to `Policy::persist`. Clones are the same store. It never blocks and never fails,
/// and it remembers completed keys for good. It tells a repeat from a different item with `==`.
/// A long queue or lane does not slow a request, but each item that is not due, is in doubt or
/// was released adds a little time.
///
/// It does not serialize items, so it will not find a type that fails to read back.
///
/// | to test | do this |
/// |---|---|
/// | a restart | Give a clone to a pool of a second `Shutdown`, once the first has stopped. |
/// | a kill | Give it to a second pool while the first still runs, or drop the first pool's runtime. |
/// | replicas | Give each pool a clone of [`Memory::shared`]. |
/// | what an operator sees and does | Call `inspector`, with the `json` feature. |
/// | a step that completes in your own transaction | Call `complete` where the transaction would commit. |
/// | a store that is slow or fails | Wrap [`open`](Self::open) in a `Storage` of your own, and pass that to [`on_runtime`](super::on_runtime). |
pub struct Memory<T>(Arc<Shared<T>>);

impl<T> Memory<T> {
    /// A store that serves one pool at a time, as a journal does. `clock` decides what is due.
    ///
    /// Giving it to a second pool cuts off the first, as though its process had been killed.
    pub fn new(clock: impl Clock + Send + Sync + 'static) -> Self {
        Self::with_lease(clock, None)
    }

    /// A store that replicas share, as a database is. A replica that has been silent for `lease`
    /// on `clock` loses what it holds.
    ///
    /// # Panics
    ///
    /// If `lease` is under a millisecond.
    pub fn shared(clock: impl Clock + Send + Sync + 'static, lease: Duration) -> Self {
        assert!(lease >= Duration::from_millis(1), "a lease must be at least 1ms, not {lease:?}");
        Self::with_lease(clock, Some(lease))
    }

    fn with_lease(clock: impl Clock + Send + Sync + 'static, lease: Option<Duration>) -> Self {
        let disk = Lock::new(Disk::new(lease));
        Self(Arc::new(Shared { disk, now: Box::new(move || clock.now()) }))
    }

    /// The store for one run of one pool. Dropping it without closing it is a kill.
    pub fn open(&self) -> Run<T> {
        Run { memory: self.clone(), pool: None }
    }

    /// Every stored item, oldest first. Completed items are not stored.
    pub fn items(&self) -> Vec<Item<T>>
    where
        T: Clone,
    {
        self.0.with_disk(|disk| disk.items())
    }

    /// Does as an operator would with the items that have this key, and says if there were any.
    ///
    /// It leaves alone an item that the resolution [is not for](Resolution::is_for), and cannot retry
    /// one that has no payload.
    pub fn resolve(&self, key: impl Into<Key>, resolution: Resolution) -> bool {
        let key = key.into();
        self.0.with_disk(|disk| {
            disk.resolve(disk.table.with_key(&key), &Decision::new(resolution)) > 0
        })
    }

    /// All that an operator can see and do, as on any other store.
    #[cfg(feature = "json")]
    pub fn inspector(&self) -> Inspector<T> {
        Inspector(self.0.clone())
    }

    /// Stands in for a transaction that calls `winddown.complete_step` and commits. Make the
    /// transaction's own changes only if this is `true`, and before the next wait.
    ///
    /// It is `false` if the attempt has lost its item.
    ///
    /// # Panics
    ///
    /// If `value` cannot be written as JSON.
    #[cfg(feature = "json")]
    #[must_use]
    pub fn complete(&self, token: &str, value: &impl serde::Serialize) -> bool {
        let value = serde_json::to_string(value).expect("a step's value can be written as JSON");
        self.0.with_disk(|disk| disk.commit(token, value))
    }
}

impl<T> Clone for Memory<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// One pool's use of a [`Memory`].
pub struct Run<T> {
    memory: Memory<T>,
    /// The pool's number, from when it attaches until it closes.
    pool: Option<u64>,
}

impl<T: Clone + PartialEq + Send + 'static> Storage<T> for Run<T> {
    fn attach(&mut self, pool: Attachment) -> Result<Opening, Text> {
        let (pool, opening) = self.memory.0.with_disk(|disk| disk.attach(pool));
        self.pool = Some(pool);
        Ok(opening)
    }

    fn exchange(
        &mut self,
        request: &Request<'_, T>,
    ) -> impl Future<Output = Result<Response<T>, Failure>> + Send {
        let response = self.memory.0.with_disk(|disk| disk.exchange(self.pool?, request));
        ready(response.ok_or_else(|| Failure::Rejected(NOT_ATTACHED.into())))
    }

    fn close(&mut self, _: &Ledger) -> impl Future<Output = Result<Option<Stored>, Text>> + Send {
        let stored = self.memory.0.with_disk(|disk| disk.close(self.pool.take()?));
        ready(stored.map(Some).ok_or_else(|| NOT_ATTACHED.into()))
    }
}

const NOT_ATTACHED: &str = "the store is closed, or has been given to another pool";

impl<T> Drop for Run<T> {
    fn drop(&mut self) {
        if let Some(pool) = self.pool {
            self.memory.0.with_disk(|disk| disk.kill(pool));
        }
    }
}

opaque_debug!(Memory<T>);
opaque_debug!(Run<T>);
