//! Finding the key of an item that has completed.
//!
//! The table `completed` is only appended to, since an index of scattered keys would cost a page
//! for each item. Its index, `completed_hashes`, is written a *slice* at a time: all the recent keys
//! whose hashes begin alike, which share their pages. Until then they are in memory, and a new run
//! reads them from the end of `completed`.

#[cfg(test)]
mod tests;

use std::hash::Hasher;
use std::ops::RangeInclusive;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Result, params};
use siphasher::sip::SipHasher13;
use winddown_core::Key;

use crate::statements::Statements;
use crate::{columns, file};

/// These two are part of the format. SQLite keeps 31 bits in four bytes.
const HASH_BITS: u32 = 31;
const SLICE_BITS: u32 = 8;
/// A slice is written once it has this many recent keys, so memory has about 262,000 at most, in 4 MB.
const FULL: usize = 1024;
/// How many keys of a migrated journal are read before their slices are written.
const READ_AT_ONCE: usize = 1 << 20;

const SINCE: &str = "SELECT id, key FROM completed WHERE id > ?1 ORDER BY id";
const RECENT: &str =
    "SELECT completed_at, fingerprint, value FROM completed WHERE id = ?1 AND key = ?2";
const INDEXED: &str = "
    SELECT completed_at, fingerprint, value FROM completed_hashes CROSS JOIN completed USING (id)
    WHERE hash = ?1 AND key = ?2 ORDER BY completed_hashes.id DESC LIMIT 1";

pub(crate) struct Completion {
    pub(crate) at: i64,
    pub(crate) fingerprint: Option<i64>,
    pub(crate) value: Option<String>,
}

pub(crate) struct Completed {
    /// It has the journal's own seed, so that no sender can choose keys that collide.
    hasher: SipHasher13,
    slices: Vec<Slice>,
    /// The last id that it knows of, and the last before the transaction that is under way.
    read_to: i64,
    committed_to: i64,
    /// Whether the table may have later ones.
    is_behind: bool,
}

#[derive(Clone, Default)]
struct Slice {
    /// The hashes and ids of the keys after `indexed_to`, oldest first.
    recent: Vec<(i64, i64)>,
    indexed_to: i64,
    /// The id up to which the hashes of forgotten keys have been removed.
    purged_to: i64,
}

impl Completed {
    pub(crate) fn open(connection: &mut Connection) -> Result<Self> {
        let seed = "SELECT low, high FROM completed_seed";
        let (low, high): (i64, i64) = connection.query_row(seed, [], |row| row.try_into())?;
        let mut slices = vec![Slice::default(); 1 << SLICE_BITS];
        let mut select = connection
            .prepare("SELECT indexed_to, purged_to FROM completed_slices WHERE slice = ?1")?;
        for (number, slice) in (0_i64..).zip(&mut slices) {
            let stored = select.query_row([number], |row| row.try_into()).optional()?;
            (slice.indexed_to, slice.purged_to) = stored.unwrap_or_default();
        }
        drop(select);
        let read_to = slices.iter().map(|slice| slice.indexed_to).min().unwrap_or_default();
        let hasher = SipHasher13::new_with_keys(low.cast_unsigned(), high.cast_unsigned());
        let mut completed =
            Self { hasher, slices, read_to, committed_to: read_to, is_behind: true };
        while completed.is_behind {
            completed.read(&mut Statements::new(connection), READ_AT_ONCE)?;
            completed.commit();
            // With a full disk they stay in memory.
            let _ = completed.write_slices(connection, usize::MAX, 0);
        }
        Ok(completed)
    }

    /// Notes that this run or an operator may have added keys.
    pub(crate) fn fall_behind(&mut self) {
        self.is_behind = true;
    }

    pub(crate) fn catch_up(&mut self, statements: &mut Statements<'_>) -> Result<()> {
        if self.is_behind { self.read(statements, usize::MAX) } else { Ok(()) }
    }

    fn read(&mut self, statements: &mut Statements<'_>, most: usize) -> Result<()> {
        let mut rows = statements.get(SINCE)?.query([self.read_to])?;
        for _ in 0..most {
            let Some(row) = rows.next()? else {
                self.is_behind = false;
                break;
            };
            let (id, hash) = (row.get(0)?, self.hash(row.get_ref(1)?));
            let slice = &mut self.slices[slice_of(hash)];
            slice.recent.extend((id > slice.indexed_to).then_some((hash, id)));
            self.read_to = id;
        }
        Ok(())
    }

    /// The latest completion of `key`.
    pub(crate) fn find(
        &mut self,
        statements: &mut Statements<'_>,
        key: &Key,
    ) -> Result<Option<Completion>> {
        self.catch_up(statements)?;
        let key = columns::key(key);
        let hash = self.hash((&key).into());
        let recent = self.slices[slice_of(hash)].recent.iter().rev();
        let recent = recent.filter(|it| it.0 == hash).map(|&(_, id)| (RECENT, id));
        for (sql, number) in recent.chain([(INDEXED, hash)]) {
            let found = statements.get(sql)?.query_row(params![number, key], |row| {
                let value = columns::read_text(row, 2)?;
                Ok(Completion { at: row.get(0)?, fingerprint: row.get(1)?, value })
            });
            if let Some(found) = found.optional()? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub(crate) fn commit(&mut self) {
        self.committed_to = self.read_to;
    }

    /// SQLite gives the ids of a transaction that failed to other keys.
    pub(crate) fn roll_back(&mut self) {
        self.read_to = self.committed_to;
        for Slice { recent, .. } in &mut self.slices {
            recent.truncate(recent.partition_point(|&(_, id)| id <= self.read_to));
        }
    }

    pub(crate) fn has_full_slice(&self) -> bool {
        self.slices.iter().any(Slice::is_full)
    }

    /// Adds the recent keys of up to `most` full slices to the index, in a transaction of its own.
    /// Most keys up to the id `pruned_to` have been forgotten.
    pub(crate) fn write_slices(
        &mut self,
        connection: &mut Connection,
        most: usize,
        pruned_to: i64,
    ) -> Result<()> {
        let full = (0..self.slices.len()).filter(|&it| self.slices[it].is_full()).take(most);
        let full: Vec<_> = full.collect();
        if full.is_empty() {
            return Ok(());
        }
        let transaction = file::begin(connection)?;
        let write = |&number: &usize| {
            self.slices[number].write(&transaction, number, pruned_to..=self.read_to)
        };
        let written: Vec<_> = full.iter().map(write).collect::<Result<_>>()?;
        transaction.commit()?;
        full.into_iter().zip(written).for_each(|(number, slice)| self.slices[number] = slice);
        Ok(())
    }

    fn hash(&self, key: ValueRef<'_>) -> i64 {
        let mut hasher = self.hasher;
        match key {
            ValueRef::Integer(integer) => hasher.write(&integer.to_le_bytes()),
            other => hasher.write(other.as_bytes().unwrap_or_default()),
        }
        (hasher.finish() >> (u64::BITS - HASH_BITS)).cast_signed()
    }
}

fn slice_of(hash: i64) -> usize {
    (hash >> (HASH_BITS - SLICE_BITS)) as usize
}

impl Slice {
    fn is_full(&self) -> bool {
        self.recent.len() >= FULL
    }

    /// Gives what it will be once `transaction` has committed.
    fn write(
        &self,
        transaction: &Connection,
        number: usize,
        ids: RangeInclusive<i64>,
    ) -> Result<Self> {
        let (number, mut purged_to) = (number as i64, self.purged_to);
        let (pruned_to, read_to) = ids.into_inner();
        // This reads the whole slice, so it waits until about an eighth of that is stale.
        if (pruned_to - purged_to) * 8 > read_to - pruned_to {
            let purge = "
                DELETE FROM completed_hashes WHERE hash >= ?1 << ?2 AND hash < (?1 + 1) << ?2 AND id <= ?3
                    AND NOT EXISTS (SELECT 1 FROM completed WHERE id = completed_hashes.id)";
            transaction.execute(purge, [number, (HASH_BITS - SLICE_BITS).into(), pruned_to])?;
            purged_to = pruned_to;
        }
        let mut add =
            transaction.prepare_cached("INSERT OR IGNORE INTO completed_hashes VALUES (?1, ?2)")?;
        let mut recent = self.recent.clone();
        recent.sort_unstable();
        recent.into_iter().try_for_each(|entry| add.execute(entry).map(drop))?;
        let note = "INSERT OR REPLACE INTO completed_slices VALUES (?1, ?2, ?3)";
        transaction.prepare_cached(note)?.execute([number, read_to, purged_to])?;
        Ok(Self { recent: Vec::new(), indexed_to: read_to, purged_to })
    }
}
