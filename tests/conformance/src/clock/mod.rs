//! Checks a [`Clock`] alone, with no heap and no `Runtime`, so that it fits on a small board.
//!
//! It takes two tasks of one priority. One runs the cases. The other watches, and ends a case
//! that a broken clock would leave asleep.
//!
//! ```
//! use winddown_conformance::clock::{CASES, Check, Fault};
//! use winddown_core::Clock;
//!
//! // Keep the `Check` in a `static`, or wherever both tasks can borrow it.
//! async fn first_task(check: &Check<impl Clock>) -> Result<(), Fault> {
//!     for case in CASES {
//!         // The name comes first, in case the clock panics.
//!         println!("{}", case.name());
//!         check.run(case).await?;
//!     }
//!     Ok(())
//! }
//!
//! async fn second_task(check: &Check<impl Clock>) {
//!     check.watch().await
//! }
//! ```
//!
//! With no other clock to go by, it cannot tell that this one runs at the wrong rate. Nor does it
//! run for long enough to see a hardware counter wrap around.

pub(crate) mod duties;
mod fault;
mod watch;

use core::fmt;
use core::task::Waker;

pub use fault::Fault;
use watch::Watch;
use winddown_core::Clock;

/// One duty of a clock. Give it to [`Check::run`].
#[derive(Debug)]
pub struct Case {
    name: &'static str,
    duty: Duty,
}

impl Case {
    /// The duty, in snake case.
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

/// With no heap to box a future in, a case is chosen by a `match`.
macro_rules! declare_duties {
    (|$clock:ident, $other_task:ident| $($name:ident($($argument:ident),*),)*) => {
        /// The cases for a clock alone.
        pub static CASES: &[Case] = &[$(Case { name: stringify!($name), duty: Duty::$name },)*];

        #[derive(Clone, Copy, Debug)]
        #[expect(non_camel_case_types, reason = "each is named for its function")]
        enum Duty {
            $($name,)*
        }

        impl Duty {
            async fn check(self, $clock: &impl Clock, $other_task: &Waker) -> Result<(), Fault> {
                match self {
                    $(Self::$name => duties::$name($($argument),*).await,)*
                }
            }
        }
    };
}

declare_duties! {
    |clock, other_task|
    the_clock_never_goes_backwards(clock),
    a_sleep_never_ends_early(clock),
    polling_a_sleep_does_not_hasten_it(clock),
    a_sleep_into_the_past_ends(clock),
    a_very_long_sleep_does_not_overflow(clock),
    another_task_can_sleep_meanwhile(clock, other_task),
    dropping_one_sleep_leaves_the_others(clock),
    // Last, since a clock that fails it has no timers left for the others.
    a_dropped_sleep_frees_its_timer(clock),
}

/// A clock under test, shared by the task that runs the cases and the task that watches.
pub struct Check<C> {
    clock: C,
    watch: Watch,
}

impl<C: Clock> Check<C> {
    /// A check of `clock`, which must be running by the first case.
    pub const fn new(clock: C) -> Self {
        Self { clock, watch: Watch::new() }
    }

    /// Runs one case. Run them one at a time. It ends even on a broken clock, provided that each
    /// call to the clock returns.
    ///
    /// # Errors
    ///
    /// If the clock fails the case, or no other task is in [`watch`](Self::watch).
    pub async fn run(&self, case: &Case) -> Result<(), Fault> {
        let other_task = self.watch.meet().await?;
        duties::a_sleep_does_not_block(&self.clock).await?;
        self.watch.over(self.clock.now(), case.duty.check(&self.clock, &other_task)).await
    }

    /// Watches every case. It needs a task of its own, which is busy while a case runs.
    pub async fn watch(&self) -> ! {
        self.watch.keep(&self.clock).await
    }
}

impl<C> fmt::Debug for Check<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check").finish_non_exhaustive()
    }
}
