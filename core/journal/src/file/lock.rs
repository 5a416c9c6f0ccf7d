//! The lock that gives a journal's name to one pool at a time, which every release takes.
//!
//! It is on a file of its own, so `sqlite3` can read a live journal, and the system releases
//! it however the process ends. That file is never removed, since a waiter may have it open.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::place::{Named, beside};

#[derive(Debug)]
pub(crate) struct Lock {
    file: File,
    name: Named,
}

/// Each of these takes a journal's canonical path, and gives nothing if the lock is held.
impl Lock {
    /// For a pool.
    pub(super) fn exclusive(journal: &Path) -> io::Result<Option<Self>> {
        Self::take(journal, File::try_lock)
    }

    /// For an inspector.
    pub(super) fn shared(journal: &Path) -> io::Result<Option<Self>> {
        Self::take(journal, File::try_lock_shared)
    }

    fn take(
        journal: &Path,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Self>> {
        let path = path_of(journal);
        let file = open_or_create(&path, journal).map_err(|error| naming(&path, &error))?;
        Self::take_open(file, path, lock)
    }

    fn take_open(
        file: File,
        path: PathBuf,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Self>> {
        match lock(&file) {
            Ok(()) => Ok(Some(Self { file, name: Named::new(path)? })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn is_intact(&self) -> bool {
        self.name.is_intact()
    }
}

/// These make no file.
impl Lock {
    pub(super) fn exists(journal: &Path) -> bool {
        path_of(journal).exists()
    }

    /// Whether a pool has it.
    pub(super) fn is_held(journal: &Path) -> io::Result<bool> {
        let path = path_of(journal);
        match File::open(&path) {
            Ok(file) => Ok(Self::take_open(file, path, File::try_lock_shared)?.is_none()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(naming(&path, &error)),
        }
    }
}

impl Drop for Lock {
    /// Closing is not enough while a forked child has a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn path_of(journal: &Path) -> PathBuf {
    beside(journal, "-lock")
}

fn open_or_create(path: &Path, journal: &Path) -> io::Result<File> {
    let mut options = File::options();
    match options.read(true).write(true).clone().create_new(true).open(path) {
        Ok(file) => {
            // Some file systems have no owners, and only root may give a file away.
            let _ = share_like(&file, journal);
            Ok(file)
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => options.open(path),
        Err(error) => Err(error),
    }
}

/// Lets those who can open the journal open its lock, whoever made that. SQLite does the same.
#[cfg(unix)]
fn share_like(lock: &File, journal: &Path) -> io::Result<()> {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    // A pool whose folder was deleted takes the lock before it writes the journal back.
    let journal = journal.metadata();
    let mode = journal.as_ref().map_or(0, |journal| journal.mode() & 0o666);
    lock.set_permissions(Permissions::from_mode(mode | 0o600))?;
    let journal = journal?;
    fchown(lock, None, Some(journal.gid())).and(fchown(lock, Some(journal.uid()), None))
}

/// A new file takes its permissions from its folder.
#[cfg(not(unix))]
fn share_like(_: &File, _: &Path) -> io::Result<()> {
    Ok(())
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("its lock, {path:?}, cannot be opened: {error}"))
}
