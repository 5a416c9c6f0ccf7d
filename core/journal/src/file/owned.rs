//! A journal that one pool has to itself, and keeps at its path.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::claim::Claim;
use super::lock::Lock;
use super::place::{beside, create_private};
use super::{BRIEF_WAIT, Database, check, copy, retry};
use crate::error::Fault;
use crate::{Survive, columns, log_aside};

pub(crate) struct Owned {
    pub(crate) database: Database,
    /// Declared after the database, so released after it has closed.
    lock: Lock,
    pub(crate) survive: Survive,
    /// Where the items were saved, once another file had taken the path.
    rescued: Option<PathBuf>,
}

impl Owned {
    /// Opens or creates the file, waiting up to `limit` for its owner to close it.
    pub(crate) fn open(path: &Path, limit: Duration, survive: Survive) -> Result<Self, Fault> {
        let (claim, lock) = match take(path)? {
            Some(taken) => taken,
            None => {
                tracing::info!(journal = ?path, ?limit, "waiting for another process to close the journal");
                retry(limit, || take(path))?.ok_or(Fault::Locked(limit))?
            }
        };
        check::refuse_stray_log(path)?;
        check::verify(path)?;
        Ok(Self { database: Database::open(path, claim, survive)?, lock, survive, rescued: None })
    }

    /// The path with no symbolic links, beside which the log is.
    pub(crate) fn real_path(&self) -> &Path {
        &self.database.place.file.path
    }

    /// Sees to it that the next run will find every commit so far.
    ///
    /// An open file outlives its name, so whatever was deleted can be written back.
    pub(crate) fn keep_in_place(&mut self) -> Result<(), Fault> {
        let [log, _] = &self.database.place.side_files;
        if check::is_overwritten(&log.path) && log.is_intact() {
            self.database.leave_log();
            return Err(Fault::Damaged("its -wal was overwritten while it was open".into()));
        }
        if self.database.is_in_place() && self.lock.is_intact() {
            return Ok(());
        }
        let path = self.real_path().to_owned();
        if self.rescued.is_some() || self.database.place.is_taken() {
            return Err(self.give_up());
        }
        if !self.lock.is_intact() {
            fs::create_dir_all(copy::folder_of(&path))?;
            let lock = retry(BRIEF_WAIT, || Ok(Lock::exclusive(&path)?))?;
            self.lock = lock.ok_or_else(|| self.give_up())?;
        }
        if !self.database.place.is_intact() {
            self.write_back(&path).map_err(|fault| Fault::Deleted(Box::new(fault)))?;
            log_aside(move || {
                tracing::warn!(journal = ?path, "a file of the journal was deleted or replaced, and has been written back");
            });
        }
        if self.database.place.is_reachable() { Ok(()) } else { Err(self.give_up()) }
    }

    fn write_back(&mut self, path: &Path) -> Result<(), Fault> {
        // If the file itself is still there, a kill from here on loses nothing.
        self.database.checkpoint();
        let copy = copy::write_beside(&self.database.connection, path)?;
        fs::set_permissions(&copy, self.database.place.permissions.clone())?;
        for side_file in &self.database.place.side_files {
            match fs::remove_file(&side_file.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
        copy.persist(path).map_err(io::Error::from)?;
        copy::sync_folder_of(path)?;
        let claim = retry(BRIEF_WAIT, || Ok(Claim::on(path)?.and_then(Claim::into_owner)))?;
        let mut database =
            Database::open(path, claim.ok_or(Fault::Locked(BRIEF_WAIT))?, self.survive)?;
        database.place.given.clone_from(&self.database.place.given);
        self.database = database;
        Ok(())
    }

    /// The path leads to someone else's file, which is not ours to overwrite.
    fn give_up(&mut self) -> Fault {
        let place = &self.database.place;
        if place.is_intact() {
            return Fault::Replaced(Some(place.file.path.clone()));
        }
        if self.rescued.is_none() {
            let rescued = beside(&place.file.path, &format!("-rescued-{}", columns::now()));
            self.rescued = copy::copy(&self.database.connection, &rescued, |_| Ok(()))
                .is_ok()
                .then_some(rescued);
        }
        if !place.file.is_intact() {
            // SQLite would apply our log to the other file.
            for side_file in place.side_files.iter().filter(|file| file.is_intact()) {
                let _ = fs::remove_file(&side_file.path);
            }
        }
        Fault::Replaced(self.rescued.clone())
    }
}

/// Takes both locks or neither, and makes an empty file if there is none.
fn take(path: &Path) -> Result<Option<(Claim, Lock)>, Fault> {
    if !path.is_file() {
        // SQLite gives the files beside it the same permissions.
        create_private(path)?;
    }
    let Some(claim) = Claim::on(path)?.and_then(Claim::into_owner) else { return Ok(None) };
    // Someone else's file gets no lock file beside it.
    check::identify(path)?;
    Ok(Lock::exclusive(&path.canonicalize()?)?.map(|lock| (claim, lock)))
}
