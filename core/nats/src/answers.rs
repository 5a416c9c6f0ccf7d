//! Answering a message, and waiting for the server's reply.
//!
//! Each answer is a plain request. The client's `ack_with` only fills a buffer, and its
//! `double_ack_with` takes "no responders" for a confirmation.

use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::consumer::Info;
use async_nats::jetstream::{AckKind, Context};
use async_nats::{Client, HeaderMap, HeaderValue, Request, RequestErrorKind, Subject, header};
use bytes::Bytes;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep};
use winddown_core::broker::Reply;
use winddown_core::{BoxError, Fate, Text};

use crate::delivery::Delivery;
use crate::leases::Standing;

/// How often to look at the client while it reconnects, as it tells only its owner when it has.
pub(crate) const WHILE_DISCONNECTED: Duration = Duration::from_millis(20);
/// A request that was written to a connection that then broke is only found out by waiting.
const REPEAT_AFTER: Duration = Duration::from_secs(2);
const REFUSAL_PAUSE: Duration = Duration::from_millis(100);
/// A consumer that refuses for 30 s is gone, and not just starting or electing a leader.
const MOST_REFUSALS: u32 = 300;

pub(crate) struct Server {
    pub(crate) client: Client,
    context: Context,
    stream: String,
    consumer: String,
    dead_letters: Subject,
}

impl Server {
    pub(crate) fn new(context: &Context, consumer: &Info, dead_letters: Subject) -> Self {
        let (stream, consumer) = (consumer.stream_name.clone(), consumer.name.clone());
        Self { client: context.client(), context: context.clone(), stream, consumer, dead_letters }
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// The id of the server's process.
    pub(crate) fn id(&self) -> String {
        self.client.server_info().server_id
    }

    /// Sends `+ACK` or `+TERM` until it is confirmed. Either is safe to repeat, and is still good
    /// after a reconnection or the end of the lease.
    pub(crate) async fn settle(
        &self,
        Delivery { claim, sequence, .. }: &Delivery,
        kind: AckKind,
    ) -> Reply {
        let (mut refusals, mut has_warned) = (0, false);
        while refusals < MOST_REFUSALS {
            self.connected().await;
            let request = Request::new().payload(kind.into()).timeout(Some(REPEAT_AFTER));
            let Err(error) = self.client.send_request(claim.reply.clone(), request).await else {
                claim.release();
                return Reply::Confirmed;
            };
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(target: "winddown", "message {sequence} is not answered yet: {error}");
            }
            if error.kind() != RequestErrorKind::TimedOut {
                refusals += 1;
                sleep(REFUSAL_PAUSE).await;
            }
        }
        claim.release();
        Reply::TakenBack
    }

    /// Sends `-NAK` once, and only within the lease. The server would apply a later one to
    /// whichever consumer had the message by then, and so run it twice.
    pub(crate) async fn requeue(&self, delivery: &Delivery) -> Result<Reply, BoxError> {
        while delivery.claim.standing(&self.id(), Instant::now()) != Standing::Ended {
            let Some(lease) = delivery.claim.lease().filter(|_| self.is_connected()) else {
                sleep(WHILE_DISCONNECTED).await;
                continue;
            };
            if lease.is_last {
                let cause = "it used up the consumer's MaxDeliver".into();
                return self.dead_letter(delivery, Fate::HandedBack, &cause).await;
            }
            // First, since the redelivery may come ahead of the reply.
            delivery.claim.release();
            // The server redelivers in the order of these. A request that tokio put off, to give other
            // tasks a turn, would be overtaken by the rest of its lane.
            unconstrained(self.client.request(lease.reply, AckKind::Nak(None).into())).await?;
            return Ok(Reply::Confirmed);
        }
        Ok(Reply::TakenBack)
    }

    /// `+TERM` alone would delete the message from a work queue, with only an advisory that
    /// nobody confirms. So a copy is stored first.
    pub(crate) async fn dead_letter(
        &self,
        delivery: &Delivery,
        fate: Fate,
        cause: &Text,
    ) -> Result<Reply, BoxError> {
        self.connected().await;
        let mut headers = self.headers(delivery, fate, cause);
        let mut payload = delivery.payload.clone();
        // The message fitted, but with more headers it may not.
        if payload.len() + size_of_headers(&headers) > self.client.max_payload() {
            let body = match delivery.stored_body.get() {
                Some(&sequence) => sequence,
                None => self.store(HeaderMap::new(), payload).await?,
            };
            headers.insert("Winddown-Body", delivery.stored_body.get_or_init(|| body).to_string());
            payload = Bytes::new();
        }
        self.store(headers, payload).await?;
        Ok(self.settle(delivery, AckKind::Term).await)
    }

    /// Gives the sequence number that the stream of dead letters confirmed.
    async fn store(&self, headers: HeaderMap, payload: Bytes) -> Result<u64, String> {
        let subject = self.dead_letters.clone();
        let stored =
            async { self.context.publish_with_headers(subject, headers, payload).await?.await };
        stored.await.map(|confirmation| confirmation.sequence).map_err(|error| {
            format!("could not store a dead letter under {:?}: {error}", self.dead_letters.as_str())
        })
    }

    fn headers(&self, delivery: &Delivery, fate: Fate, cause: &Text) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, values) in delivery.headers.iter().flat_map(HeaderMap::iter) {
            // The server would act on its own headers again, as by expecting the first stream.
            let is_reserved = AsRef::<str>::as_ref(name).to_ascii_lowercase().starts_with("nats-");
            let name = if is_reserved { format!("Winddown-{name}") } else { name.to_string() };
            values.iter().for_each(|value| headers.append(name.as_str(), value.clone()));
        }
        let (Self { stream, consumer, .. }, (sequence, published)) = (self, delivery.claim.id());
        for (name, value) in [
            // The stream drops a second copy, if the reply to the first is lost.
            (
                header::NATS_MESSAGE_ID.as_ref(),
                format!("{stream}.{consumer}.{sequence} {published}"),
            ),
            ("Winddown-Fate", fate.to_string()),
            ("Winddown-Cause", cause.to_string()),
            ("Winddown-Stream", stream.clone()),
            ("Winddown-Sequence", sequence.to_string()),
            ("Winddown-Subject", delivery.subject.to_string()),
        ] {
            headers.insert::<&str, _>(name, HeaderValue::from_lossy(&value));
        }
        headers
    }

    async fn connected(&self) {
        while !self.is_connected() {
            sleep(WHILE_DISCONNECTED).await;
        }
    }
}

fn size_of_headers(headers: &HeaderMap) -> usize {
    let lines = headers.iter().flat_map(|(name, values)| {
        let name = AsRef::<str>::as_ref(name);
        values.iter().map(|value| name.len() + value.as_str().len() + ": \r\n".len())
    });
    "NATS/1.0\r\n\r\n".len() + lines.sum::<usize>()
}
