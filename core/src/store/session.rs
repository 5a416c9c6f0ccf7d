//! What a pool asks of its store next. [`appetite`] decides how many items it asks for, and
//! [`failures`] what follows a request that fails.
//!
//! ```text
//! Idle -> Asking -> Idle -> Closing -> Closed
//!          |  ^               ^
//!          v  |               |
//!        Unanswered ----------+
//! ```
//!
//! 1. One request is under way at a time. One that may have been applied is sent again unchanged,
//!    until it is answered or the pool is sealed.
//! 2. Queued writes go in order, so a worker's finish is stored no later than its next start.
//! 3. After a large request, the senders and workers that it let go have a moment to write again.
//!    Otherwise they would split into groups that take turns, each with a commit of its own.
//! 4. If workers are idle for want of their lanes' next items, the completions go ahead alone, and
//!    the starts wait for those that follow. A journal syncs only the second, so a turn costs one sync.

mod appetite;
mod failures;
#[cfg(test)]
mod tests;

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::contract::{ItemId, Opening, Update};
use super::outgoing::Outgoing;
use crate::pure::pool::respite::Respite;
use crate::pure::time::{Deadline, Instant};
use crate::value::key::Key;

/// The most writes or items in one request, which bounds what one deadline leaves unrecorded.
const MOST: usize = 16_384;
/// Short, since a stop may have less than a second left.
const LONGEST_RESPITE: Duration = Duration::from_millis(250);
/// How many rejections in a row a closed pool waits out, which is about a second's worth.
const PATIENCE: u32 = 8;
/// A shared store that keeps a write waiting for this long is named in the log.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(5);
/// A request of fewer writes shows no load, and the next follows at once.
const CROWD: usize = 2;
const LONGEST_GATHERING: Duration = Duration::from_millis(1);
const AT_ONCE: Deadline = Deadline::at(Instant::ZERO);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Era {
    #[default]
    Running,
    /// The pool is closed, and finishes its work with no deadline.
    Closing,
    Stopping,
    Sealed,
}

/// The pool, as its store's session needs to know it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    pub(crate) era: Era,
    pub(crate) capacity: usize,
    /// Places in the queue for the store's items. It is zero if the pool takes none for now.
    pub(crate) free: usize,
    /// Items that will start next, without counting those `behind`.
    pub(crate) ready: usize,
    /// How many of those are offers that have yet to reach the queue.
    pub(crate) unread: usize,
    /// Items that only this pool can run, and that the store's go ahead of.
    pub(crate) behind: usize,
    /// Whether items that it has accepted wait in the store.
    pub(crate) has_away: bool,
    pub(crate) in_flight: usize,
    /// How many items the workers can run at once.
    pub(crate) at_once: usize,
    /// Whether items are so quick that holding some in advance keeps none from another replica.
    pub(crate) items_are_quick: bool,
    /// When the store is next to be asked after a key.
    pub(crate) lookups_due: Option<Instant>,
}

/// A request, but for its writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ask {
    pub(crate) sequence: u64,
    pub(crate) wanted: usize,
    pub(crate) is_closing: bool,
    /// Whether it is the regular poll, which is when a pool asks after the items that it watches.
    pub(crate) is_poll: bool,
    pub(crate) watched: Vec<ItemId>,
    pub(crate) asked: Vec<Key>,
}

/// What the store's task does next.
pub(crate) enum Call<T> {
    Ask(Ask, Vec<Outgoing<T>>),
    AskAgain,
    Close,
    /// Until this deadline, or until the session [has news](Session::has_news).
    Wait(Deadline),
}

/// Where a request's writes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Queued,
    /// Only the completions among the queued writes.
    Completions,
    SetAside,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Plan {
    Ask(Source),
    AskAgain,
    Close,
    Wait(Deadline),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Line {
    Idle,
    Asking { since: Instant },
    Unanswered { since: Instant },
    Closing { since: Instant },
    Closed,
}

pub(crate) struct Session<T> {
    lease: Option<Duration>,
    line: Line,
    sequence: u64,
    /// The last request's source, and its number of writes.
    last: (Source, usize),
    /// When the task was last told to wait, and until when.
    told: (Instant, Deadline),

    poll: Duration,
    poll_at: Deadline,
    /// When the store has its next item to offer, as it last said.
    ready_at: Deadline,
    is_notified: bool,
    /// Whether the answer to the request under way is too old to say that there is no backlog.
    is_outdated: bool,
    /// Whether an item that was behind has started since the store was last asked for any.
    is_overtaken: bool,

    queued: VecDeque<Outgoing<T>>,
    /// How many of the queued writes, from the first, have been rejected before.
    owed: usize,
    set_aside: VecDeque<Outgoing<T>>,
    /// How many of those go in one request.
    part: usize,
    respite: Respite,
    skips_respite: bool,
    rejections: u32,
    /// How many writes the next request waits for, and until when.
    gathering: (usize, Deadline),
    /// How many writes have been queued in all.
    total: u64,
    /// When to see whether the first so many writes have all been answered.
    lag_check: (Deadline, u64),
    /// How long the last full commit took. Half of that is the most that gathering is worth.
    commit_time: Duration,
}

impl<T> Session<T> {
    pub(crate) fn new(opening: &Opening, now: Instant) -> Self {
        let poll = opening.poll.unwrap_or(Duration::MAX);
        Self {
            lease: opening.lease,
            line: Line::Idle,
            sequence: 0,
            last: (Source::Queued, 0),
            told: (now, Deadline::NEVER),
            poll,
            poll_at: Deadline::after(now, poll),
            ready_at: if opening.has_backlog { AT_ONCE } else { Deadline::NEVER },
            is_notified: false,
            is_outdated: false,
            is_overtaken: false,
            queued: VecDeque::new(),
            owed: 0,
            set_aside: VecDeque::new(),
            part: MOST,
            respite: Respite::up_to(LONGEST_RESPITE),
            skips_respite: false,
            rejections: 0,
            gathering: (0, Deadline::NEVER),
            total: 0,
            lag_check: (Deadline::NEVER, 0),
            commit_time: Duration::ZERO,
        }
    }

    pub(crate) fn queue(&mut self, write: Outgoing<T>) -> &mut Outgoing<T> {
        self.total += 1;
        self.queued.push_back(write);
        self.queued.back_mut().expect("it was just queued")
    }

    /// A suspension has added this item, which another replica may complete at once. A write that
    /// was drafted meanwhile must not add it again.
    pub(crate) fn confirm_added(&mut self, id: ItemId) {
        let later = self.queued.iter_mut().filter(|write| write.id == id);
        later.for_each(|write| write.is_new = false);
    }

    pub(crate) fn next_call(&mut self, now: Instant, demand: Demand) -> Call<T> {
        match self.plan(now, demand) {
            Plan::Ask(source) => self.compose(source, now, demand),
            Plan::AskAgain => {
                self.line = Line::Asking { since: self.waiting_since().unwrap_or(now) };
                Call::AskAgain
            }
            Plan::Close => {
                self.line = Line::Closing { since: now };
                Call::Close
            }
            Plan::Wait(deadline) => {
                self.told = (now, deadline);
                Call::Wait(deadline)
            }
        }
    }

    /// Whether the task that was told to wait would now be told something else.
    pub(crate) fn has_news(&self, demand: Demand) -> bool {
        self.plan(self.told.0, demand) != Plan::Wait(self.told.1)
    }

    fn plan(&self, now: Instant, demand: Demand) -> Plan {
        match self.line {
            Line::Idle => self.plan_when_idle(now, demand),
            Line::Unanswered { .. } if demand.era == Era::Sealed => Plan::Close,
            Line::Unanswered { .. } => match self.respite.end(Duration::ZERO) {
                end if end.has_passed(now) => Plan::AskAgain,
                end => Plan::Wait(end),
            },
            Line::Asking { .. } | Line::Closing { .. } | Line::Closed => {
                Plan::Wait(Deadline::NEVER)
            }
        }
    }

    fn plan_when_idle(&self, now: Instant, demand: Demand) -> Plan {
        let (era, (expected, until)) = (demand.era, self.gathering);
        if era < Era::Stopping && self.queued.len() < expected && !until.has_passed(now) {
            return Plan::Wait(until);
        }
        let retry_at = self.retry_at(era);
        let retries = retry_at.has_passed(now);
        let has_queued = self.queued.len() > self.owed || (retries && self.owed > 0);
        let has_set_aside = retries && !self.set_aside.is_empty();
        // They take turns, so that neither is starved.
        if has_set_aside && !(has_queued && self.last.0 == Source::SetAside) {
            return Plan::Ask(Source::SetAside);
        } else if has_queued {
            return Plan::Ask(if self.lanes_wait(demand) {
                Source::Completions
            } else {
                Source::Queued
            });
        } else if era == Era::Sealed {
            return Plan::Close;
        }
        let poll_at = Some(self.poll_at).filter(|_| era < Era::Stopping || self.is_shared());
        let lookups_at = demand.lookups_due.map_or(Deadline::NEVER, Deadline::at);
        match poll_at.unwrap_or(Deadline::NEVER).min(self.read_at(demand)).min(lookups_at) {
            ask_at if ask_at.has_passed(now) => Plan::Ask(Source::Nothing),
            ask_at => Plan::Wait(ask_at.min(retry_at)),
        }
    }

    fn compose(&mut self, source: Source, now: Instant, demand: Demand) -> Call<T> {
        let (mut writes, mut wanted): (Vec<_>, _) = match source {
            Source::SetAside => {
                (self.set_aside.drain(..self.set_aside.len().min(self.part)).collect(), 0)
            }
            Source::Queued => {
                self.owed = self.owed.saturating_sub(MOST);
                (self.queued.drain(..self.queued.len().min(MOST)).collect(), self.room(demand))
            }
            Source::Completions => {
                let (starts, rest) =
                    self.queued.drain(..).partition::<Vec<_>, _>(|it| it.update == Update::Start);
                self.queued.extend(starts);
                (rest, self.room(demand))
            }
            Source::Nothing => (Vec::new(), self.room(demand)),
        };
        // A new item stays in the pool if that has room for it, unless older ones are ready in the store.
        let may_keep = !self.ready_at.has_passed(now)
            && if self.is_shared() { !self.is_notified } else { demand.unread == 0 };
        for write in &mut writes {
            if let Update::Admit { keep } = &mut write.update {
                *keep |= may_keep && wanted > 0;
                wanted -= usize::from(may_keep && wanted > 0);
            }
        }
        let is_poll = self.poll_at.has_passed(now);
        if is_poll {
            self.poll_at = Deadline::after(now, self.poll);
        }
        if self.is_shared() && !writes.is_empty() && self.lag_check.0 == Deadline::NEVER {
            self.lag_check = (Deadline::after(now, LONG_WAIT), self.total);
        }
        self.is_overtaken &= wanted == 0;
        (self.is_notified, self.is_outdated) = (false, false);
        self.gathering = (0, Deadline::NEVER);
        self.sequence += 1;
        (self.line, self.last) = (Line::Asking { since: now }, (source, writes.len()));
        let (sequence, is_closing) = (self.sequence, demand.era == Era::Closing);
        Call::Ask(Ask { sequence, wanted, is_closing, is_poll, ..Ask::default() }, writes)
    }

    /// Takes back the last writes of the request, which the store left out. They go next.
    pub(crate) fn put_back(&mut self, writes: Vec<Outgoing<T>>) {
        self.last.1 -= writes.len();
        let is_set_aside = self.last.0 == Source::SetAside;
        let from = if is_set_aside { &mut self.set_aside } else { &mut self.queued };
        writes.into_iter().rev().for_each(|write| from.push_front(write));
    }

    /// The request was applied. `is_whole` is false if writes were left out of it, as too slow.
    pub(crate) fn answered(
        &mut self,
        (offered, ready_in): (usize, Option<Duration>),
        is_whole: bool,
        now: Instant,
    ) {
        let (source, writes) = self.last;
        let expected = if source == Source::Completions {
            offered.min(writes)
        } else {
            self.commit_time = now.saturating_since(self.waiting_since().unwrap_or(now));
            if writes >= CROWD { writes } else { 0 }
        };
        if expected > 0 {
            let wait = (self.commit_time / 2).min(LONGEST_GATHERING);
            self.gathering = (self.queued.len() + expected, Deadline::after(now, wait));
        }
        self.line = Line::Idle;
        self.ready_at = match ready_in {
            _ if self.is_outdated => AT_ONCE,
            Some(Duration::ZERO) => AT_ONCE,
            Some(wait) => Deadline::after(now, wait),
            None => Deadline::NEVER,
        };
        if source == Source::SetAside {
            (self.part, self.skips_respite) = ((self.part * 2).min(MOST), true);
        }
        if is_whole && self.owed + self.set_aside.len() == 0 {
            (self.part, self.rejections) = (MOST, 0);
            self.respite.reset();
        }
    }

    /// Gives back the writes that will never be made.
    pub(crate) fn close(&mut self) -> Vec<Outgoing<T>> {
        (self.line, self.owed, self.ready_at) = (Line::Closed, 0, Deadline::NEVER);
        mem::take(&mut self.queued).into_iter().chain(mem::take(&mut self.set_aside)).collect()
    }

    /// Since when the store has owed an answer.
    pub(crate) fn waiting_since(&self) -> Option<Instant> {
        match self.line {
            Line::Asking { since } | Line::Unanswered { since } | Line::Closing { since } => {
                Some(since)
            }
            Line::Idle | Line::Closed => None,
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.lease.is_some()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.line == Line::Closed
    }
}
