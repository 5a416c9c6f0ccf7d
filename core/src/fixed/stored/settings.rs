//! The settings of one run of a pool with a store.

use core::fmt;
use core::time::Duration;

use crate::fixed::settings::{Settings, Terms};
use crate::pure::budget::Budget;
use crate::pure::time::saturating_nanos;

/// How a [`StoredPool`](super::StoredPool) of the same size stores and stops. Make it a `const`, so
/// that the compiler checks that a stop has time to store all that is in RAM.
///
/// ```
/// use core::time::Duration;
/// use winddown_core::fixed::{Budget, StoredSettings};
///
/// const GRACE: Duration = Duration::from_secs(2);
/// const STORE_TIME: Duration = Duration::from_micros(500);
/// const SETTINGS: StoredSettings<u32, 32, 3> =
///     StoredSettings::new(Budget::new(GRACE), STORE_TIME).hold_up(Duration::from_millis(25));
/// # let _ = SETTINGS;
/// ```
#[must_use = "settings do nothing until they are given to `run`"]
#[derive(Clone, Copy)]
pub struct StoredSettings<T, const CAPACITY: usize, const WORKERS: usize> {
    common: Settings<T>,
    errors_in_doubt: bool,
    /// In nanoseconds, as is the next.
    store_time: u64,
    pub(super) erase_time: Option<u64>,
    pub(super) durable: bool,
    pub(super) drains: bool,
}

impl<T, const CAPACITY: usize, const WORKERS: usize> StoredSettings<T, CAPACITY, WORKERS> {
    /// An item that is running may be stored as started, and then again when it is put off.
    pub(super) const FOR_WORKERS: usize = 2 * WORKERS;

    /// Settings for a stop within `budget`, with a store that adds an item within `store_time`.
    ///
    /// For `winddown-flash`, allow four writes and five reads of one item's slot, at the slowest
    /// that the chip's data sheet gives. That is its longest step, which moves an item.
    ///
    /// # Panics
    ///
    /// If the reserves exceed the grace period, or a stop has no time to store a full queue, two
    /// items for each worker, and one more. In a `const`, that fails the build:
    ///
    /// ```compile_fail,E0080
    /// # use core::time::Duration;
    /// # use winddown_core::fixed::{Budget, StoredSettings};
    /// const SETTINGS: StoredSettings<u16, 64, 1> =
    ///     StoredSettings::new(Budget::new(Duration::from_millis(20)), Duration::from_millis(1));
    /// # let _ = SETTINGS;
    /// ```
    pub const fn new(budget: Budget, store_time: Duration) -> Self {
        Self {
            common: Settings::new(budget),
            errors_in_doubt: true,
            store_time: saturating_nanos(store_time),
            erase_time: None,
            durable: true,
            drains: true,
        }
        .checked()
    }

    /// How long the supply lasts after [`brown_out`](super::StoredPool::brown_out) is called, if
    /// that is less than the grace period. The last eighth is left for what follows the report.
    ///
    /// # Panics
    ///
    /// As [`new`](Self::new) does.
    pub const fn hold_up(mut self, time: Duration) -> Self {
        self.common = self.common.hold_up(time);
        self.checked()
    }

    /// The longest that one erase takes. Given this, the pool accepts items during an erase.
    ///
    /// An erase cannot be interrupted, so a stop may have to wait for one before it can store
    /// anything. Unset, the pool erases only when every item is stored, and has no room meanwhile.
    ///
    /// # Panics
    ///
    /// If a stop has no time for an erase on top of what [`new`](Self::new) requires:
    ///
    /// ```compile_fail,E0080
    /// # use core::time::Duration;
    /// # use winddown_core::fixed::{Budget, StoredSettings};
    /// const SETTINGS: StoredSettings<u16, 8, 1> =
    ///     StoredSettings::new(Budget::new(Duration::from_millis(50)), Duration::from_millis(1))
    ///         .erase_time(Duration::from_millis(45));
    /// # let _ = SETTINGS;
    /// ```
    pub const fn erase_time(mut self, time: Duration) -> Self {
        self.erase_time = Some(saturating_nanos(time));
        self.checked()
    }

    /// Whether each item is stored as it is accepted. It is by default.
    ///
    /// With `false`, items are stored only from the trigger on, behind others that wait in the
    /// store, when they are put off, and before an erase. That spares the flash, and a power cut
    /// with no warning loses what was only in RAM.
    pub const fn durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    /// Whether a planned stop works through the queue while there is time. It does by default.
    pub const fn drain(mut self, drains: bool) -> Self {
        self.drains = drains;
        self
    }

    /// Declares that running an item twice does no harm, so the next run repeats one that is in
    /// doubt. Such an item leaves the stop clean, provided that the store has it.
    pub const fn idempotent(mut self, idempotent: bool) -> Self {
        self.common = self.common.idempotent(idempotent);
        self
    }

    /// Whether a handler's plain error leaves its item in doubt, or fails it. By default it is in
    /// doubt, so an idempotent pool keeps it for the next run, and an outage deletes nothing.
    pub const fn errors_in_doubt(mut self, errors_in_doubt: bool) -> Self {
        self.errors_in_doubt = errors_in_doubt;
        self
    }

    /// As [`Settings::key`].
    pub const fn key(mut self, key: fn(&T) -> u32) -> Self {
        self.common = self.common.key(key);
        self
    }

    /// As [`Settings::item_budget`].
    pub const fn item_budget(mut self, budget: Duration) -> Self {
        self.common = self.common.item_budget(budget);
        self
    }

    pub(super) fn terms(&self) -> Terms {
        Terms { errors_in_doubt: self.errors_in_doubt, ..self.common.terms }
    }

    pub(super) fn key_function(&self) -> Option<fn(&T) -> u32> {
        self.common.key
    }

    const fn checked(self) -> Self {
        let storing = self.store_time.saturating_mul((CAPACITY + Self::FOR_WORKERS + 1) as u64);
        let needed = match self.erase_time {
            Some(erasing) => storing.saturating_add(erasing),
            None => storing,
        };
        assert!(
            self.common.terms.has_time_to_store(needed),
            "a stop has no time to store a full queue: lower the capacity, or allow more time"
        );
        self
    }
}

impl<T, const CAPACITY: usize, const WORKERS: usize> fmt::Debug
    for StoredSettings<T, CAPACITY, WORKERS>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredSettings")
            .field("terms", &self.terms())
            .field("durable", &self.durable)
            .finish_non_exhaustive()
    }
}
