//! Pulling messages, and keeping them alive.

use std::fmt;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_compat::CompatExt;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{self, AckKind, Context};
use async_nats::{Request, Subject};
use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use winddown_core::broker::{Answer, Broker, Reply, unless};
use winddown_core::channel::Sender;
use winddown_core::{BoxError, Key, Stop};

use crate::answers::{Server, WHILE_DISCONNECTED};
use crate::delivery::Delivery;
use crate::leases::{Lease, Leases, MOST_ASIDE, Standing};
use crate::settings::{Limits, PULL_EXPIRY};

/// The client ends a pull without a word, five seconds after the server should have.
const UNANSWERED: Duration = Duration::from_secs(5);
const CONNECTION_LOST: &str = "the connection to NATS was lost";

/// A pull consumer, as a [`Broker`]. [`subscribe`](crate::subscribe) makes one.
pub struct JetStream {
    pub(crate) server: Server,
    pub(crate) consumer: PullConsumer,
    /// Read again after each outage, since the consumer may have been made anew.
    limits: watch::Sender<Limits>,
    pub(crate) leases: Arc<Leases>,
}

impl JetStream {
    pub(crate) fn new(
        context: &Context,
        consumer: PullConsumer,
        limits: Limits,
        dead_letters: Subject,
    ) -> Self {
        let server = Server::new(context, consumer.cached_info(), dead_letters);
        Self { server, consumer, limits: watch::Sender::new(limits), leases: Arc::default() }
    }

    /// Reads one pull to its end, since the client would drop whatever was on its way, and the
    /// server would hold that for all of `AckWait`.
    pub(crate) async fn pull<F: Future<Output = Result<(), BoxError>>>(
        &self,
        (size, era): (usize, u64),
        mut take: impl FnMut(Delivery) -> F,
    ) -> Result<(), BoxError> {
        let (limits, statistics) = (*self.limits.borrow(), self.server.client.statistics());
        let connects = statistics.connects.load(Relaxed);
        let is_connected =
            || self.server.is_connected() && statistics.connects.load(Relaxed) == connects;
        if !is_connected() {
            return Err(CONNECTION_LOST.into());
        }
        let (since, server) = (Instant::now(), Arc::<str>::from(self.server.id()));
        let pull = self.consumer.batch().max_messages(size.min(limits.pull_size));
        let mut pull = pull.expires(limits.pull_expiry).messages().await?;
        let mut heard = since;
        loop {
            match timeout(PULL_EXPIRY, pull.next()).await {
                Ok(Some(message)) => {
                    if let Some(delivery) = self.admit(message?, limits, (since, era), &server)? {
                        take(delivery).await?;
                    }
                    heard = Instant::now();
                }
                Ok(None) if heard.elapsed() < UNANSWERED => return Ok(()),
                Ok(None) => return Err("the server did not end a pull".into()),
                Err(_) if is_connected() => {}
                Err(_) => return Err(CONNECTION_LOST.into()),
            }
        }
    }

    fn admit(
        &self,
        message: jetstream::Message,
        Limits { ack_wait, deliveries, .. }: Limits,
        (since, era): (Instant, u64),
        server: &Arc<str>,
    ) -> Result<Option<Delivery>, BoxError> {
        let info = message.info()?;
        let (sequence, number) =
            (info.stream_sequence, info.delivered.try_into().unwrap_or(u32::MAX));
        let id = (sequence, info.published.to_string());
        let async_nats::Message { payload, subject, headers, reply, .. } = message.message;
        let reply = reply.ok_or("a message has no subject to answer to")?;
        let is_last = deliveries.is_some_and(|last| number >= last);
        let lease = Lease { reply, is_last, server: server.clone(), since, ack_wait, era };
        let claim = self.leases.admit(id, lease);
        let stored_body = OnceLock::new();
        let delivery =
            |claim| Delivery { payload, subject, headers, sequence, number, claim, stored_body };
        Ok(claim.map(delivery))
    }

    async fn pull_until(
        &self,
        stop: Stop,
        prefetch: usize,
        arrivals: &Sender<Delivery>,
    ) -> Result<(), BoxError> {
        while !stop.is_requested() {
            if !self.server.is_connected() {
                return Err(CONNECTION_LOST.into());
            }
            let Some(info) = unless(stop.clone(), self.consumer.get_info()).await.transpose()?
            else {
                break;
            };
            let limits = Limits::of(&info.config, &self.server.client)?;
            self.limits.send_replace(limits);
            let era = if self.leases.has_lanes() {
                self.catch_up(&stop, prefetch, limits, arrivals).await?
            } else {
                self.leases.era()
            };
            while let Some(room) = unless(stop.clone(), self.leases.room(prefetch)).await
                && !stop.is_requested()
                && self.leases.era() == era
            {
                self.pull((room, era), |delivery| async { Ok(arrivals.send(delivery).await?) })
                    .await?;
            }
        }
        Ok(())
    }

    async fn keep_alive(&self) {
        let mut limits = self.limits.subscribe();
        loop {
            let period = Lease::renewal_period(limits.borrow_and_update().ack_wait);
            let next_round = sleep(period);
            if self.server.is_connected() {
                let sent = Instant::now();
                let renew = async |(id, reply)| {
                    let progress = Request::new().payload(AckKind::Progress.into());
                    let renewal = progress.timeout(Some(2 * period));
                    if self.server.client.send_request::<Subject>(reply, renewal).await.is_ok() {
                        self.leases.renewed(&id, sent, Instant::now());
                    }
                };
                join_all(self.leases.due(&self.server.id(), sent).into_iter().map(renew)).await;
            }
            futures_util::future::select(pin!(next_round), pin!(limits.changed())).await;
        }
    }
}

impl Broker for JetStream {
    type Delivery = Delivery;

    const MOST_ASIDE: usize = MOST_ASIDE;

    fn key(delivery: &Delivery) -> Key {
        delivery.sequence.into()
    }

    async fn receive(
        &self,
        prefetch: u16,
        stop: Stop,
        arrivals: &Sender<Delivery>,
    ) -> Result<(), BoxError> {
        self.pull_until(stop, prefetch.into(), arrivals).compat().await
    }

    /// Work that began with no connection could not be kept alive, so this waits for one.
    async fn holds(&self, delivery: &Delivery) -> bool {
        loop {
            let is_connected = self.server.is_connected();
            match delivery.claim.standing(&self.server.id(), Instant::now()) {
                Standing::Firm if is_connected => break,
                Standing::Firm | Standing::Ending => {
                    async { sleep(WHILE_DISCONNECTED).await }.compat().await
                }
                Standing::Ended => return false,
            }
        }
        delivery.claim.note_start();
        true
    }

    async fn answer(&self, delivery: &Delivery, answer: &Answer) -> Result<Reply, BoxError> {
        let server = &self.server;
        match answer {
            Answer::Acknowledge => Ok(server.settle(delivery, AckKind::Ack).compat().await),
            Answer::Requeue => server.requeue(delivery).compat().await,
            Answer::DeadLetter { fate, cause } => {
                server.dead_letter(delivery, *fate, cause).compat().await
            }
        }
    }

    async fn attend(&self, stop: Stop) -> Result<(), BoxError> {
        unless(stop, self.keep_alive().compat()).await;
        Ok(())
    }

    fn note_lanes(&self) {
        self.leases.note_lanes();
    }

    fn set_aside(&self, delivery: &Delivery) {
        delivery.claim.set_aside();
    }
}

impl fmt::Debug for JetStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.consumer.cached_info();
        f.debug_struct("JetStream")
            .field("stream", &info.stream_name)
            .field("consumer", &info.name)
            .finish_non_exhaustive()
    }
}
