//! Setting up a [`Shutdown`].

use alloc::boxed::Box;
use core::mem;
use core::time::Duration;

#[cfg(feature = "std")]
use super::{exit_style::ExitStyle, files::Files, signal::Signals};
use crate::account::event::Event;
use crate::account::report::Report;
use crate::debug::opaque_debug;
use crate::observe;
use crate::sequence::control::{Control, Settings};
use crate::sequence::driver::Driver;
use crate::sequence::runtime::Runtime;
use crate::setup::owner::{Process, Shutdown};
use crate::sync::Arc;
use crate::value::error::Error;
use crate::{Budget, Status};

/// The settings of a [`Shutdown`]. Finish with `install` in a program, or `build` elsewhere.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Shutdown, Status};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let shutdown = Shutdown::builder(Duration::from_secs(30))
///     .readiness_delay(Duration::from_secs(5))
///     .stuck_after(Duration::from_secs(10))
///     .exit_code(Status::OverBudget, 0)
///     .install()?;
/// # assert_eq!(shutdown.finish().await.status, Status::Clean);
/// # Ok(()) }
/// ```
#[must_use = "call `install` or `build`"]
pub struct Builder<R> {
    pub(crate) runtime: R,
    settings: Settings,
    #[cfg(feature = "std")]
    pub(crate) files: Files,
    #[cfg(feature = "std")]
    pub(crate) signals: Signals,
    #[cfg(feature = "std")]
    pub(crate) exit_style: ExitStyle,
}

impl<R: Runtime> Shutdown<R> {
    /// Starts setting up a shutdown that ends within `grace` of its trigger.
    ///
    /// There is no default, since platforms give from 5 s to 90 s and do not say which.
    /// `Duration::MAX` means no deadline, and zero means now.
    ///
    /// It prints nothing, so its warnings reach only a `tracing` subscriber, `events` and the
    /// report.
    #[track_caller]
    pub fn builder(grace: Duration) -> Builder<R>
    where
        R: Default,
    {
        Self::builder_on(R::default(), grace)
    }

    /// Like [`builder`](Self::builder), on a runtime of your choice.
    pub fn builder_on(runtime: R, grace: Duration) -> Builder<R> {
        Builder::new(runtime, grace)
    }
}

impl<R: Runtime> Builder<R> {
    fn new(runtime: R, grace: Duration) -> Self {
        let settings = Settings {
            budget: Budget::new(grace),
            stuck_after: Duration::MAX,
            stops_when_a_source_ends: false,
            has_spans: false,
            metrics_interval: None,
            exit_codes: core::array::from_fn(|index| Status::ALL[index].default_exit_code()),
        };
        Self {
            runtime,
            settings,
            #[cfg(feature = "std")]
            files: Files::default(),
            #[cfg(feature = "std")]
            signals: Signals::default(),
            #[cfg(feature = "std")]
            exit_style: ExitStyle::SERVICE,
        }
    }

    /// How long work is still accepted after readiness has failed. The default is zero.
    ///
    /// Set it to the time that the load balancer takes to notice.
    pub fn readiness_delay(mut self, delay: Duration) -> Self {
        self.settings.budget.readiness_delay = delay;
        self
    }

    /// The longest that shutdown waits for one item, source or task.
    ///
    /// It counts from that thing's start or from the close of admission, whichever is later.
    /// Unset, shutdown waits to the work deadline. Nothing is ever cancelled.
    pub fn stuck_after(mut self, limit: Duration) -> Self {
        self.settings.stuck_after = limit;
        self
    }

    /// Whether a source that returns `Ok` begins shutdown, in a service that waits for a trigger.
    ///
    /// By default it is only warned of, since the service may have other sources.
    pub fn stop_when_a_source_ends(mut self, stop: bool) -> Self {
        self.settings.stops_when_a_source_ends = stop;
        self
    }

    /// The time kept for sinks. The default is 10% of the grace, and at most 3 s.
    ///
    /// Sinks get all of it even if a paused process reaches them late. They get the cleanup reserve
    /// too, unless there is a hook, an `after_pools` task, or over 100,000 items to list.
    pub fn settle_reserve(mut self, reserve: Duration) -> Self {
        self.settings.budget.settle = reserve;
        self
    }

    /// The time kept for cleanup hooks. The default is 10% of the grace, and at most 3 s.
    pub fn cleanup_reserve(mut self, reserve: Duration) -> Self {
        self.settings.budget.cleanup = reserve;
        self
    }

    /// The time kept for reporting and exiting. The default is 5% of the grace, and at most 1 s.
    pub fn exit_reserve(mut self, reserve: Duration) -> Self {
        self.settings.budget.exit = reserve;
        self
    }

    /// Exits with `code` for `status`, in place of its default.
    pub fn exit_code(mut self, status: Status, code: u8) -> Self {
        self.settings.exit_codes[status as usize] = code;
        self
    }

    /// Gives [`wait`](Shutdown::wait) the exit codes of [`finish`](Shutdown::finish), which tell
    /// whether the work was done.
    #[cfg(feature = "std")]
    pub fn exit_as_tool(mut self) -> Self {
        self.exit_style.is_tool = true;
        self
    }

    /// Runs each handler in a span named `job`, with its pool, key and attempt.
    ///
    /// It follows from the span in which the item was sent, which stays open until the item has
    /// its fate. A batch has one span, which follows from those of all its items.
    ///
    /// An item that came from a store follows from nothing, and a hand-written loop has no span.
    #[cfg(feature = "tracing")]
    pub fn spans(mut self, spans: bool) -> Self {
        self.settings.has_spans = spans;
        self
    }

    /// Records each pool's counts once in each `interval`, and times every item.
    ///
    /// Unset, metrics are recorded only during the stop. The shortest interval is 10 ms.
    ///
    /// During a stop, the pools' gauges are set as admission closes, during the drain and at the
    /// seal. So a cleanup hook sees everything but the time of the cleanup itself.
    #[cfg(feature = "metrics")]
    pub fn metrics(mut self, interval: Duration) -> Self {
        self.settings.metrics_interval = Some(interval.max(Duration::from_millis(10)));
        self
    }

    /// Makes a `Shutdown` that handles no signals, starts no threads and never exits.
    ///
    /// The sequence runs as an ordinary task on the runtime's clock, which suits tests,
    /// libraries and firmware.
    ///
    /// # Errors
    ///
    /// If the reserves do not fit in the grace period, or the runtime cannot spawn.
    pub fn build(self) -> Result<Shutdown<R>, Error> {
        let control = self.control()?;
        let driver = SpawnedDriver {
            driver: Some(Driver::new(control.clone(), observe::inline())),
            control: control.clone(),
            #[cfg(feature = "std")]
            exit_style: self.exit_style,
        };
        control.spawn(&"winddown".into(), driver.run(self.runtime))?;
        Ok(Shutdown::new(control, Process::NOT_OWNED))
    }

    pub(crate) fn control(&self) -> Result<Arc<Control>, Error> {
        let _ = self.settings.budget.check().map_err(Error::Budget)?;
        Ok(Arc::new(Control::new(self.settings, Box::new(self.runtime.clone()))))
    }
}

opaque_debug!(Builder<R>);

/// A driver on the user's runtime, which may drop it at any point.
struct SpawnedDriver<L: FnMut(&Event)> {
    driver: Option<Driver<L>>,
    control: Arc<Control>,
    #[cfg(feature = "std")]
    exit_style: ExitStyle,
}

impl<L: FnMut(&Event)> SpawnedDriver<L> {
    async fn run(mut self, clock: impl Runtime) {
        if let Some(driver) = &mut self.driver {
            let report = driver.run(&clock).await;
            self.publish(report);
        }
        self.driver.take();
    }

    fn publish(&self, report: Report) {
        #[cfg(feature = "std")]
        let report = self.exit_style.apply(report);
        self.control.publish(report);
    }
}

impl<L: FnMut(&Event)> Drop for SpawnedDriver<L> {
    fn drop(&mut self) {
        if let Some(report) = self.driver.as_mut().and_then(Driver::abort) {
            self.publish(report);
        }
        // Parts point back at the control, so this is what lets both be freed.
        drop(
            self.control
                .state
                .with(|state, _| (mem::take(&mut state.parts), state.children.take())),
        );
    }
}
