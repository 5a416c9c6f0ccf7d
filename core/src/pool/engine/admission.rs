//! An item's way in: from its sender, through the store if it must be stored first, to the queue.

use alloc::boxed::Box;
use core::time::Duration;

use super::exchange::LOST;
use super::outages::STORE_CLOSED;
use super::state::Engine;
use crate::pool::item::{Details, Entry, Life, Row, Ticket};
use crate::pure::ledger::Fate;
use crate::pure::pool::stage::{Admission, Origin, Room};
use crate::store::contract::{Answer, ItemId, STEPS_MARK, Update};
use crate::store::outgoing::{Admitted, Awaiter, Encoding};
use crate::sync::reply::{self, Pending, Reply};
use crate::value::error::SendError;
use crate::value::key::Key;

/// An item that is yet to be admitted, with what the user's functions say of it.
pub(crate) struct Incoming<T> {
    pub(crate) item: T,
    pub(crate) key: Option<Key>,
    pub(crate) details: Option<Box<Details>>,
}

/// What a sender is told. The item is still the sender's if it is to wait, or is refused.
pub(crate) enum Entered<T> {
    Accepted,
    /// The store's answer decides.
    Committing(Pending<Admitted<T>>),
    Wait,
    Refused,
}

/// The code that sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    OwnHandler,
    OtherHandler,
    Other,
}

impl<T> Engine<T> {
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn admission(&mut self, origin: Origin, caller: Caller) -> Admission {
        let is_stopping = self.catch_up().is_some();
        let room = match self.has_room() {
            true => Room::Free,
            false if caller == Caller::OwnHandler => Room::FullForOwnWorker,
            false => Room::Full,
        };
        // A handler's item is the result of work that is done, so a stop does not refuse it.
        let is_result = caller != Caller::Other && !self.is_closed_alone;
        self.stage.admit(if is_result { Origin::Forwarded } else { origin }, room, is_stopping)
    }

    /// Takes `incoming`, if it may come in now.
    #[cfg_attr(feature = "std", inline(always))]
    pub(crate) fn admit(
        &mut self,
        incoming: &mut Option<Incoming<T>>,
        origin: Origin,
        caller: Caller,
    ) -> Entered<T> {
        match self.admission(origin, caller) {
            Admission::Accept => {}
            Admission::Wait => return Entered::Wait,
            Admission::Refuse => return Entered::Refused,
        }
        if caller == Caller::OwnHandler && !self.stage.may_start() {
            self.note_drain_cut_short();
        }
        if let Some(Incoming { item, key, details }) = incoming.take() {
            let ticket = self.issue_ticket(key, details);
            if self.has_store() && self.settings.stores_first(ticket.details.as_deref()) {
                return Entered::Committing(self.write_admission(Entry { item, ticket }));
            }
            self.accept(&ticket);
            self.enqueue(Entry { item, ticket });
        }
        Entered::Accepted
    }

    #[inline]
    pub(super) fn issue_ticket(
        &mut self,
        key: Option<Key>,
        details: Option<Box<Details>>,
    ) -> Ticket {
        let number = self.next_number;
        self.next_number += 1;
        Ticket { number, key: key.unwrap_or_else(|| number.into()), life: Life::Queued, details }
    }

    #[inline(never)]
    fn write_admission(&mut self, Entry { item, mut ticket }: Entry<T>) -> Pending<Admitted<T>> {
        let (sender, admitted) = reply::pair();
        let Some(link) = self.link.as_mut().filter(|link| !link.session.is_closed()) else {
            self.tell_sender(sender, Err(SendError::NotStored(item, STORE_CLOSED.into())));
            return admitted;
        };
        // Another replica could not tell its fate. `Session::compose` keeps any other that has room.
        let must_keep = link.session.is_shared() && ticket.has_receipt();
        let write = link.write(self.outbox.new_id(), &ticket, Update::Admit { keep: must_keep });
        write.awaiter = Awaiter::Sender(item, sender);
        write.encoding =
            ticket.details_mut().json.take().map_or(Encoding::NotBegun, Encoding::Done);
        write.delay =
            ticket.due().map_or(Duration::ZERO, |due| due.saturating_since(self.control.now()));
        self.outbox.keep(write.serial, Ticket { life: Life::Admitting, ..ticket });
        admitted
    }

    /// There is no `ticket` if the seal has counted the item as unrecorded.
    pub(super) fn answer_admission(
        &mut self,
        (item, sender): (T, Reply<Admitted<T>>),
        ticket: Option<Ticket>,
        id: ItemId,
        answer: Answer,
    ) {
        let refusal = match answer {
            Answer::Stored | Answer::Resumes(_) | Answer::Left => {
                match ticket {
                    Some(ticket) => self.accept_stored(Entry { item, ticket }, id, answer),
                    None => self.store().discard(item),
                }
                return self.tell_sender(sender, Ok(()));
            }
            Answer::Duplicate => SendError::Duplicate(item),
            Answer::Conflict => SendError::Conflict(item),
            Answer::Full => {
                let cause = "is full, at the pool's `backlog_limit` of items that cannot run yet";
                SendError::NotStored(item, self.store().describe(cause))
            }
            Answer::Lost | Answer::Committed(_) => SendError::NotStored(item, LOST.into()),
            Answer::Refused(cause) => SendError::NotStored(item, cause),
        };
        match (ticket.map(|ticket| self.close_ticket(ticket, Fate::Unrecorded)), &refusal) {
            (Some(key), SendError::Duplicate(_)) => self.accounts.count_duplicate(key),
            (Some(key), SendError::Conflict(_)) => self.accounts.note_conflict(key),
            _ => {}
        }
        self.tell_sender(sender, Err(refusal));
    }

    fn accept_stored(&mut self, Entry { item, mut ticket }: Entry<T>, id: ItemId, answer: Answer) {
        self.accept(&ticket);
        ticket.life = Life::Queued;
        let details = ticket.details_mut();
        details.row = Some(Row { id, term: self.store().term, is_stored: true });
        details.due.take_if(|_| answer != Answer::Left);
        match answer {
            // It cannot run yet, or older items go first. The store will offer it.
            Answer::Left => return self.leave_in_store(Some(item), ticket),
            // A record is read as its item is offered.
            Answer::Resumes(checkpoint) if checkpoint.starts_with(STEPS_MARK) => {
                return self.yield_to_store(Entry { item, ticket });
            }
            Answer::Resumes(checkpoint) => details.checkpoint = Some(checkpoint),
            _ => {}
        }
        self.enqueue(Entry { item, ticket });
    }

    pub(super) fn tell_sender(&mut self, sender: Reply<Admitted<T>>, result: Admitted<T>) {
        if let Some(Err(unheard)) = sender.send_locked(result, &mut self.woken) {
            self.store().discard(unheard.into_inner());
        }
    }

    /// Enters an item in the ledger.
    #[inline]
    pub(super) fn accept(&mut self, #[allow(unused, reason = "traces need std")] ticket: &Ticket) {
        self.accounts.ledger.accept();
        #[cfg(feature = "std")]
        self.traces.begin(ticket);
    }

    #[cfg_attr(feature = "std", inline(always))]
    pub(super) fn enqueue(&mut self, entry: Entry<T>) {
        if self.has_store() { self.enqueue_with_store(entry) } else { self.queue.push(entry) }
    }

    /// What only this pool can run goes behind the store's older work.
    #[inline(never)]
    fn enqueue_with_store(&mut self, entry: Entry<T>) {
        match (self.has_shared_store(), entry.ticket.is_stored()) {
            (true, true) if self.staffing.is_paused() => self.yield_to_store(entry),
            (true, true) if entry.ticket.has_receipt() => self.queue.push_behind(entry),
            (true, false) => self.queue.push_behind(entry),
            (false, false) if self.store_goes_first() => self.queue.push_behind(entry),
            _ => self.queue.push(entry),
        }
    }
}
