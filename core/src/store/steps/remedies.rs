//! What a pool has said of its steps, and so what it can do about one in doubt.

use alloc::vec::Vec;
use core::time::Duration;

use super::record::{Nanos, Open, Record};
use crate::pure::pool::backoff::Backoff;
use crate::pure::time::saturating_nanos;
use crate::store::contract::ItemId;
use crate::value::text::Text;

/// Stands for a step's name where a handler has no steps, and its item is settled as a whole.
pub const WHOLE_ITEM: &str = "";

/// What a reconciler found out about an effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding<V> {
    /// It happened, and this is the value that its step would have given.
    Happened(V),
    /// The other system has no trace of it. Say this only if the lookup succeeded.
    DidNotHappen,
    /// It is not known yet, as when a charge is still pending. An error means the same.
    AskLater,
    /// No lookup will tell, for this reason.
    NeedsPerson(Text),
}

/// How often a step runs again with no retry spent, before it is given up.
pub(super) const MOST_ROUNDS: u32 = 20;
/// Between rounds, and between lookups. Twenty rounds take about half an hour.
const BACKOFF: Backoff = Backoff::exponential(Duration::from_millis(100), Duration::from_secs(300));

#[derive(Default)]
pub(crate) struct Remedies {
    pub(crate) effects_are_steps: bool,
    /// Whether a plain error leaves in doubt a step that has no remedy.
    pub(super) doubts_errors: bool,
    by_step: Vec<(Text, Remedy)>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Remedy {
    /// Set if it has a reconciler: how long a request may take to land.
    pub(crate) under_way: Option<Duration>,
    /// How long the other system keeps its key, if it is safe to repeat.
    pub(crate) repeats_for: Option<Duration>,
    pub(crate) in_transaction: bool,
}

impl Remedies {
    pub(crate) fn doubt_errors(&mut self, doubts_errors: bool) {
        self.doubts_errors = doubts_errors;
    }

    pub(crate) fn declare(&mut self, step: Text) -> &mut Remedy {
        let known = self.by_step.iter().position(|(name, _)| *name == step);
        let index = known.unwrap_or(self.by_step.len());
        self.by_step.extend(known.is_none().then(|| (step, Remedy::default())));
        &mut self.by_step[index].1
    }

    pub(super) fn of(&self, step: &str) -> Option<Remedy> {
        self.by_step.iter().find(|(name, _)| *name == step).map(|&(_, remedy)| remedy)
    }

    /// Whether every attempt has a record.
    pub(crate) fn are_declared(&self) -> bool {
        self.effects_are_steps || self.settle_doubts()
    }

    pub(crate) fn are_for_whole_items(&self) -> bool {
        self.of(WHOLE_ITEM).is_some()
    }

    pub(crate) fn settle_doubts(&self) -> bool {
        !self.by_step.is_empty()
    }

    pub(crate) fn have_transactions(&self) -> bool {
        self.by_step.iter().any(|(_, remedy)| remedy.in_transaction)
    }

    /// Whether an item that is in doubt with `record` will be settled with no person.
    pub(crate) fn will_settle(&self, record: &Record) -> bool {
        let step = record.unsettled().map(|open| &*open.name);
        let step = step.or((!record.was_stored()).then_some(WHOLE_ITEM));
        record.needs_person.is_none() && step.is_some_and(|step| self.of(step).is_some())
    }

    /// The first setting that contradicts another, and what is wrong with it.
    pub(crate) fn fault(&self) -> Option<(&'static str, &'static str)> {
        self.by_step.iter().find_map(|(step, remedy)| {
            let fault = match (*step == WHOLE_ITEM, self.effects_are_steps) {
                (true, true) => "names WHOLE_ITEM, which contradicts `effects_are_steps`",
                (false, false) => {
                    "names a step, and needs `effects_are_steps`, since the handler then runs again from its start"
                }
                _ if remedy.in_transaction && remedy.under_way.or(remedy.repeats_for).is_some() => {
                    "is for a step that is `in_transaction`, and so is never in doubt"
                }
                _ => return None,
            };
            Some((remedy.setting(), fault))
        })
    }

    /// The name of a setting that made the pool keep records.
    pub(crate) fn setting(&self) -> &'static str {
        self.by_step.first().map_or("effects_are_steps", |(_, remedy)| remedy.setting())
    }
}

impl Remedy {
    fn setting(&self) -> &'static str {
        match (self.under_way, self.repeats_for) {
            (Some(_), _) => "reconcile",
            (None, Some(_)) => "repeatable",
            (None, None) => "in_transaction",
        }
    }
}

/// The earliest and the latest that the store's clock can show at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    pub(crate) earliest: Nanos,
    pub(crate) latest: Nanos,
}

/// All that the machines are told of an item's surroundings.
pub(crate) struct Scene<'a> {
    pub(crate) remedies: &'a Remedies,
    pub(crate) now: Moment,
    pub(crate) pool: &'a str,
    /// The item, the replica that holds it, and in which term.
    pub(crate) hold: (ItemId, u64, u64),
}

impl Scene<'_> {
    /// For how much longer the other system is sure to know the key of `open`.
    pub(super) fn time_to_repeat(&self, open: &Open) -> Duration {
        let (window, began) =
            (self.remedies.of(&open.name).and_then(|it| it.repeats_for), open.began);
        let ends = began.zip(window).map_or(0, |(began, window)| later(began, window));
        Duration::from_nanos(ends.saturating_sub(self.now.latest))
    }

    pub(super) fn is_too_late_to_repeat(&self, open: &Open) -> bool {
        open.repeats.is_some() && self.time_to_repeat(open).is_zero()
    }

    /// The wait after so many earlier ones.
    pub(super) fn backoff(&self, earlier: u32) -> Duration {
        BACKOFF.wait(earlier, self.hold.0.number)
    }
}

pub(crate) fn later(time: Nanos, by: Duration) -> Nanos {
    time.saturating_add(saturating_nanos(by))
}
