//! The time limits of the attempts that are running. `absent.rs` stands in without std.

use alloc::vec::Vec;

use crate::pure::time::Deadline;

pub(super) const TIMED_OUT: &str = "its attempt ran out of time";
/// The most workers that are started in the place of ones whose threads are blocked.
pub(super) const MOST_REPLACED: usize = 64;

pub(super) struct Timeouts {
    /// By worker, as far as any has had one.
    pub(super) limits: Vec<Limit>,
    /// No attempt is given up before this.
    pub(super) next_check: Deadline,
    pub(super) overdue: usize,
    pub(super) hiring: Hiring,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Limit {
    Until(Deadline),
    /// Its items have been taken from it, and it has yet to return.
    Overdue,
}

pub(super) const NO_LIMIT: Limit = Limit::Until(Deadline::NEVER);

/// Whether workers are to be started in the place of those that are overdue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hiring {
    No,
    Due,
    UnderWay,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { limits: Vec::new(), next_check: Deadline::NEVER, overdue: 0, hiring: Hiring::No }
    }
}

impl Timeouts {
    #[inline]
    pub(super) fn next_check(&self) -> Deadline {
        self.next_check
    }

    pub(super) fn limit(&self, worker: usize) -> Limit {
        self.limits.get(worker).copied().unwrap_or(NO_LIMIT)
    }

    pub(super) fn is_overdue(&self, worker: usize) -> bool {
        self.limit(worker) == Limit::Overdue
    }

    pub(super) fn overdue(&self) -> usize {
        self.overdue
    }

    pub(super) fn replaced(&self) -> usize {
        self.overdue.min(MOST_REPLACED)
    }

    pub(super) fn is_hiring(&self) -> bool {
        self.hiring != Hiring::No
    }
}
