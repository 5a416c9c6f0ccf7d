//! Taking in the items that a store offers, or tells of.

use alloc::vec::Vec;
use core::time::Duration;

use super::state::Engine;
use crate::job::Lent;
use crate::pool::item::{Details, Entry, Row, Ticket, Trace};
use crate::pure::ledger::Fate;
use crate::pure::pool::portion::CRASHES_OF_A_SUSPECT;
use crate::pure::time::Instant;
use crate::store::contract::{MOST_CRASHES, Offered, Update};
use crate::store::session::Era;
use crate::sync::LeanArc;
use crate::value::text::Text;

pub(super) const RELEASE: Update = Update::Release { due_in: Duration::ZERO, checkpoint: None };

/// What the reader made of an offered item.
pub(crate) enum Reading<T> {
    Fit(T),
    Unreadable(Text),
    /// It was enqueued with a key or a lane that the pool's functions do not give it.
    Mislabelled(T, Text),
}

impl<T> Engine<T> {
    /// Takes in the items that the store offered, each in its term, now that they are read.
    pub(crate) fn handle_offers(&mut self, offers: Vec<(Offered<Reading<T>>, Option<u64>)>) {
        let now = self.control.now();
        self.store().unread -= offers.len();
        for (offered, term) in offers {
            let mut payload = None;
            let offered = offered.map(|read| payload = Some(read));
            match (payload, term) {
                (Some(payload), Some(term)) => self.receive(payload, offered, term, now),
                (payload, _) => self.hear_of_doubt(payload, offered),
            }
        }
        self.end_store_step(now);
    }

    /// Makes it known that an item has fallen in doubt, since the process that ran it has gone.
    fn hear_of_doubt(&mut self, payload: Option<Reading<T>>, offered: Offered<()>) {
        let item = match payload {
            Some(Reading::Fit(item) | Reading::Mislabelled(item, _)) => Some(item),
            _ => None,
        };
        let (cause, needs_person) = self.foresee(&offered);
        let details = Details { retries: offered.retries, ..Details::default() };
        let ticket = self.issue_ticket(Some(offered.key), Some(details.into()));
        self.accounts.doubts += 1;
        let needs_person = needs_person || item.is_none();
        self.announce(&ticket, Lent::new(item, None), cause, needs_person);
    }

    /// Whether an item in doubt that has been through so many `crashes` may simply run again.
    pub(super) fn may_replay(&self, crashes: u32) -> bool {
        self.settings.idempotent && crashes < MOST_CRASHES
    }

    /// Tells the log and the sink of a doubt that is not its item's fate in this ledger.
    pub(super) fn announce(
        &mut self,
        ticket: &Ticket,
        lent: LeanArc<Lent<T>>,
        cause: Text,
        needs_person: bool,
    ) {
        self.tell_sink(ticket, Some(lent), (Fate::InDoubt, &cause), needs_person);
        self.accounts.note_doubt(ticket.key.clone(), cause, needs_person);
    }

    fn receive(&mut self, payload: Reading<T>, mut offered: Offered<()>, term: u64, now: Instant) {
        self.drop_inquiries_about(offered.id);
        let is_too_late = self.has_given_up_on(&offered);
        let Offered { id, retries, crashes, .. } = offered;
        let details = Details {
            lane: offered.lane.take(),
            retries,
            checkpoint: offered.checkpoint.take(),
            row: Some(Row { id, term, is_stored: true }),
            is_suspect: crashes >= CRASHES_OF_A_SUSPECT,
            trace: self.control.settings.traces_items().then(|| Trace::since(now).into()),
            ..Details::default()
        };
        let mut ticket = self.issue_ticket(Some(offered.key.clone()), Some(details.into()));
        let is_held = term == self.store().term;
        match payload {
            Reading::Unreadable(cause) => self.set_aside(ticket, cause),
            Reading::Fit(item) | Reading::Mislabelled(item, _) if is_too_late || !is_held => {
                // Other replicas should not have to wait for this one to close.
                if is_held && self.has_shared_store() && self.era() != Era::Sealed {
                    let update = if offered.needs_lane { Update::Yield } else { RELEASE };
                    self.tell_store(&ticket, update);
                }
                self.store().discard(item);
            }
            Reading::Mislabelled(item, cause) => self.fail_unstarted(Entry { item, ticket }, cause),
            Reading::Fit(item) if offered.needs_lane => {
                self.accept_offered(&mut ticket, &offered);
                self.yield_to_store(Entry { item, ticket });
            }
            Reading::Fit(item) => {
                if let Some(mut entry) = self.examine(Entry { item, ticket }, &offered) {
                    self.accept_offered(&mut entry.ticket, &offered);
                    self.enqueue(entry);
                }
            }
        }
    }

    pub(super) fn set_aside(&mut self, ticket: Ticket, cause: Text) {
        self.tell_store(&ticket, Update::Unreadable(cause));
        self.note(Some(ticket.key), "has an item that no longer deserializes, which is set aside");
    }

    /// Whether an offered item can no longer start, or has been reported as persisted.
    fn has_given_up_on<P>(&mut self, offered: &Offered<P>) -> bool {
        let may_be_counted = self.accounts.left_in_store > 0 && offered.retries == 0;
        let is_awaited = may_be_counted || self.store().away.contains_key(&offered.id);
        !self.stage.may_start()
            || (self.has_begun_to_stop() && offered.was_left_here && !is_awaited)
    }

    /// Enters an offered item in the ledger, unless it is one that this pool left in the store.
    pub(super) fn accept_offered(&mut self, ticket: &mut Ticket, offered: &Offered<()>) {
        if let Some(mut earlier) = self.store().away.remove(&offered.id) {
            let (details, kept) = (ticket.details_mut(), earlier.details_mut());
            (details.receipt, details.trace) = (kept.receipt.take(), kept.trace.take());
            // It keeps its new number, so that a job from an earlier attempt cannot speak for it.
            self.traces.renumber(ticket, earlier.number);
        } else if offered.was_left_here && self.accounts.left_in_store > 0 {
            self.accounts.left_in_store -= 1;
            self.traces.begin(ticket);
        } else {
            self.accept(ticket);
        }
    }
}
