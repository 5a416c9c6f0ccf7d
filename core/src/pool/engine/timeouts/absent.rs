//! Timeouts need std. Without it no attempt has one, and firmware has none of their code or fields.

use super::state::Engine;
use crate::pure::time::{Deadline, Instant};

#[derive(Default)]
pub(super) struct Timeouts {}

impl Timeouts {
    pub(super) fn next_check(&self) -> Deadline {
        Deadline::NEVER
    }

    pub(super) fn is_overdue(&self, _: usize) -> bool {
        false
    }

    pub(super) fn overdue(&self) -> usize {
        0
    }

    pub(super) fn replaced(&self) -> usize {
        0
    }

    pub(super) fn is_hiring(&self) -> bool {
        false
    }
}

impl<T> Engine<T> {
    pub(super) fn give_up_on_overdue(&mut self, _: Instant) {}
}
