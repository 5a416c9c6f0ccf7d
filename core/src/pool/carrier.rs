//! The task that carries a pool's requests to its store, and the answers back. It decides nothing.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::mem;
use core::task::{Poll, Waker, ready};
use std::sync::OnceLock;

use super::shell::{Shell, StoreTask};
use crate::pure::time::{Deadline, Instant};
use crate::sequence::runtime::Task;
use crate::store::connection::{Connection, Host};
use crate::store::outgoing::Outgoing;
use crate::store::session::{Ask, Call};
use crate::sync::{Arc, Weak, yield_now};

/// It renews the lease, so it runs none of the user's code: that is for the reader.
pub(super) struct Carrier<T> {
    pool: Arc<Shell<T>>,
    host: Host,
    /// The writes of the request that is under way.
    writes: Vec<Outgoing<T>>,
}

impl<T: Send + Sync + 'static> Carrier<T> {
    pub(super) fn new(pool: Arc<Shell<T>>, host: Host) -> Self {
        Self { pool, host, writes: Vec::new() }
    }

    pub(super) async fn run(mut self, mut store: Box<dyn Connection<T>>) {
        let mut ask = Ask::default();
        loop {
            match self.next_call().await {
                Call::Ask(next, writes) => {
                    (ask, self.writes) = (next, writes);
                    store.encode_remaining(&mut self.writes);
                }
                Call::AskAgain | Call::Wait(_) => {}
                Call::Close => break,
            }
            let reply = store.exchange(&ask, &self.writes).await;
            self.pool.with(|engine| engine.handle_reply(&mut self.writes, reply));
            // A store that never waits may share this thread with the workers.
            yield_now().await;
        }
        let ledger = self.pool.with(|engine| {
            engine.refuse_for_good(mem::take(&mut self.writes), true);
            engine.accounts.counts()
        });
        let closed = store.close(ledger).await;
        self.pool.with(|engine| engine.handle_close(closed));
    }

    async fn next_call(&self) -> Call<T> {
        let (control, mut timer) = (&self.pool.control, None::<(Instant, Task)>);
        // The timer counts too, since the pool's clock stands still in a test that pauses it.
        let mut reached = Instant::ZERO;
        poll_fn(|cx| {
            loop {
                let mut wake_at = Deadline::NEVER;
                let call = self.pool.poll_as(StoreTask::Carrier, cx.waker(), |engine| {
                    match engine.next_call(control.now().max(reached)) {
                        Call::Wait(deadline) => wake_at = deadline,
                        call => return Poll::Ready(call),
                    }
                    Poll::Pending
                });
                let Some(wake_at) = wake_at.instant() else { return call };
                timer.take_if(|(set_for, _)| *set_for != wake_at);
                let sleep = || (wake_at, (self.host.sleep)(control, wake_at));
                ready!(timer.get_or_insert_with(sleep).1.as_mut().poll(cx));
                (reached, timer) = (wake_at, None);
            }
        })
        .await
    }
}

/// If the task is dropped or never starts, senders get their items back and the driver does not wait.
impl<T> Drop for Carrier<T> {
    fn drop(&mut self) {
        self.pool.with(|engine| {
            engine.refuse_for_good(mem::take(&mut self.writes), true);
            engine.handle_close(Ok(None));
        });
    }
}

/// How a store tells its pool that it may have items. It is made before the pool is.
pub(super) struct Notifier<T>(OnceLock<Weak<Shell<T>>>);

impl<T: Send + Sync + 'static> Notifier<T> {
    pub(super) fn new() -> (std::sync::Arc<Self>, Waker) {
        let notifier = std::sync::Arc::new(Self(OnceLock::new()));
        (notifier.clone(), notifier.into())
    }

    pub(super) fn connect(&self, pool: &Arc<Shell<T>>) {
        let _ = self.0.set(Arc::downgrade(pool));
    }
}

impl<T: Send + Sync> std::task::Wake for Notifier<T> {
    fn wake(self: std::sync::Arc<Self>) {
        if let Some(pool) = self.0.get().and_then(Weak::upgrade) {
            pool.with(|engine| engine.link.iter_mut().for_each(|link| link.session.notify()));
        }
    }
}
