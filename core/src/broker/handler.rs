//! What comes before and after a handler: the check that a message is still held, and its answer.

use alloc::vec::Vec;
use core::future::Future;

use futures_util::future;

use super::contract::{Answer, Broker, Reply};
use super::link::Link;
use super::message::Message;
use crate::job::Job;
use crate::sync::Arc;
use crate::value::outcome::sealed::{Sealed, SealedBatch, Verdicts};
use crate::value::outcome::{BatchOutcome, Outcome};
use crate::value::verdict::Verdict;

const UNACKNOWLEDGED: &str = "its work is done, but the broker may deliver it again";

pub(super) struct Attempts<B> {
    pub(super) link: Arc<Link<B>>,
    /// Whether the pool has room beyond the prefetch, for messages that wait for a retry.
    pub(super) sets_aside: bool,
}

impl<B: Broker> Attempts<B> {
    pub(super) async fn run<F: Future<Output: Outcome>>(
        &self,
        job: Job<Message<B>>,
        handler: impl FnOnce(Job<Message<B>>) -> F,
    ) -> Result<(), Verdict> {
        let (message, job) = self.begin(job).await.ok_or_else(Verdict::interrupted)?;
        let verdict = handler(job).await.into_verdict();
        self.end(message, verdict).await
    }

    /// The handler gets only the messages that are still held, and is not called for none.
    pub(super) async fn run_batch<F: Future<Output: BatchOutcome>>(
        &self,
        jobs: Vec<Job<Message<B>>>,
        handler: impl FnOnce(Vec<Job<Message<B>>>) -> F,
    ) -> Vec<Result<(), Verdict>> {
        let begun = future::join_all(jobs.into_iter().map(|job| self.begin(job))).await;
        let (messages, jobs): (Vec<_>, Vec<_>) = begun.into_iter().map(Option::unzip).unzip();
        let jobs = Vec::from_iter(jobs.into_iter().flatten());
        let mut verdicts = match jobs.len() {
            0 => Vec::new(),
            count => one_each(handler(jobs).await.into_verdicts(), count),
        }
        .into_iter();
        future::join_all(messages.into_iter().map(|message| {
            let ended = message.and_then(|message| Some(self.end(message, verdicts.next()?)));
            async { ended.ok_or_else(Verdict::interrupted)?.await }
        }))
        .await
    }

    /// Gives the job for the handler, unless the message must not start.
    async fn begin(&self, job: Job<Message<B>>) -> Option<(Message<B>, Job<Message<B>>)> {
        let message = job.share();
        if !self.link.unless_stopping(self.link.broker.holds(&message)).await? {
            message.note_taken_back();
            return None;
        }
        Some((message, job))
    }

    async fn end(&self, message: Message<B>, verdict: Result<(), Verdict>) -> Result<(), Verdict> {
        let Err(verdict) = verdict else {
            return match message.answer(&self.link.broker, Answer::Acknowledge).await {
                Ok(Reply::Confirmed) => Ok(()),
                Ok(Reply::TakenBack) => Err(Verdict::in_doubt(UNACKNOWLEDGED)),
                Err(error) => Err(Verdict::in_doubt(format_args!("{UNACKNOWLEDGED}: {error}"))),
            };
        };
        if self.sets_aside {
            self.link.broker.set_aside(&message);
        }
        Err(verdict)
    }
}

fn one_each(verdicts: Verdicts, count: usize) -> Vec<Result<(), Verdict>> {
    let whole = match verdicts {
        Verdicts::Each(each) if each.len() == count => return each,
        Verdicts::Each(each) => Err(Verdict::in_doubt(format_args!(
            "its handler gave {} outcomes for a batch of {count}",
            each.len()
        ))),
        Verdicts::Whole(whole) => whole,
    };
    (0..count).map(|_| whole.as_ref().copied().map_err(Verdict::duplicate)).collect()
}
