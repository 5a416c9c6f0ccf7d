//! What a pool keeps in order to settle doubts and to ask after keys. `absent.rs` stands in without JSON.

pub(super) mod inquiries;
pub(super) mod lookups;

use alloc::vec::Vec;

use self::inquiries::Inquiries;
pub(super) use self::inquiries::Question;
use self::lookups::Lookups;
use crate::pure::time::{Deadline, Instant};
pub(super) use crate::store::steps::remedies::Remedies;
use crate::value::key::Key;

pub(super) struct Doubts<T> {
    pub(super) inquiries: Inquiries<T>,
    pub(super) lookups: Lookups,
}

impl<T> Doubts<T> {
    pub(super) fn new() -> Self {
        Self { inquiries: Inquiries::default(), lookups: Lookups::default() }
    }

    pub(super) fn is_inquiring(&self) -> bool {
        !self.inquiries.open.is_empty()
    }

    /// How many of the ledger's items wait for a finding.
    pub(super) fn accepted(&self) -> usize {
        self.inquiries.open.values().filter(|inquiry| inquiry.is_accepted).count()
    }

    pub(super) fn next_check(&self) -> Deadline {
        self.inquiries.next_check
    }

    pub(super) fn lookups_due(&self) -> Option<Instant> {
        self.lookups.next_due
    }

    pub(super) fn keys_to_ask(&mut self, now: Instant) -> Vec<Key> {
        self.lookups.ask(now)
    }
}
