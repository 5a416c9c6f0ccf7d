//! The one future that steps the sequence and uses the store.

use core::convert::Infallible;
use core::future::{Future, pending, poll_fn};
use core::pin::pin;
use core::task::Poll;

use super::pool::StoredPool;
use super::settings::StoredSettings;
use super::shelf::{Chore, Sequel, Shelf};
use super::store::{Needs, Next, Place, Store, Upkeep};
use crate::fixed::log;
use crate::fixed::policy::Plan;
use crate::fixed::report::Report;
use crate::fixed::shell::Shell;
use crate::fixed::state::State;
use crate::fixed::worker::yield_now;
use crate::pure::clock::Clock;
use crate::pure::ledger::Fate;

impl<T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize>
    StoredPool<T, C, CAPACITY, WORKERS>
{
    /// Begins a run with what `store` holds. The future does all the storing, runs the stop that
    /// follows a trigger, and gives its report. Call it again for each new run.
    ///
    /// `on_doubt` is given each item that was started and may or may not have had its effect,
    /// unless the pool is idempotent. Those of earlier runs come first, before any item starts. The
    /// store forgets each once the call returns, so a power cut can only make it list one again.
    /// So write the record before returning: a copy in RAM is lost at the next cut. A run lists
    /// those of earlier runs even if it is stopped as it begins.
    ///
    /// The report counts the items that were waiting in the store as accepted, and any that
    /// are too damaged to read as in doubt. If the store fails, the run stops at once as crashed,
    /// with the failure as its reason.
    ///
    /// Dropping the future leaves what is running in doubt, and an item that was being stored
    /// unrecorded. The run goes on, with no room, until the next call takes it up.
    ///
    /// # Panics
    ///
    /// If the future of an earlier call has neither ended nor been dropped.
    pub fn run<S: Store<T>>(
        &self,
        settings: &StoredSettings<T, CAPACITY, WORKERS>,
        store: &mut S,
        mut on_doubt: impl FnMut(T),
    ) -> impl Future<Output = Report> {
        let plan = Plan { drains: settings.drains, fate: Fate::Persisted, why_abandoned: None };
        let terms = settings.terms();
        self.shell.with(|state, shelf, now| {
            state.begin(&terms, plan, now);
            shelf.begin(settings);
        });
        let (driver, replays) = (Driver(&self.shell), terms.idempotent);
        async move {
            {
                let mut storing = pin!(async {
                    let Err(error) = driver.store(store, replays, &mut on_doubt).await;
                    let reason = error.into();
                    driver.0.with(|state, shelf, now| shelf.fail(state, reason, now));
                    pending::<()>().await;
                });
                let (mut timer, driver) = (pin!(None), &driver);
                poll_fn(move |cx| {
                    // Parked first, so that it hears of all that happens after its look for a chore.
                    driver.0.with_state(|state| state.wakers().park_driver(cx.waker()));
                    _ = storing.as_mut().poll(cx);
                    driver.0.advance(timer.as_mut(), cx, |state, shelf, _, now| {
                        state.turn_for_store(shelf.is_storing(), now)
                    })
                })
                .await;
            }
            driver.let_go();
            let report = driver.0.with(|state, _, now| state.end(now));
            log::report(&report);
            report
        }
    }
}

struct Driver<'a, T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize>(
    &'a Shell<Shelf<T, CAPACITY, WORKERS>, C, WORKERS>,
);

impl<T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize>
    Driver<'_, T, C, CAPACITY, WORKERS>
{
    /// Does chores until the store fails.
    async fn store<S: Store<T>>(
        &self,
        store: &mut S,
        replays: bool,
        on_doubt: &mut impl FnMut(T),
    ) -> Result<Infallible, S::Error> {
        let for_workers = StoredSettings::<T, CAPACITY, WORKERS>::FOR_WORKERS;
        let needs = Needs { replays, capacity: CAPACITY, for_workers };
        let resumed = store.resume(needs, &mut *on_doubt).await?;
        self.0.with(|state, shelf, _| state.run().map(|run| shelf.resume(run, resumed)));
        loop {
            match poll_fn(|_| self.next_chore(store)).await {
                Chore::Add(item, standing, sequel) => {
                    self.follow(sequel, Some(store.add(item, standing).await?));
                }
                Chore::Close(in_doubt, place, sequel) => {
                    if let Some(item) = in_doubt {
                        on_doubt(item);
                    }
                    if let Some(place) = place {
                        store.close(place).await?;
                    }
                    self.follow(sequel, None);
                }
                Chore::Start => {
                    if let Some(desk) = self.find_desk(store.peek().await?) {
                        self.follow(Sequel::Placed(desk), Some(store.start().await?));
                    }
                }
                Chore::Upkeep(Upkeep::Tidy) => {
                    if let Some((from, to)) = store.tidy().await? {
                        self.0.with(|_, shelf, _| shelf.note_move(from, to));
                    }
                }
                Chore::Upkeep(Upkeep::Erase) => store.erase().await?,
            }
            // A store may never wait, and the deadline must be checked between its calls.
            yield_now().await;
        }
    }

    fn next_chore(&self, store: &impl Store<T>) -> Poll<Chore<T>> {
        let outlook = store.outlook();
        let chore = self.0.with(|state, shelf, now| shelf.next_chore(state, outlook, now));
        chore.map_or(Poll::Pending, Poll::Ready)
    }

    fn find_desk(&self, next: Next<T>) -> Option<usize> {
        self.0.with(|state, shelf, now| {
            let run = state.run()?;
            match next {
                Next::Item(item) => return shelf.start_stored(run, item, now),
                Next::Missing => shelf.lose_stored(run),
                Next::NotYet => {}
            }
            None
        })
    }

    fn follow(&self, sequel: Sequel, place: Option<Place>) {
        let settled = self.0.with(|state, shelf, now| shelf.follow(state, sequel, place, now));
        if let Some((key, fate)) = settled {
            log::item(key, fate);
        }
    }

    /// It takes short steps, so that interrupts are served.
    fn let_go(&self) {
        while self.0.with(|state, shelf, now| shelf.let_go(state, now)).is_some() {}
    }
}

impl<T: Copy, C: Clock, const CAPACITY: usize, const WORKERS: usize> Drop
    for Driver<'_, T, C, CAPACITY, WORKERS>
{
    fn drop(&mut self) {
        self.let_go();
        self.0.with_state(State::lose_driver);
    }
}
