//! Listing and resolving the items that need a decision.

mod admin;
mod selection;

use std::fmt;
use std::path::{self, Path, PathBuf};

use rusqlite::Connection;

use crate::error::Fault;
use crate::file::{self, Database, Reader};
use crate::{Error, backup, format, runs};

/// Lists and resolves a journal's items, through [`Admin`](crate::admin::Admin).
///
/// It works whether or not a pool has the journal open. Every call blocks on the disk.
///
/// Reading changes nothing, and makes no file, if the journal is read-only or no pool has used it
/// where it now is, as with a backup. If such a file is from an earlier release, or holds items
/// that a kill cut off, it is read through a copy in memory. Any other journal from an earlier
/// release is first migrated, by any call but [`backup`](Self::backup).
///
/// ```no_run
/// use winddown_journal::Inspector;
/// use winddown_journal::admin::{Admin, Decision, Filter, Resolution};
///
/// let mut filter = Filter::default();
/// filter.keys = vec!["ch_1".into()];
/// Inspector::open("charges.db")?.resolve(&filter, &Decision::new(Resolution::Retry))?;
/// # Ok::<(), winddown_core::BoxError>(())
/// ```
pub struct Inspector {
    /// Without one, each call has a [`Reader`] of its own.
    database: Option<Database>,
    path: PathBuf,
    /// The same, safe from a change of the working folder.
    absolute: PathBuf,
}

/// Whether a pool has the journal open.
#[derive(Clone, Copy)]
enum Owner {
    Live,
    Gone,
}

impl Inspector {
    /// Opens the journal at `path`, which must exist.
    ///
    /// # Errors
    ///
    /// If the file is missing, is not a journal, is damaged or has a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let attempt = || {
            let database = Database::visit_if_in_service(path)?;
            if database.is_none() {
                Reader::open(path)?.steadily(|reader| reader.verify())?;
            }
            Ok(Self { database, path: path.to_owned(), absolute: path::absolute(path)? })
        };
        attempt().map_err(|fault: Fault| fault.at(path))
    }

    /// Copies every commit so far to a new file, which is a journal and needs no other file.
    ///
    /// A running pool is not held up. Any item may run after the copy is made, so each one that
    /// has not failed is in doubt in it.
    ///
    /// # Errors
    ///
    /// If `destination` exists or cannot be written. No part of a copy is left there.
    pub fn backup(&mut self, destination: impl AsRef<Path>) -> Result<(), Error> {
        let copy =
            |journal: &Connection| file::copy(journal, destination.as_ref(), backup::mark_as_copy);
        self.attempt(|inspector| match &inspector.database {
            Some(database) => copy(&database.connection),
            None => Reader::open(&inspector.absolute)?.steadily(|reader| copy(&reader.connection)),
        })
    }

    /// Calls `work` once the items of a run that has died are marked as in doubt.
    fn read<R>(
        &mut self,
        work: impl FnOnce(&mut Connection, Owner) -> Result<R, Fault>,
    ) -> Result<R, Error> {
        self.attempt(|inspector| match &mut inspector.database {
            Some(database) => {
                let owner = update_in_place(database)?;
                work(&mut database.connection, owner)
            }
            None => Reader::open(&inspector.absolute)?.steadily(|reader| {
                let owner = update_in_memory(reader)?;
                work(&mut reader.connection, owner)
            }),
        })
    }

    /// Like [`read`](Self::read), where `work` may change the journal.
    fn write<R>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<R, Fault>,
    ) -> Result<R, Error> {
        self.attempt(|inspector| {
            let database = match &mut inspector.database {
                Some(database) => database,
                vacant => vacant.insert(Database::visit(&inspector.absolute)?),
            };
            update_in_place(database)?;
            work(&mut database.connection)
        })
    }

    /// Calls `call` on the file that the journal's path now leads to.
    fn attempt<R>(&mut self, call: impl FnOnce(&mut Self) -> Result<R, Fault>) -> Result<R, Error> {
        self.follow().and_then(|()| call(self)).map_err(|fault| fault.at(&self.path))
    }

    fn follow(&mut self) -> Result<(), Fault> {
        if !self.database.as_ref().is_some_and(Database::is_in_place) {
            self.database = Database::visit_if_in_service(&self.absolute)?;
        }
        Ok(())
    }
}

fn update_in_place(database: &mut Database) -> Result<Owner, Fault> {
    let idle = database.while_idle()?;
    match (&idle, format::version(&database.connection)?) {
        (None, format::VERSION) => Ok(Owner::Live),
        (None, older) => Err(Fault::OlderAndOpen(older)),
        (Some(_), _) => update(&mut database.connection, Owner::Gone),
    }
}

fn update_in_memory(reader: &mut Reader) -> Result<Owner, Fault> {
    let owner = |reader: &Reader| {
        reader.has_owner().map(|is_live| if is_live { Owner::Live } else { Owner::Gone })
    };
    if format::identify(&reader.connection)? == format::Contents::Blank {
        return Err(Fault::NotAJournal);
    }
    let is_up_to_date = format::version(&reader.connection)? == format::VERSION
        && (reader.has_owner()? || !runs::has_running_items(&reader.connection)?);
    if is_up_to_date {
        return owner(reader);
    }
    reader.move_into_memory()?;
    // Asked only now, since a pool may have begun in between.
    let owner = owner(reader)?;
    update(&mut reader.connection, owner)
}

/// Migrates the journal, and marks as in doubt what a run that has died was running.
fn update(connection: &mut Connection, owner: Owner) -> Result<Owner, Fault> {
    let transaction = file::begin(connection)?;
    if format::version(&transaction)? < format::VERSION {
        format::migrate(&transaction)?;
    }
    if let Owner::Gone = owner {
        runs::doubt_running_items(&transaction)?;
    }
    transaction.commit()?;
    Ok(owner)
}

impl Drop for Inspector {
    fn drop(&mut self) {
        self.database.iter().for_each(Database::leave_log_to_owner);
    }
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspector").field("path", &self.path).finish_non_exhaustive()
    }
}
