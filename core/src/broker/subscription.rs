//! Attaching a broker to a pool that the user has configured.

use alloc::vec::Vec;
use core::fmt::{self, Display};
use core::future::Future;

use super::contract::Broker;
use super::feed::Feed;
use super::handler::Attempts;
use super::link::Link;
use super::message::Message;
use super::sinks::Returns;
use crate::job::Job;
use crate::pool::{Pool, PoolBuilder};
use crate::pure::ledger::Fate;
use crate::sink::runner::Sink;
use crate::sync::Arc;
use crate::value::error::Error;
use crate::value::outcome::{BatchOutcome, Outcome};
use crate::value::text::Text;

/// The prefetch of a subscription that feeds a durable pool.
const FEED_PREFETCH: u16 = 64;
const NO_PREFETCH: &str = "must be at least 1";
const RUNS_TWICE: &str = "would run a message twice after a kill. Use `feed`, with a pool that has a \
    store. Or declare the pool `idempotent(true)`, or the subscription `accept_redelivery(true)`";

/// A broker's queue, ready to be attached to a pool. It takes no message until then.
///
/// | a message that was running at a kill | attach with |
/// |---|---|
/// | is in doubt in the pool's store, and does not run again | [`feed`](Self::feed) |
/// | is delivered again, and runs again | [`spawn`](Self::spawn) or [`spawn_batches`](Self::spawn_batches) |
///
/// From then on an outage is logged and waited out, and is never a crash.
#[must_use = "call `spawn`, `spawn_batches` or `feed`"]
pub struct Subscription<B: Broker> {
    link: Arc<Link<B>>,
    prefetch: Option<u16>,
    accepts_redelivery: bool,
    /// Shared with each sink that has been made.
    returns: Arc<Returns<B>>,
}

impl<B: Broker> Subscription<B> {
    /// For the author of a [`Broker`].
    pub fn new(broker: B) -> Self {
        let link = Link::new(broker);
        let returns = Returns::new(link.clone());
        Self { link, prefetch: None, accepts_redelivery: false, returns }
    }

    /// How many messages may be here unanswered, running ones included.
    ///
    /// The default is enough to fill the pool's queue and its workers, or 64 for `feed`.
    /// A message that waits for a retry counts too, unless the pool has no lanes and the broker
    /// can [set it aside](Broker::set_aside). JetStream sets aside up to 1,000, and RabbitMQ none.
    pub fn prefetch(mut self, prefetch: u16) -> Self {
        self.prefetch = Some(prefetch);
        self
    }

    /// Lets [`spawn`](Self::spawn) serve a pool that is not idempotent, though the broker delivers
    /// again a message that was running when its consumer was killed, frozen or cut off.
    ///
    /// A message that falls in doubt in any other way is still a dead letter.
    pub fn accept_redelivery(mut self, accept: bool) -> Self {
        self.accepts_redelivery = accept;
        self
    }

    /// The sink for the pool's [`hand_back`](crate::Policy::hand_back) policy.
    pub fn sink(&self) -> Sink<Message<B>> {
        Returns::handing_back(self.returns.clone())
    }

    /// Like [`PoolBuilder::spawn`], with the broker as the pool's source. Each message is answered
    /// as its fate requires.
    ///
    /// The pool's capacity is raised to the prefetch, so that every message here is in the ledger.
    /// On plain threads each worker has its own, so the handler's `async` block may block.
    ///
    /// # Errors
    ///
    /// As for `PoolBuilder::spawn`, or if the policy does not have [`sink`](Self::sink), or if the
    /// pool has a setting that the broker cannot honour. A kill makes a message run twice, so the
    /// pool must be [`idempotent`](PoolBuilder::idempotent) or [accept that](Self::accept_redelivery).
    pub fn spawn<H, F>(
        self,
        pool: impl Into<PoolBuilder<Message<B>>>,
        handler: H,
    ) -> Result<Pool<Message<B>>, Error>
    where
        H: FnOnce(Job<Message<B>>) -> F + Clone + Send + 'static,
        F: Future<Output: Outcome> + Send + 'static,
    {
        self.attach(pool.into(), |pool, attempts| {
            pool.spawn(|job| async move { attempts.run(job, handler).await })
        })
    }

    /// Like [`spawn`](Self::spawn), for a pool with a [`batch`](PoolBuilder::batch) size.
    ///
    /// # Errors
    ///
    /// As for `spawn`.
    pub fn spawn_batches<H, F>(
        self,
        pool: impl Into<PoolBuilder<Message<B>>>,
        handler: H,
    ) -> Result<Pool<Message<B>>, Error>
    where
        H: FnOnce(Vec<Job<Message<B>>>) -> F + Clone + Send + 'static,
        F: Future<Output: BatchOutcome> + Send + 'static,
    {
        self.attach(pool.into(), |pool, attempts| {
            pool.spawn_batches(|jobs| async move { attempts.run_batch(jobs, handler).await })
        })
    }

    /// Sends each message to a pool with a store, as the item that `decode`
    /// makes of it, and acknowledges it once that is stored.
    ///
    /// A redelivery has a key that the store knows, so it is acknowledged and does not run. A
    /// message that gives no item, or a different item under a known key, is a dead letter. Every other fate is the store's to keep.
    ///
    /// # Errors
    ///
    /// If the pool has no store or no key function, is not [durable](PoolBuilder::durable), or the prefetch is 0.
    pub fn feed<T, E>(
        self,
        pool: &impl AsRef<Pool<T>>,
        decode: impl Fn(&Message<B>) -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        T: Send + Sync + 'static,
        E: Display,
    {
        let pool = pool.as_ref();
        let refuse =
            |setting, fault| Error::Setting { pool: pool.name_and_control().0, setting, fault };
        let prefetch = self.prefetch.unwrap_or(FEED_PREFETCH);
        if !pool.is_durable() {
            let fault = "needs a durable pool with a store, since it acknowledges before the work";
            return Err(refuse("feed", fault));
        } else if !pool.has_key() {
            return Err(refuse("feed", "needs a pool with a `key` function, to know a redelivery"));
        } else if prefetch == 0 {
            return Err(refuse("prefetch", NO_PREFETCH));
        }
        let decode = move |message: &_| decode(message).map_err(|error| Text::describe(&error));
        let feed = Feed::new(self.link.clone(), pool.clone(), decode);
        Link::start(&self.link, pool, prefetch, |arrivals| feed.run(arrivals))
    }

    fn attach(
        self,
        mut pool: PoolBuilder<Message<B>>,
        spawn: impl FnOnce(PoolBuilder<Message<B>>, Arc<Attempts<B>>) -> Result<Pool<Message<B>>, Error>,
    ) -> Result<Pool<Message<B>>, Error> {
        let (outline, link) = (pool.outline(), &self.link);
        let at_once = outline.workers.saturating_mul(outline.batch_size);
        let prefetch = self.prefetch.unwrap_or_else(|| {
            outline.capacity.saturating_add(at_once).try_into().unwrap_or(u16::MAX)
        });
        if let Some((setting, fault)) = self.fault(&pool, prefetch) {
            return Err(pool.refuse(setting, fault));
        }
        if !outline.has_key {
            pool = pool.key(|message| B::key(message));
        }
        let giving_up = |fate| {
            let runs_again = fate == Fate::InDoubt && outline.idempotent;
            Returns::giving_up(self.returns.clone(), pool.name_and_control(), fate, runs_again)
        };
        let (on_failure, on_in_doubt) = (giving_up(Fate::Failed), giving_up(Fate::InDoubt));
        // In a lane, what came instead would only wait behind the retry.
        let sets_aside = outline.retries > 0 && !outline.has_lanes;
        let most_here = usize::from(prefetch) + if sets_aside { B::MOST_ASIDE } else { 0 };
        let pool = pool
            .redelivered()
            .capacity(outline.capacity.max(most_here))
            .on_failure(on_failure)
            .on_in_doubt(on_in_doubt);
        let pool = spawn(pool, Arc::new(Attempts { link: link.clone(), sets_aside }))?;

        let (sender, returns) = (pool.clone(), self.returns.clone());
        Link::start(link, &pool, prefetch, |arrivals| async move {
            let _open = returns.lead_to(sender.clone());
            while let Some(delivery) = arrivals.recv().await {
                // One that comes after the seal is dropped unanswered, so the broker takes it back.
                let _ = sender.forward(Message::new(delivery)).await;
            }
        })?;
        Ok(pool)
    }

    /// The first setting that does not suit a broker, and what is wrong with it.
    fn fault(
        &self,
        pool: &PoolBuilder<Message<B>>,
        prefetch: u16,
    ) -> Option<(&'static str, &'static str)> {
        const TAKEN: &str = "cannot be set, since such messages go to the broker's dead letters";
        let pool = pool.outline();
        if Arc::strong_count(&self.returns) == 1 {
            Some(("hand_back", "must be its policy, with the subscription's `sink()`"))
        } else if pool.has_failure_sink {
            Some(("on_failure", TAKEN))
        } else if pool.has_doubt_sink {
            Some(("on_in_doubt", TAKEN))
        } else if pool.holds_lanes_in_doubt {
            Some(("hold_lanes_in_doubt", "needs a store to resolve items in, so use `feed`"))
        } else if prefetch == 0 {
            Some(("prefetch", NO_PREFETCH))
        } else if usize::from(prefetch) < pool.batch_size {
            Some(("prefetch", "cannot be smaller than a batch, which would never fill"))
        } else if !pool.idempotent && !self.accepts_redelivery {
            Some(("spawn", RUNS_TWICE))
        } else {
            None
        }
    }
}

impl<B: Broker> fmt::Debug for Subscription<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("prefetch", &self.prefetch).finish_non_exhaustive()
    }
}
