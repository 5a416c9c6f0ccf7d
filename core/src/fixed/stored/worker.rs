//! A worker's loop, in a pool with a store.

use core::future::poll_fn;
use core::task::{Poll, Waker};

use super::pool::StoredPool;
use crate::fixed::state::UNSEATED;
use crate::fixed::verdict::{Outcome, Verdict};
use crate::pure::clock::Clock;

impl<T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize>
    StoredPool<T, C, CAPACITY, WORKERS>
{
    /// Is one of the workers, as [`Pool::work`](crate::fixed::Pool::work) is.
    ///
    /// | the handler gives | the item |
    /// |---|---|
    /// | `Ok` | is completed, and leaves the store |
    /// | [`Verdict::interrupted`] | is *put off*: it waits in the store, at the back, for the next run |
    /// | [`Verdict::failed`] | fails, and leaves the store |
    /// | [`Verdict::in_doubt`] | is listed and leaves the store, or in an idempotent pool is put off |
    /// | any other error | is treated as [`Verdict::in_doubt`] |
    ///
    /// Putting an item off writes it again. So a run may put off eight items, and one more for each
    /// that it is sent. After that the rest are *held back*: they stay where they are in the store.
    /// Each new item then lets the oldest be tried, and one that completes lets the rest go on.
    ///
    /// # Panics
    ///
    /// If the pool has `WORKERS` workers already.
    pub async fn work<O: Outcome>(&self, mut handler: impl AsyncFnMut(&T) -> O) -> ! {
        let mut worker = Worker { pool: self, seat: UNSEATED };
        loop {
            let item = poll_fn(|cx| worker.take(cx.waker())).await;
            let verdict = handler(&item).await.into_verdict();
            worker.finish(verdict);
        }
    }
}

struct Worker<'a, T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize> {
    pool: &'a StoredPool<T, C, CAPACITY, WORKERS>,
    seat: usize,
}

impl<T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize>
    Worker<'_, T, C, CAPACITY, WORKERS>
{
    fn take(&mut self, waker: &Waker) -> Poll<T> {
        let item = self.pool.shell.with(|state, shelf, _| {
            state.park_worker(&mut self.seat, waker);
            shelf.take(state, self.seat)
        });
        item.map_or(Poll::Pending, Poll::Ready)
    }

    fn finish(&self, verdict: Result<(), Verdict>) {
        self.pool.shell.with(|state, shelf, _| shelf.finish(state, self.seat, verdict));
    }
}

impl<T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize> Drop
    for Worker<'_, T, C, CAPACITY, WORKERS>
{
    fn drop(&mut self) {
        self.finish(Err(Verdict::in_doubt(())));
        self.pool.shell.with(|state, _, now| state.leave(self.seat, now));
    }
}
