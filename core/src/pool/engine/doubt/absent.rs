//! Without the `json` feature no item has steps, no doubt is settled and no key is asked after.

use alloc::vec::Vec;

use super::checkpoints::saving;
use super::state::Engine;
use crate::pool::item::{Entry, Ticket};
use crate::pool::workers::Place;
use crate::pure::pool::attempt::Ending;
use crate::pure::time::Instant;
use crate::store::contract::{Answer, Found, ItemId, Offered, Update};
use crate::store::outgoing::Outgoing;
use crate::value::text::Text;

#[rustfmt::skip]
impl<T> Engine<T> {
    pub(crate) fn start_steps(&mut self, _: Place) -> Option<Update> { None }
    pub(crate) fn save_with_steps(&mut self, _: Place, progress: Vec<u8>, suspends: bool) -> Result<Update, &'static str> {
        Ok(saving(progress, suspends))
    }
    pub(crate) fn conclude_steps(&mut self, _: Place, ticket: Ticket, ending: Ending, cause: Text) -> Option<(Ticket, Ending, Text)> {
        Some((ticket, ending, cause))
    }
    pub(crate) fn examine(&mut self, entry: Entry<T>, _: &Offered<()>) -> Option<Entry<T>> { Some(entry) }
    #[cfg(feature = "std")]
    pub(crate) fn foresee(&self, offered: &Offered<()>) -> (Text, bool) {
        (offered.doubt.clone().unwrap_or("".into()), !self.may_replay(offered.crashes))
    }
    pub(crate) fn answer_query(&mut self, _: &Outgoing<T>, _: Answer) {}
    pub(crate) fn lose_inquiry(&mut self, _: &Outgoing<T>) {}
    pub(crate) fn drop_inquiries_about(&mut self, _: ItemId) {}
    pub(crate) fn time_inquiries(&mut self, _: Instant) {}
    pub(crate) fn end_inquiries(&mut self) {}
    pub(crate) fn note_return(&mut self, _: usize) {}
    pub(crate) fn follow(&mut self, _: &mut Ticket) {}
    pub(crate) fn handle_found(&mut self, _: Result<Vec<Found>, &Text>, _: Instant) {}
    pub(crate) fn end_lookups(&mut self) {}
}
