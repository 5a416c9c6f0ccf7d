//! What follows a request that is rejected, unanswered or slow.
//!
//! 1. A rejected write is refused if someone waits to hear that, and is otherwise tried again.
//!    None is dropped before the seal.
//! 2. A rejected write that would add an item is set aside. Those go in requests of their own,
//!    which halve at each rejection, so one that can never be stored holds up no other.

use alloc::vec::Vec;
use core::time::Duration;

use super::{AT_ONCE, Era, LONG_WAIT, Line, PATIENCE, Session, Source};
use crate::pure::time::{Deadline, Instant};
use crate::store::contract::Update;
use crate::store::outgoing::{Encoding, Outgoing};

/// A service that runs on has time, and its next write carries what is owed anyway.
const RESPITE_WHILE_RUNNING: Duration = Duration::from_secs(5);

impl<T> Session<T> {
    /// When to ask whether it [lags](Self::lags).
    pub(crate) fn next_lag_check(&self) -> Deadline {
        self.lag_check.0
    }

    /// Whether a write has waited for [`LONG_WAIT`] though no request has failed, as on a slow link.
    pub(crate) fn lags(&mut self, now: Instant) -> bool {
        let (due, earlier) = self.lag_check;
        if !due.has_passed(now) {
            return false;
        }
        let asked = if self.waiting_since().is_some() { self.last.1 } else { 0 };
        let waiting = (self.queued.len() + self.set_aside.len() + asked) as u64;
        let next = if waiting > 0 { Deadline::after(now, LONG_WAIT) } else { Deadline::NEVER };
        self.lag_check = (next, self.total);
        self.total.saturating_sub(waiting) < earlier && self.owed + self.set_aside.len() == 0
    }

    pub(super) fn retry_at(&self, era: Era) -> Deadline {
        match era {
            _ if self.owed + self.set_aside.len() == 0 => Deadline::NEVER,
            Era::Closing if self.rejections < PATIENCE && !self.skips_respite => {
                self.respite.end(Duration::ZERO)
            }
            Era::Running | Era::Closing if !self.skips_respite => {
                self.respite.end(RESPITE_WHILE_RUNNING)
            }
            Era::Stopping => self.respite.end(Duration::ZERO),
            _ => AT_ONCE,
        }
    }

    /// Keeps the rejected `writes` that are to be tried again, and gives back the rest.
    pub(crate) fn keep_rejected(&mut self, writes: Vec<Outgoing<T>>, era: Era) -> Vec<Outgoing<T>> {
        let (mut owed, mut refused) = (Vec::new(), Vec::new());
        for write in writes {
            let can_be_refused = match write.update {
                Update::Admit { .. } => true,
                // It can wait in the pool instead, unless an encoder is still at it.
                Update::Retry { .. } => write.is_new && !matches!(write.encoding, Encoding::Slow),
                _ => write.holds_up_a_worker(),
            };
            if can_be_refused || era == Era::Sealed {
                refused.push(write);
            } else if write.is_new {
                self.set_aside.push_back(write);
            } else {
                owed.push(write);
            }
        }
        self.owed += owed.len();
        owed.into_iter().rev().for_each(|write| self.queued.push_front(write));
        refused
    }

    /// Running on past items that the store would not offer would reorder the work.
    pub(crate) fn rejection_stops_pool(&self) -> bool {
        self.last.0 == Source::Nothing && self.has_backlog() && !self.is_shared()
    }

    /// Writes of the request, or all of it, were not applied. Says whether the store was sound till now.
    pub(crate) fn rejected(&mut self, now: Instant) -> bool {
        (self.line, self.skips_respite) = (Line::Idle, false);
        match self.last {
            (Source::Nothing, _) => {
                self.poll_at = self.poll_at.min(Deadline::after(now, RESPITE_WHILE_RUNNING));
            }
            (Source::SetAside, writes) => {
                (self.part, self.skips_respite) = (writes.div_ceil(2), writes > 1);
            }
            (Source::Queued | Source::Completions, _) => {}
        }
        self.rejections = self.rejections.saturating_add(u32::from(!self.skips_respite));
        let was_sound = !self.skips_respite && self.respite.begin(now);
        if self.last.0 == Source::Nothing {
            let again = self.respite.end(Duration::ZERO);
            self.ready_at =
                if self.rejections < PATIENCE { self.ready_at.max(again) } else { Deadline::NEVER };
        }
        was_sound
    }

    /// The request may have been applied. Says whether the store was sound till now.
    pub(crate) fn unanswered(&mut self, now: Instant) -> bool {
        self.line = Line::Unanswered { since: self.waiting_since().unwrap_or(now) };
        self.respite.begin(now)
    }

    /// Whether a lease that was held at `since` may have ended.
    pub(crate) fn may_have_lapsed(&self, since: Instant, now: Instant) -> bool {
        self.lease.is_some_and(|lease| Deadline::after(since, lease).has_passed(now))
    }

    /// Whether the lease may have ended since the request was made, so that its starts must be asked again.
    pub(crate) fn has_outlived_lease(&self, now: Instant) -> bool {
        self.waiting_since().is_some_and(|since| self.may_have_lapsed(since, now))
    }
}
