//! What the `json` feature adds to the engine: [`steps`], [`settling`] an item in doubt, and asking
//! after [`keys`]. `absent.rs` stands in without it, and so lists each place where it meets the rest.

mod keys;
mod settling;
mod steps;

use super::state::Engine;
use crate::store::contract::{Answer, Update};
use crate::store::outgoing::Outgoing;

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
