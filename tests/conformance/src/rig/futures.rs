//! Sleeping and spawning, in short.

use alloc::boxed::Box;
use core::future::pending;
use core::time::Duration;

use winddown_core::{BoxError, Deadline, Runtime, Task, channel};

pub(crate) trait RuntimeExt: Runtime {
    /// Sleeps for `time`. `Duration::MAX` sets no timer, and never ends.
    fn sleep(&self, time: Duration) -> Task {
        let Some(due) = Deadline::after(self.now(), time).instant() else {
            return Box::pin(pending());
        };
        let sleep = self.sleep_until(due);
        Box::pin(async move {
            sleep.await;
        })
    }

    /// Spawns `future`. Its output can be received, unless the task is dropped first.
    fn launch<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Result<channel::Receiver<T>, BoxError> {
        let (deliver, output) = channel::bounded(1)?;
        self.spawn("case", Box::pin(async move { drop(deliver.try_send(future.await)) }))?;
        Ok(output)
    }
}

impl<R: Runtime> RuntimeExt for R {}
