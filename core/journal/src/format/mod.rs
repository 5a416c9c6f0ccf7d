//! The tables of each format, and the migrations between them.

use rusqlite::{Connection, Result};

use crate::error::Fault;
use crate::{backup, origins};

/// `WNDN`, in the header's `application_id`.
const APPLICATION_ID: i32 = 0x574e_444e;
/// The format, in the header's `user_version`.
pub(crate) const VERSION: i32 = 3;

const USES_FORMAT_1: &str = "
    SELECT items.id, items.key, state, item, checkpoint, cause, changed_at, completed.key,
           completed_at, runs.id, process_id, opened_at, closed_at, ledger
    FROM items, completed, runs";

const USES_FORMAT_2: &str = "
    SELECT lane, retries, crashes, due_at, pool, path, resolutions.id, item_id, resolutions.key,
           resolutions.state, resolutions.cause, resolution, note, resolved_at
    FROM items, runs, resolutions";

const USES_FORMAT_3: &str = "
    SELECT items.fingerprint, completed.fingerprint, is_labelled, place, left_by, passed_by,
           origin, is_untold, is_restored, value, completed.id, hash, indexed_to, purged_to, low, high
    FROM items, completed, completed_hashes, completed_slices, completed_seed";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    /// A new file, or one whose creator was killed.
    Blank,
    Journal,
}

/// Says what a database is, from its header and schema.
pub(crate) fn identify(connection: &Connection) -> Result<Contents, Fault> {
    let header = connection.query_row(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let damaged = |finding: String| Err(Fault::Damaged(finding.into()));
    let uses: &[&str] = match header {
        (0, 0, false) => return Ok(Contents::Blank),
        (APPLICATION_ID, 1, _) => &[USES_FORMAT_1],
        (APPLICATION_ID, 2, _) => &[USES_FORMAT_1, USES_FORMAT_2],
        (APPLICATION_ID, 3, _) => &[USES_FORMAT_1, USES_FORMAT_2, USES_FORMAT_3],
        (APPLICATION_ID, newer @ VERSION.., _) => return Err(Fault::NewerFormat(newer)),
        (APPLICATION_ID, version, _) => return damaged(format!("there is no format {version}")),
        _ => return Err(Fault::NotAJournal),
    };
    if uses.iter().any(|sql| connection.prepare(sql).is_err()) {
        return damaged("a table or a column is missing".into());
    }
    Ok(Contents::Journal)
}

pub(crate) fn version(connection: &Connection) -> Result<i32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Brings a blank file or a journal to the latest format, inside the caller's transaction.
pub(crate) fn migrate(transaction: &Connection) -> Result<()> {
    let version = version(transaction)?;
    if version < 1 {
        transaction.execute_batch(include_str!("1.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    // Users have files that were marked as format 1 for a rollback, with some or all of format 2.
    if version < 2 {
        if transaction.prepare("SELECT lane FROM items").is_err() {
            transaction.execute_batch(include_str!("2.sql"))?;
        }
        transaction.execute_batch(include_str!("resolutions.sql"))?;
    }
    if version < 3 {
        transaction.execute_batch(include_str!("3.sql"))?;
        origins::give_to_old_items(transaction)?;
        backup::mark_restored_items(transaction)?;
    }
    transaction.pragma_update(None, "user_version", VERSION)
}
