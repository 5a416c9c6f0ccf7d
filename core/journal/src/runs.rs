//! What a run does first and last: it learns how the one before ended, and says how it did.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, OptionalExtension, Result, params};
use winddown_core::report::Stored;
use winddown_core::store::DOUBTS_LISTED;
use winddown_core::{Key, Ledger, Text};

use crate::backup::COPY_MARK;
use crate::file::{self, Owned};
use crate::table::{self, Loaded, Table};
use crate::{columns, format, origins};

/// How many rows the table of runs keeps, so that a crash loop cannot grow the file.
const RUNS_KEPT: i64 = 100;

/// How the last run that used a journal ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PreviousRun {
    /// It closed the journal, whatever its exit status.
    Closed,
    /// It never closed the journal: SIGKILL, a crash, a power cut, or a disk that had failed.
    Killed,
    /// It is not known, since the file is a backup. Whatever came after that is missing.
    Copied,
}

/// This run, and what it found.
pub(crate) struct Run {
    pub(crate) id: i64,
    began: (Instant, SystemTime),
    pub(crate) previous: Option<PreviousRun>,
    /// That of every item that this run accepts.
    pub(crate) origin: u64,
    /// One more than any id that was ever stored.
    pub(crate) first_id: i64,
    pub(crate) last_resolution: i64,
    pub(crate) found: Stored,
    pub(crate) in_doubt: Vec<(Key, Text)>,
    /// The items in doubt that no pool has been told of, oldest first.
    pub(crate) untold: Vec<i64>,
    pub(crate) completed_keys: u64,
}

impl Run {
    /// Migrates the file, begins a run, and logs what it finds.
    pub(crate) fn begin(file: &mut Owned, journal: &Path) -> Result<Self> {
        let real_path = file.real_path().to_string_lossy().into_owned();
        let transaction = file::begin(&mut file.database.connection)?;
        format::migrate(&transaction)?;
        let previous = read_newest(&transaction)?;
        table::find_heads(&transaction)?;
        doubt_running_items(&transaction)?;
        shorten_waits(&transaction)?;
        transaction.execute(
            "INSERT INTO runs (process_id, opened_at, path) VALUES (?1, ?2, ?3)",
            params![std::process::id(), columns::now(), real_path],
        )?;
        let id = transaction.last_insert_rowid();
        transaction.execute("DELETE FROM runs WHERE id <= ?1", [id - RUNS_KEPT])?;
        let first_id = transaction.query_row(
            "SELECT coalesce(max(id) + 1, 0)
             FROM (SELECT seq AS id FROM sqlite_sequence WHERE name = 'items'
                   UNION ALL SELECT max(id) FROM items)",
            [],
            |row| row.get(0),
        )?;
        let last_resolution = last_resolution(&transaction)?;
        let (found, doubts) = (count(&transaction)?, read_doubts(&transaction)?);
        let untold = match found.in_doubt {
            0 => Vec::new(),
            _ => table::ids(&transaction, "SELECT id FROM items WHERE is_untold ORDER BY id", [])?,
        };
        let completed_keys =
            transaction.query_row("SELECT count(*) FROM completed", [], |row| {
                columns::read_count(row, 0)
            })?;
        transaction.commit()?;
        // Whoever opens the file by another name does not see this log.
        file.database.checkpoint();

        let previous = previous.map(|run| run.log(journal));
        let Stored { waiting, in_doubt, failed, unreadable, .. } = found;
        tracing::info!(?journal, waiting, in_doubt, failed, unreadable, "opened the journal");
        Ok(Self {
            id,
            began: (Instant::now(), SystemTime::now()),
            previous,
            origin: origins::for_a_new_run(),
            first_id,
            last_resolution,
            found,
            in_doubt: doubts,
            untold,
            completed_keys,
        })
    }

    /// The time since 1970. Setting the system's clock back does not turn it back.
    pub(crate) fn now(&self) -> Duration {
        let now = SystemTime::now().max(self.began.1 + self.began.0.elapsed());
        now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }

    pub(crate) fn name_pool(&self, connection: &Connection, pool: &Text) -> Result<()> {
        let name = "UPDATE runs SET pool = nullif(?2, '') WHERE id = ?1";
        connection.execute(name, params![self.id, pool.as_str()]).map(drop)
    }

    /// `ledger` is missing if no pool ever used the journal.
    pub(crate) fn end(&self, connection: &Connection, ledger: Option<&Ledger>) -> Result<()> {
        let end = "UPDATE runs SET closed_at = ?2, ledger = ?3 WHERE id = ?1";
        let ledger = ledger.map(Ledger::to_string);
        connection.execute(end, params![self.id, columns::now(), ledger]).map(drop)
    }
}

pub(crate) fn count(connection: &Connection) -> Result<Stored> {
    let count = "
        SELECT count(*) FILTER (WHERE state = 'waiting'), count(*) FILTER (WHERE state = 'failed'),
               count(*) FILTER (WHERE state = 'in_doubt'), count(*) FILTER (WHERE state = 'unreadable')
        FROM items";
    connection.query_row(count, [], |row| {
        let mut stored = Stored::default();
        stored.waiting = columns::read_count(row, 0)?;
        stored.failed = columns::read_count(row, 1)?;
        stored.in_doubt = columns::read_count(row, 2)?;
        stored.unreadable = columns::read_count(row, 3)?;
        Ok(stored)
    })
}

pub(crate) fn has_running_items(connection: &Connection) -> Result<bool> {
    let any = "SELECT EXISTS (SELECT 1 FROM items WHERE state = 'running')";
    connection.query_row(any, [], |row| row.get(0))
}

/// The caller holds the lock, so the newest run, which was running these items, is over.
pub(crate) fn doubt_running_items(connection: &Connection) -> Result<()> {
    let process = read_newest(connection)?.map(|run| format!("process {}", run.process_id));
    let mut table = Table::new(connection, None);
    for id in table::ids(connection, "SELECT id FROM items WHERE state = 'running'", [])? {
        if let Some(Loaded { mut row, spot }) = table.load(id)? {
            row.orphan(process.as_deref().unwrap_or("its run"));
            // Whether it goes on blocking its lane is for the next pool to say.
            table.update(&spot, &row, spot.blocks, None)?;
        }
    }
    Ok(())
}

/// However far the clock has been set back since the last run, no wait grows.
fn shorten_waits(connection: &Connection) -> Result<()> {
    let shorten = "UPDATE items SET due_at = due_at - (changed_at - ?1), changed_at = ?1
                   WHERE due_at NOT NULL AND changed_at > ?1";
    connection.execute(shorten, [columns::now()]).map(drop)
}

pub(crate) fn last_resolution(connection: &Connection) -> Result<i64> {
    connection.query_row("SELECT coalesce(max(id), 0) FROM resolutions", [], |row| row.get(0))
}

struct Earlier {
    process_id: i64,
    is_closed: bool,
    ledger: Text,
}

impl Earlier {
    fn log(self, journal: &Path) -> PreviousRun {
        let Self { process_id, is_closed, ledger } = self;
        if ledger == COPY_MARK {
            tracing::warn!(?journal, "this is a backup, which knows nothing of what came after it");
            PreviousRun::Copied
        } else if is_closed {
            tracing::info!(?journal, process_id, %ledger, "the previous run closed the journal");
            PreviousRun::Closed
        } else {
            tracing::warn!(?journal, process_id, "the previous run was killed or crashed");
            PreviousRun::Killed
        }
    }
}

fn read_newest(connection: &Connection) -> Result<Option<Earlier>> {
    let newest = "SELECT process_id, closed_at NOT NULL, ledger FROM runs ORDER BY id DESC LIMIT 1";
    let read = |row: &rusqlite::Row<'_>| {
        let ledger = columns::read_text(row, "ledger")?.map_or("unused".into(), Text::from);
        Ok(Earlier { process_id: row.get(0)?, is_closed: row.get(1)?, ledger })
    };
    connection.query_row(newest, [], read).optional()
}

fn read_doubts(connection: &Connection) -> Result<Vec<(Key, Text)>> {
    let read = |row: &rusqlite::Row<'_>| {
        Ok((columns::read_key(row)?, columns::read_text(row, "cause")?.unwrap_or_default().into()))
    };
    let oldest = "SELECT key, cause FROM items WHERE state = 'in_doubt' AND NOT is_untold
                  ORDER BY id LIMIT ?1";
    connection.prepare(oldest)?.query_map([DOUBTS_LISTED as i64], read)?.collect()
}
