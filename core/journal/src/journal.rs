//! The journal as a pool sees it.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{ErrorCode, ffi};
use serde::Serialize;
use serde::de::DeserializeOwned;
use winddown_core::report::Stored;
use winddown_core::store::row::Replica;
use winddown_core::store::{
    self, Answer, Attachment, Failure, Found, ItemId, Offered, Opening, Request, Response, Storage,
    Update,
};
use winddown_core::{Instant, Ledger, Sink, Text};

use crate::completed::Completed;
use crate::error::Fault;
use crate::file::{self, Owned};
use crate::held::Held;
use crate::queue::{self, Item};
use crate::retention::Retention;
use crate::runs::{self, Run};
use crate::telling::{self, Told};
use crate::turn::{Tally, Turn};
use crate::{Error, Options, PreviousRun, Survive, lookups, writes};

/// How often an idle pool looks for an operator's resolutions, and at the journal's files.
const POLL: Duration = Duration::from_secs(1);

/// One pool's items, in one SQLite file. Give it to `Policy::persist` or `then_persist`.
///
/// Items are stored as JSON. From then on all of its I/O is on a thread of its own, and it
/// closes when the pool's ledger is sealed.
#[must_use = "a journal does nothing until it is given to a pool's policy"]
pub struct Journal {
    file: Owned,
    path: PathBuf,
    run: Run,
    pool: Replica,
    held: Held,
    completed: Completed,
    tally: Tally,
    /// The sequence of the last request that has reached the disk, or may have.
    maybe_written: Option<u64>,
    last: Option<Applied>,
    is_closed: bool,
}

/// A committed request.
struct Applied {
    sequence: u64,
    answers: Vec<Answer>,
    items: Vec<Item>,
    ready_in: Option<Duration>,
    taken: Vec<ItemId>,
    in_doubt: Vec<Offered<String>>,
    found: Vec<Found>,
    now: Instant,
    unmarked: HashSet<i64>,
}

impl Journal {
    /// Opens or creates the journal at `path`, which only its owner may read if it is new.
    /// A file from an earlier release is migrated.
    ///
    /// It blocks while it waits for the lock and checks the file, so call it at start-up.
    ///
    /// # Errors
    ///
    /// If another process keeps the journal for 10 s, or the file cannot be written. A file
    /// that is not a journal, is damaged or has a newer format is refused and left untouched.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::options().open(path)
    }

    /// The default settings, to change before opening.
    pub fn options() -> Options {
        Options::default()
    }

    /// How the last run ended, or `None` for a new journal.
    pub fn previous_run(&self) -> Option<PreviousRun> {
        self.run.previous
    }

    pub(crate) fn recover(path: &Path, options: &Options) -> Result<Self, Fault> {
        let mut file = Owned::open(path, options.lock_wait, options.survive)?;
        let run = Run::begin(&mut file, path)?;
        Ok(Self {
            completed: Completed::open(&mut file.database.connection)?,
            file,
            path: path.to_owned(),
            pool: Replica {
                number: run.id.cast_unsigned(),
                term: 0,
                settings: Attachment::new(""),
            },
            held: Held::default(),
            tally: Tally {
                retention: Retention::new(options.retention, run.completed_keys),
                waiting: run.found.waiting,
                unused_from: run.first_id,
                last_resolution: run.last_resolution,
            },
            run,
            maybe_written: None,
            last: None,
            is_closed: false,
        })
    }

    fn serve(&mut self, request: &Request<'_, String>) -> Result<Response<String>, Error> {
        self.keep_in_place()?;
        if self.last.is_none() {
            let connection = &mut self.file.database.connection;
            // The name is only for operators, and is written again on closing.
            let _ = self.run.name_pool(connection, &self.pool.settings.name);
            queue::prepare(connection, &self.pool.settings).map_err(|error| self.explain(error))?;
        }
        let is_repeat = self.is_repeat(request);
        let mut look = Request::new(request.sequence, Vec::new(), 0);
        (look.watched, look.asked) = (request.watched, request.asked);
        let applied = self.apply(if is_repeat { &look } else { request })?;
        let last = match self.last.take() {
            Some(Applied { answers, items, in_doubt, .. }) if is_repeat => {
                Applied { answers, items, in_doubt, ..applied }
            }
            _ => applied,
        };
        let offered = last.items.iter().map(|item| item.offer(&self.pool)).collect();
        let mut response = Response::new(last.answers.clone(), offered);
        (response.ready_in, response.taken) = (last.ready_in, last.taken.clone());
        (response.in_doubt, response.found) = (last.in_doubt.clone(), last.found.clone());
        response.now = last.now;
        self.last = Some(last);
        if !request.writes.is_empty() {
            // Nothing is acknowledged that went to a file with no name.
            self.keep_in_place()?;
        }
        Ok(response)
    }

    fn is_repeat(&self, request: &Request<'_, String>) -> bool {
        self.last.as_ref().is_some_and(|last| last.sequence == request.sequence)
    }

    fn apply(&mut self, request: &Request<'_, String>) -> Result<Applied, Error> {
        // This tidying, and that below, change no answer. So a full disk does not stop an offer.
        let _ = queue::clear_due_times(&self.file.database.connection, self.run.now());
        if !request.asked.is_empty() {
            let _ = lookups::index_keys(&self.file.database.connection);
        }
        let mut applied = self.commit(request, None).or_else(|error| {
            // With little room left, the items already acknowledged get it.
            let admissions = request.writes.iter().filter(|it| writes::is_admission(it)).count();
            let may_fit = (1..request.writes.len()).contains(&admissions)
                && matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
                );
            let error = self.explain(error);
            if !may_fit {
                return Err(error);
            }
            let refusal = Text::from(error.to_string());
            self.commit(request, Some(&refusal)).map_err(|error| self.explain(error))
        })?;
        let unmarked = std::mem::take(&mut applied.unmarked);
        let _ = queue::mark_held(&mut self.file.database.connection, unmarked, self.pool.number);
        let _ = telling::mark_told(&mut self.file.database.connection, &applied.in_doubt);
        let _ = self.index_completed_keys(request.writes.len());
        Ok(applied)
    }

    /// It keeps ahead of the keys that so many `writes` can add, and needs no sync of its own.
    fn index_completed_keys(&mut self, writes: usize) -> rusqlite::Result<()> {
        if writes == 0 || !self.completed.has_full_slice() {
            return Ok(());
        }
        self.file.database.survive(Survive::Kill)?;
        let (most, pruned_to) = (writes.div_ceil(512), self.tally.retention.pruned_to);
        self.completed.write_slices(&mut self.file.database.connection, most, pruned_to)
    }

    /// A lane's item takes two requests, of which the first only completes the one before it.
    /// That needs no sync: the start that follows syncs the log, and so every commit before it.
    /// A power cut in between leaves the completed item in doubt, as one just earlier would.
    fn commit(
        &mut self,
        request: &Request<'_, String>,
        refusal: Option<&Text>,
    ) -> rusqlite::Result<Applied> {
        let Request { writes, wanted, .. } = request;
        let mut skips_sync = self.file.survive == Survive::PowerCut
            && *wanted > 0
            && writes.iter().all(|write| *write.update == Update::Complete)
            && writes.iter().any(|write| write.lane.is_some());
        loop {
            let result = self.transact(request, refusal, skips_sync);
            if let Ok(Some(applied)) = result {
                self.held.commit();
                self.completed.commit();
                return Ok(applied);
            }
            self.held.roll_back();
            self.completed.roll_back();
            result?;
            skips_sync = false;
        }
    }

    /// Gives `None`, and writes nothing, if it was to skip the sync and no start will follow.
    fn transact(
        &mut self,
        request: &Request<'_, String>,
        refusal: Option<&Text>,
        skips_sync: bool,
    ) -> rusqlite::Result<Option<Applied>> {
        let untold = if self.is_repeat(request) { &[] } else { &self.run.untold[..] };
        let Self { file, pool, held, completed, .. } = self;
        file.database.survive(if skips_sync { Survive::Kill } else { file.survive })?;
        // A poll takes no write lock, so it neither waits for anyone nor syncs.
        let transaction = match request.writes.is_empty() {
            true => file.database.connection.transaction()?,
            false => file::begin(&mut file.database.connection)?,
        };
        let mut turn =
            Turn::begin(&transaction, pool, (held, completed), self.tally, self.run.now())?;
        // An item that is not stored as running would run again if its completion were lost.
        if skips_sync && !turn.are_running(&request.writes)? {
            return Ok(None);
        }
        let answers = turn.apply(&request.writes, refusal)?;
        let queue::Offer { items, ready_in, unmarked } = turn.offer(request.wanted)?;
        if skips_sync && items.is_empty() {
            return Ok(None);
        }
        let mut taken = Vec::new();
        for &id in request.watched {
            let loaded = turn.load(id.number.cast_signed())?;
            taken.extend(loaded.is_none_or(|it| it.row.is_taken_from(pool)).then_some(id));
        }
        let Told { items: in_doubt, passed } = turn.tell(untold)?;
        let found = request.asked.iter().map(|key| turn.find(key)).collect::<Result<_, _>>()?;
        let (tally, now, sequence) = (turn.tally, turn.now, request.sequence);
        drop(turn);
        let committed = transaction.commit();
        if !committed.as_ref().is_err_and(is_before_commit) {
            self.maybe_written = Some(sequence);
        }
        committed?;
        self.tally = tally;
        self.run.untold.drain(..passed);
        Ok(Some(Applied {
            sequence,
            answers,
            items,
            ready_in,
            taken,
            in_doubt,
            found,
            now,
            unmarked,
        }))
    }

    /// Ends the run, and counts what it leaves. It fails only if the next run may not find that.
    fn finish(&mut self, ledger: &Ledger) -> Result<Option<Stored>, Error> {
        self.is_closed = true;
        self.keep_in_place()?;
        // If this fails the next run takes this one for killed, which loses nothing.
        let _ = self.record_end(ledger);
        self.keep_in_place()?;
        // Counting from the disk, and not the cache, shows whether the items are really there.
        let connection = &self.file.database.connection;
        match connection
            .execute_batch("PRAGMA shrink_memory")
            .and_then(|()| runs::count(connection))
        {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
            counted => counted.map(Some).map_err(|error| self.explain(error)),
        }
    }

    fn record_end(&mut self, ledger: &Ledger) -> rusqlite::Result<()> {
        self.file.database.survive(self.file.survive)?;
        let transaction = file::begin(&mut self.file.database.connection)?;
        if !self.held.is_empty() {
            runs::doubt_running_items(&transaction)?;
        }
        self.run.name_pool(&transaction, &self.pool.settings.name)?;
        self.run.end(&transaction, Some(ledger))?;
        transaction.commit()
    }

    fn keep_in_place(&mut self) -> Result<(), Error> {
        self.file.keep_in_place().map_err(|fault| fault.at(&self.path))
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        Fault::from(error).at(&self.path)
    }
}

/// Whether a commit failed before its last page was in the log. After any other error, such as a
/// failed sync, SQLite rolls back, and yet may find the commit in the log after a crash.
fn is_before_commit(error: &rusqlite::Error) -> bool {
    let code = error.sqlite_error().map(|error| i32::from(error.extended_code));
    matches!(code, Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE))
}

/// Its calls block, so it belongs on a thread of its own, where `store::json` puts it.
impl Storage<String> for Journal {
    fn attach(&mut self, pool: Attachment) -> Result<Opening, Text> {
        if pool.has_transactions {
            return Err(writes::NO_TRANSACTIONS.into());
        }
        let first_id =
            ItemId { origin: self.run.origin, number: self.run.first_id.cast_unsigned() };
        let mut opening = Opening::new(format!("journal {}", self.path.display()), first_id);
        let last_resolution = runs::last_resolution(&self.file.database.connection);
        let Stored { waiting, in_doubt, unreadable, .. } = self.run.found;
        opening.has_backlog = waiting + unreadable > 0
            || ((pool.idempotent || pool.settles) && in_doubt > 0)
            || !self.run.untold.is_empty()
            || last_resolution.ok() != Some(self.run.last_resolution);
        opening.now = Instant::ZERO.saturating_add(self.run.now());
        opening.poll = Some(POLL);
        opening.in_doubt = std::mem::take(&mut self.run.in_doubt);
        self.pool.settings = pool;
        Ok(opening)
    }

    async fn exchange(
        &mut self,
        request: &Request<'_, String>,
    ) -> Result<Response<String>, Failure> {
        self.serve(request).map_err(|error| match self.maybe_written == Some(request.sequence) {
            true => Failure::Unknown(error.to_string().into()),
            false => Failure::Rejected(error.to_string().into()),
        })
    }

    async fn close(&mut self, ledger: &Ledger) -> Result<Option<Stored>, Text> {
        self.finish(ledger).map_err(|error| error.to_string().into())
    }
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> From<Journal> for Sink<T> {
    fn from(journal: Journal) -> Self {
        store::json(journal)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // One that has served a pool and was not closed is as good as killed.
        if !self.is_closed && self.last.is_none() {
            // If this fails, the next run assumes the worst, which is all that it could be told.
            let _ = self.run.end(&self.file.database.connection, None);
        }
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("path", &self.path).finish_non_exhaustive()
    }
}
