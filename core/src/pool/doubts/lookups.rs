//! Those who wait to hear from the store about a key.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;

use crate::pure::ledger::Fate;
use crate::pure::time::Instant;
use crate::store::contract::Found;
use crate::sync::reply::Reply;
use crate::value::key::Key;
use crate::value::text::Text;

const MOST_IN_A_REQUEST: usize = 1000;
/// A key is asked after again this soon, and then half as often each time.
const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What the store has, and whether the pool is settling it if it is in doubt.
pub(crate) type Heard = Result<(Found, bool), Text>;

pub(crate) enum Listener {
    State(Reply<Heard>),
    /// It waits until the item will go no further by itself.
    Outcome(Reply<Heard>),
    /// The same, for the receipt of an item that another replica has taken.
    Receipt(Reply<Fate>),
}

pub(crate) struct Waiter {
    key: Key,
    pub(crate) listener: Listener,
    due: Instant,
    pause: Duration,
}

#[derive(Default)]
pub(crate) struct Lookups {
    waiting: Vec<Waiter>,
    /// In the request that is under way.
    asked: Vec<Waiter>,
    pub(crate) next_due: Option<Instant>,
    /// By the ids of their writes.
    pub(crate) withdrawals: BTreeMap<u64, Reply<Result<bool, Text>>>,
}

impl Lookups {
    pub(crate) fn add(&mut self, key: Key, listener: Listener) {
        self.push(Waiter { key, listener, due: Instant::ZERO, pause: Duration::ZERO });
    }

    pub(crate) fn ask_again(&mut self, waiter: Waiter, now: Instant) {
        let pause = (waiter.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let is_gone = match &waiter.listener {
            Listener::State(reply) | Listener::Outcome(reply) => reply.is_unwanted(),
            Listener::Receipt(reply) => reply.is_unwanted(),
        };
        if !is_gone {
            self.push(Waiter { due: now.saturating_add(pause), pause, ..waiter });
        }
    }

    fn push(&mut self, waiter: Waiter) {
        self.next_due = Some(self.next_due.map_or(waiter.due, |due| due.min(waiter.due)));
        self.waiting.push(waiter);
    }

    /// The keys for a request that goes `now`. Those that are nearly due go too, to save requests.
    pub(crate) fn ask(&mut self, now: Instant) -> Vec<Key> {
        if self.next_due.is_some_and(|due| due <= now) {
            let is_near = |it: &mut Waiter| it.due <= now.saturating_add(it.pause / 2);
            self.asked.extend(self.waiting.extract_if(.., is_near).take(MOST_IN_A_REQUEST));
            self.next_due = self.waiting.iter().map(|waiter| waiter.due).min();
        }
        self.asked.iter().map(|waiter| waiter.key.clone()).collect()
    }

    pub(crate) fn take_asked(&mut self) -> Vec<Waiter> {
        core::mem::take(&mut self.asked)
    }

    /// Has every key asked after at once, and takes out the receipts.
    pub(crate) fn hurry(&mut self) -> Vec<Listener> {
        let is_receipt = |it: &mut Waiter| matches!(it.listener, Listener::Receipt(_));
        let receipts = self.waiting.extract_if(.., is_receipt).map(|it| it.listener).collect();
        self.waiting.iter_mut().for_each(|waiter| waiter.due = Instant::ZERO);
        self.next_due = self.waiting.first().map(|waiter| waiter.due);
        receipts
    }

    pub(crate) fn take_all(&mut self) -> Vec<Waiter> {
        self.next_due = None;
        self.asked.drain(..).chain(self.waiting.drain(..)).collect()
    }
}
