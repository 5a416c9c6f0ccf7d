//! The one future that steps the sequence and feeds the policy's sink.

use core::future::{Future, poll_fn};
use core::mem::needs_drop;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use super::log;
use super::policy::Policy;
use super::pool::Pool;
use super::report::Report;
use super::run::Place;
use super::settings::Settings;
use super::state::State;
use super::verdict::Outcome;
use super::worker::yield_now;
use crate::pure::clock::Clock;

impl<T, C: Clock, const CAPACITY: usize, const WORKERS: usize> Pool<T, C, CAPACITY, WORKERS> {
    /// Opens the pool, at the call and not at the first poll. The future runs the stop that follows
    /// a trigger, and gives its report. Call it again for each new run.
    ///
    /// Dropping the future loses only an item that the sink has, which is unrecorded. The run goes
    /// on, and the next call takes it up with its ledger, its queue and its deadlines.
    ///
    /// # Panics
    ///
    /// If the future of an earlier call has neither ended nor been dropped.
    pub fn run<S: AsyncFnMut(T) -> O, O: Outcome, const QUEUED: usize, const RUNNING: usize>(
        &self,
        settings: &Settings<T, QUEUED, RUNNING>,
        policy: Policy<S>,
    ) -> impl Future<Output = Report> + use<'_, S, O, T, C, CAPACITY, WORKERS, QUEUED, RUNNING>
    {
        const {
            assert!(
                QUEUED == 0 || (QUEUED >= CAPACITY && RUNNING >= WORKERS),
                "these settings were checked for a smaller pool: give them its capacity and workers"
            );
        }
        let Policy { plan, mut sink } = policy;
        self.shell.with(|state, items, now| {
            state.begin(&settings.terms, plan, now);
            items.key = settings.key;
        });
        let driver = Driver(self);
        async move {
            {
                let mut storing = pin!(driver.store(&mut sink));
                let (mut timer, driver) = (pin!(None), &driver);
                poll_fn(move |cx| {
                    _ = storing.as_mut().poll(cx);
                    driver.advance(timer.as_mut(), cx)
                })
                .await;
            }
            driver.report()
        }
    }
}

struct Driver<'a, T, C: Clock, const CAPACITY: usize, const WORKERS: usize>(
    &'a Pool<T, C, CAPACITY, WORKERS>,
);

impl<T, C: Clock, const CAPACITY: usize, const WORKERS: usize> Driver<'_, T, C, CAPACITY, WORKERS> {
    /// Gives `sink` each leftover. It needs no waker, as the turn that follows wakes the driver for one.
    async fn store<O: Outcome>(&self, sink: &mut impl AsyncFnMut(T) -> O) {
        loop {
            let item = poll_fn(|_| self.take_leftover().map_or(Poll::Pending, Poll::Ready)).await;
            let is_confirmed = sink(item).await.into_verdict().is_ok();
            self.0.shell.with_state(|state| state.end_storing(is_confirmed));
            // A sink may never wait, and the deadline must be checked between its items.
            yield_now().await;
        }
    }

    fn take_leftover(&self) -> Option<T> {
        self.0.shell.with(|state, items, now| {
            let place = state.next_leftover(needs_drop::<T>(), now)?;
            let (key, item) = match place {
                Place::GivenBack => items.given_back.pop().map(|(key, item)| (Some(key), item)),
                Place::Queue => items.pop(),
            }?;
            state.begin_storing(place, key);
            Some(item)
        })
    }

    fn advance(&self, timer: Pin<&mut Option<C::Sleep>>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.shell.advance(timer, cx, |state, _, waker, now| state.turn(waker, now))
    }

    /// Gives a fate to all that the seal found, in short steps so that interrupts are served.
    fn report(&self) -> Report {
        while self.take_leftover().is_some() {}
        let report = self.0.shell.with(|state, items, now| {
            // Whatever is still here needs no drop.
            items.queue.clear();
            items.given_back.clear();
            state.end(now)
        });
        log::report(&report);
        report
    }
}

impl<T, C: Clock, const CAPACITY: usize, const WORKERS: usize> Drop
    for Driver<'_, T, C, CAPACITY, WORKERS>
{
    fn drop(&mut self) {
        self.0.shell.with_state(State::lose_driver);
    }
}
