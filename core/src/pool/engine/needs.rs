//! Who has something to do. The shell asks after every change, and wakes them.
//!
//! A waiter that is woken for a need must be able to meet it, or it would be woken for ever.

use super::state::{Engine, Progress};
use crate::pool::item::Life;
use crate::pure::pool::portion;
use crate::pure::pool::stage::{Intake, Stage};
use crate::pure::time::{Deadline, Instant};
use crate::store::session::{Demand, Era};

/// How many ended items may wait for a sink or a store before workers take no more, and how
/// many leftovers before senders wait.
const UNCONFIRMED_LIMIT: usize = 4096;

/// What every waiter must hear of, when it changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) stage: Stage,
    is_stopping: bool,
    has_begun_to_stop: bool,
    has_finished: bool,
}

impl<T> Engine<T> {
    /// Whether a sender may come in. A send holds its place while it commits.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        let taken = match self.link.as_ref() {
            None => self.queue.len(),
            Some(link) if link.session.is_shared() => {
                self.queue.behind() + self.outbox.count(Life::Admitting)
            }
            // Older work that can run goes first.
            Some(_) if self.store_has_backlog() => return false,
            Some(link) => self.queue.len() + link.unread + self.outbox.count(Life::Admitting),
        };
        taken < self.settings.capacity && self.outbox.count(Life::HandedOver) < UNCONFIRMED_LIMIT
    }

    /// Whether a worker that waits would get an item, begin the wait for a batch, or leave.
    pub(crate) fn needs_worker(&self) -> bool {
        // The driver says when a throttled start is due.
        let may_start = self.may_give_items() && self.pace.next_start() == Instant::ZERO;
        self.staffing.has_spare() || (may_start && self.portion.needs_worker(self.outlook()))
    }

    #[inline]
    pub(super) fn may_give_items(&self) -> bool {
        let unconfirmed = self.outbox.count(Life::Recording) + self.outbox.count(Life::Leaving);
        self.stage.may_start() && !self.staffing.is_paused() && unconfirmed < UNCONFIRMED_LIMIT
    }

    /// The queue, as a free worker finds it.
    pub(super) fn outlook(&self) -> portion::Queue {
        portion::Queue {
            ready: self.ready(),
            in_flight: self.workers.in_flight(),
            first_is_suspect: self.queue.first_is_suspect(),
            may_grow: self.stage.intake() == Intake::Open
                && self.queue.len() < self.settings.capacity
                && !self.store_has_backlog(),
        }
    }

    /// How many items could start now. A replica does not hold its own back for the store's.
    pub(super) fn ready(&self) -> usize {
        self.queue.ready() + if self.has_shared_store() { self.queue.behind() } else { 0 }
    }

    /// Whether a store that is this pool's alone has ready items that the pool is yet to take.
    pub(super) fn store_has_backlog(&self) -> bool {
        let has_backlog = self.link.as_ref().is_some_and(|link| link.session.has_backlog());
        has_backlog && self.stage.may_start() && !self.has_shared_store()
    }

    /// The same, or some are on their way to the queue.
    pub(super) fn store_goes_first(&self) -> bool {
        let is_reading = self.link.as_ref().is_some_and(|link| link.unread > 0);
        self.store_has_backlog() || (is_reading && self.stage.may_start())
    }

    /// Whether anything is queued, running or to be expected from the store.
    pub(super) fn has_work(&self) -> bool {
        let expects_items = self.link.as_ref().is_some_and(|link| {
            let is_leaving = self.outbox.count(Life::Leaving) > 0;
            let has_more = link.doubts.is_inquiring()
                || link.session.expects_items(self.era(), self.settings.has_lanes, is_leaving);
            link.unread > 0 || (has_more && self.takes_from_store())
        });
        self.queue.has_work()
            || self.workers.has_moving_items()
            || self.outbox.count(Life::Admitting) > 0
            || expects_items
    }

    /// An operator or a replica may just have given the store an item, so that is asked first.
    #[cfg(feature = "std")]
    pub(crate) fn await_idle(&mut self, idler: crate::sync::reply::Reply<()>) {
        self.link.iter_mut().for_each(|link| link.session.suspect_backlog());
        self.idlers.push(idler);
    }

    /// Answers those who wait for it to be idle, if it is.
    #[cfg(feature = "std")]
    pub(crate) fn tell_idlers(&mut self) {
        let is_idle = || !self.has_work() && self.outbox.len() + self.queue.leftovers() == 0;
        if !self.idlers.is_empty() && (self.era() == Era::Sealed || is_idle()) {
            self.idlers.drain(..).for_each(|idler| _ = idler.send_locked((), &mut self.woken));
        }
    }

    /// A replica that is stopping or quiet leaves the store's items to the others.
    fn takes_from_store(&self) -> bool {
        let stands_aside = self.accounts.is_stopping() || self.drain.is_quiet;
        self.stage.may_start() && !(stands_aside && self.has_shared_store())
    }

    pub(super) fn era(&self) -> Era {
        match self.stage.intake() {
            Intake::Sealed => Era::Sealed,
            _ if self.accounts.is_stopping() => Era::Stopping,
            Intake::Open => Era::Running,
            Intake::Forwarding | Intake::Overflowing => Era::Closing,
        }
    }

    pub(super) fn demand(&mut self) -> Demand {
        let (capacity, is_shared) = (self.settings.capacity, self.has_shared_store());
        let unread = self.link.as_ref().map_or(0, |link| link.unread);
        let (ready, behind) = (self.queue.ready() + unread, self.queue.behind());
        let takes = self.takes_from_store() && !(is_shared && self.staffing.is_paused());
        let workers = self.workers.watch.live() - self.timeouts.overdue();
        Demand {
            era: self.era(),
            capacity,
            free: if takes { capacity.saturating_sub(ready) } else { 0 },
            ready,
            unread,
            behind,
            has_away: self.link.as_ref().is_some_and(|link| !link.away.is_empty())
                || self.accounts.left_in_store > 0,
            in_flight: self.workers.in_flight(),
            at_once: workers.saturating_mul(self.portion.size()),
            items_are_quick: is_shared && self.pace.is_quick(),
            lookups_due: self.link.as_ref().and_then(|link| link.doubts.lookups_due()),
        }
    }

    /// Whether the store's task, which waits, has something else to do now.
    pub(crate) fn needs_carrier(&mut self) -> bool {
        let demand = self.demand();
        self.link.as_ref().is_some_and(|link| link.session.has_news(demand))
    }

    /// Whether only workers and senders can have anything to do, as for most items.
    #[inline]
    pub(crate) fn is_calm(&self) -> bool {
        #[cfg(feature = "std")]
        if !self.idlers.is_empty() {
            return false;
        }
        self.is_serving()
            && !self.has_store()
            && self.woken.is_empty()
            && !self.has_output()
            && self.queue.next_due() == Deadline::NEVER
            && self.portion.due_at() == Deadline::NEVER
            && self.timeouts.next_check() == Deadline::NEVER
    }

    #[inline]
    fn is_serving(&self) -> bool {
        self.stage.is_untouched() && !self.accounts.is_stopping()
    }

    #[inline]
    fn has_output(&self) -> bool {
        #[cfg(feature = "std")]
        if !self.traces.spent.is_empty() {
            return true;
        }
        // What is due to any other sink comes with an event.
        self.accounts.has_events() || !self.post.leftovers.is_empty()
    }

    /// Workers have no timers, so the driver keeps them.
    #[inline]
    fn next_timer(&self) -> Deadline {
        let timer =
            self.queue.next_due().min(self.portion.due_at()).min(self.timeouts.next_check());
        let Some(link) = self.link.as_ref() else { return timer };
        timer.min(link.doubts.next_check()).min(link.session.next_lag_check())
    }

    pub(crate) fn needs_driver(&self) -> bool {
        let (progress, timer) = self.told_driver;
        self.has_output()
            || self.queue.leftovers() > 0
            || self.next_timer() < timer
            || self.progress() != progress
    }

    /// Notes that the driver has seen all of this, and gives the time of its next turn.
    pub(super) fn tell_driver(&mut self) -> Deadline {
        self.told_driver = (self.progress(), self.next_timer());
        self.told_driver.1
    }

    fn progress(&self) -> Option<Progress> {
        (!self.is_serving()).then(|| Progress {
            has_ready: self.ready() > 0,
            has_queued: self.load().queued > 0,
            has_work: self.has_work(),
            has_early_items: self.workers.has_early_items(),
            awaits_workers: self.awaits_workers(),
            awaits_answers: self.outbox.len() > 0,
            has_answers_coming: self.outbox.len() > self.outbox.failing(),
            awaits_store: self.link.as_ref().is_some_and(|it| it.session.waiting_since().is_some()),
            store: self.store_health(),
            has_senders: self.has_senders,
            retirement: self.retirement,
            next_search: self.workers.watch.next_search(),
            next_start: self.pace.next_start(),
        })
    }

    pub(crate) fn standing(&self) -> Standing {
        Standing {
            stage: self.stage,
            is_stopping: self.accounts.is_stopping(),
            has_begun_to_stop: self.has_begun_to_stop(),
            has_finished: self.has_finished(),
        }
    }
}
