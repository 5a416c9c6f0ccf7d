//! What an operator may decide of an item.

use super::{Hold, Row};
use crate::store::admin::{Decision, Resolution};
use crate::store::contract::{STEPS_MARK, State};

impl Row {
    /// Whether an operator may resolve it in this way.
    pub fn can_be_resolved(&self, decision: &Decision) -> bool {
        let (resolution, checkpoint) = (decision.resolution, self.checkpoint.as_ref());
        let is_fit = match resolution {
            Resolution::Done | Resolution::Discard => true,
            Resolution::Retry => self.has_payload,
            // With no answer to append, the pool would find the step still in doubt.
            Resolution::Happened if decision.addendum().is_empty() => false,
            Resolution::Happened => {
                self.has_payload && checkpoint.is_some_and(|it| it.starts_with(STEPS_MARK))
            }
            Resolution::Withdraw => checkpoint.is_none(),
        };
        is_fit && resolution.is_for(self.state)
    }

    /// Gives the row to store in its place, or `None` if it is removed.
    ///
    /// A pool that holds it and has not started it still holds it after a retry.
    pub fn resolve(self, decision: &Decision) -> Option<Self> {
        let hold = if self.is_held() { self.hold } else { Hold::Free };
        let Self { state, has_payload, lane, is_labelled, is_restored, mut checkpoint, .. } = self;
        if let Some(steps) =
            checkpoint.as_mut().filter(|it| state == State::InDoubt && it.starts_with(STEPS_MARK))
        {
            steps.extend(decision.addendum());
            // Its later steps may have happened too.
            steps.extend(if is_restored { &b"\"restored\""[..] } else { &[] });
        }
        decision.resolution.runs_again().then(|| Self {
            has_payload,
            lane,
            is_labelled,
            checkpoint,
            ..Self::new(hold)
        })
    }
}
