//! What the `json` feature adds to the engine: [`steps`], [`settling`] an item in doubt, and asking
//! after [`keys`]. `absent.rs` stands in without it, and so lists each place where it meets the rest.

mod inquiries;
mod keys;
mod lookups;
mod settling;
mod steps;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use self::inquiries::Inquiries;
pub(crate) use self::inquiries::{LONGEST_LOOKUP, Lookup, Question};
use self::lookups::Lookups;
pub(crate) use self::lookups::{Heard, Listener};
use super::state::Engine;
use crate::pure::time::{Deadline, Instant};
use crate::store::contract::{Answer, Update};
use crate::store::outgoing::Outgoing;
use crate::store::steps::attempt::Steps;
pub(crate) use crate::store::steps::remedies::Remedies;
use crate::value::key::Key;
use crate::value::text::Text;

/// An item's share of that.
#[derive(Default)]
pub(crate) struct StepDetails {
    machine: Option<Box<Steps>>,
    /// When the start of its last step was sent to the store.
    asked_at: Instant,
    /// What its handler kept, as JSON.
    value: Option<String>,
    /// Why it is in doubt, while it is away and the pool means to settle that.
    doubt: Option<Text>,
}

impl StepDetails {
    pub(crate) fn value(&self) -> Option<String> {
        self.value.clone()
    }

    pub(crate) fn doubt(&self) -> Option<Text> {
        self.doubt.clone()
    }
}

/// The pool's share.
pub(crate) struct Doubts<T> {
    inquiries: Inquiries<T>,
    lookups: Lookups,
}

impl<T> Doubts<T> {
    pub(crate) fn new() -> Self {
        Self { inquiries: Inquiries::default(), lookups: Lookups::default() }
    }

    pub(crate) fn is_inquiring(&self) -> bool {
        !self.inquiries.open.is_empty()
    }

    /// How many of the ledger's items wait for a finding.
    pub(crate) fn accepted(&self) -> usize {
        self.inquiries.open.values().filter(|inquiry| inquiry.is_accepted).count()
    }

    pub(crate) fn next_check(&self) -> Deadline {
        self.inquiries.next_check
    }

    pub(crate) fn lookups_due(&self) -> Option<Instant> {
        self.lookups.next_due
    }

    pub(crate) fn keys_to_ask(&mut self, now: Instant) -> Vec<Key> {
        self.lookups.ask(now)
    }
}

impl<T> Engine<T> {
    pub(crate) fn answer_query(&mut self, write: &Outgoing<T>, answer: Answer) {
        match write.update {
            Update::Withdraw => self.answer_withdrawal(write, answer),
            _ => self.answer_fence(write.serial, answer),
        }
    }

    /// Whether it has stopped waiting for what the store may yet bring.
    fn is_ending(&self) -> bool {
        self.has_begun_to_stop() || !self.stage.may_start()
    }
}
