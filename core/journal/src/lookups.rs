//! What the journal has under a key.

use rusqlite::{Connection, OptionalExtension, Result};
use winddown_core::Key;
use winddown_core::store::Found;

use crate::columns;
use crate::turn::Turn;

/// A pool that looks no key up goes without the index, which would make persisting a long
/// queue slower than linear.
pub(crate) const INDEX_KEYS: &str = "CREATE INDEX IF NOT EXISTS items_by_key ON items (key)";

const YOUNGEST: &str = "SELECT id, origin FROM items WHERE key = ?1 ORDER BY id DESC LIMIT 1";

pub(crate) fn index_keys(connection: &Connection) -> Result<()> {
    connection.prepare_cached(INDEX_KEYS)?.execute([]).map(drop)
}

impl Turn<'_> {
    pub(crate) fn find(&mut self, key: &Key) -> Result<Found> {
        let youngest =
            self.table.statements.get(YOUNGEST)?.query_row([columns::key(key)], columns::read_id);
        if let Some(id) = youngest.optional()?
            && let Some(loaded) = self.load(id.number.cast_signed())?
        {
            return Ok(loaded.row.found(id));
        }
        Ok(self.completion(key)?.map_or(Found::Nothing, |it| Found::Completed(it.value)))
    }
}
