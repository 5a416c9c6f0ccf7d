//! Copying a message, to the queue of dead letters or to the back of its own.
//!
//! `basic.reject` would leave a dead letter to the queue, which discards the message if it has no
//! dead-letter exchange, and by default does not wait for the other queue to take it. A client cannot
//! read either setting.

use futures_util::lock::Mutex;
use lapin::options::BasicPublishOptions;
use lapin::protocol::basic::gen_properties;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Confirmation, PublisherConfirm};
use winddown_core::{BoxError, Fate, Text};

use crate::delivery::Delivery;
use crate::session::{Connect, Session};

pub(crate) const DELIVERY_COUNT: &str = "x-delivery-count";
pub(crate) const EXCHANGE: &str = "winddown-exchange";
pub(crate) const ROUTING_KEY: &str = "winddown-routing-key";
/// The broker would route the copy by the first two as well, and keeps its own counts in the rest.
const DROPPED_HEADERS: [&str; 4] = ["CC", "BCC", DELIVERY_COUNT, "x-acquired-count"];
const PERSISTENT: u8 = 2;

/// A way into one queue.
pub(crate) struct Publisher {
    queue: ShortString,
    /// A connection of its own, since a broker that is short of memory stops reading from one
    /// that publishes, and acknowledgements are what would free it.
    session: Mutex<Option<Session>>,
}

impl Publisher {
    pub(crate) fn new(queue: ShortString) -> Self {
        Self { queue, session: Mutex::new(None) }
    }

    /// Returns once the queue has confirmed a dead letter.
    pub(crate) async fn store(
        &self,
        connect: &Connect,
        payload: &[u8],
        properties: BasicProperties,
    ) -> Result<(), BoxError> {
        // One at a time, since lapin gives a returned message to whichever confirmation comes next.
        let mut slot = self.session.lock().await;
        let stored = async { self.publish(&mut slot, connect, payload, properties).await?.await };
        let cause = match stored.await {
            Ok(Confirmation::Ack(None)) => return Ok(()),
            Ok(Confirmation::Ack(Some(_returned))) => "there is no such queue".into(),
            Ok(_) => "the queue refused it".into(),
            Err(error) => error.to_string(),
        };
        Err(format!("could not store a dead letter in {:?}: {cause}", self.queue.as_str()).into())
    }

    /// Says whether the queue confirmed a replacement. Many may wait at once: one is only returned
    /// if the queue is gone, and then so is its original.
    pub(crate) async fn offer(
        &self,
        connect: &Connect,
        payload: &[u8],
        properties: BasicProperties,
    ) -> bool {
        let mut slot = self.session.lock().await;
        let sent = self.publish(&mut slot, connect, payload, properties).await;
        drop(slot);
        matches!(async { sent?.await }.await, Ok(Confirmation::Ack(None)))
    }

    async fn publish(
        &self,
        slot: &mut Option<Session>,
        connect: &Connect,
        payload: &[u8],
        properties: BasicProperties,
    ) -> lapin::Result<PublisherConfirm> {
        let session = match slot.take().filter(Session::is_open) {
            Some(session) => session,
            None => {
                let session = Session::open(connect).await?;
                session.channel.confirm_select(Default::default()).await?;
                session
            }
        };
        let (channel, queue) = (&slot.insert(session).channel, self.queue.clone());
        let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
        channel.basic_publish("".into(), queue, mandatory, payload, properties).await
    }

    pub(crate) async fn close(&self) {
        // A copy that still waits is already in the report.
        if let Some(session) = self.session.try_lock().and_then(|mut slot| slot.take()) {
            session.close().await;
        }
    }
}

/// The message's own properties, with its fate if they then fit in `room` bytes.
pub(crate) fn dead_letter(
    delivery: &Delivery,
    queue: &ShortString,
    (fate, cause): (Fate, &Text),
    room: usize,
) -> BasicProperties {
    let story = [
        ("winddown-fate", fate.to_string()),
        ("winddown-cause", cause.to_string()),
        ("winddown-queue", queue.to_string()),
    ];
    let whole = copy(delivery, story.into_iter().chain(route(delivery)));
    if fits(&whole, room) { whole } else { copy(delivery, []) }
}

/// The properties of a copy that a handler cannot tell from the message, if there can be one.
pub(crate) fn replacement(delivery: &Delivery, room: usize) -> Option<BasicProperties> {
    let mut properties = copy(delivery, route(delivery));
    if let Some(expiration) = delivery.properties.expiration() {
        properties = properties.with_expiration(expiration.clone());
    }
    // The broker vouches for a user id, so only that user may publish it.
    (delivery.properties.user_id().is_none() && fits(&properties, room)).then_some(properties)
}

fn route(delivery: &Delivery) -> [(&'static str, String); 2] {
    [(EXCHANGE, delivery.exchange.to_string()), (ROUTING_KEY, delivery.routing_key.to_string())]
}

fn fits(properties: &BasicProperties, room: usize) -> bool {
    gen_properties(properties)(Vec::new().into()).is_ok_and(|bytes| bytes.write.len() <= room)
}

/// The message's properties and the `added` headers, less its expiration and its publisher's user id.
fn copy(
    delivery: &Delivery,
    added: impl IntoIterator<Item = (&'static str, String)>,
) -> BasicProperties {
    let original = &delivery.properties;
    let mut headers =
        original.headers().as_ref().map(FieldTable::inner).cloned().unwrap_or_default();
    headers.retain(|name, _| !DROPPED_HEADERS.contains(&name.as_str()));
    for (name, value) in added {
        headers.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    let mut copy =
        BasicProperties::default().with_headers(headers.into()).with_delivery_mode(PERSISTENT);
    macro_rules! keep {
        ($($get:ident => $set:ident,)*) => {$(
            if let Some(value) = original.$get() {
                copy = copy.$set(Clone::clone(value));
            }
        )*};
    }
    keep! {
        content_type => with_content_type,
        content_encoding => with_content_encoding,
        priority => with_priority,
        correlation_id => with_correlation_id,
        reply_to => with_reply_to,
        message_id => with_message_id,
        timestamp => with_timestamp,
        kind => with_type,
        app_id => with_app_id,
    }
    copy
}
