//! The lock around a pool's engine, and the one place where anyone is woken.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::Future;
#[cfg(feature = "std")]
use core::task::{Poll, Waker};
use core::time::Duration;
use core::{mem, ptr};

use super::engine::{Caller, Engine, Entered, Incoming, Standing};
use super::feeders::Feeders;
use super::settings::Settings;
use super::sinks::Sinks;
use crate::job::{Checkpoint, HAS_FATE, JobHost, JobId, Written};
use crate::pure::lock::Lock;
use crate::pure::pool::stage::{Intake, Origin};
use crate::sequence::control::Control;
use crate::store::connection::Encode;
use crate::sync::monitor::{Monitor, On, Wake};
use crate::sync::worker_scope::Handler;
use crate::sync::{Arc, Weak};
use crate::value::error::Error;
use crate::value::key::Key;
use crate::value::text::Text;
#[cfg(feature = "json")]
use crate::{
    job::{StepAnswer, StepCall},
    value::verdict::Verdict,
};

pub(super) type KeyFn<T> = Box<dyn Fn(&T) -> Key + Send + Sync>;
pub(super) type LaneFn<T> = Box<dyn Fn(&T) -> Option<Key> + Send + Sync>;

/// Starts the worker with this index.
pub(super) type Spawner<T> = Box<dyn Fn(&Arc<Shell<T>>, usize) -> Result<(), Error> + Send>;

/// What a pool's senders and workers, its store's tasks and the driver share.
pub(super) struct Shell<T> {
    pub(super) name: Text,
    pub(super) serial: u64,
    pub(super) settings: Settings,
    pub(super) control: Arc<Control>,
    pub(super) locked: Monitor<Locked<T>>,
    pub(super) sinks: Sinks<T>,
    pub(super) key: Option<KeyFn<T>>,
    pub(super) lane: Option<LaneFn<T>>,
    /// How the store wants an item, if it keeps text.
    pub(super) encode: Option<Encode<T>>,
    /// The serials of the pools that this one forwards to.
    pub(super) feeds: Vec<u64>,
    pub(super) feeders: Arc<Feeders>,
    /// It holds a handler, and so is dropped with the last worker. Taken under the pool's lock.
    pub(super) spawner: Lock<Option<Spawner<T>>>,
    #[cfg(feature = "std")]
    pub(super) probe: Option<super::probe::Probe>,
    /// Whether an attempt has a time from which its handler may not run.
    #[cfg(feature = "std")]
    pub(super) is_timed: bool,
    /// It is [`job_host`], chosen where the item is known to be `Send`.
    pub(super) job_host: fn(&Arc<Self>, usize) -> Box<dyn JobHost>,
}

pub(super) struct Locked<T> {
    /// Boxed, or making a pool would copy it several times on the small stack of firmware.
    #[cfg(not(feature = "std"))]
    engine: Box<Engine<T>>,
    #[cfg(feature = "std")]
    engine: Engine<T>,
    /// As the waiters last heard.
    standing: Standing,
    /// The store's tasks, while they wait.
    #[cfg(feature = "std")]
    store_tasks: [Option<Waker>; 2],
}

#[cfg(feature = "std")]
#[derive(Clone, Copy)]
pub(super) enum StoreTask {
    Carrier,
    Reader,
}

impl<T> Locked<T> {
    #[cfg_attr(feature = "std", allow(clippy::boxed_local, reason = "firmware keeps the box"))]
    pub(super) fn new(engine: Box<Engine<T>>) -> Self {
        #[cfg(feature = "std")]
        let engine = *engine;
        Self {
            standing: engine.standing(),
            engine,
            #[cfg(feature = "std")]
            store_tasks: [None, None],
        }
    }

    /// Makes a change, and wakes whoever then has something to do. One worker and one sender are
    /// enough, since what each does next is a change too.
    #[cfg_attr(feature = "std", inline(always))]
    fn change<R>(&mut self, wake: &mut Wake, change: impl FnOnce(&mut Engine<T>) -> R) -> R {
        self.engine.accounts.look_at_trigger();
        let result = change(&mut self.engine);
        if wake.is_awaited(On::Item) && self.engine.needs_worker() {
            wake.one(On::Item);
        }
        if wake.is_awaited(On::Room) && self.engine.has_room() {
            wake.one(On::Room);
        }
        if !self.engine.is_calm() {
            self.wake_the_rest(wake);
        }
        result
    }

    #[inline(never)]
    fn wake_the_rest(&mut self, wake: &mut Wake) {
        let (engine, standing) = (&mut self.engine, &mut self.standing);
        #[cfg(feature = "std")]
        engine.tell_idlers();
        engine.woken.drain(..).for_each(|waker| wake.task(waker));
        let before = mem::replace(standing, engine.standing());
        if *standing != before {
            wake.all(On::Room);
            wake.all(On::Change);
        }
        if standing.stage.is_dismissed() != before.stage.is_dismissed() {
            wake.all(On::Item);
        }
        if *standing != before || engine.needs_driver() {
            wake.driver();
        }
        #[cfg(feature = "std")]
        {
            let [carrier, reader] = &mut self.store_tasks;
            let carrier = carrier.take_if(|_| engine.needs_carrier());
            let reader =
                reader.take_if(|_| engine.link.as_ref().is_some_and(|it| it.needs_reader()));
            carrier.into_iter().chain(reader).for_each(|waker| wake.task(waker));
        }
    }
}

impl<T> Shell<T> {
    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn with<R>(&self, change: impl FnOnce(&mut Engine<T>) -> R) -> R {
        self.locked.with(
            #[cfg_attr(feature = "std", inline(always))]
            |locked, wake| locked.change(wake, change),
        )
    }

    /// Offers an item from outside. To refuse one changes nothing, so firmware asks after nobody: an
    /// interrupt that goes on sending must not starve the stop.
    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn offer(&self, incoming: &mut Option<Incoming<T>>, caller: Caller) -> Entered<T> {
        self.locked.with(
            #[cfg_attr(feature = "std", inline(always))]
            |locked, wake| {
                if !cfg!(feature = "std")
                    && caller == Caller::Other
                    && locked.engine.stage.intake() != Intake::Open
                {
                    return Entered::Refused;
                }
                locked.change(
                    wake,
                    #[cfg_attr(feature = "std", inline(always))]
                    |engine| engine.admit(incoming, Origin::Outside, caller),
                )
            },
        )
    }

    pub(super) fn read<R>(&self, read: impl FnOnce(&Engine<T>) -> R) -> R {
        self.locked.with(|locked, _| read(&locked.engine))
    }

    /// Repeats `attempt` until it gives a result. Cancel-safe.
    pub(super) fn until<R>(
        &self,
        on: On,
        mut attempt: impl FnMut(&mut Engine<T>) -> Option<R>,
    ) -> impl Future<Output = R> {
        self.locked.until(on, move |locked, wake| locked.change(wake, &mut attempt))
    }

    /// Makes a store's task's `attempt`. If that is pending, `waker` hears when there is a need.
    #[cfg(feature = "std")]
    pub(super) fn poll_as<R>(
        &self,
        task: StoreTask,
        waker: &Waker,
        attempt: impl FnOnce(&mut Engine<T>) -> Poll<R>,
    ) -> Poll<R> {
        let mut waker = Some(waker.clone());
        self.locked.with(|locked, wake| {
            locked.store_tasks[task as usize] = None;
            let poll = locked.change(wake, attempt);
            // Having just looked, it has no need now.
            locked.store_tasks[task as usize] = waker.take_if(|_| poll.is_pending());
            poll
        })
    }

    /// Keeps `spawner`, or gives it back to be dropped outside the lock if no worker is left.
    pub(super) fn keep_spawner(
        &self,
        spawner: Spawner<T>,
        engine: &Engine<T>,
    ) -> Option<Spawner<T>> {
        match engine.workers.watch.has_ended() {
            true => Some(spawner),
            false => self.spawner.with(|kept| kept.replace(spawner)),
        }
    }

    /// Tells this pool's handlers from every other's.
    pub(super) fn handler(&self) -> Handler {
        Handler { pool: ptr::from_ref(self).addr(), control: ptr::from_ref(&*self.control).addr() }
    }

    /// What `handler`, which is sending, is to this pool.
    #[inline]
    pub(super) fn caller(&self, handler: Option<Handler>) -> Caller {
        let Some(handler) = handler else { return Caller::Other };
        // A scope that stops alone refuses the handlers outside it, which run on.
        let is_its = |outer: &&Control| ptr::from_ref(*outer).addr() == handler.control;
        match self.control.ancestry().skip(1).find(is_its) {
            Some(outer) if !outer.is_ending() => Caller::Other,
            _ if handler.pool == self.handler().pool => Caller::OwnHandler,
            _ => Caller::OtherHandler,
        }
    }
}

/// Weak, since the pool holds its jobs' items.
struct WorkerHost<T> {
    pool: Weak<Shell<T>>,
    worker: usize,
}

pub(super) fn job_host<T: Send + Sync + 'static>(
    pool: &Arc<Shell<T>>,
    worker: usize,
) -> Box<dyn JobHost> {
    Box::new(WorkerHost { pool: Arc::downgrade(pool), worker })
}

impl<T: Send + Sync> JobHost for WorkerHost<T> {
    fn time_left(&self) -> Option<Duration> {
        let Some(pool) = self.pool.upgrade() else { return Some(Duration::ZERO) };
        pool.control.timing().map(|(schedule, now)| schedule.work().remaining(now))
    }

    fn write(&self, number: u64, checkpoint: Checkpoint) -> Result<Written, &'static str> {
        let pool = self.pool.upgrade().ok_or(HAS_FATE)?;
        pool.with(|engine| engine.checkpoint(JobId { worker: self.worker, number }, checkpoint))
    }

    #[cfg(feature = "json")]
    fn step(&self, number: u64, call: StepCall<'_>) -> Result<StepAnswer, Verdict> {
        let pool = self.pool.upgrade().ok_or_else(crate::step::too_late)?;
        pool.with(|engine| engine.step(JobId { worker: self.worker, number }, call))
    }
}
