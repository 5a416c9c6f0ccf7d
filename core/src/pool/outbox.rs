//! The tickets that await an answer from a sink or a store, by id.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;

use super::item::{Life, Ticket};
use crate::value::text::Text;

/// The id of something whose answer nobody needs.
pub(super) const UNAWAITED: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Outbox {
    /// Each with its last failure, if it is to be tried again.
    tickets: BTreeMap<u64, (Ticket, Option<Box<Text>>)>,
    next_id: u64,
    /// By the life of the ticket.
    counts: [usize; Life::Away as usize],
    failing: usize,
}

impl Outbox {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.tickets.len()
    }

    #[inline]
    pub(super) fn count(&self, life: Life) -> usize {
        self.counts[life as usize]
    }

    /// How many have failed, and are to be tried again.
    pub(super) fn failing(&self) -> usize {
        self.failing
    }

    /// An id that nothing else has.
    pub(super) fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    pub(super) fn add(&mut self, ticket: Ticket) -> u64 {
        let id = self.new_id();
        self.keep(id, ticket);
        id
    }

    pub(super) fn keep(&mut self, id: u64, ticket: Ticket) {
        self.counts[ticket.life as usize] += 1;
        self.tickets.insert(id, (ticket, None));
    }

    /// The ticket with this `id` and its last failure, unless it has been answered or given up.
    pub(super) fn take(&mut self, id: u64) -> Option<(Ticket, Option<Text>)> {
        let (ticket, failure) = self.tickets.remove(&id)?;
        self.counts[ticket.life as usize] -= 1;
        self.failing -= usize::from(failure.is_some());
        Some((ticket, failure.map(|cause| *cause)))
    }

    pub(super) fn take_oldest(&mut self) -> Option<(Ticket, Option<Text>)> {
        self.take(*self.tickets.first_key_value()?.0)
    }

    /// Notes that `id` has failed, and is to be tried again.
    pub(super) fn note_failure(&mut self, id: u64, cause: &Text) {
        if let Some((_, failure)) = self.tickets.get_mut(&id) {
            self.failing += usize::from(failure.replace(Box::new(cause.clone())).is_none());
        }
    }

    /// Moves every ticket to an outbox of its own, where no answer will find it.
    pub(super) fn take_all(&mut self) -> Self {
        core::mem::replace(self, Self { next_id: self.next_id, ..Self::default() })
    }
}
