//! A fixed pool under test, with its run and each of its workers in a task of its own.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::future::{poll_fn, ready};
use core::ops::{Deref, Range};
use core::pin::{Pin, pin};
use core::task::{Context, Poll};
use core::time::Duration;

use winddown_core::channel::{self, Receiver, Sender};
use winddown_core::fixed::{Budget, Fate, Policy, Pool, Report, Status, Verdict as Says};
use winddown_core::{Runtime, Task};

use crate::rig::{GRACE, Rig, RuntimeExt, Shared, VirtualTime};
use crate::{Failure, Verdict};

/// For the largest pool that a case uses.
pub(super) type Settings = winddown_core::fixed::Settings<u64, 64, 3>;

pub(super) const SETTINGS: Settings = within(Budget::new(GRACE));
pub(super) const WHY_ABANDONED: &str = "the case says so";

/// Settings under which items are their own keys.
pub(super) const fn within(budget: Budget) -> Settings {
    Settings::new(budget).key(|item| *item as u32)
}

/// A policy, by the fate of its leftovers. Real policies differ in type, so a case cannot list them.
#[derive(Clone, Copy)]
pub(super) enum Plan {
    AtOnce(Fate),
    DrainThen(Fate),
}

pub(super) const DRAIN: Plan = Plan::DrainThen(Fate::Persisted);
pub(super) const PERSIST: Plan = Plan::AtOnce(Fate::Persisted);

pub(super) type Said = Result<(), Says>;

/// A bare `dyn` here would keep the compiler from proving that the pool's futures are `Send`.
pub(super) struct Attempt(Pin<Box<dyn Future<Output = Said> + Send>>);

impl Future for Attempt {
    type Output = Said;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Said> {
        self.0.as_mut().poll(cx)
    }
}

/// A handler or a sink, boxed so that the pool is compiled once for each size.
struct Code(Box<dyn FnMut(u64) -> Attempt + Send>);

impl Code {
    fn new<F>(mut code: impl FnMut(u64) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Said> + Send + 'static,
    {
        Self(Box::new(move |item| Attempt(Box::pin(code(item)))))
    }

    fn call(&mut self, item: u64) -> Attempt {
        self.0(item)
    }
}

/// Dropping this drops a task's future.
pub(super) struct Leash(#[expect(dead_code, reason = "it is only dropped")] Sender<()>);

/// Derefs to the pool. Dropping it drops the tasks that it keeps.
pub(super) struct Jobs<const WORKERS: usize, const CAPACITY: usize = 64> {
    rig: Rig,
    pool: Arc<Pool<u64, VirtualTime, CAPACITY, WORKERS>>,
    reports: (Sender<Report>, Receiver<Report>),
    kept: Shared<Vec<Leash>>,
}

impl<const WORKERS: usize, const CAPACITY: usize> Jobs<WORKERS, CAPACITY> {
    /// A pool that is not running, and has no workers.
    pub(super) fn new(rig: &Rig) -> Result<Self, Failure> {
        let pool = Arc::new(Pool::new(VirtualTime::clone(rig)));
        Ok(Self { rig: rig.clone(), pool, reports: channel::bounded(1)?, kept: Shared::default() })
    }

    /// A pool that is running, and has no workers.
    pub(super) async fn open(rig: &Rig, settings: Settings, plan: Plan) -> Result<Self, Failure> {
        let jobs = Self::new(rig)?;
        jobs.begin(settings, plan).await?;
        Ok(jobs)
    }

    /// Begins a run whose sink confirms each item at once.
    pub(super) async fn begin(&self, settings: Settings, plan: Plan) -> Verdict {
        self.keep(self.begin_with(settings, plan, |_| ready(Ok(()))).await?);
        Ok(())
    }

    /// Begins a run. The items that `sink` confirms go in the rig's log.
    pub(super) async fn begin_with<F: Future<Output = Said> + Send + 'static>(
        &self,
        settings: Settings,
        plan: Plan,
        mut sink: impl FnMut(u64) -> F + Send + 'static,
    ) -> Result<Leash, Failure> {
        let sunk = self.rig.sunk.clone();
        let sink = Code::new(move |item| {
            let (storing, sunk) = (sink(item), sunk.clone());
            async move { storing.await.inspect(|()| sunk.push(item)) }
        });
        let leash = self.launch(self.run_task(settings, plan, sink))?;
        self.rig.rest().await;
        Ok(leash)
    }

    fn run_task(&self, settings: Settings, plan: Plan, mut sink: Code) -> Task {
        let (pool, reports) = (self.share(), self.reports.0.clone());
        let sink = move |item: u64| sink.call(item);
        Box::pin(async move {
            let policy = match plan {
                Plan::AtOnce(Fate::Persisted) => Ok(Policy::persist(sink)),
                Plan::AtOnce(Fate::HandedBack) => Ok(Policy::hand_back(sink)),
                Plan::AtOnce(_) => Err(Policy::abandon(WHY_ABANDONED)),
                Plan::DrainThen(Fate::Persisted) => Ok(Policy::drain().then_persist(sink)),
                Plan::DrainThen(Fate::HandedBack) => Ok(Policy::drain().then_hand_back(sink)),
                Plan::DrainThen(_) => Err(Policy::drain().then_abandon(WHY_ABANDONED)),
            };
            let report = match policy {
                Ok(with_a_sink) => pool.run(&settings, with_a_sink).await,
                Err(abandoning) => pool.run(&settings, abandoning).await,
            };
            drop(reports.try_send(report));
        })
    }

    /// Starts one worker. The items that it is given go in the rig's log.
    pub(super) fn hire<F: Future<Output = Said> + Send + 'static>(
        &self,
        handler: impl FnMut(u64) -> F + Send + 'static,
    ) -> Result<Leash, Failure> {
        self.launch(self.work_task(Code::new(handler)))
    }

    fn work_task(&self, mut handler: Code) -> Task {
        let (pool, started) = (self.share(), self.rig.started.clone());
        let handler = move |item: &u64| {
            started.push(*item);
            handler.call(*item)
        };
        Box::pin(async move { pool.work(handler).await })
    }

    /// Starts all the workers.
    pub(super) fn staff<F: Future<Output = Said> + Send + 'static>(
        &self,
        handler: impl FnMut(u64) -> F + Clone + Send + 'static,
    ) -> Verdict {
        (0..WORKERS).try_for_each(|_| self.hire(handler.clone()).map(|leash| self.keep(leash)))
    }

    pub(super) fn keep(&self, leash: Leash) {
        self.kept.with(|kept| kept.push(leash));
    }

    pub(super) fn share(&self) -> Arc<Pool<u64, VirtualTime, CAPACITY, WORKERS>> {
        self.pool.clone()
    }

    /// Sends `items`, and lets the workers take what they can.
    pub(super) async fn load(&self, items: Range<u64>) -> Verdict {
        for item in items {
            self.send(item).await.map_err(Failure::new)?;
        }
        self.rig.rest().await;
        Ok(())
    }

    /// Triggers at the call, and gives a future for the report.
    pub(super) fn stop(&self) -> impl Future<Output = Result<Report, Failure>> {
        self.trigger("the case");
        self.report()
    }

    /// Waits for the report, and checks that it accounts for every item.
    pub(super) async fn report(&self) -> Result<Report, Failure> {
        let report = self.reports.1.recv().await.ok_or_else(|| Failure::new("no report"))?;
        check!(report.ledger.is_balanced(), "the pool lost an item: {}", report.ledger);
        Ok(report)
    }

    fn launch(&self, mut task: Task) -> Result<Leash, Failure> {
        let (leash, slack) = channel::bounded(1)?;
        let leashed = async move {
            let mut dropped = pin!(slack.recv());
            poll_fn(|cx| match dropped.as_mut().poll(cx) {
                Poll::Ready(_) => Poll::Ready(()),
                Poll::Pending => task.as_mut().poll(cx),
            })
            .await;
        };
        self.rig.spawn("case", Box::pin(leashed))?;
        Ok(Leash(leash))
    }
}

impl<const WORKERS: usize, const CAPACITY: usize> Deref for Jobs<WORKERS, CAPACITY> {
    type Target = Pool<u64, VirtualTime, CAPACITY, WORKERS>;

    fn deref(&self) -> &Self::Target {
        &self.pool
    }
}

/// A handler or a sink that spends the time that `script` gives for an item, and then ends as it says.
pub(super) fn scripted<F>(rig: &Rig, script: F) -> impl Fn(u64) -> Attempt + Clone + Send + use<F>
where
    F: Fn(u64) -> (Duration, Said) + Clone + Send,
{
    let rig = rig.clone();
    move |item| {
        let (time, said) = script(item);
        let work = rig.sleep(time);
        Attempt(Box::pin(async {
            work.await;
            said
        }))
    }
}

/// A handler or a sink that spends `time_for(item)` on each item, and succeeds.
pub(super) fn timed<F>(rig: &Rig, time_for: F) -> impl Fn(u64) -> Attempt + Clone + Send + use<F>
where
    F: Fn(u64) -> Duration + Clone + Send,
{
    scripted(rig, move |item| (time_for(item), Ok(())))
}

/// Fails with a plain error if `fails`.
pub(super) fn error_if(fails: bool) -> Said {
    if fails { Err("declined".into()) } else { Ok(()) }
}

/// A report's parts, in forms that are short to compare.
pub(super) trait ReportExt {
    /// The status, and the time from the trigger to the end.
    fn ending(&self) -> (Status, Duration);
    /// The counts, as in `3 accepted, 2 completed, 1 failed`.
    fn counts(&self) -> String;
    /// The keys that are named with `fate`, in ascending order.
    fn named(&self, fate: Fate) -> Vec<u64>;
}

impl ReportExt for Report {
    fn ending(&self) -> (Status, Duration) {
        (self.status, self.elapsed())
    }

    fn counts(&self) -> String {
        self.ledger.to_string()
    }

    fn named(&self, fate: Fate) -> Vec<u64> {
        let mut keys: Vec<_> = self.keys(fate).map(u64::from).collect();
        keys.sort_unstable();
        keys
    }
}
