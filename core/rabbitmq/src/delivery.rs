//! A message, as a handler sees it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lapin::options::BasicNackOptions;
use lapin::types::{AMQPValue, DeliveryTag, ShortString};
use lapin::{Acker, BasicProperties};
use winddown_core::Key;
use winddown_core::broker::Reply;

use crate::copies::{DELIVERY_COUNT, EXCHANGE, ROUTING_KEY};
use crate::session::Session;

/// The broker drops a silent connection only after two heartbeats, which are whole seconds.
const TRUSTED_SILENCE: Duration = Duration::from_secs(1);

/// A message from a queue.
pub struct Delivery {
    /// Its body.
    pub payload: Vec<u8>,
    /// Its id, headers and other properties.
    pub properties: BasicProperties,
    /// The exchange that it was published to.
    pub exchange: ShortString,
    /// The routing key that it was published with.
    pub routing_key: ShortString,
    /// Whether it was delivered before. It need not have started then.
    pub redelivered: bool,
    session: Arc<Session>,
    tag: DeliveryTag,
    /// Only asked whether its channel has ended, since it does not keep answers in order.
    acker: Acker,
    /// A second answer would make the broker close the channel.
    is_answered: AtomicBool,
}

pub(crate) enum Settlement {
    Acknowledge,
    Requeue,
    /// No answer, so that the end of the channel requeues it.
    AtClose,
}

impl Delivery {
    pub(crate) fn new(delivery: lapin::message::Delivery, session: Arc<Session>) -> Self {
        // A copy comes through the default exchange, and says how its original came.
        let original = |name| {
            let value = header(&delivery.properties, name)?.as_long_string()?;
            let is_copy = delivery.exchange.as_str().is_empty();
            ShortString::try_new(value.to_string()).ok().filter(|_| is_copy)
        };
        let (exchange, routing_key) = (original(EXCHANGE), original(ROUTING_KEY));
        Self {
            payload: delivery.data,
            properties: delivery.properties,
            exchange: exchange.unwrap_or(delivery.exchange),
            routing_key: routing_key.unwrap_or(delivery.routing_key),
            redelivered: delivery.redelivered,
            session,
            tag: delivery.delivery_tag,
            acker: delivery.acker,
            is_answered: AtomicBool::new(false),
        }
    }

    pub(crate) fn key(&self) -> Key {
        self.properties.message_id().as_ref().map_or(self.tag.into(), |id| id.as_str().into())
    }

    /// How often a quorum queue has counted it toward its delivery limit. A classic queue does not.
    pub(crate) fn returns(&self) -> i64 {
        // At a first delivery, the header is only what the publisher wrote.
        let count = header(&self.properties, DELIVERY_COUNT).filter(|_| self.redelivered);
        count.and_then(AMQPValue::as_long_long_int).unwrap_or(0)
    }

    /// A process that was frozen or cut off has yet to find that its channel is gone, so after a
    /// silence this asks.
    pub(crate) async fn is_held(&self) -> bool {
        let now = Instant::now();
        let lately = now.checked_sub(TRUSTED_SILENCE).unwrap_or(now);
        self.session.hear_since(lately).await.is_ok() && !self.acker.poisoned()
    }

    /// Any error ends the channel, and the broker then requeues all that it has no answer for.
    pub(crate) async fn settle(&self, settlement: Settlement) -> Reply {
        if self.acker.poisoned() {
            return Reply::TakenBack;
        }
        let confirmed = async {
            let channel = &self.session.channel;
            match settlement {
                _ if self.is_answered.swap(true, Relaxed) => {}
                Settlement::AtClose => {}
                Settlement::Acknowledge => channel.basic_ack(self.tag, Default::default()).await?,
                Settlement::Requeue => {
                    // From RabbitMQ 4.3 this does not count toward the delivery limit, as a rejection does.
                    // With `multiple`, this would also requeue the messages that are running.
                    let options = BasicNackOptions { requeue: true, multiple: false };
                    channel.basic_nack(self.tag, options).await?;
                }
            }
            self.session.hear_since(Instant::now()).await
        };
        confirmed.await.map_or(Reply::TakenBack, |()| Reply::Confirmed)
    }
}

fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}

/// Never shows the payload.
impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("key", &self.key())
            .field("routing_key", &self.routing_key)
            .field("redelivered", &self.redelivered)
            .finish_non_exhaustive()
    }
}
