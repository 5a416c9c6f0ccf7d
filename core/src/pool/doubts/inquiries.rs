//! The items that the pool holds in order to find out what became of an effect.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::job::Lent;
use crate::pool::item::Ticket;
use crate::pure::time::Deadline;
use crate::step::Doubt;
use crate::store::steps::record::Record;
use crate::store::steps::remedies::{Finding, Moment};
use crate::sync::LeanArc;
use crate::value::text::Text;

/// A lookup that takes longer is taken to have said "ask later".
pub(crate) const LONGEST_LOOKUP: Duration = Duration::from_secs(60);
/// How many lookups may be under way. On threads each is one, and one that hangs still counts.
pub(crate) const MOST_LOOKUPS: usize = 64;

/// What a reconciler said, with its value as JSON.
pub(crate) type Lookup = Result<Finding<String>, Text>;

/// A lookup that the reader is to start.
pub(crate) struct Question<T> {
    /// That of its inquiry.
    pub(crate) id: u64,
    pub(crate) step: String,
    pub(crate) doubt: Doubt<T>,
}

pub(crate) struct Inquiry<T> {
    pub(crate) ticket: Ticket,
    pub(crate) record: Record,
    pub(crate) lent: LeanArc<Lent<T>>,
    /// Why the store has it in doubt, if it does.
    pub(crate) doubt: Option<Text>,
    /// Whether the ledger has it. One that another run left enters only once it is settled.
    pub(crate) is_accepted: bool,
    /// The worker that is still running its attempt, past the timeout.
    pub(crate) overdue: Option<usize>,
    /// When its lookup began, if one is under way.
    pub(crate) asked_at: Option<Moment>,
    /// When that is given up, or else the next begins.
    pub(crate) until: Deadline,
}

impl<T> Inquiry<T> {
    pub(crate) fn new(
        (ticket, record, lent): (Ticket, Record, LeanArc<Lent<T>>),
        doubt: Option<Text>,
        is_accepted: bool,
    ) -> Self {
        Self {
            ticket,
            record,
            lent,
            doubt,
            is_accepted,
            overdue: None,
            asked_at: None,
            until: Deadline::NEVER,
        }
    }
}

pub(crate) struct Inquiries<T> {
    /// By an id that changes with each lookup, so that a late answer finds nothing.
    pub(crate) open: BTreeMap<u64, Inquiry<T>>,
    pub(crate) lookups: usize,
    /// No inquiry's time is up before this.
    pub(crate) next_check: Deadline,
}

impl<T> Default for Inquiries<T> {
    fn default() -> Self {
        Self { open: BTreeMap::new(), lookups: 0, next_check: Deadline::NEVER }
    }
}

impl<T> Inquiries<T> {
    pub(crate) fn insert(&mut self, id: u64, inquiry: Inquiry<T>) {
        self.next_check = self.next_check.min(inquiry.until);
        self.open.insert(id, inquiry);
    }

    /// Takes out those that pass `test`.
    pub(crate) fn take(&mut self, test: impl Fn(&Inquiry<T>) -> bool) -> Vec<Inquiry<T>> {
        let ids: Vec<_> = self.open.iter().filter(|(_, it)| test(it)).map(|(&id, _)| id).collect();
        let taken = ids.iter().filter_map(|id| self.open.remove(id)).collect();
        self.next_check = self.open.values().map(|it| it.until).min().unwrap_or(Deadline::NEVER);
        taken
    }
}
