//! Applying a pool's writes.

use rusqlite::{ErrorCode, OptionalExtension, Result, params};
use winddown_core::Text;
use winddown_core::store::admin::State;
use winddown_core::store::row::{self, Earlier, Row};
use winddown_core::store::{Answer, Update, Write};

use crate::columns;
use crate::lookups::INDEX_KEYS;
use crate::table::Loaded;
use crate::turn::Turn;

/// The items that are stored under a key, and whether each is the same item.
const EARLIER: &str = "SELECT id, fingerprint IS ?2 OR item IS ?3 FROM items WHERE key = ?1";

pub(crate) const NO_TRANSACTIONS: &str = "a journal cannot join the application's transactions, so a \
    pool whose steps use `in_transaction` needs PostgreSQL as its store";

impl Turn<'_> {
    /// With a `refusal`, it turns away every new delivery.
    pub(crate) fn apply(
        &mut self,
        writes: &[Write<'_, String>],
        refusal: Option<&Text>,
    ) -> Result<Vec<Answer>> {
        if self.pool.settings.durable && refusal.is_none() && writes.iter().any(is_admission) {
            self.table.statements.run(INDEX_KEYS, [])?;
        }
        let answer = |write| match refusal {
            Some(cause) if is_admission(write) => Ok(Answer::Refused(cause.clone())),
            _ => self.write(write).or_else(refuse_if_too_big),
        };
        let answers = writes.iter().map(answer).collect::<Result<_>>()?;
        let now = self.now_in_milliseconds();
        self.tally.retention.prune(&mut self.table.statements, writes.len() as u64, now)?;
        Ok(answers)
    }

    /// Whether all of these items are stored as running.
    pub(crate) fn are_running(&mut self, writes: &[Write<'_, String>]) -> Result<bool> {
        let running = "SELECT 1 FROM items WHERE id = ?1 AND state = 'running'";
        let running = self.table.statements.get(running)?;
        writes.iter().try_fold(true, |all, write| {
            Ok(all && running.query_row([id_of(write)], |_| Ok(())).optional()?.is_some())
        })
    }

    fn write(&mut self, write: &Write<'_, String>) -> Result<Answer> {
        if let Update::Fence(_) = write.update {
            return Ok(Answer::Refused(NO_TRANSACTIONS.into()));
        }
        let (stored, spot) = self.load(id_of(write))?.map(|it| (it.row, it.spot)).unzip();
        let was_waiting = stored.as_ref().is_some_and(|row| row.state == State::Waiting);
        let resolved = row::resolution(write.update).and_then(|it| Some((it, stored.clone()?)));
        let moved = match row::write(stored, write, self.pool, self.now) {
            Ok(moved) => moved,
            Err(answer) => return Ok(answer),
        };
        let Some(spot) = spot else {
            return moved.map_or(Ok(Answer::Stored), |row| self.add(write, row));
        };
        // What may be too big comes first, so that a refusal leaves nothing behind.
        match &moved {
            Some(row) => self.table.update(&spot, row, self.blocks(row), write.payload)?,
            None if *write.update == Update::Withdraw || !self.pool.settings.has_keys => {}
            // It has completed, and only its key will remain.
            None => {
                self.table.remember_key(spot.id, write.value)?;
                self.completed.fall_behind();
                self.tally.retention.keys += 1;
            }
        }
        if let Some(((resolution, note), before)) = resolved {
            // The next turn must not take this for an operator's.
            self.tally.last_resolution = self.table.record(spot.id, &before, resolution, note)?;
        }
        if moved.is_none() {
            self.table.remove(&spot)?;
        }
        self.tally.waiting = self.tally.waiting.saturating_sub(was_waiting.into());
        self.take_note(id_of(write), moved.as_ref());
        Ok(Answer::Stored)
    }

    fn add(&mut self, write: &Write<'_, String>, mut row: Row) -> Result<Answer> {
        let (id, mut answer) = (id_of(write), Answer::Stored);
        let (mut fingerprint, mut replaced) = (None, Vec::new());
        if let Update::Admit { keep } = *write.update {
            if let Some(json) = write.payload.filter(|_| self.pool.settings.durable) {
                let found =
                    self.with_key(write, *fingerprint.insert(columns::fingerprint(json)))?;
                let earlier = found.iter().map(|(loaded, is_same)| Earlier {
                    row: loaded.as_ref().map(|it| &it.row),
                    is_same: *is_same,
                });
                match row::repeat(&earlier.collect::<Vec<_>>(), self.pool) {
                    Ok(checkpoint) => row.checkpoint = checkpoint,
                    Err(answer) => return Ok(answer),
                }
                replaced.extend(found.into_iter().filter_map(|(it, _)| Some(it?.spot.id)));
            }
            let is_kept =
                keep && id < self.first_unlabelled()? && self.is_next(id, &row, &replaced)?;
            match row.admit(self.pool, is_kept, self.tally.waiting) {
                Ok(admitted) => answer = admitted,
                Err(full) => return Ok(full),
            }
        }
        self.table.insert(write, &row, self.blocks(&row), fingerprint)?;
        // A failed delivery that stayed could be retried by hand, and run a second time.
        for id in replaced {
            if let Some(Loaded { spot, .. }) = self.table.load(id)? {
                self.table.remove(&spot)?;
                self.held.set(id, None);
            }
        }
        self.tally.unused_from = self.tally.unused_from.max(id.saturating_add(1));
        self.take_note(id, Some(&row));
        Ok(answer)
    }

    /// All that has the key of `write`, oldest first, and whether each is the same item.
    fn with_key(
        &mut self,
        write: &Write<'_, String>,
        fingerprint: i64,
    ) -> Result<Vec<(Option<Loaded>, bool)>> {
        let completed =
            self.completion(write.key)?.map(|it| (None, it.fingerprint == Some(fingerprint)));
        let look_up = params![columns::key(write.key), fingerprint, write.payload];
        let items = self.table.statements.get(EARLIER)?.query_map(look_up, |it| it.try_into())?;
        let items: Vec<(i64, bool)> = items.collect::<Result<_>>()?;
        let items = items.into_iter().map(|(id, is_same)| Ok((self.load(id)?, is_same)));
        completed.map(Ok).into_iter().chain(items).collect()
    }

    fn take_note(&mut self, id: i64, saved: Option<&Row>) {
        self.tally.waiting += u64::from(saved.is_some_and(|row| row.state == State::Waiting));
        self.held.set(id, saved.filter(|row| row.is_held()).map(|row| &row.lane));
    }
}

fn id_of(write: &Write<'_, String>) -> i64 {
    write.id.number.cast_signed()
}

pub(crate) fn is_admission(write: &Write<'_, String>) -> bool {
    matches!(write.update, Update::Admit { .. })
}

/// This error is one row's own, and leaves the transaction sound.
fn refuse_if_too_big(error: rusqlite::Error) -> Result<Answer> {
    match error.sqlite_error_code() {
        Some(ErrorCode::TooBig) => Ok(Answer::Refused("the item is larger than 1 GB".into())),
        _ => Err(error),
    }
}
