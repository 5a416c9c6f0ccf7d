//! Timeouts need std. Without it no attempt has one, and firmware has none of their code or fields.

use crate::pure::time::Deadline;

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
