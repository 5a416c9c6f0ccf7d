//! The engine's fields.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::task::Waker;
use core::time::Duration;

use crate::account::event::Load;
use crate::pool::accounts::Accounts;
use crate::pool::doubts::Remedies;
use crate::pool::item::{LateKey, Life, Ticket};
use crate::pool::link::{Link, MaybeLink};
use crate::pool::outbox::Outbox;
use crate::pool::queue::Queue;
use crate::pool::settings::Settings;
use crate::pool::sinks::Post;
use crate::pool::timeouts::Timeouts;
use crate::pool::workers::Workers;
use crate::pure::ledger::Fate;
use crate::pure::pool::attempt::Rules;
use crate::pure::pool::pace::Pace;
use crate::pure::pool::portion::Portion;
use crate::pure::pool::respite::Respite;
use crate::pure::pool::retirement::{Retirement, Store};
use crate::pure::pool::staffing::Staffing;
use crate::pure::pool::stage::Stage;
use crate::pure::time::{Deadline, Instant};
use crate::sequence::control::Control;
use crate::sync::Arc;
use crate::value::text::Text;

/// Between the tries of a sink that keeps failing.
const LONGEST_RESPITE: Duration = Duration::from_secs(1);

pub(crate) struct Engine<T> {
    pub(super) settings: Settings,
    /// For the time, and the deadlines.
    pub(super) control: Arc<Control>,

    // Who has the tickets.
    pub(super) queue: Queue<T>,
    pub(crate) workers: Workers<T>,
    pub(super) outbox: Outbox,
    pub(crate) link: MaybeLink<T>,

    // The machines that decide.
    pub(crate) stage: Stage,
    pub(super) pace: Pace,
    pub(super) portion: Portion,
    pub(super) staffing: Staffing,
    pub(super) retirement: Retirement,
    pub(super) rules: Rules,
    #[cfg_attr(not(feature = "json"), allow(dead_code, reason = "only steps have any"))]
    pub(super) remedies: Remedies,
    pub(super) timeouts: Timeouts,

    // What comes out.
    pub(crate) accounts: Accounts,
    pub(super) destinations: Destinations,
    pub(super) post: Post<T>,
    /// The senders, workers and handlers that have been answered.
    pub(crate) woken: Vec<Waker>,
    /// Those who wait for it to be idle.
    #[cfg(feature = "std")]
    pub(super) idlers: Vec<crate::sync::reply::Reply<()>>,
    #[cfg(feature = "std")]
    pub(crate) traces: crate::pool::probe::Traces,

    pub(super) late_key: LateKey<T>,
    pub(super) next_number: u64,
    /// Makes this pool's jitter differ from another's.
    pub(super) seed: u64,
    pub(super) has_senders: bool,
    /// Whether the program closed it, and not a stop or the end of a batch job's input.
    pub(super) is_closed_alone: bool,
    pub(super) drain: Drain,
    pub(super) turns: Turns<T>,
    /// How things stood at the driver's last turn, and when it was to take the next.
    pub(super) told_driver: (Option<Progress>, Deadline),
}

/// Where a pool's items go if they do not complete.
pub(crate) struct Destinations {
    /// The fate meant for leftovers.
    pub(crate) leftovers: Fate,
    /// Why abandoning is safe.
    pub(crate) reason: Option<Text>,
    pub(crate) has_failure_sink: bool,
    pub(crate) has_doubt_sink: bool,
}

impl Destinations {
    /// Whether a leftover has its fate as it is: it is to be abandoned, or is waiting in the store.
    pub(super) fn needs_no_answer(&self, ticket: &Ticket) -> bool {
        self.leftovers == Fate::Abandoned || (ticket.life == Life::Queued && ticket.is_stored())
    }
}

/// How far the drain has come.
#[derive(Default)]
pub(super) struct Drain {
    pub(super) is_quiet: bool,
    /// Whether a handler of another pool may yet send this one a result.
    pub(super) awaits_results: bool,
    pub(super) has_halted: bool,
    pub(super) has_passed_work_deadline: bool,
    /// What the pool held when admission closed, until the driver makes an event of it. An
    /// interrupt's send may be what closes admission, and it must not allocate.
    pub(super) unannounced: Option<Load>,
}

/// What is kept from one of the driver's turns to the next.
pub(super) struct Turns<T> {
    /// Before the sinks are given again what they failed on.
    pub(super) respite: Respite,
    pub(super) respite_ends: Deadline,
    pub(super) stops_trying_at: Deadline,
    /// What the pool held when the items in flight fell in doubt.
    pub(super) final_load: Option<Load>,
    /// What the seal has counted and not yet listed.
    pub(super) unlisted: Option<(Outbox, Queue<T>)>,
}

impl<T> Turns<T> {
    pub(super) fn new() -> Self {
        Self {
            respite: Respite::up_to(LONGEST_RESPITE),
            respite_ends: Deadline::NEVER,
            stops_trying_at: Deadline::NEVER,
            final_load: None,
            unlisted: None,
        }
    }
}

/// What the driver follows of a pool that is closed or stopping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Progress {
    pub(super) has_ready: bool,
    pub(super) has_queued: bool,
    pub(super) has_work: bool,
    pub(super) has_early_items: bool,
    pub(super) awaits_workers: bool,
    pub(super) awaits_answers: bool,
    pub(super) has_answers_coming: bool,
    pub(super) awaits_store: bool,
    pub(super) store: Store,
    pub(super) has_senders: bool,
    pub(super) retirement: Retirement,
    pub(super) next_search: Deadline,
    pub(super) next_start: Instant,
}

impl<T> Engine<T> {
    pub(crate) fn new(
        (settings, remedies, control): (Settings, Remedies, Arc<Control>),
        (queue, link): (Queue<T>, Option<Link<T>>),
        (accounts, destinations): (Accounts, Destinations),
        late_key: LateKey<T>,
        first_number: u64,
    ) -> Box<Self> {
        let (size, wait) = settings.batch.unwrap_or((1, Duration::ZERO));
        let mut pace =
            Pace::new(settings.item_budget, settings.throttle, control.settings.budget.grace);
        pace.set_store_time(settings.store_time);
        Box::new(Self {
            settings,
            queue,
            workers: Workers::new(settings.workers, control.settings.stuck_after),
            outbox: Outbox::default(),
            link: MaybeLink::from(link),
            stage: Stage::OPEN,
            pace,
            portion: Portion::new(size, wait),
            staffing: Staffing::new(settings.workers),
            retirement: Retirement::Serving,
            rules: settings.rules(),
            remedies,
            timeouts: Timeouts::default(),
            accounts,
            destinations,
            post: Post::default(),
            woken: Vec::new(),
            #[cfg(feature = "std")]
            idlers: Vec::new(),
            #[cfg(feature = "std")]
            traces: Default::default(),
            late_key,
            next_number: first_number,
            seed: control.now().as_nanos(),
            has_senders: true,
            is_closed_alone: false,
            drain: Drain::default(),
            turns: Turns::new(),
            told_driver: (None, Deadline::NEVER),
            control,
        })
    }

    pub(super) fn load(&self) -> Load {
        let away = self.link.as_ref().map_or(0, Link::waiting);
        Load {
            queued: self.queue.len() + self.outbox.count(Life::Leaving) + away,
            in_flight: self.workers.in_flight(),
            workers: self.workers.watch.live(),
        }
    }

    #[inline]
    pub(super) fn has_store(&self) -> bool {
        self.link.as_ref().is_some()
    }

    #[inline]
    pub(super) fn has_shared_store(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.session.is_shared())
    }

    /// Whether a worker is still worth waiting for, or is about to be started.
    pub(crate) fn awaits_workers(&self) -> bool {
        self.timeouts.is_hiring() || self.workers.watch.is_waiting()
    }

    /// Only for a caller that a store's work brings.
    pub(super) fn store(&mut self) -> &mut Link<T> {
        self.link.as_mut().expect("the pool has a store")
    }

    /// Whether shutdown has closed admission, and waits for the workers.
    pub(super) fn has_begun_to_stop(&self) -> bool {
        self.workers.watch.began_at().is_some()
    }
}
