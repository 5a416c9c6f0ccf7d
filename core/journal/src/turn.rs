//! One request's view of the journal, inside its transaction.

use std::time::Duration;

use rusqlite::{Connection, Result};
use winddown_core::store::admin::Resolution;
use winddown_core::store::row::{Hold, Replica, Row};
use winddown_core::{Instant, Key};

use crate::columns;
use crate::completed::{Completed, Completion};
use crate::held::Held;
use crate::retention::Retention;
use crate::table::{Loaded, Table};

/// What a run counts as it goes, so that no request has to.
#[derive(Clone, Copy)]
pub(crate) struct Tally {
    pub(crate) retention: Retention,
    pub(crate) waiting: u64,
    /// No stored item has this id or a higher one, which saves looking for most new items.
    pub(crate) unused_from: i64,
    pub(crate) last_resolution: i64,
}

/// `writes` applies the request's writes to it, and `queue` makes its offer.
pub(crate) struct Turn<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) table: Table<'a>,
    pub(crate) pool: &'a Replica,
    pub(crate) held: &'a mut Held,
    pub(crate) completed: &'a mut Completed,
    /// It replaces the run's once the transaction is committed.
    pub(crate) tally: Tally,
    /// The time since 1970.
    pub(crate) now: Instant,
}

impl<'a> Turn<'a> {
    /// Begins by taking note of what operators have resolved since the last.
    pub(crate) fn begin(
        connection: &'a Connection,
        pool: &'a Replica,
        (held, completed): (&'a mut Held, &'a mut Completed),
        mut tally: Tally,
        now: Duration,
    ) -> Result<Self> {
        let since = "SELECT id, item_id, resolution FROM resolutions WHERE id > ?1 ORDER BY id";
        let mut since = connection.prepare_cached(since)?;
        let mut resolutions = since.query([tally.last_resolution])?;
        while let Some(it) = resolutions.next()? {
            tally.last_resolution = it.get(0)?;
            let resolution = columns::read_named(it, 2, Resolution::named)?;
            if resolution.runs_again() {
                tally.waiting += 1;
            } else {
                let was_waiting = resolution == Resolution::Withdraw;
                tally.waiting = tally.waiting.saturating_sub(was_waiting.into());
                held.set(it.get(1)?, None);
            }
        }
        let mut table = Table::new(connection, Some(columns::milliseconds(now)));
        completed.fall_behind();
        completed.catch_up(&mut table.statements)?;
        Ok(Self {
            connection,
            table,
            pool,
            held,
            completed,
            tally,
            now: Instant::ZERO.saturating_add(now),
        })
    }

    pub(crate) fn load(&mut self, id: i64) -> Result<Option<Loaded>> {
        let mut loaded = if id < self.tally.unused_from { self.table.load(id)? } else { None };
        if let Some(Loaded { row, .. }) = loaded.as_mut().filter(|_| self.held.contains(id)) {
            row.hold = Hold::Held(self.pool.number, self.pool.term);
            row.tried_by.clear();
        }
        Ok(loaded)
    }

    /// The completion of `key`, unless that is forgotten.
    pub(crate) fn completion(&mut self, key: &Key) -> Result<Option<Completion>> {
        let expiry = self.tally.retention.expiry(self.now_in_milliseconds());
        Ok(self.completed.find(&mut self.table.statements, key)?.filter(|it| it.at > expiry))
    }

    pub(crate) fn blocks(&self, row: &Row) -> bool {
        row.blocks_its_lane(self.pool.settings.holds_lanes_in_doubt)
    }

    pub(crate) fn now_in_milliseconds(&self) -> i64 {
        columns::milliseconds(self.now.saturating_since(Instant::ZERO))
    }
}
