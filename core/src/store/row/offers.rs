//! Whether an item is for a pool, what that is told of it, and what the pool's death does to it.

use alloc::format;
use core::time::Duration;

use super::{Hold, Replica, Row};
use crate::pure::time::Instant;
use crate::store::contract::{Found, ItemId, MOST_CRASHES, Offered, State};
use crate::value::key::Key;

impl Row {
    /// Whether it is open to `pool`, by rule 5.
    pub fn is_open_to(&self, pool: &Replica) -> bool {
        let can_run = match self.state {
            State::Waiting | State::Unreadable => true,
            State::InDoubt => {
                pool.settings.settles || (pool.settings.idempotent && self.crashes < MOST_CRASHES)
            }
            State::Running | State::Failed => false,
        };
        can_run && self.has_payload && !self.is_held() && !self.is_passed_by(pool)
    }

    /// Whether `pool` has had its turn at it.
    pub fn is_passed_by(&self, pool: &Replica) -> bool {
        self.released_by.contains(&pool.number) || self.tried_by.contains(&pool.number)
    }

    /// Whether younger items of its lane wait for it, by rule 6.
    pub fn blocks_its_lane(&self, holds_lanes_in_doubt: bool) -> bool {
        match self.state {
            State::Waiting | State::Running | State::Unreadable => true,
            State::InDoubt => holds_lanes_in_doubt,
            State::Failed => false,
        }
    }

    /// Whether it holds up a pool with lanes until it has a label, by rule 8.
    pub fn needs_lane(&self) -> bool {
        self.state == State::Waiting && !self.is_labelled
    }

    /// The time until it is due.
    pub fn due_in(&self, now: Instant) -> Duration {
        self.due.map_or(Duration::ZERO, |due| due.saturating_since(now))
    }

    /// Whether `pool` is to hear that it was [taken](crate::store::Response::taken), if it asks.
    pub fn is_taken_from(&self, pool: &Replica) -> bool {
        !matches!(self.hold, Hold::Held(by, _) | Hold::LeftBy(by) if by == pool.number)
    }

    /// Gives it to `pool`.
    pub fn offer<P>(&mut self, pool: &Replica, id: ItemId, key: Key, payload: P) -> Offered<P> {
        let was_left_here = self.hold == Hold::LeftBy(pool.number);
        self.hold = Hold::Held(pool.number, pool.term);
        let needs_lane = pool.settings.has_lanes && self.needs_lane();
        Offered { was_left_here, needs_lane, ..self.describe(id, key, payload) }
    }

    /// Tells a pool that it is in doubt.
    pub fn tell<P>(&mut self, id: ItemId, key: Key, payload: P) -> Offered<P> {
        self.is_untold = false;
        self.describe(id, key, payload)
    }

    pub(super) fn describe<P>(&self, id: ItemId, key: Key, payload: P) -> Offered<P> {
        let cause = || self.cause.clone().unwrap_or("".into());
        Offered {
            lane: self.lane.clone(),
            checkpoint: self.checkpoint.clone(),
            retries: self.retries,
            crashes: self.crashes,
            doubt: (self.state == State::InDoubt).then(cause),
            is_restored: self.is_restored,
            ..Offered::new(id, key, payload)
        }
    }

    /// What a pool that asks after its key is to hear.
    pub fn found(&self, id: ItemId) -> Found {
        let (state, is_in_doubt) = (self.state, self.state == State::InDoubt);
        let cause = self.cause.clone().filter(|_| is_in_doubt || state == State::Failed);
        Found::Item {
            id,
            state,
            cause,
            checkpoint: self.checkpoint.clone().filter(|_| is_in_doubt),
        }
    }

    /// Frees it, since its holder, which is named `by`, has closed, died or lost its lease.
    pub fn orphan(&mut self, by: &str) {
        let was_running = self.state == State::Running;
        self.hold = match self.hold {
            Hold::Held(pool, term) if was_running => Hold::Lapsed(pool, term),
            _ => Hold::Free,
        };
        if was_running {
            (self.state, self.is_untold) = (State::InDoubt, self.has_payload);
            self.crashes = self.crashes.saturating_add(1);
            self.tried_by.clear();
            let cause = match self.crashes {
                ..MOST_CRASHES => format!("{by} ended with no record of its finish"),
                n => format!(
                    "{n} processes died while running it, the last being {by}, so it is not replayed"
                ),
            };
            self.cause = Some(cause.into());
        }
    }
}
