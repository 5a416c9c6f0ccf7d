//! What a broker's client must do.

use core::future::Future;

use crate::channel::Sender;
use crate::pure::ledger::Fate;
use crate::sync::gate::Stop;
use crate::value::error::BoxError;
use crate::value::key::Key;
use crate::value::text::Text;

/// One consumer of one queue, on a broker that delivers again whatever is not answered.
pub trait Broker: Send + Sync + 'static {
    /// A message as a handler sees it, with what is needed to answer it.
    type Delivery: Send + Sync + 'static;

    /// How many messages it can [set aside](Self::set_aside) at once.
    const MOST_ASIDE: usize = 0;

    /// Names a message, in a pool that has no key function.
    fn key(delivery: &Self::Delivery) -> Key;

    /// Connects if need be, and sends messages to `arrivals` in order, until `stop`.
    ///
    /// At most `prefetch` may be unanswered. At `stop` it must make the broker send no more, and
    /// pass on those that were on their way. After an error it is called again, following a pause.
    fn receive(
        &self,
        prefetch: u16,
        stop: Stop,
        arrivals: &Sender<Self::Delivery>,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Whether the message is still this consumer's, which is asked before each attempt.
    ///
    /// It may wait until it knows, and must be cancel-safe.
    fn holds(&self, delivery: &Self::Delivery) -> impl Future<Output = bool> + Send;

    /// Answers a message, and waits for the broker to confirm that.
    ///
    /// A message is only ever given one answer. It may be given it again after an error, and an
    /// acknowledgement even while the first call still waits. Requeues are first polled in the order
    /// that lanes need them delivered in.
    fn answer(
        &self,
        delivery: &Self::Delivery,
        answer: &Answer,
    ) -> impl Future<Output = Result<Reply, BoxError>> + Send;

    /// Keeps unanswered messages alive until `stop`, which comes after every fate is final. It
    /// then closes the connection, if it owns one. An error makes the status `crashed`.
    fn attend(&self, stop: Stop) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Says, before the first [`receive`](Self::receive), that the pool has lanes. Messages that the
    /// broker takes back must then be passed on ahead of newer ones.
    fn note_lanes(&self) {}

    /// Says that the coming `stop` of [`receive`](Self::receive) is a shutdown, and that the pool has
    /// lanes. A broker that would reorder requeued messages may then keep them, and those that it has
    /// not passed on, until [`attend`](Self::attend) gives them all back in order.
    fn keep_order(&self) {}

    /// Says that the message may wait a long time for its next attempt. It need not count toward
    /// the prefetch until [`holds`](Self::holds) is asked about it again.
    fn set_aside(&self, _delivery: &Self::Delivery) {}
}

/// What a broker is told of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It is dealt with.
    Acknowledge,
    /// It is to be delivered again, since this consumer is stopping.
    Requeue,
    /// It is to be kept for a person, and not delivered again.
    DeadLetter {
        /// Whether it failed, is in doubt, or was handed back too often.
        fate: Fate,
        /// Why.
        cause: Text,
    },
}

/// What came of an [`Answer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The broker has the answer.
    Confirmed,
    /// The message can no longer be answered, so the broker may deliver it again.
    TakenBack,
}
