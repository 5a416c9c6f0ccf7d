//! Closing a pool, waiting for it, pausing it, and changing its number of workers.

use super::engine::Engine;
use super::sender::Pool;
use super::settings::{MAX_WORKERS, NEEDS_SPAWN, WORKERS_RANGE};
use super::shell::{Shell, Spawner};
use crate::pure::ledger::Ledger;
use crate::pure::pool::stage::Intake;
use crate::sync::Arc;
use crate::sync::monitor::On;
use crate::sync::unwind::discard;
use crate::value::error::Error;

impl<T> Pool<T> {
    /// Waits until the pool has nothing left to do, and leaves it open. It is made for tests. Cancel-safe.
    ///
    /// No item is then running, queued, waiting for a retry or being settled, and its store and
    /// sinks have heard of every fate. Items behind a lane that waits for a person do not count.
    #[cfg(feature = "std")]
    pub async fn idle(&self) {
        let (reply, idle) = crate::sync::reply::pair();
        self.0.with(|engine| engine.await_idle(reply));
        idle.await;
    }

    /// Closes this pool alone. It works through its queue with no deadline, while the rest run on.
    ///
    /// With a store, that is all that was stored before now, and it waits for their retries.
    ///
    /// To put a limit on that time, or to reload a pool that has a broker, keep the pool in a
    /// [`Scope`](crate::Scope), trigger that, and wait for its report.
    pub fn close(&self) {
        self.0.with(Engine::close_alone);
    }

    /// Waits until every worker has ended or the ledger is sealed, and gives the counts then.
    /// Cancel-safe.
    ///
    /// The pool's name is then free for a new one. So is its store, unless that keeps failing or
    /// a stop has begun: then wait for the report.
    /// A pool that has given up its store refuses even [`forward`](Self::forward).
    pub async fn finished(&self) -> Ledger {
        self.0.with(Engine::await_end);
        self.0
            .until(On::Change, |engine| engine.has_finished().then(|| engine.accounts.counts()))
            .await
    }

    /// Waits until only forwarded items are admitted.
    pub(crate) async fn closed(&self) {
        self.0
            .until(On::Change, |engine| (engine.stage.intake() != Intake::Open).then_some(()))
            .await;
    }

    /// Starts no more items until [`resume`](Self::resume). Running ones finish, and senders
    /// fill the queue.
    ///
    /// A stop does not wait for a paused pool: its queue goes to the policy, with no drain. So it
    /// does when the last sender is dropped, since nobody could resume it.
    ///
    /// A replica that is paused gives its stored items back to the others.
    pub fn pause(&self) {
        self.0.with(|engine| engine.set_paused(true));
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&self) {
        self.0.with(|engine| engine.set_paused(false));
    }

    /// Changes how many items may run at once. Spare workers leave as their items end.
    ///
    /// It does nothing to a pool that will start no more items.
    ///
    /// # Errors
    ///
    /// If `workers` is out of range, or the pool was made with `build`. If the runtime cannot
    /// spawn a worker, the pool keeps those that it has by then.
    pub fn set_workers(&self, workers: usize) -> Result<(), Error> {
        let pool = &self.0;
        let refuse =
            |fault| Error::Setting { pool: pool.name.clone(), setting: "set_workers", fault };
        if !(1..=MAX_WORKERS).contains(&workers) {
            return Err(refuse(WORKERS_RANGE));
        }
        // With no spawner, another caller is starting workers, and will see the new number.
        let spawner = pool
            .with(|engine| engine.want_workers(workers).then(|| pool.spawner.with(Option::take)));
        spawner.ok_or_else(|| refuse(NEEDS_SPAWN))?.map_or(Ok(()), |spawner| hire(pool, spawner))
    }
}

/// Starts workers in the place of those that are overdue. That clones the handler, which the driver must not.
#[cfg(feature = "std")]
pub(super) fn replace_overdue<T: Send + Sync + 'static>(pool: &Arc<Shell<T>>) {
    if !pool.with(Engine::begin_hiring) {
        return;
    }
    let shell = pool.clone();
    let replace = async move {
        if let Some(spawner) = shell.read(|_| shell.spawner.with(Option::take)) {
            let _ = crate::sync::unwind::catch(|| hire(&shell, spawner));
        }
        shell.with(Engine::end_hiring);
    };
    if pool.control.spawn(&"winddown".into(), replace).is_err() {
        pool.with(Engine::end_hiring);
    }
}

fn hire<T>(pool: &Arc<Shell<T>>, mut spawner: Spawner<T>) -> Result<(), Error> {
    let (mut from, mut result) = (0, Ok(()));
    loop {
        let hired = pool.with(|engine| match engine.hire(from) {
            Some(index) => Ok((index, spawner)),
            None => Err(pool.keep_spawner(spawner, engine)),
        });
        (from, spawner) = match hired {
            Ok(hired) => hired,
            Err(unwanted) => {
                discard(unwanted);
                return result;
            }
        };
        if let Err(error) = spawner(pool, from) {
            pool.with(|engine| engine.stop_hiring());
            result = Err(error);
        }
    }
}
