//! How long the keys of completed items are kept.

use std::mem;
use std::time::Duration;

use rusqlite::Result;
use winddown_core::store::KEYS_KEPT;

use crate::columns;
use crate::statements::Statements;

/// It outlasts a sender that retries over a long weekend, however busy the pool is.
const DEFAULT_AGE: Duration = Duration::from_secs(4 * 24 * 60 * 60);

/// Old keys are removed after this many writes or milliseconds, since each removal costs several pages.
const PRUNED_AFTER: (u64, i64) = (4096, 1000);
/// How many are removed beyond one for each write, so that pruning outruns any load and never stalls one.
const EXTRA_PRUNED: u64 = 64;

/// A key that is dated this many milliseconds ahead is from when the clock was wrong.
const FAR_AHEAD: i64 = 60 * 60 * 1000;

#[derive(Clone, Copy)]
pub(crate) struct Retention {
    /// If this is set, it alone decides.
    chosen: Option<Duration>,
    /// How many keys are stored, less any that an operator has added during this run.
    pub(crate) keys: u64,
    /// The id up to which this run has removed all that it can.
    pub(crate) pruned_to: i64,
    pruned_at: i64,
    writes_since: u64,
}

impl Retention {
    pub(crate) fn new(chosen: Option<Duration>, keys: u64) -> Self {
        Self { chosen, keys, pruned_to: 0, pruned_at: 0, writes_since: 0 }
    }

    /// Keys completed at or before this time are old enough to remove.
    fn old_at(&self, now: i64) -> i64 {
        now.saturating_sub(columns::milliseconds(self.chosen.unwrap_or(DEFAULT_AGE)))
    }

    /// Keys completed at or before this time are not known, even if they are still stored.
    pub(crate) fn expiry(&self, now: i64) -> i64 {
        self.chosen.map_or(i64::MIN, |_| self.old_at(now))
    }

    /// Removes the oldest keys, if it is time to. Their ids give their order, which spares an index.
    pub(crate) fn prune(
        &mut self,
        statements: &mut Statements<'_>,
        writes: u64,
        now: i64,
    ) -> Result<()> {
        let most @ 1.. = self.take_surplus(writes, now).cast_signed() else { return Ok(()) };
        let (from, old) = (self.pruned_to, self.old_at(now));
        let oldest = "SELECT id, completed_at FROM completed WHERE id > ?1 ORDER BY id LIMIT ?2";
        for row in statements.get(oldest)?.query_map([from, most], |row| row.try_into())? {
            let (id, at): (i64, i64) = row?;
            if at > old && at < now + FAR_AHEAD {
                break;
            }
            self.pruned_to = id;
        }
        let remove = "DELETE FROM completed WHERE id > ?1 AND id <= ?2 AND completed_at <= ?3";
        let removed = statements.run(remove, [from, self.pruned_to, old])?;
        self.keys = self.keys.saturating_sub(removed as u64);
        Ok(())
    }

    /// How many old keys a commit of so many `writes` is to remove.
    fn take_surplus(&mut self, writes: u64, now: i64) -> u64 {
        self.writes_since += writes;
        let surplus = self.chosen.map_or(self.keys.saturating_sub(KEYS_KEPT), |_| u64::MAX);
        // A small table must not grow by more than a share of itself meanwhile.
        let is_due = self.writes_since >= PRUNED_AFTER.0.min(self.keys / 8)
            || now - self.pruned_at >= PRUNED_AFTER.1;
        if writes == 0 || surplus == 0 || !is_due {
            return 0;
        }
        self.pruned_at = now;
        surplus.min(EXTRA_PRUNED + mem::take(&mut self.writes_since).min(writes + PRUNED_AFTER.0))
    }
}
