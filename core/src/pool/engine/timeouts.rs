//! What the time limit of an attempt does.
//!
//! A worker keeps its own time, in `pool/time_limit.rs`, and drops a handler that runs out of it.
//! This is for the worker that cannot, since its thread is blocked.

use alloc::format;
use core::mem;
use core::time::Duration;

use super::state::Engine;
use crate::account::report::Role;
use crate::pool::timeouts::{Hiring, Limit, MOST_REPLACED, NO_LIMIT, TIMED_OUT};
use crate::pure::status::Status;
use crate::pure::time::{Deadline, Instant};

/// How long a worker has to notice its own timeout.
const SLACK: Duration = Duration::from_millis(100);

impl<T> Engine<T> {
    /// The handler of `worker` is about to run. Gives the time from which it may not.
    pub(crate) fn begin_limit(&mut self, worker: usize) -> Deadline {
        let now = self.control.now();
        let until = Deadline::after(now, self.settings.attempt_timeout.unwrap_or(Duration::MAX));
        // A record may have promised an earlier end.
        let promised = self.workers.tickets(worker).filter_map(|it| it.details.as_ref()?.ends_by);
        let until = promised.map(Deadline::at).fold(until, Deadline::min);
        self.timeouts.limits.resize(self.workers.size(), NO_LIMIT);
        self.timeouts.limits[worker] = Limit::Until(until);
        self.timeouts.next_check = self.timeouts.next_check.min(self.given_up_at(worker));
        until
    }

    /// The handler of `worker` has returned or been dropped.
    pub(crate) fn end_limit(&mut self, worker: usize) {
        if mem::replace(&mut self.timeouts.limits[worker], NO_LIMIT) == Limit::Overdue {
            self.workers.moved(worker, self.control.now());
            self.timeouts.overdue -= 1;
            self.restaff();
            self.note_return(worker);
        }
    }

    fn given_up_at(&self, worker: usize) -> Deadline {
        match self.timeouts.limit(worker) {
            Limit::Until(until) if self.settings.attempt_timeout.is_some() => {
                until.instant().map_or(Deadline::NEVER, |until| Deadline::after(until, SLACK))
            }
            _ => Deadline::NEVER,
        }
    }

    /// Takes the items of the workers that are past their time, and has others started.
    pub(super) fn give_up_on_overdue(&mut self, now: Instant) {
        if !self.timeouts.next_check.has_passed(now) {
            return;
        }
        self.timeouts.next_check = Deadline::NEVER;
        for worker in 0..self.workers.size() {
            let given_up_at = self.given_up_at(worker);
            if !given_up_at.has_passed(now) {
                self.timeouts.next_check = self.timeouts.next_check.min(given_up_at);
                continue;
            }
            self.timeouts.limits[worker] = Limit::Overdue;
            self.workers.give_up_on(worker, now);
            self.take_items_from(worker, Some(TIMED_OUT));
            self.timeouts.overdue += 1;
            self.restaff();
            if self.timeouts.overdue <= MOST_REPLACED {
                self.timeouts.hiring = Hiring::Due;
            } else {
                let cause = format!(
                    "has over {MOST_REPLACED} threads that are blocked past their timeout, and replaces no more"
                );
                self.accounts.note(Role::Pool, cause, Status::Clean);
            }
        }
    }

    /// Says whether workers are to be started now.
    pub(crate) fn begin_hiring(&mut self) -> bool {
        let is_due = self.timeouts.hiring == Hiring::Due;
        if is_due {
            self.timeouts.hiring = Hiring::UnderWay;
        }
        is_due
    }

    pub(crate) fn end_hiring(&mut self) {
        if self.timeouts.hiring == Hiring::UnderWay {
            self.timeouts.hiring = Hiring::No;
        }
    }
}
