//! One stored item, and what each event does to it.
//!
//! These are the rules of [`Storage`](super::Storage) that concern one item alone. A store loads a
//! [`Row`], makes a move and saves the result. What is left to the store is to order its rows and
//! to find them.
//!
//! | to find out | call |
//! |---|---|
//! | what a write does to an item, or that it is lost | `row::write` |
//! | whether a write leaves a record among the resolutions | `row::resolution` |
//! | whether a delivery is a duplicate, and then whether it is kept | `row::repeat`, then `Row::admit` |
//! | what a death, a close or the end of a lease does | `Row::orphan` |
//! | what a pool is told of a crash, or of a key that it asks after | `Row::tell`, `Row::found` |
//! | whether an operator's decision fits an item, and what it does | `Row::can_be_resolved`, `Row::resolve` |
//! | whether a pool may be offered an item, and whether others wait for it | `Row::is_open_to`, `Row::blocks_its_lane` |

mod offers;
mod resolutions;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;
use core::time::Duration;

use super::admin::{Decision, Resolution};
use super::contract::{Answer, Attachment, Settlement, State, Update, Write};
use crate::pure::time::Instant;
use crate::value::key::Key;
use crate::value::text::Text;

/// A pool, as its store knows it.
#[derive(Clone, Debug)]
pub struct Replica {
    /// Tells it from every other pool that has used the store.
    pub number: u64,
    /// Its present [term](super::Response::term).
    pub term: u64,
    /// What it said of itself.
    pub settings: Attachment,
}

/// Who has an item, or had it last. Pools are named by their [numbers](Replica::number).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nobody has it.
    Free,
    /// It is free, and is as this pool [left it](super::Offered::was_left_here).
    LeftBy(u64),
    /// This pool holds it, since this term.
    Held(u64, u64),
    /// It is free, and in doubt only because this pool's lease ended in this term.
    Lapsed(u64, u64),
}

/// All that is stored of an item, but for its id, key and payload, which never change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// Where it stands.
    pub state: State,
    /// Who has it.
    pub hold: Hold,
    /// Whether its payload is stored.
    pub has_payload: bool,
    /// Its lane.
    pub lane: Option<Key>,
    /// Whether a pool with lanes has written it, so that `lane` can be believed.
    pub is_labelled: bool,
    /// When it may start, if it was told to wait.
    pub due: Option<Instant>,
    /// Its last saved progress.
    pub checkpoint: Option<Vec<u8>>,
    /// What last went wrong.
    pub cause: Option<Text>,
    /// How many of its attempts have ended by asking for another.
    pub retries: u32,
    /// How many times a process has died, or lost its lease, while running it.
    pub crashes: u32,
    /// The pools that have given it back for good.
    pub released_by: Vec<u64>,
    /// The pools that have put it in doubt or could not read it, since it last waited or crashed.
    pub tried_by: Vec<u64>,
    /// Whether a pool is yet to be told that it is in doubt, by rule 11.
    pub is_untold: bool,
    /// See [`Offered::is_restored`](super::Offered::is_restored).
    pub is_restored: bool,
}

/// Applies `write` to the row that is stored under its id, and gives the row to store in its
/// place, or `None` if the item has completed or is withdrawn.
///
/// An admission goes on through [`repeat`], if the pool is durable, and then [`Row::admit`].
/// Any other write may call for a [record](resolution).
///
/// # Errors
///
/// With the answer to give, if nothing is to be written.
pub fn write<P>(
    stored: Option<Row>,
    write: &Write<'_, P>,
    pool: &Replica,
    now: Instant,
) -> Result<Option<Row>, Answer> {
    let is_admission = matches!(write.update, Update::Admit { .. });
    let mut row = match stored {
        Some(_) if is_admission => return Err(Answer::Refused("its id is in use".into())),
        Some(row) if row.accepts(write.update, pool, write.term) => row,
        None if is_admission || write.is_new => Row::new(Hold::Held(pool.number, write.term)),
        _ => return Err(Answer::Lost),
    };
    match write.update {
        Update::Complete
        | Update::Settle { settlement: Settlement::Done, .. }
        | Update::Withdraw => return Ok(None),
        Update::Fence(_) => return Ok(Some(row)),
        Update::Admit { .. } => row.due = after(now, write.delay),
        _ => {}
    }
    row.update(write.update, pool.number, now);
    row.has_payload |= write.payload.is_some();
    if row.state == State::Waiting && !row.has_payload {
        return Err(Answer::Refused("the item has no payload to resume from".into()));
    }
    if *write.update != Update::Yield {
        row.retries = write.retries;
    }
    if pool.settings.has_lanes {
        (row.lane, row.is_labelled) = (write.lane.cloned(), true);
    }
    Ok(Some(row))
}

/// The resolution that a write is recorded as, with its note, if it is one.
pub fn resolution(update: &Update) -> Option<(Resolution, Option<&Text>)> {
    let Update::Settle { settlement, note } = update else {
        return (*update == Update::Withdraw).then_some((Resolution::Withdraw, None));
    };
    let resolution = match settlement {
        Settlement::Done => Resolution::Done,
        Settlement::Resume { has_happened: true, .. } => Resolution::Happened,
        Settlement::Resume { .. } => Resolution::Retry,
    };
    Some((resolution, Some(note)))
}

fn after(now: Instant, wait: Duration) -> Option<Instant> {
    (!wait.is_zero()).then(|| now.saturating_add(wait))
}

/// Something that is stored under the key of an admission.
#[derive(Clone, Copy, Debug)]
pub struct Earlier<'a> {
    /// Its row, or `None` if it completed and only its key is remembered.
    pub row: Option<&'a Row>,
    /// Whether it is known to be the same item as the new one.
    pub is_same: bool,
}

/// Decides a durable pool's admission by all that is stored under its key, oldest first.
///
/// If it may be stored it replaces all of those rows, and takes over the checkpoint that is given.
///
/// # Errors
///
/// With the answer to give, if nothing is to be written.
pub fn repeat(earlier: &[Earlier<'_>], pool: &Replica) -> Result<Option<Vec<u8>>, Answer> {
    let is_same = |it: &Earlier<'_>| it.is_same || !pool.settings.compares_items;
    let is_known = |it: &Earlier<'_>| !it.row.is_some_and(Row::is_replaceable);
    let has_begun = |it: &Earlier<'_>| it.row.is_some_and(|row| row.checkpoint.is_some());
    if earlier.iter().any(|it| is_known(it) && is_same(it)) {
        Err(Answer::Duplicate)
    } else if earlier.iter().any(|it| is_known(it) || (has_begun(it) && !is_same(it))) {
        Err(Answer::Conflict)
    } else {
        Ok(earlier.iter().rev().find_map(|it| it.row?.checkpoint.clone()))
    }
}

impl Row {
    fn new(hold: Hold) -> Self {
        Self {
            state: State::Waiting,
            hold,
            has_payload: false,
            lane: None,
            is_labelled: false,
            due: None,
            checkpoint: None,
            cause: None,
            retries: 0,
            crashes: 0,
            released_by: Vec::new(),
            tried_by: Vec::new(),
            is_untold: false,
            is_restored: false,
        }
    }

    /// Whether a pool holds it.
    pub fn is_held(&self) -> bool {
        matches!(self.hold, Hold::Held(..))
    }

    /// Ends an admission, and gives its answer. It `is_kept` if the pool asked for that, and it is next in
    /// its lane. One that was sent for later is never kept.
    ///
    /// # Errors
    ///
    /// With the answer to give, if the store has too many `waiting` items for it.
    pub fn admit(&mut self, pool: &Replica, is_kept: bool, waiting: u64) -> Result<Answer, Answer> {
        if is_kept && self.due.is_none() {
            self.hold = Hold::Held(pool.number, pool.term);
            Ok(self.checkpoint.clone().map_or(Answer::Stored, Answer::Resumes))
        } else if waiting < pool.settings.backlog_limit {
            Ok(Answer::Left)
        } else {
            Err(Answer::Full)
        }
    }

    /// An unreadable item with a checkpoint has partly run, so it is not open to a new delivery.
    fn is_replaceable(&self) -> bool {
        match self.state {
            State::Failed => true,
            State::Unreadable => self.checkpoint.is_none(),
            State::Waiting | State::Running | State::InDoubt => false,
        }
    }

    fn accepts(&self, update: &Update, pool: &Replica, term: u64) -> bool {
        use Update::{Complete, Defer, Doubt, Fail, Pass, Release, Retry, Settle, Withdraw};
        match (update, self.state) {
            (Withdraw, _) => return self.can_be_resolved(&Decision::new(Resolution::Withdraw)),
            (Defer { .. }, State::Running) | (_, State::InDoubt) => {}
            // An operator got there first.
            (Defer { .. } | Settle { .. } | Pass, _) => return false,
            _ => {}
        }
        let settles = matches!(
            update,
            Complete | Fail(_) | Doubt(_) | Defer { .. } | Retry { .. } | Release { .. }
        );
        match self.hold {
            Hold::Held(by, since) => (by, since) == (pool.number, term),
            Hold::Lapsed(by, since) => settles && (by, since) == (pool.number, term),
            Hold::Free => {
                matches!(update, Doubt(_))
                    && self.state == State::Waiting
                    && self.is_passed_by(pool)
            }
            Hold::LeftBy(_) => false,
        }
    }

    fn update(&mut self, update: &Update, pool: u64, now: Instant) {
        let has_started = self.state == State::Running || matches!(self.hold, Hold::Lapsed(..));
        let given_back = if has_started { State::Waiting } else { self.state };
        let (left, was_held) = (Hold::LeftBy(pool), self.is_held());
        (self.state, self.hold, self.due) = match *update {
            Update::Start | Update::Save(_) => (State::Running, self.hold, None),
            Update::Rest(_) => (State::Waiting, self.hold, None),
            Update::Admit { .. } | Update::Yield => (given_back, left, self.due),
            Update::Retry { due_in, .. }
            | Update::Settle { settlement: Settlement::Resume { due_in, .. }, .. } => {
                (State::Waiting, left, after(now, due_in))
            }
            Update::Release { due_in, .. } => (given_back, Hold::Free, after(now, due_in)),
            Update::Pass => (self.state, Hold::Free, None),
            Update::Fail(_) => (State::Failed, Hold::Free, None),
            Update::Doubt(_) => (State::InDoubt, Hold::Free, None),
            Update::Defer { due_in: None, .. } if was_held => (State::InDoubt, self.hold, None),
            Update::Defer { due_in, .. } => {
                (State::InDoubt, left, after(now, due_in.unwrap_or_default()))
            }
            // If it were only unreadable, a pool that is not idempotent would run it again.
            Update::Unreadable(_) if self.state == State::InDoubt => (self.state, Hold::Free, None),
            Update::Unreadable(_) => (State::Unreadable, Hold::Free, None),
            Update::Complete | Update::Settle { .. } | Update::Fence(_) | Update::Withdraw => {
                return;
            }
        };
        if let Some(saved) = update.checkpoint() {
            (self.checkpoint, self.is_restored) = (Some(saved.into()), false);
        }
        match update {
            Update::Release { .. } | Update::Pass => self.released_by.push(pool),
            Update::Retry { cause, .. } | Update::Fail(cause) | Update::Defer { cause, .. } => {
                self.cause = Some(cause.clone())
            }
            Update::Doubt(cause) | Update::Unreadable(cause) => {
                self.cause = Some(cause.clone());
                self.tried_by.push(pool);
            }
            Update::Settle { .. } => (self.cause, self.crashes) = (None, 0),
            _ => {}
        }
        if self.state == State::Waiting {
            self.tried_by.clear();
        }
        if self.state != State::InDoubt {
            (self.is_untold, self.is_restored) = (false, false);
        }
    }
}
