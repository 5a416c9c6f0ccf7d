//! The report as text for people.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt;

use super::{
    ItemReport, Participant, PoolReport, Problem, QueueReport, Reason, Report, Role, Stored,
};
use crate::value::text::prefix;
use crate::{Fate, Status};

/// How many items of one fate, and how many problems, the text lists. The data has them all.
const LISTED: usize = 20;

/// How many ledgers may come ahead of the items and the problems, in a summary that is cut.
const LEADING_POOLS: usize = 3;

/// The fates that need a person, and the others that are listed, each with the gravest first.
const URGENT: [Fate; 2] = [Fate::Unrecorded, Fate::InDoubt];
const ROUTINE: [Fate; 4] = [Fate::Failed, Fate::Abandoned, Fate::HandedBack, Fate::Persisted];

impl Report {
    /// The report as text of at most `limit` bytes, cut between lines.
    ///
    /// If it does not all fit, what needs a person comes first: the status, the ledgers of up to
    /// three of the gravest pools, the items that are unrecorded or in doubt, and the problems.
    #[must_use]
    pub fn summary(&self, limit: usize) -> String {
        const CUT: &str = "\n(cut short)";
        let whole = self.to_string();
        if whole.len() <= limit {
            return whole;
        }
        let whole = UrgentFirst(self).to_string();
        // One line with a long key must not crowd out all that follows it.
        let lines: Vec<_> =
            whole.lines().map(|line| abridged(line, (limit / 3).max(120))).collect();
        let whole = lines.join("\n");
        if whole.len() <= limit {
            return whole;
        }
        match prefix(&whole, limit.saturating_sub(CUT.len())).rsplit_once('\n') {
            Some((lines, _)) => [lines, CUT].concat(),
            None => prefix(&whole, limit).into(),
        }
    }

    fn write_status(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, exit_code, reason, elapsed, .. } = self;
        write!(f, "shutdown {status} (exit {exit_code}) in {elapsed:.1?}, after {reason}")
    }

    fn write_queues(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.queues.iter().try_for_each(|queue| write!(f, "\n  {queue}"))
    }

    fn write_urgent(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A crash explains the items, so then it is read first.
        if self.status == Status::Crashed {
            self.write_problems(f)?;
            self.write_items(f, &URGENT)
        } else {
            self.write_items(f, &URGENT)?;
            self.write_problems(f)
        }
    }

    fn write_routine(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_items(f, &ROUTINE)?;
        f.write_str("\n  phases:")?;
        self.phases.iter().try_for_each(|phase| write!(f, " {} {:.1?}", phase.phase, phase.elapsed))
    }

    fn write_items(&self, f: &mut fmt::Formatter<'_>, fates: &[Fate]) -> fmt::Result {
        for &fate in fates {
            for pool in &self.pools {
                let items = pool.items.iter().rev().filter(|item| item.fate == fate);
                let mut shown = 0;
                // The count ends the search, which could otherwise pass a million other items.
                for item in items.take(pool.ledger.count(fate).min(LISTED as u64) as usize) {
                    write!(f, "\n  {}: {item}", pool.name)?;
                    shown += 1;
                }
                match pool.ledger.count(fate).saturating_sub(shown) {
                    0 => {}
                    all if shown == 0 => write!(f, "\n  {}: {all} {fate}, not listed", pool.name)?,
                    more => write!(f, "\n  {}: {more} more {fate}", pool.name)?,
                }
            }
        }
        Ok(())
    }

    fn write_problems(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut problems: Vec<_> = self.problems.iter().collect();
        problems.sort_by_key(|problem| Reverse(problem.status));
        for problem in problems.iter().take(LISTED) {
            write!(f, "\n  {problem}")?;
        }
        match problems.len().saturating_sub(LISTED) {
            0 => Ok(()),
            more => write!(f, "\n  {more} more problems"),
        }
    }
}

/// `line` in at most `bytes`, less its middle, since its end says what happened.
fn abridged(line: &str, bytes: usize) -> String {
    if line.len() <= bytes {
        return line.into();
    }
    let half = (bytes - "...".len()) / 2;
    let end = (line.len() - half..).find_map(|start| line.get(start..)).unwrap_or_default();
    [prefix(line, half), "...", end].concat()
}

fn write_ledger(f: &mut fmt::Formatter<'_>, pool: &PoolReport) -> fmt::Result {
    write!(f, "\n  pool {}: {}", pool.name, pool.ledger)?;
    match pool.stored.filter(|&stored| stored != Stored::default()) {
        Some(stored) => write!(f, "; its store holds {stored}"),
        None => Ok(()),
    }
}

/// The ways in which a pool may need a person, with the gravest first.
fn needs(PoolReport { ledger, stored, .. }: &PoolReport) -> [bool; 4] {
    let stored = stored.unwrap_or_default();
    [
        ledger.unrecorded > 0,
        ledger.in_doubt > 0,
        stored.in_doubt > 0 || stored.unreadable > 0,
        ledger.failed > 0 || stored.failed > 0,
    ]
}

/// A report's lines, in the order for a text whose end will be cut off.
struct UrgentFirst<'a>(&'a Report);

impl fmt::Display for UrgentFirst<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(report) = self;
        let mut pools = Vec::from_iter(&report.pools);
        pools.sort_by_key(|pool| Reverse(needs(pool)));
        let needy = pools.iter().filter(|pool| needs(pool).contains(&true)).count();
        let (leading, rest) = pools.split_at(needy.clamp(1, LEADING_POOLS).min(pools.len()));

        report.write_status(f)?;
        leading.iter().try_for_each(|pool| write_ledger(f, pool))?;
        report.write_urgent(f)?;
        rest.iter().try_for_each(|pool| write_ledger(f, pool))?;
        report.write_queues(f)?;
        report.write_routine(f)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_status(f)?;
        self.pools.iter().try_for_each(|pool| write_ledger(f, pool))?;
        self.write_queues(f)?;
        self.write_urgent(f)?;
        self.write_routine(f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal(signal) => signal.fmt(f),
            Self::Requested(reason) => write!(f, "a request ({reason})"),
            Self::Finished => f.write_str("the end of the work"),
            Self::Crashed(name) => write!(f, "the failure of {name}"),
        }
    }
}

impl fmt::Display for ItemReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "item {:?} {}", self.key, self.fate)?;
        if self.suspended {
            f.write_str(" (suspended)")?;
        }
        if let Some(worker) = &self.worker {
            write!(f, " on {worker}")?;
        }
        if let Some(attempts) = self.attempts {
            write!(f, " after attempt {attempts}")?;
        }
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { waiting, failed, in_doubt, unreadable } = self;
        write!(
            f,
            "{waiting} waiting, {failed} failed, {in_doubt} in_doubt, {unreadable} unreadable"
        )
    }
}

impl fmt::Display for QueueReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, census } = self;
        write!(f, "queue {name}: {} sentinels sent, {} taken", census.sent(), census.taken())?;
        write!(f, ", {} surplus, {} consumers left", census.surplus(), census.live())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { role, name, key, cause, .. } = self.clone();
        write!(f, "{}: {cause}", Participant { role, name, key })
    }
}

impl fmt::Display for Participant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role, self.name)?;
        self.key.iter().try_for_each(|key| write!(f, " with item {key:?}"))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Owner => "owner",
            Self::Source => "source",
            Self::Task => "task",
            Self::Pool => "pool",
            Self::Worker => "worker",
            Self::Sink => "sink",
            Self::Hook => "hook",
            Self::Scope => "scope",
        })
    }
}
