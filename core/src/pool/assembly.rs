//! Checking a pool's plan, and putting the pool together.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;

use super::accounts::Accounts;
use super::doubts::Remedies;
use super::engine::{Destinations, Engine};
use super::feeders::{Feeder, Feeders};
use super::item::LateKey;
use super::link::Link;
use super::part::PoolPart;
use super::queue::Queue;
use super::queue::lanes::{self, Table};
use super::queue::not_due::NotDue;
use super::sender::{Pool, Senders};
use super::settings::Settings;
use super::shell::{self, KeyFn, LaneFn, Locked, Shell};
use super::sinks::{Sinks, Unstarted};
use super::worker::Worker;
use crate::pure::ledger::Fate;
use crate::pure::lock::Lock;
use crate::sequence::control::Control;
use crate::sink::policy::{Leftovers, Policy};
use crate::sink::runner::{Destination, Sink};
use crate::store::connection::{Attach, Encode};
use crate::sync::Arc;
use crate::sync::monitor::Monitor;
use crate::value::error::{Error, allocate_queue};
use crate::value::text::Text;

/// All that a builder has been told.
pub(super) struct Plan<T> {
    pub(super) control: Arc<Control>,
    pub(super) name: Text,
    leftovers: Leftovers<T>,
    pub(super) settings: Settings,
    pub(super) key: Option<KeyFn<T>>,
    pub(super) key_ref: Option<fn(&T) -> &str>,
    pub(super) lanes: Option<Lanes<T>>,
    pub(super) on_failure: Option<Unstarted<T>>,
    pub(super) on_in_doubt: Option<Unstarted<T>>,
    pub(super) feeds: Vec<u64>,
    /// One for each of those pools.
    pub(super) feeding: Vec<Feeder>,
    pub(super) feeds_foreign_pool: bool,
    pub(super) remedies: Remedies,
    #[cfg(feature = "json")]
    pub(super) reconcilers: super::reconcilers::Reconcilers<T>,
}

pub(super) struct Lanes<T> {
    of_item: LaneFn<T>,
    table: Box<dyn lanes::Lanes<T>>,
}

impl<T: Send + 'static> Lanes<T> {
    pub(super) fn new(of_item: LaneFn<T>) -> Self {
        Self { of_item, table: Box::new(Table::new()) }
    }
}

/// A store that has met its pool.
struct Attached<T> {
    link: Link<T>,
    first_number: u64,
    encode: Option<Encode<T>>,
    start: StartTasks<T>,
}

type StartTasks<T> = Box<dyn FnOnce(&Arc<Shell<T>>) -> Result<(), Error>>;

impl<T: Send + Sync + 'static> Plan<T> {
    pub(super) fn new(control: Arc<Control>, name: Text, policy: Policy<T>) -> Self {
        let has_store = matches!(policy.leftovers, Leftovers::Persist(Sink(Destination::Store(_))));
        Self {
            control,
            name,
            leftovers: policy.leftovers,
            settings: Settings::new(policy.drains, has_store),
            key: None,
            key_ref: None,
            lanes: None,
            on_failure: None,
            on_in_doubt: None,
            feeds: Vec::new(),
            feeding: Vec::new(),
            feeds_foreign_pool: false,
            remedies: Remedies::default(),
            #[cfg(feature = "json")]
            reconcilers: Vec::new(),
        }
    }

    pub(super) fn assemble(mut self) -> Result<(Pool<T>, Vec<Worker<T>>), Error> {
        self.settings.has_keys = self.key.is_some();
        self.check()?;
        #[cfg(feature = "json")]
        self.remedies.doubt_errors(self.settings.doubts_errors());
        let (control, name, settings) = (self.control.clone(), self.name.clone(), self.settings);
        let queue = allocate_queue(&name, settings.capacity)?;
        #[cfg(feature = "std")]
        let not_due = NotDue::new();
        #[cfg(not(feature = "std"))]
        let not_due = NotDue::with_room_for(settings.most_waiting_retries())
            .ok_or_else(|| Error::Capacity { queue: name.clone(), capacity: settings.capacity })?;
        let (leftovers, reason, sink, store) =
            match mem::replace(&mut self.leftovers, Leftovers::Abandon("".into())) {
                Leftovers::Abandon(reason) => (Fate::Abandoned, Some(reason), None, None),
                Leftovers::Persist(Sink(Destination::Store(store))) => {
                    let store = *store.downcast().expect("a store is made for its type of item");
                    let store = attach(store, &mut self)?;
                    (Fate::Persisted, None, None, Some(store))
                }
                Leftovers::Persist(sink) => (Fate::Persisted, None, Some(sink), None),
                Leftovers::HandBack(sink) => (Fate::HandedBack, None, Some(sink), None),
            };
        let start = |start: Unstarted<T>| start(&control, &name);
        let sinks = Sinks {
            failed: self.on_failure.map(start).transpose()?,
            in_doubt: self.on_in_doubt.map(start).transpose()?,
            leftovers: sink.unwrap_or_else(Sink::discarding).start(&control, &name, None)?,
        };
        let (has_failure_sink, has_doubt_sink) = (sinks.failed.is_some(), sinks.in_doubt.is_some());
        let destinations = Destinations { leftovers, reason, has_failure_sink, has_doubt_sink };
        let (link, first_number, encode, start_tasks) = match store {
            Some(store) => (Some(store.link), store.first_number, store.encode, Some(store.start)),
            None => (None, 0, None, None),
        };
        let (lane, table) = self.lanes.map(|lanes| (lanes.of_item, lanes.table)).unzip();
        let table = table.filter(|_| link.is_none());

        // The others need each key at once, or let the item go while it runs.
        let keeps_items = settings.is_spawned && link.is_none() && !control.settings.traces_items();
        let key_ref = self.key_ref.filter(|_| keeps_items);
        let key = self.key.filter(|_| key_ref.is_none());

        let accounts = Accounts::new(name.clone(), &settings, control.triggered.clone());
        #[cfg(feature = "std")]
        let is_timed = settings.attempt_timeout.is_some() || self.remedies.are_declared();
        let engine = Engine::new(
            (settings, self.remedies, control.clone()),
            (Queue::new(queue, not_due, table), link),
            (accounts, destinations),
            LateKey(key_ref),
            first_number,
        );
        let pool = Arc::new(Shell {
            #[cfg(feature = "std")]
            is_timed,
            serial: control.next_serial(),
            locked: Monitor::new(Locked::new(engine), Some(&control.driver_wake)),
            #[cfg(feature = "std")]
            probe: super::probe::Probe::new(&name, &control.settings),
            feeders: Feeders::new(&control.driver_wake),
            spawner: Lock::new(None),
            job_host: shell::job_host,
            name,
            control,
            settings,
            sinks,
            key,
            lane,
            encode,
            feeds: self.feeds,
        });
        pool.control.register(&pool.name, Box::new(PoolPart::new(pool.clone(), self.feeding)))?;
        // From here on an error drops the workers, so the driver does not wait for them.
        let workers = (0..settings.workers).map(|index| Worker::new(pool.clone(), index)).collect();
        start_tasks.map_or(Ok(()), |start| start(&pool))?;
        Ok((Pool(Arc::new(Senders(pool))), workers))
    }

    #[cfg(feature = "json")]
    fn check_remedies(&self) -> Result<(), Error> {
        use super::settings::{NEEDS_SPAWN, NEEDS_STORE};
        let fault = match self.settings {
            _ if !self.remedies.are_declared() => None,
            Settings { has_store: false, .. } => Some(NEEDS_STORE),
            Settings { durable: Some(false), .. } => Some("contradicts `durable(false)`"),
            Settings { is_spawned: false, .. } => Some(NEEDS_SPAWN),
            _ => None,
        };
        let fault = fault.map(|fault| (self.remedies.setting(), fault)).or(self.remedies.fault());
        fault.map_or(Ok(()), |(setting, fault)| Err(self.setting_error(setting, fault)))
    }

    fn check(&self) -> Result<(), Error> {
        #[cfg(feature = "json")]
        self.check_remedies()?;
        let (setting, fault) = if let Some(fault) = self.settings.fault() {
            fault
        } else if self.settings.key_decides() && self.key.is_none() {
            (
                "durable",
                "is set, so that the key alone marks a repeat, and there is no `key` function",
            )
        } else if self.feeds_foreign_pool {
            ("feeds", "names a pool of another Shutdown, or of a scope that this pool is not in")
        } else {
            return Ok(());
        };
        Err(self.setting_error(setting, fault))
    }

    pub(super) fn setting_error(&self, setting: &'static str, fault: &'static str) -> Error {
        Error::Setting { pool: self.name.clone(), setting, fault }
    }
}

#[cfg(feature = "std")]
fn attach<T: Send + Sync + 'static>(
    Attach { mut connection, encode, host }: Attach<T>,
    plan: &mut Plan<T>,
) -> Result<Attached<T>, Error> {
    use super::carrier::{Carrier, Notifier};
    use crate::store::contract::{Attachment, TimeLeft};

    #[cfg(feature = "json")]
    let reconcilers = mem::take(&mut plan.reconcilers);
    let Plan { name, settings, remedies, control, .. } = &*plan;
    let ((notifier, notify), began) = (Notifier::new(), control.now());
    let timed = Arc::downgrade(control);
    let time_left = TimeLeft::new(move || {
        let (schedule, now) = timed.upgrade()?.timing()?;
        Some(schedule.deadline(crate::Phase::Settle).remaining(now))
    });
    let mut opening = connection.attach(Attachment {
        name: name.clone(),
        durable: settings.knows_keys(),
        compares_items: !settings.key_decides(),
        has_keys: settings.has_keys,
        idempotent: settings.idempotent,
        settles: remedies.settle_doubts(),
        has_transactions: remedies.have_transactions(),
        holds_lanes_in_doubt: settings.holds_lanes_in_doubt(),
        has_lanes: settings.has_lanes,
        backlog_limit: settings.backlog_limit.unwrap_or(super::settings::BACKLOG_LIMIT),
        notify,
        time_left,
    })?;
    let inherited = mem::take(&mut opening.in_doubt);
    Ok(Attached {
        first_number: opening.first_id.number,
        link: Link::new(opening, (began, control.now())),
        encode,
        start: Box::new(move |pool| {
            notifier.connect(pool);
            pool.with(|engine| engine.accounts.note_inherited(inherited));
            let carrier = Carrier::new(pool.clone(), host);
            let reader = super::reader::run(
                pool.clone(),
                #[cfg(feature = "json")]
                reconcilers,
            );
            (host.spawn)(&pool.control, &pool.name, Box::pin(reader))?;
            (host.spawn)(&pool.control, &pool.name, Box::pin(carrier.run(connection)))
        }),
    })
}

#[cfg(not(feature = "std"))]
fn attach<T>(_: Attach<T>, _: &mut Plan<T>) -> Result<Attached<T>, Error> {
    unreachable!("only std can make a store")
}
