//! A message, and the one answer that it gets.

use core::ops::Deref;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::OnceLock;

use super::contract::{Answer, Broker, Reply};
use crate::sync::Arc;
use crate::value::error::BoxError;

/// A pool's item that came from a broker. It derefs to the broker's own delivery.
///
/// It has no way to answer the broker: its fate does that.
pub struct Message<B: Broker>(Arc<Held<B>>);

struct Held<B: Broker> {
    delivery: B::Delivery,
    /// How often it has come out of the pool with no result.
    rounds: AtomicU32,
    answer: OnceLock<Answer>,
    reply: OnceLock<Reply>,
}

impl<B: Broker> Message<B> {
    pub(super) fn new(delivery: B::Delivery) -> Self {
        let (rounds, answer, reply) = Default::default();
        Self(Arc::new(Held { delivery, rounds, answer, reply }))
    }

    /// Another hold on it, which does not keep its pool from taking it back as a `Job` would.
    pub(super) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    /// Counts one more round through the pool that gave no result, and gives the total.
    pub(super) fn count_round(&self) -> u32 {
        self.0.rounds.fetch_add(1, Relaxed) + 1
    }

    /// Whether it is still here, and its answer is yet to be chosen.
    pub(super) fn is_open(&self) -> bool {
        self.0.answer.get().is_none() && self.reply().is_none()
    }

    pub(super) fn reply(&self) -> Option<Reply> {
        self.0.reply.get().copied()
    }

    pub(super) fn note_taken_back(&self) {
        let _ = self.0.reply.set(Reply::TakenBack);
    }

    /// The first answer stands. So a handler that was given up on cannot acknowledge a dead letter,
    /// and a message whose acknowledgement is slow does not become one.
    pub(super) async fn answer(&self, broker: &B, answer: Answer) -> Result<Reply, BoxError> {
        if let Some(reply) = self.reply() {
            return Ok(reply);
        }
        let is_acknowledgement = answer == Answer::Acknowledge;
        let first = self.0.answer.get_or_init(|| answer);
        if is_acknowledgement && *first != Answer::Acknowledge {
            return Ok(Reply::TakenBack);
        }
        let reply = broker.answer(self, first).await?;
        Ok(*self.0.reply.get_or_init(|| reply))
    }
}

impl<B: Broker> Deref for Message<B> {
    type Target = B::Delivery;

    fn deref(&self) -> &B::Delivery {
        &self.0.delivery
    }
}

impl<B: Broker> core::fmt::Debug for Message<B> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_tuple("Message").field(&B::key(self)).finish()
    }
}
