//! Copying an open journal into one file.

use std::io;
use std::path::{self, Path};

use rusqlite::{Connection, OpenFlags};
use tempfile::TempPath;

use super::connect;
use super::place::beside;
use crate::error::Fault;

/// Writes every commit so far to a new file at `path`, which appears whole or not at all,
/// once `amend` has changed it.
pub(crate) fn copy(
    journal: &Connection,
    path: &Path,
    amend: fn(&Connection) -> rusqlite::Result<()>,
) -> Result<(), Fault> {
    let attempt = || {
        let path = path::absolute(path)?;
        // SQLite would apply a stray log to the copy.
        if path.exists() || beside(&path, "-wal").exists() {
            return Err(io::Error::other("a file of that name, or its -wal, exists").into());
        }
        let copy = write_beside(journal, &path)?;
        amend(&connect(&copy, OpenFlags::SQLITE_OPEN_READ_WRITE)?)?;
        copy.persist_noclobber(&path).map_err(io::Error::from)?;
        Ok(sync_folder_of(&path)?)
    };
    attempt().map_err(|fault| Fault::Copy(path.to_owned(), Box::new(fault)))
}

/// A synced copy in the folder of the absolute `path`, under a temporary name. Only its owner
/// may read it.
pub(super) fn write_beside(journal: &Connection, path: &Path) -> Result<TempPath, Fault> {
    let copy = tempfile::Builder::new().prefix(".winddown-").tempfile_in(folder_of(path))?;
    // A path need not be UTF-8, and SQLite passes it on as it is.
    let name = copy.path().as_os_str().as_encoded_bytes();
    journal.execute("VACUUM INTO CAST(?1 AS TEXT)", [name])?;
    copy.as_file().sync_all()?;
    Ok(copy.into_temp_path())
}

pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) { std::fs::File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
