//! Receiving from a broker through its outages, from the pool's start to its stop.

use core::fmt::Display;
use core::future::Future;
use core::time::Duration;

use futures_util::future;

use super::contract::Broker;
use super::support::unless;
use crate::account::report::{Problem, Role};
use crate::channel::{self, Receiver, Sender};
use crate::pool::Pool;
use crate::pure::pool::backoff::Backoff;
use crate::pure::status::Status;
use crate::sequence::control::Control;
use crate::sequence::task_table::Stage;
use crate::sync::Arc;
use crate::sync::gate::Gate;
use crate::task::TaskBuilder;
use crate::value::error::Error;
use crate::value::key::Key;
use crate::value::text::Text;

const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const PAUSES: Backoff = Backoff::exponential(Duration::from_millis(100), LONGEST_PAUSE);

/// A broker, and how far receiving from it has come.
pub(super) struct Link<B> {
    pub(super) broker: B,
    /// Opens when the broker is to send no more.
    stopping: Gate,
    /// Opens when it has sent its last.
    stopped: Gate,
}

impl<B: Broker> Link<B> {
    pub(super) fn new(broker: B) -> Arc<Self> {
        Arc::new(Self { broker, stopping: Gate::new(), stopped: Gate::new() })
    }

    /// Starts a source that passes what arrives to `take`, and a task that attends to the broker.
    pub(super) fn start<T: Send + Sync + 'static, F: Future<Output = ()> + Send + 'static>(
        link: &Arc<Self>,
        pool: &Pool<T>,
        prefetch: u16,
        take: impl FnOnce(Receiver<B::Delivery>) -> F,
    ) -> Result<(), Error> {
        let (name, control) = pool.name_and_control();
        let (sender, arrivals) = channel::bounded(prefetch.into())?;
        let (taking, has_lanes) = (take(arrivals), pool.has_lanes());
        if has_lanes {
            link.broker.note_lanes();
        }
        // Not through a handle, since the name has its scope's already.
        let staged = |name, stage| TaskBuilder::new(control.clone(), name, stage).critical();

        let attended = link.clone();
        let task = staged(alloc::format!("{}-broker", name.as_str()).into(), Stage::AfterPools);
        task.spawn(|stop| async move { attended.broker.attend(stop).await });

        let (link, pool) = (link.clone(), pool.clone());
        staged(name.clone(), Stage::Source).spawn(|stop| async move {
            let stopping = async {
                // A pool that is closed on its own would otherwise never run dry.
                unless(stop, pool.closed()).await;
                if has_lanes && control.triggered.is_open() {
                    link.broker.keep_order();
                }
                link.stopping.open();
            };
            future::join3(stopping, link.receive(prefetch, sender, &name, &control), taking).await;
        });
        Ok(())
    }

    async fn receive(&self, prefetch: u16, sender: Sender<B::Delivery>, pool: &Text, on: &Control) {
        let _opens_on_any_exit = OpenOnDrop(&self.stopped);
        let (mut failures, mut last_cause) = (0_u32, None);
        while !self.stopping.is_open() {
            let began = on.now();
            let Err(error) = self.broker.receive(prefetch, self.stopping.stop(), &sender).await
            else {
                continue;
            };
            if on.now().saturating_since(began) > LONGEST_PAUSE {
                (failures, last_cause) = (0, None);
            }
            let cause = Text::describe(&error);
            if last_cause.replace(cause.clone()).as_ref() != Some(&cause) {
                warn((pool, on), None, format_args!("cannot receive for now: {}", cause.as_str()));
            }
            let end = on.now().saturating_add(pause_after(failures, on));
            self.unless_stopping(on.executor.sleep(end)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Runs `future`, unless it has to wait once the broker is to send no more.
    pub(super) async fn unless_stopping<F: Future>(&self, future: F) -> Option<F::Output> {
        unless(self.stopping.stop(), future).await
    }

    /// Waits until a message that is requeued cannot come straight back here.
    pub(super) async fn stopped(&self) {
        self.stopped.stop().await;
    }
}

/// How long to wait, which is longer with each of `failures` in a row.
pub(super) fn pause_after(failures: u32, control: &Control) -> Duration {
    PAUSES.wait(failures, control.now().as_nanos())
}

/// Tells of a pool's trouble with its broker, in the log and the report.
pub(super) fn warn((pool, control): (&Text, &Control), key: Option<Key>, what: impl Display) {
    let problem = Problem::new(Role::Source, pool.clone(), Text::describe(&what), Status::Clean);
    control.tasks.report(Problem { key, ..problem });
}

struct OpenOnDrop<'a>(&'a Gate);

impl Drop for OpenOnDrop<'_> {
    fn drop(&mut self) {
        self.0.open();
    }
}
