//! Reading a journal without changing it, or making any file beside it.
//!
//! SQLite's plain read-only mode makes `-wal` and `-shm` if they are missing, and leaves them. So
//! the way to connect depends on which are there.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{io, iter};

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::claim::Claim;
use super::lock::Lock;
use super::place::beside;
use super::{check, claim_as_visitor, connect_to};
use crate::error::Fault;
use crate::format::Contents;

const WITHOUT_LOCKS: &str = if cfg!(windows) { "vfs=win32-none" } else { "vfs=unix-none" };

pub(crate) struct Reader {
    pub(crate) connection: Connection,
    /// Declared after the connection, so released after it has closed. Only a writer can have one.
    claim: Option<Claim>,
    path: PathBuf,
    /// How the file was at first, if the connection has no lock that keeps it so.
    stamp: Option<Stamp>,
}

type Stamp = (u64, SystemTime);

impl Reader {
    pub(crate) fn open(path: &Path) -> Result<Self, Fault> {
        let claim = match claim_as_visitor(path) {
            // SQLite would not say why it cannot read a file.
            Err(fault) if fault.is_refusal_to_write() => File::open(path).map(|_| None)?,
            claim => Some(claim?),
        };
        let path = path.canonicalize()?;
        let log = beside(&path, "-wal").metadata().ok();
        let is_indexed = log.is_some() && beside(&path, "-shm").exists();
        // Every connection to a log has its index, so without one nobody has the file open.
        let stamp = (!is_indexed).then(|| stamp_of(&path)).transpose()?;
        let mode = match log {
            _ if is_indexed => "readonly_shm=1",
            Some(log) if log.len() > 0 => WITHOUT_LOCKS,
            _ => "immutable=1",
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = connect_to(uri(&path, mode).as_ref(), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        if mode == WITHOUT_LOCKS {
            // This keeps the index in memory.
            connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        }
        Ok(Self { connection, claim, path, stamp })
    }

    /// Refuses what is not a sound journal.
    pub(crate) fn verify(&self) -> Result<(), Fault> {
        if self.stamp.is_some() || (cfg!(target_os = "linux") && !self.has_owner()?) {
            check::refuse_stray_log(&self.path)?;
        }
        match check::verify_through(&self.connection, &self.path)? {
            Contents::Blank => Err(Fault::NotAJournal),
            Contents::Journal => Ok(()),
        }
    }

    /// Whether a pool has the journal open.
    pub(crate) fn has_owner(&self) -> Result<bool, Fault> {
        Ok(self.stamp.is_none()
            && (self.claim.as_ref().is_some_and(Claim::has_owner) || Lock::is_held(&self.path)?))
    }

    /// Goes on with a copy in memory, which may be changed.
    pub(crate) fn move_into_memory(&mut self) -> Result<(), Fault> {
        const EVERY_PAGE: i32 = -1;
        let mut copy = Connection::open_in_memory()?;
        match Backup::new(&self.connection, &mut copy)?.step(EVERY_PAGE)? {
            StepResult::Done => {}
            _ => return Err(Fault::ChangedWhileRead),
        }
        self.connection = copy;
        Ok(())
    }

    /// Calls `read`, and fails if what it saw may be from more than one state of the file.
    pub(crate) fn steadily<R>(
        mut self,
        read: impl FnOnce(&mut Self) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let result = read(&mut self);
        match self.stamp {
            Some(stamp) if stamp != stamp_of(&self.path)? => Err(Fault::ChangedWhileRead),
            _ => result,
        }
    }
}

fn stamp_of(path: &Path) -> io::Result<Stamp> {
    let metadata = path.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

/// Every byte is escaped, so that none of a path can be taken for a parameter.
fn uri(path: &Path, parameter: &str) -> String {
    let bytes = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}"));
    iter::once("file:".into()).chain(bytes).chain([format!("?{parameter}")]).collect()
}
