//! Closing, pausing and resizing a pool, and letting one go that has finished.

use alloc::vec::Vec;

use super::state::Engine;
use crate::account::report::Role;
use crate::pool::item::Entry;
use crate::pure::pool::retirement::{Retirement, Step, Store};
use crate::pure::pool::stage::{Halt, Intake};
use crate::pure::status::Status;
use crate::sequence::part::Turn;
use crate::value::text::Text;

impl<T> Engine<T> {
    pub(crate) fn close_alone(&mut self) {
        self.is_closed_alone = true;
        self.close();
    }

    pub(super) fn close(&mut self) {
        // What others stored before now is this pool's to finish too.
        if self.stage.intake() == Intake::Open
            && let Some(link) = self.link.as_mut().filter(|link| link.session.is_shared())
        {
            link.session.suspect_backlog();
        }
        self.stage.close();
    }

    /// Stops this pool, and has the driver begin shutdown.
    pub(super) fn crash(&mut self, role: Role, cause: Text) {
        self.accounts.note(role, cause, Status::Crashed);
        self.stage.close();
        self.stage.halt(Halt::AsPlanned);
    }

    pub(crate) fn lose_senders(&mut self) {
        self.has_senders = false;
        // A shared store has other senders.
        if !self.has_shared_store() {
            self.close_alone();
        }
        self.halt_if_paused_for_good();
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        self.staffing.set_paused(is_paused);
        self.halt_if_paused_for_good();
        // A paused replica must not sit on items that another could run.
        if is_paused && self.has_shared_store() {
            self.take_stored().into_iter().for_each(|entry| self.yield_to_store(entry));
        }
    }

    /// Takes the stored items out of the queue, unless the policy is about to.
    pub(super) fn take_stored(&mut self) -> Vec<Entry<T>> {
        if self.stage.may_start() { self.queue.take_stored() } else { Vec::new() }
    }

    /// A pause that a stop has overtaken, or that nobody can end, leaves the queue to the policy.
    pub(super) fn halt_if_paused_for_good(&mut self) {
        if self.staffing.is_paused() && (self.has_begun_to_stop() || !self.has_senders) {
            self.stage.halt(Halt::AsPlanned);
        }
    }

    /// Says whether the pool can be resized at all.
    pub(crate) fn want_workers(&mut self, workers: usize) -> bool {
        if self.settings.is_spawned {
            self.settings.workers = workers;
            self.restaff();
        }
        self.settings.is_spawned
    }

    pub(super) fn restaff(&mut self) {
        self.staffing.want(self.settings.workers + self.timeouts.replaced());
    }

    /// The index of a new worker, from `from` on, if one is missing.
    pub(crate) fn hire(&mut self, from: usize) -> Option<usize> {
        (self.stage.may_start() && self.staffing.hire()).then(|| self.workers.add(from))
    }

    pub(crate) fn stop_hiring(&mut self) {
        self.staffing.stop_hiring();
    }

    pub(crate) fn await_end(&mut self) {
        self.retirement.await_end();
    }

    pub(crate) fn has_finished(&self) -> bool {
        let has_ended = self.workers.watch.has_ended() || self.stage.intake() == Intake::Sealed;
        has_ended && !self.retirement.will_free_store(self.store_health())
    }

    pub(super) fn store_health(&self) -> Store {
        match self.link.as_ref() {
            None => Store::None,
            Some(link) if link.session.is_closed() => Store::Closed,
            Some(link) if link.outage.is_some() || self.outbox.failing() > 0 => Store::Failing,
            Some(_) => Store::Open,
        }
    }

    /// Says whether the pool has finished so fully that the driver can let it go.
    pub(super) fn retire(&mut self, turn: &Turn, is_fed: bool) -> bool {
        if self.accounts.is_stopping() || turn.input_ended() {
            self.retirement = Retirement::Staying;
        }
        let is_empty = self.load().queued + self.outbox.len() == 0;
        let is_settled = self.workers.watch.has_ended() && !is_fed && is_empty;
        let step = self.retirement.step(is_settled, self.has_senders, self.store_health());
        if step != Step::Stay {
            self.stage.seal();
        }
        step == Step::Leave
    }
}
