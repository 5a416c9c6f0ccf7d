//! State that a case shares with its tasks.

use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::lock::Lock;

/// A value under a lock, which its clones share.
pub(crate) struct Shared<T>(Arc<Lock<T>>);

impl<T> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(Lock::new(value)))
    }

    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.0.with(f)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// A record of what really happened, kept apart from winddown's own.
pub(crate) type Log<T> = Shared<Vec<T>>;

impl<T: Clone + Ord> Log<T> {
    pub(crate) fn push(&self, entry: T) {
        self.with(|entries| entries.push(entry));
    }

    pub(crate) fn in_order(&self) -> Vec<T> {
        self.with(|entries| entries.clone())
    }

    /// Empties the log, for the next round of a case.
    pub(crate) fn take(&self) -> Vec<T> {
        self.with(core::mem::take)
    }

    /// For entries that tasks race to make.
    pub(crate) fn sorted(&self) -> Vec<T> {
        let mut entries = self.in_order();
        entries.sort();
        entries
    }
}
