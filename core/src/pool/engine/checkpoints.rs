//! What a handler writes while it runs.

use alloc::vec::Vec;
use core::time::Duration;

use super::exchange::refusal;
use super::state::Engine;
use crate::job::{Checkpoint, HAS_FATE, JobId, NO_STORE, Written};
use crate::pool::item::Life;
use crate::pool::workers::Place;
use crate::store::contract::{Answer, STEPS_MARK, Update};
use crate::store::outgoing::{Awaiter, Outgoing};
use crate::sync::reply;

/// The write of a checkpoint.
pub(super) fn saving(progress: Vec<u8>, suspends: bool) -> Update {
    match suspends {
        true => Update::Release { due_in: Duration::ZERO, checkpoint: Some(progress) },
        false => Update::Save(progress),
    }
}

impl<T> Engine<T> {
    pub(crate) fn checkpoint(
        &mut self,
        job: JobId,
        Checkpoint { progress, suspends }: Checkpoint,
    ) -> Result<Written, &'static str> {
        self.link.as_ref().ok_or(NO_STORE)?;
        let (place, _) = self.workers.find(job).ok_or(HAS_FATE)?;
        let update = self.save_with_steps(place, progress, suspends)?;
        self.write_for_handler(place, update).ok_or(HAS_FATE)
    }

    /// Queues a write about the item in a worker's slot, whose handler waits for the answer.
    pub(super) fn write_for_handler(&mut self, place: Place, update: Update) -> Option<Written> {
        let (link, slot) = (self.link.as_mut()?, self.workers.slot(place));
        let (lent, ticket) = (slot.share(), slot.ticket.as_mut()?);
        let serial = self.outbox.new_id();
        // The write may land even if its answer is an error, so the ending must follow it.
        ticket.details_mut().row = Some(link.row(ticket));
        // The seal waits for a suspension, which decides its item's fate.
        if matches!(update, Update::Release { .. }) {
            ticket.life = Life::Suspending;
            self.outbox.keep(serial, ticket.stub(Life::Suspending));
        }
        let write = link.write(serial, ticket, update);
        write.awaiter = Awaiter::Handler(JobId { worker: place.worker, number: ticket.number });
        write.lent = lent.filter(|_| write.is_new);
        let (reply, written) = reply::pair();
        link.saving.insert(serial, reply);
        Some(written)
    }

    pub(super) fn answer_checkpoint(&mut self, job: JobId, write: Outgoing<T>, answer: Answer) {
        let mut failure = refusal(&answer);
        if write.is_new && failure.is_none() {
            self.store().session.confirm_added(write.id);
        }
        if let Some((_, ticket)) = self.workers.find(job) {
            // Not the last hold, and a retry needs the slot's to be the only one.
            drop(write.lent);
            match (write.update, &failure) {
                (Update::Save(progress) | Update::Rest(progress), None) => {
                    let details = ticket.details_mut();
                    if !progress.starts_with(STEPS_MARK) {
                        details.checkpoint = Some(progress);
                    }
                    details.row.iter_mut().for_each(|row| row.is_stored = true);
                }
                (Update::Save(_) | Update::Rest(_), Some(_)) => {}
                (_, None) => ticket.life = Life::Suspended,
                (_, Some(_)) => ticket.life = Life::Running,
            }
        } else {
            self.store().discard_shared(write.lent);
            failure = failure.or(Some(HAS_FATE.into()));
        }
        if let Some(handler) = self.store().saving.remove(&write.serial) {
            handler.send_locked(failure.map_or(Ok(()), Err), &mut self.woken);
        }
    }
}
