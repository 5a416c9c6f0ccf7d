//! Giving a handler several jobs at once.

use alloc::vec::Vec;

use super::worker::{Taken, Unit};
use super::workers::{Slot, Spent};
use crate::job::Job;
use crate::sync::unwind::discard;
use crate::value::outcome::sealed::Verdicts;
use crate::value::verdict::Verdict;

impl<T> Taken<T> for Vec<Job<T>> {
    const MOST: usize = usize::MAX;

    fn from_slots(slots: &mut [Slot<T>]) -> Option<(Self, usize)> {
        let mut jobs = Vec::with_capacity(slots.len());
        for slot in 0..slots.len() {
            // A start that the store did not confirm leaves a gap.
            if let Some(job) = slots[slot].begin_running() {
                if jobs.len() < slot {
                    slots.swap(jobs.len(), slot);
                }
                jobs.push(job);
            }
        }
        let count = jobs.len();
        (count > 0).then_some((jobs, count))
    }
}

impl<T> Unit<T> for Vec<Job<T>> {
    type Verdicts = Verdicts;
    type Spent = Vec<Spent<T>>;

    fn finish(
        count: usize,
        verdicts: Verdicts,
        mut finish: impl FnMut(usize, Result<(), Verdict>) -> Spent<T>,
    ) -> Self::Spent {
        let whole = match verdicts {
            Verdicts::Each(each) if each.len() == count => {
                return each.into_iter().enumerate().map(|(slot, it)| finish(slot, it)).collect();
            }
            Verdicts::Each(each) => Err(Verdict::in_doubt(format_args!(
                "its handler gave {} outcomes for a batch of {count}",
                each.len()
            ))),
            Verdicts::Whole(whole) => whole,
        };
        let verdict = || whole.as_ref().copied().map_err(Verdict::duplicate);
        (0..count).map(|slot| finish(slot, verdict())).collect()
    }

    fn discard(spent: Self::Spent) {
        // One by one, since a second panic while the first unwinds would abort.
        spent.into_iter().for_each(discard);
    }
}
