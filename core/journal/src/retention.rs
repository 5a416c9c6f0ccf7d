//! How long the keys of completed items are kept.

use std::mem;
use std::time::Duration;

use winddown_core::store::KEYS_KEPT;

use crate::columns;

/// It outlasts a sender that retries over a long weekend, however busy the pool is.
const DEFAULT_AGE: Duration = Duration::from_secs(4 * 24 * 60 * 60);

/// Old keys are removed after this many writes or milliseconds, since each removal costs several pages.
const PRUNED_AFTER: (u64, i64) = (4096, 1000);
/// How many are removed beyond one for each write, so that pruning outruns any load and never stalls one.
const EXTRA_PRUNED: u64 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Retention {
    /// If this is set, it alone decides.
    chosen: Option<Duration>,
    /// How many keys are stored, less any that an operator has added during this run.
    pub(crate) keys: u64,
    pruned_at: i64,
    writes_since: u64,
}

impl Retention {
    pub(crate) fn new(chosen: Option<Duration>, keys: u64) -> Self {
        Self { chosen, keys, pruned_at: 0, writes_since: 0 }
    }

    /// Keys completed at or before this time are old enough to remove.
    pub(crate) fn old_at(&self, now: i64) -> i64 {
        now.saturating_sub(columns::milliseconds(self.chosen.unwrap_or(DEFAULT_AGE)))
    }

    /// Keys completed at or before this time are not known, even if they are still stored.
    pub(crate) fn expiry(&self, now: i64) -> i64 {
        self.chosen.map_or(i64::MIN, |_| self.old_at(now))
    }

    /// How many old keys a commit of so many `writes` is to remove.
    pub(crate) fn take_surplus(&mut self, writes: u64, now: i64) -> u64 {
        self.writes_since += writes;
        let surplus = self.chosen.map_or(self.keys.saturating_sub(KEYS_KEPT), |_| u64::MAX);
        let is_due = self.writes_since >= PRUNED_AFTER.0 || now - self.pruned_at >= PRUNED_AFTER.1;
        if writes == 0 || surplus == 0 || !is_due {
            return 0;
        }
        self.pruned_at = now;
        surplus.min(EXTRA_PRUNED + mem::take(&mut self.writes_since).min(writes + PRUNED_AFTER.0))
    }
}
