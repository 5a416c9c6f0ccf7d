//! The answers for messages that did not complete.

use alloc::vec::Vec;

use futures_util::future;

use super::contract::{Answer, Broker, Reply};
use super::link::{Link, pause_after, warn};
use super::message::Message;
use crate::job::Unfinished;
use crate::pool::Pool;
use crate::pure::ledger::Fate;
use crate::sequence::control::Control;
use crate::sink::runner::Sink;
use crate::sync::Arc;
use crate::sync::monitor::Monitor;
use crate::value::error::BoxError;
use crate::value::text::Text;

/// How often a message may go through the pool with no result, before it is a dead letter.
const MOST_ROUNDS: u32 = 10;

/// Where messages go that come out of a pool unfinished.
///
/// One that may run again goes back to the broker only at a stop. Until then it goes round the pool,
/// since a broker would deliver it again at once, and not every broker counts how often.
pub(super) struct Returns<B: Broker> {
    link: Arc<Link<B>>,
    /// The pool, for as long as the broker sends to it.
    pool: Monitor<Option<Pool<Message<B>>>>,
}

impl<B: Broker> Returns<B> {
    pub(super) fn new(link: Arc<Link<B>>) -> Arc<Self> {
        Arc::new(Self { link, pool: Monitor::new(None, None) })
    }

    /// Messages go round `pool` until the result is dropped.
    pub(super) fn lead_to(&self, pool: Pool<Message<B>>) -> Leading<'_, B> {
        self.pool.with(|slot, _| *slot = Some(pool));
        Leading(self)
    }

    /// For the policy.
    pub(super) fn handing_back(returns: Arc<Self>) -> Sink<Message<B>> {
        Sink::batch(move |messages: Vec<Message<B>>| {
            let returns = returns.clone();
            async move {
                let cause = Text::from("its handler said that it was interrupted");
                let mut answers = Vec::new();
                for message in &messages {
                    answers.push(returns.run_again(message, Fate::HandedBack, &cause).await);
                }
                // Together, so that they share the wait for the broker and keep their order.
                let replies = messages.iter().zip(answers).filter_map(|(message, answer)| {
                    Some(message.answer(&returns.link.broker, answer?))
                });
                future::join_all(replies).await.into_iter().try_for_each(|reply| reply.map(drop))
            }
        })
    }

    /// For messages with this `fate`, which is to have failed or to be in doubt.
    pub(super) fn giving_up(
        returns: Arc<Self>,
        (pool, control): (Text, Arc<Control>),
        fate: Fate,
        may_run_again: bool,
    ) -> Sink<Unfinished<Message<B>>> {
        Sink::new(move |unfinished: Unfinished<Message<B>>| {
            let (returns, pool, control) = (returns.clone(), pool.clone(), control.clone());
            async move {
                let message = unfinished.item().ok_or("the pool no longer has the message")?;
                let answer = if may_run_again {
                    returns.run_again(message, fate, unfinished.cause()).await
                } else {
                    Some(Answer::DeadLetter { fate, cause: unfinished.cause().clone() })
                };
                let Some(answer) = answer else { return Ok(()) };
                let is_news = !may_run_again && message.reply().is_none();
                let reply = message.answer(&returns.link.broker, answer).await?;
                if reply == Reply::TakenBack && is_news {
                    let what = "was taken back by the broker, which may deliver it again";
                    warn((&pool, &control), Some(unfinished.key().clone()), what);
                }
                Ok::<_, BoxError>(())
            }
        })
    }

    /// Has the message run again after a pause, or else gives the answer that it needs.
    async fn run_again(&self, message: &Message<B>, fate: Fate, cause: &Text) -> Option<Answer> {
        if !message.is_open() {
            // Whatever it was given first stands.
            return Some(Answer::Requeue);
        }
        if let Some(pool) = self.pool.with(|pool, _| pool.clone())
            && let (name, control) = pool.name_and_control()
            && !control.triggered.is_open()
        {
            let rounds = message.count_round();
            if rounds >= MOST_ROUNDS {
                let what = format_args!("had no result in {rounds} runs, so it is a dead letter");
                warn((&name, &control), Some(B::key(message)), what);
                return Some(Answer::DeadLetter { fate, cause: cause.clone() });
            }
            if pool.send_after(pause_after(rounds - 1, &control), message.share()).await.is_ok() {
                return None;
            }
        }
        self.link.stopped().await;
        Some(Answer::Requeue)
    }
}

/// Lets go of the pool when it is dropped, since the pool's sinks would otherwise keep it alive.
pub(super) struct Leading<'a, B: Broker>(&'a Returns<B>);

impl<B: Broker> Drop for Leading<'_, B> {
    fn drop(&mut self) {
        drop(self.0.pool.with(|pool, _| pool.take()));
    }
}
