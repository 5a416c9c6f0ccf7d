//! What an adapter supplies.

use alloc::boxed::Box;
use core::future::Future;
use core::pin::Pin;
use core::task::Waker;

use crate::value::error::BoxError;
use crate::{Clock, Instant};

/// A future for a [`Runtime`] to run.
pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A [`Clock`] that can also start tasks: all that an adapter supplies.
///
/// winddown never joins or aborts a task, so an executor needs neither.
pub trait Runtime: Clock<Sleep: Send> + Clone + Send + Sync + 'static {
    /// Runs `task` to its end in the background. `name` is users' text, for diagnostics.
    ///
    /// # Errors
    ///
    /// If there is no room for another task.
    fn spawn(&self, name: &str, task: Task) -> Result<(), BoxError>;

    /// Wakes the running task, which has worked for long and is about to yield.
    ///
    /// The default wakes it at once. Override it if the executor would then put off its timers and I/O.
    fn wake_after_yield(&self, task: &Waker) {
        task.wake_by_ref();
    }
}

/// A runtime with its type erased, which keeps it out of every other type's parameters.
pub(crate) trait Executor: Send + Sync {
    fn read_clock(&self) -> Instant;
    fn start(&self, name: &str, task: Task) -> Result<(), BoxError>;
    fn wake_later(&self, task: &Waker);
    #[cfg(feature = "std")]
    fn sleep(&self, until: Instant) -> Task;
}

impl<R: Runtime> Executor for R {
    fn read_clock(&self) -> Instant {
        self.now()
    }

    fn start(&self, name: &str, task: Task) -> Result<(), BoxError> {
        self.spawn(name, task)
    }

    fn wake_later(&self, task: &Waker) {
        self.wake_after_yield(task);
    }

    #[cfg(feature = "std")]
    fn sleep(&self, until: Instant) -> Task {
        let clock = self.clone();
        Box::pin(async move { crate::pure::clock::sleep(&clock, until).await })
    }
}
