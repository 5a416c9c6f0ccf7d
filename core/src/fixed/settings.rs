//! The settings of one run.

use core::fmt;
use core::time::Duration;

use crate::pure::budget::{Budget, Spans};
use crate::pure::pool::pace::Needs;
use crate::pure::time::saturating_nanos;

/// How a [`Pool`](super::Pool) of `T` stops. Make it a `const`, so that the compiler checks it.
///
/// `CAPACITY` and `WORKERS` are the pool's. Only [`store_time`](Self::store_time) needs them.
///
/// ```
/// use core::time::Duration;
/// use winddown_core::fixed::{Budget, Settings};
///
/// struct Sample {
///     taken_at: u32,
/// }
///
/// const SETTINGS: Settings<Sample, 32, 3> = Settings::new(Budget::new(Duration::from_millis(50)))
///     .item_budget(Duration::from_millis(10))
///     .store_time(Duration::from_micros(600))
///     .key(|sample| sample.taken_at);
/// ```
#[must_use = "settings do nothing until they are given to `run`"]
pub struct Settings<T, const CAPACITY: usize = 0, const WORKERS: usize = 0> {
    pub(super) terms: Terms,
    pub(super) key: Option<fn(&T) -> u32>,
}

/// The settings that do not depend on the item's type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub(super) spans: Spans,
    pub(super) needs: Needs,
    /// In nanoseconds.
    pub(super) hold_up: u64,
    pub(super) idempotent: bool,
    pub(super) errors_in_doubt: bool,
}

impl Terms {
    /// Whether `nanos` of storing fit in a planned stop, and in a brown-out.
    pub(super) const fn has_time_to_store(&self, nanos: u64) -> bool {
        nanos <= time_to_store(&self.spans)
            && nanos <= time_to_store(&brown_out_spans(&self.spans, self.hold_up))
    }
}

/// From the close of admission to the end of the settle reserve.
const fn time_to_store(spans: &Spans) -> u64 {
    spans.grace.saturating_sub(spans.readiness_delay).saturating_sub(spans.reserves - spans.settle)
}

/// A shorter hold-up time gets reserves of its own size, or those of a long grace would fill it.
pub(super) const fn brown_out_spans(planned: &Spans, hold_up: u64) -> Spans {
    if hold_up >= planned.grace {
        return *planned;
    }
    let exit = hold_up / 16;
    Spans { grace: hold_up, readiness_delay: 0, settle: 2 * exit, exit, reserves: 4 * exit }
}

impl<T, const CAPACITY: usize, const WORKERS: usize> Settings<T, CAPACITY, WORKERS> {
    /// Settings for a stop within `budget`. Its cleanup reserve is left for what follows the report.
    ///
    /// # Panics
    ///
    /// If the readiness delay and the reserves exceed the grace period. In a `const`, that fails
    /// the build:
    ///
    /// ```compile_fail,E0080
    /// # use core::time::Duration;
    /// # use winddown_core::fixed::{Budget, Settings};
    /// const GRACE: Duration = Duration::from_millis(50);
    /// const SETTINGS: Settings<u16> = Settings::new(Budget::new(GRACE).settle_reserve(GRACE));
    /// # let _ = SETTINGS;
    /// ```
    pub const fn new(budget: Budget) -> Self {
        assert!(
            budget.check().is_ok(),
            "the readiness delay and the reserves exceed the grace period"
        );
        let terms = Terms {
            spans: budget.spans(),
            needs: Needs::new(budget.grace),
            hold_up: u64::MAX,
            idempotent: false,
            errors_in_doubt: false,
        };
        Self { terms, key: None }
    }

    /// Names each item in the report and the log. The default is its place in the run, from 0.
    ///
    /// It is called with interrupts masked, so it must be quick, and must not call the pool.
    pub const fn key(mut self, key: fn(&T) -> u32) -> Self {
        self.key = Some(key);
        self
    }

    /// During a stop, starts an item only if this much time is left for work.
    ///
    /// Unset, the pool uses twice the second longest of this run's last eight items, plus a margin.
    pub const fn item_budget(mut self, budget: Duration) -> Self {
        self.terms.needs.item = Some(saturating_nanos(budget));
        self
    }

    /// The longest that the policy's sink needs for one item, on average over a full queue.
    ///
    /// The drain then ends early enough to store the rest. Unset, they get the settle reserve.
    ///
    /// # Panics
    ///
    /// If a stop has no time to store a full queue and an item from each worker. In a `const`,
    /// that fails the build:
    ///
    /// ```compile_fail,E0080
    /// # use core::time::Duration;
    /// # use winddown_core::fixed::{Budget, Settings};
    /// const SETTINGS: Settings<u16, 64, 1> =
    ///     Settings::new(Budget::new(Duration::from_millis(20))).store_time(Duration::from_millis(1));
    /// # let _ = SETTINGS;
    /// ```
    pub const fn store_time(mut self, time: Duration) -> Self {
        const {
            assert!(
                CAPACITY > 0,
                "a store time needs the pool's size: write the type as `Settings<T, CAPACITY, WORKERS>`"
            );
        }
        self.terms.needs.store_time = saturating_nanos(time);
        self.checked()
    }

    /// How long the supply lasts after [`brown_out`](super::Pool::brown_out) is called, if that is
    /// less than the grace period. The last eighth is left for what follows the report.
    ///
    /// # Panics
    ///
    /// As [`store_time`](Self::store_time) does.
    pub const fn hold_up(mut self, time: Duration) -> Self {
        self.terms.hold_up = saturating_nanos(time);
        self.checked()
    }

    /// Declares that running an item twice does no harm, and that its origin sends it again if it
    /// hears nothing. Under a policy that hands back, one in doubt then leaves the stop clean.
    ///
    /// Under any other policy nothing would run that item again, so the stop is still in doubt.
    /// A [`StoredPool`](super::StoredPool) can run it again by itself.
    pub const fn idempotent(mut self, idempotent: bool) -> Self {
        self.terms.idempotent = idempotent;
        self
    }

    /// Declares that an error does not mean that nothing happened, so it leaves its item in doubt.
    ///
    /// A handler can still fail an item with [`Verdict::failed`](super::Verdict::failed).
    pub const fn errors_in_doubt(mut self, errors_in_doubt: bool) -> Self {
        self.terms.errors_in_doubt = errors_in_doubt;
        self
    }

    const fn checked(self) -> Self {
        let needed = self.terms.needs.store_time.saturating_mul((CAPACITY + WORKERS) as u64);
        assert!(
            self.terms.has_time_to_store(needed),
            "a stop has no time to store a full queue: lower the capacity, or allow more time"
        );
        self
    }
}

impl<T, const CAPACITY: usize, const WORKERS: usize> Clone for Settings<T, CAPACITY, WORKERS> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const CAPACITY: usize, const WORKERS: usize> Copy for Settings<T, CAPACITY, WORKERS> {}

impl<T, const CAPACITY: usize, const WORKERS: usize> fmt::Debug for Settings<T, CAPACITY, WORKERS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Settings").field(&self.terms).finish()
    }
}
