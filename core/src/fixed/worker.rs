//! A worker's loop.

use core::future::{Future, poll_fn};
use core::mem;
use core::task::{Poll, Waker};

use super::log;
use super::pool::Pool;
use super::state::UNSEATED;
use super::verdict::{Outcome, Verdict};
use crate::pure::clock::Clock;

impl<T, C: Clock, const CAPACITY: usize, const WORKERS: usize> Pool<T, C, CAPACITY, WORKERS> {
    /// Is one of the workers: calls `handler` on one item at a time, in this run and every later one.
    ///
    /// `Ok` completes the item and an error fails it. A [`Verdict`] can say more. The handler may
    /// borrow, and need not be `Send`. While there is no item, the worker is not woken.
    ///
    /// The pool never cancels a handler. Dropping this future does, and leaves its item in doubt.
    /// Dropping the last worker while work may still come stops the run as `crashed`.
    ///
    /// # Panics
    ///
    /// If the pool has `WORKERS` workers already.
    pub async fn work<O: Outcome>(&self, mut handler: impl AsyncFnMut(&T) -> O) -> ! {
        let mut worker = Worker { pool: self, seat: UNSEATED };
        loop {
            let item = poll_fn(|cx| worker.start(cx.waker())).await;
            let verdict = handler(&item).await.into_verdict();
            worker.finish(Some(item), verdict);
            // A handler may never wait, and the driver may share this executor.
            yield_now().await;
        }
    }
}

struct Worker<'a, T, C: Clock, const CAPACITY: usize, const WORKERS: usize> {
    pool: &'a Pool<T, C, CAPACITY, WORKERS>,
    seat: usize,
}

impl<T, C: Clock, const CAPACITY: usize, const WORKERS: usize> Worker<'_, T, C, CAPACITY, WORKERS> {
    fn start(&mut self, waker: &Waker) -> Poll<T> {
        let started = self.pool.shell.with(|state, items, now| {
            state.may_start(&mut self.seat, waker, now).then_some(())?;
            let (key, item) = items.pop()?;
            state.start(self.seat, key, now);
            Some(item)
        });
        started.map_or(Poll::Pending, Poll::Ready)
    }

    /// Unless it is given back, the item is dropped outside the lock.
    fn finish(&self, mut item: Option<T>, verdict: Result<(), Verdict>) {
        let ended = self.pool.shell.with(|state, items, now| {
            let (key, fate) = state.finish(self.seat, verdict, now)?;
            if fate.is_none() {
                // There is room, since no item starts unless it could be given back.
                _ = items.given_back.push((key, item.take()?));
            }
            Some((key, fate?))
        });
        if let Some((key, fate)) = ended {
            log::item(key, fate);
        }
    }
}

impl<T, C: Clock, const CAPACITY: usize, const WORKERS: usize> Drop
    for Worker<'_, T, C, CAPACITY, WORKERS>
{
    fn drop(&mut self) {
        self.finish(None, Err(Verdict::in_doubt(())));
        self.pool.shell.with(|state, _, now| state.leave(self.seat, now));
    }
}

pub(super) fn yield_now() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(move |cx| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
