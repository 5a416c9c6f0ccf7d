//! Opening the file, and keeping it safe from other processes and from accidents.

mod check;
#[cfg_attr(not(target_os = "linux"), path = "claim_elsewhere.rs")]
mod claim;
mod copy;
mod lock;
mod owned;
mod place;
mod reader;

use std::path::{self, Path};
use std::thread;
use std::time::{Duration, Instant};

pub(crate) use copy::copy;
pub(crate) use owned::Owned;
pub(crate) use reader::Reader;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use self::claim::Claim;
use self::lock::Lock;
use self::place::Place;
use crate::Survive;
use crate::error::Fault;
use crate::format::Contents;

/// How long a write waits for an inspector's or a `sqlite3` shell's.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a lock that others take only in passing.
const BRIEF_WAIT: Duration = Duration::from_secs(2);
/// No platform can wait for a file lock with a time limit.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// What the write-ahead log shrinks to after a large commit or a long read has stretched it.
const LOG_BYTES: i64 = 16 << 20;
/// More than a pool's requests use.
const STATEMENTS_CACHED: usize = 48;

/// A connection that can write, with what protects it.
pub(crate) struct Database {
    pub(crate) connection: Connection,
    /// Declared after the connection, so released after it has closed.
    claim: Claim,
    place: Place,
    /// What the next commit will outlive.
    survive: Survive,
}

impl Database {
    /// Opens a journal that a pool may have open too.
    pub(crate) fn visit(path: &Path) -> Result<Self, Fault> {
        let claim = claim_as_visitor(path)?;
        // Root could write it all the same.
        if path.metadata()?.permissions().readonly() {
            return Err(Fault::ReadOnly);
        }
        if !claim.has_owner() && cfg!(target_os = "linux") {
            check::refuse_stray_log(path)?;
        }
        match check::verify(path)? {
            Contents::Blank => Err(Fault::NotAJournal),
            Contents::Journal => Self::open(path, claim, Survive::PowerCut),
        }
    }

    /// Like [`visit`](Self::visit), but gives nothing for a file that is best left as it is: one
    /// that cannot be written, or that no pool has used in this place, such as a backup.
    pub(crate) fn visit_if_in_service(path: &Path) -> Result<Option<Self>, Fault> {
        match Lock::exists(&path.canonicalize()?).then(|| Self::visit(path)).transpose() {
            Err(fault) if fault.is_refusal_to_write() => Ok(None),
            visited => visited,
        }
    }

    /// Opens a file that has been verified.
    fn open(path: &Path, mut claim: Claim, survive: Survive) -> Result<Self, Fault> {
        let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        set_synchronous(&connection, survive)?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS_CACHED);
        // On macOS a plain fsync stops at the drive's cache.
        connection.pragma_update(None, "fullfsync", true)?;
        connection.pragma_update(None, "journal_size_limit", LOG_BYTES)?;
        let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        if mode != "wal" {
            // So that a kill during the switch leaves no rollback journal, which is refused.
            connection.pragma_update(None, "journal_mode", "MEMORY")?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
        }
        // The first read in WAL mode makes the side files.
        connection.pragma_query_value(None, "schema_version", |_| Ok(()))?;
        claim.pin()?;
        Ok(Self { connection, claim, place: Place::of(path)?, survive })
    }

    /// Sets what later commits must outlive. It cannot change inside a transaction.
    pub(crate) fn survive(&mut self, survive: Survive) -> rusqlite::Result<()> {
        if self.survive != survive {
            set_synchronous(&self.connection, survive)?;
            self.survive = survive;
        }
        Ok(())
    }

    /// Whether the journal's path still leads to the files that are open.
    pub(crate) fn is_in_place(&self) -> bool {
        self.place.is_intact() && self.place.is_reachable()
    }

    /// Keeps pools away from the journal, unless one has it already.
    pub(crate) fn while_idle(&self) -> Result<Option<Lock>, Fault> {
        Ok(Lock::shared(&self.place.file.path)?.filter(|_| !self.claim.has_owner()))
    }

    /// Has the connection leave the log alone as it closes, in case an owner has lost its locks.
    pub(crate) fn leave_log_to_owner(&self) {
        if !matches!(self.while_idle(), Ok(Some(_))) {
            self.leave_log();
        }
    }

    fn leave_log(&self) {
        let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
    }

    /// Moves what it can from the log into the file, without waiting for anyone.
    pub(crate) fn checkpoint(&self) {
        // The log keeps whatever is not moved.
        let _ = self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
    }
}

impl Drop for Database {
    /// The last connection can fold the log into the file only if nothing pins it.
    fn drop(&mut self) {
        self.claim.unpin();
    }
}

/// Takes the write lock at once, since waiting for it is possible only before a read.
pub(crate) fn begin(connection: &mut Connection) -> rusqlite::Result<Transaction<'_>> {
    connection.transaction_with_behavior(TransactionBehavior::Immediate)
}

fn set_synchronous(connection: &Connection, survive: Survive) -> rusqlite::Result<()> {
    connection.execute_batch(match survive {
        Survive::PowerCut => "PRAGMA synchronous = FULL",
        Survive::Kill => "PRAGMA synchronous = NORMAL",
    })
}

fn connect(path: &Path, access: OpenFlags) -> Result<Connection, Fault> {
    // To SQLite, relative names such as `:memory:` and `file:x` are not files.
    connect_to(&path::absolute(path)?, access)
}

fn connect_to(name: &Path, access: OpenFlags) -> Result<Connection, Fault> {
    let connection = Connection::open_with_flags(name, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // The journal's own folder may be the only one that can be written.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(connection)
}

fn claim_as_visitor(path: &Path) -> Result<Claim, Fault> {
    retry(BRIEF_WAIT, || Ok(Claim::on(path)?))?.ok_or(Fault::OpenUnderOtherName)
}

/// Calls `attempt` until it gives something, or `limit` has passed.
fn retry<T>(
    limit: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>, Fault>,
) -> Result<Option<T>, Fault> {
    let began = Instant::now();
    loop {
        match (attempt()?, limit.checked_sub(began.elapsed())) {
            (None, Some(left)) => thread::sleep(left.min(RETRY_INTERVAL)),
            (result, _) => return Ok(result),
        }
    }
}
