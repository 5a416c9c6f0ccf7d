//! Recognising a journal and finding damage. Nothing here can change the file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension, ffi};

use super::connect;
use super::place::{FileId, beside};
use crate::error::Fault;
use crate::format::{self, Contents};

/// The sizes of the headers of SQLite's log and of each frame in it, which starts with its page's number.
const LOG_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;
/// The byte of a file's header that says whether it has a log, which a backup does not.
const WRITE_VERSION: usize = 18;
const WITHOUT_LOG: u8 = 1;
/// How every log begins.
const LOG_MAGIC: [u8; 3] = [0x37, 0x7f, 0x06];

/// Says what the file holds, from its header and schema.
pub(super) fn identify(path: &Path) -> Result<Contents, Fault> {
    identify_through(&connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?, path)
}

fn identify_through(reader: &Connection, path: &Path) -> Result<Contents, Fault> {
    // SQLite takes a file of one byte for an empty one.
    if path.metadata()?.len() == 1 {
        return Err(Fault::NotAJournal);
    }
    match format::identify(reader) {
        // It has a rollback journal to replay, which ours never do.
        Err(Fault::Sqlite(rusqlite::Error::SqliteFailure(error, _)))
            if i32::from(error.extended_code) == ffi::SQLITE_READONLY_ROLLBACK =>
        {
            Err(Fault::NotAJournal)
        }
        contents => contents,
    }
}

/// Like [`identify`], and reads every page in search of damage.
pub(super) fn verify(path: &Path) -> Result<Contents, Fault> {
    verify_through(&connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?, path)
}

pub(super) fn verify_through(reader: &Connection, path: &Path) -> Result<Contents, Fault> {
    let (contents, path) = (identify_through(reader, path)?, path.canonicalize()?);
    if contents == Contents::Journal {
        refuse_if_cut_short(reader, &path)?;
        refuse_if_log_is_elsewhere(reader, &path)?;
    }
    let finding: String = reader.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if finding == "ok" { Ok(contents) } else { Err(Fault::Damaged(finding.into())) }
}

/// SQLite reads the missing end of a page as zeros, which its own check cannot tell from data.
fn refuse_if_cut_short(reader: &Connection, path: &Path) -> Result<(), Fault> {
    let page: u32 = reader.pragma_query_value(None, "page_size", |row| row.get(0))?;
    let (page, length) = (u64::from(page), path.metadata()?.len());
    // A full disk can leave part of a page too, but then the log still has all of it.
    if length % page == 0 || log_has(&beside(path, "-wal"), length.div_ceil(page), page)? {
        return Ok(());
    }
    Err(Fault::Damaged(format!("its {length} bytes end part of the way through a page").into()))
}

/// SQLite would apply the log of the file that a backup has replaced. The caller must keep pools
/// away, since closing a descriptor of a file drops this process's locks on it.
pub(super) fn refuse_stray_log(path: &Path) -> Result<(), Fault> {
    let (log, mut header) = (beside(&path.canonicalize()?, "-wal"), [0; WRITE_VERSION + 1]);
    let is_stray = log.metadata().is_ok_and(|log| log.len() > 0)
        && File::open(path)?.read_exact(&mut header).is_ok()
        && header[WRITE_VERSION] == WITHOUT_LOG;
    if is_stray { Err(Fault::StrayLog(log)) } else { Ok(()) }
}

/// Whether something else has written over a log that is in use. SQLite would go on adding to it.
pub(super) fn is_overwritten(log: &Path) -> bool {
    let mut start = LOG_MAGIC;
    File::open(log).and_then(|mut log| log.read_exact(&mut start)).is_ok() && start != LOG_MAGIC
}

fn log_has(log: &Path, number: u64, page: u64) -> io::Result<bool> {
    if !log.exists() {
        return Ok(false);
    }
    let (mut log, frame, mut found) = (File::open(log)?, FRAME_HEADER + page, [0; 4]);
    for index in 0..log.metadata()?.len().saturating_sub(LOG_HEADER) / frame {
        log.seek(SeekFrom::Start(LOG_HEADER + index * frame))?;
        log.read_exact(&mut found)?;
        if u64::from(u32::from_be_bytes(found)) == number {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Each hard link has a log of its own, and a killed run's latest commits are in the one it used.
fn refuse_if_log_is_elsewhere(reader: &Connection, path: &Path) -> Result<(), Fault> {
    let newest = "SELECT * FROM runs ORDER BY id DESC";
    // This comes before any migration, and format 1 has no such column.
    let used = reader.query_row(newest, [], |row| Ok(row.get::<_, String>("path").ok()));
    let used = used.optional()?.flatten();
    let Some(used) = used.map(PathBuf::from) else { return Ok(()) };
    let log = beside(&used, "-wal");
    let is_elsewhere = FileId::at(&used) == FileId::at(path)
        && FileId::at(&log) != FileId::at(&beside(path, "-wal"))
        && log.metadata().is_ok_and(|log| log.len() > 0);
    if is_elsewhere { Err(Fault::LogElsewhere(used)) } else { Ok(()) }
}
