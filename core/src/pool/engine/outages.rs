//! A store that rejects a request, does not answer it, or has closed.

use alloc::vec::Vec;
use core::mem;

use super::state::Engine;
use crate::account::report::{Role, Stored};
use crate::pure::status::Status;
use crate::pure::time::Instant;
use crate::store::contract::{Answer, Failure};
use crate::store::outgoing::{Awaiter, Outgoing};
use crate::value::error::SendError;
use crate::value::text::Text;

pub(super) const STORE_CLOSED: &str = "the store has closed";

impl<T> Engine<T> {
    /// `outage` is why the same request had no answer before, if it had none.
    pub(super) fn handle_failure(
        &mut self,
        writes: &mut Vec<Outgoing<T>>,
        failure: Failure,
        outage: Option<Text>,
        now: Instant,
    ) {
        match failure {
            Failure::Rejected(cause) => {
                if self.store().session.rejection_stops_pool() {
                    self.crash(Role::Sink, cause.clone());
                }
                self.reject(mem::take(writes), &cause, now);
                self.handle_found(Err(&cause), now);
            }
            Failure::Unknown(cause) => {
                self.store().outage = Some(cause.clone());
                let is_another = outage.is_some_and(|before| before != cause);
                if self.store().session.unanswered(now) || is_another {
                    self.accounts.note(Role::Sink, cause, Status::Clean);
                }
            }
        }
    }

    pub(super) fn reject(&mut self, writes: Vec<Outgoing<T>>, cause: &Text, now: Instant) {
        writes.iter().for_each(|write| self.outbox.note_failure(write.serial, cause));
        let (count, era, session) = (writes.len(), self.era(), &mut self.store().session);
        let refused = session.keep_rejected(writes, era);
        // A sender or a handler that is refused hears the cause itself.
        if session.rejected(now) && (refused.len() < count || count == 0) {
            self.accounts.note(Role::Sink, cause.clone(), Status::Clean);
        }
        refused.into_iter().for_each(|write| self.answer(write, Answer::Refused(cause.clone())));
    }

    /// The store has closed, or its task is gone.
    pub(crate) fn handle_close(&mut self, closed: Result<Option<Stored>, Text>) {
        let unsent = self.store().session.close();
        self.refuse_for_good(unsent, false);
        self.end_lookups();
        // A lease ends by itself. Without one, what the run left may not be found.
        let status = if self.has_shared_store() { Status::Clean } else { Status::Unrecorded };
        match closed {
            Ok(stored) => self.store().stored = self.store().stored.or(stored),
            Err(cause) => self.accounts.note(Role::Sink, cause, status),
        }
    }

    /// Answers the senders of `writes`, which the store never will.
    ///
    /// Their tickets stay in the outbox, for the seal to count as unrecorded.
    pub(crate) fn refuse_for_good(&mut self, writes: Vec<Outgoing<T>>, were_sent: bool) {
        for Outgoing { awaiter, lent, .. } in writes {
            self.store().discard_shared(lent);
            let Awaiter::Sender(item, sender) = awaiter else { continue };
            let result = if !were_sent {
                Err(SendError::NotStored(item, STORE_CLOSED.into()))
            } else if self.settings.is_durable() {
                Err(SendError::Unconfirmed(item))
            } else {
                // No key would tell a repeat from it, and such a pool does not promise a store.
                self.store().discard(item);
                Ok(())
            };
            self.tell_sender(sender, result);
        }
    }
}
