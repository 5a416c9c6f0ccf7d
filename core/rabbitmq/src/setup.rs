//! Finding a queue, and making one.

use std::future::Future;

use lapin::Connection;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use winddown_core::BoxError;
use winddown_core::broker::SetupError;

use crate::Subscription;
use crate::consumer::RabbitMq;
use crate::session::{Connect, Session};

/// Ends the deliveries of a message that kills each consumer before it can be made a dead letter.
const DELIVERY_LIMIT: i32 = 20;
/// Each look at a dead letter counts as a delivery. RabbitMQ 3 refuses -1, which means this to 4.
const NO_LIMIT: i32 = i32::MAX;

/// Finds an existing `queue`. Messages that fail or are in doubt are copied to the queue
/// `dead_letters`, so nothing depends on a dead-letter exchange.
///
/// `connect` is called now, after each outage, and to publish a copy. Leave lapin's own
/// recovery off. Each connection is closed after the pools have ended.
///
/// # Settings that bear on a message
///
/// AMQP lets a consumer read neither a queue's arguments nor its policies, so none of these can be
/// refused here. Those marked *check* can lose a message, and only the queue's owner can see them.
///
/// | setting | what happens |
/// |---|---|
/// | `delivery-limit` | Before RabbitMQ 4.3 a hand-back counts toward it. So the third hand-back of a message puts a copy at the back of the queue instead, which is safe under a limit of 3 or more. If a connection fails just then, both may be delivered. A message that has come back 18 times is a dead letter |
/// | `delivery-limit` under 20 | *Check* that the queue has a dead-letter exchange. No copy is made at a kill, in a pool with lanes, of a message with a `user_id`, or when the queue refuses it |
/// | a classic queue | It counts no deliveries, so a message that kills its consumer always comes again |
/// | a stream | It cannot requeue. The broker refuses the consumer, which logs that and takes nothing |
/// | `message-ttl`, a message's `expiration` | *Check.* A message that is here still runs, but may expire once it is handed back. A copy's time starts again. A dead letter has no `expiration` |
/// | `max-length`, `max-length-bytes` | *Check* that `overflow` is `reject-publish`. The default, `drop-head`, deletes the oldest, which are those just handed back |
/// | `expires`, `auto-delete`, a queue or message that is not durable | *Check.* The queue goes with its last consumer, or with its node |
/// | any of the last three rows, or a `delivery-limit`, on `dead_letters` | *Check.* They delete letters that were confirmed. A letter that is refused is tried again, while its original waits |
/// | `consumer_timeout`, 30 minutes by default | A message's wait in the pool counts, and so do its retries. When it ends, all that was here goes back, and what had not started does not start |
/// | priorities, `delayed-retry` | They change the order of delivery, which is the order that a lane keeps |
/// | `x-single-active-consumer` | Lanes need it if consumers can overlap. Without it, a new process can get newer messages before those of a killed one come back |
/// | `max_message_size`, `frame_max` | A dead letter has its original's body. If its headers would not fit in a frame, it has only its original's |
///
/// # Errors
///
/// If `connect` fails, or either queue is missing.
pub async fn subscribe<F>(
    connect: impl Fn() -> F + Send + Sync + 'static,
    queue: &str,
    dead_letters: &str,
) -> Result<Subscription, SetupError>
where
    F: Future<Output = lapin::Result<Connection>> + Send + 'static,
{
    let [queue, dead_letters] = names(queue, dead_letters)?;
    let connect: Connect = Box::new(move || Box::pin(connect()));
    let session = Session::open(&connect).await;
    let session = session.map_err(|cause| SetupError::new("connect to RabbitMQ", cause))?;
    for name in [&queue, &dead_letters] {
        let passive = QueueDeclareOptions::default().passive();
        let found = session.channel.queue_declare(name.clone(), passive, FieldTable::default());
        found.await.map_err(|cause| refusal("use", name.as_str(), cause))?;
    }
    Ok(Subscription::new(RabbitMq::new(connect, session, queue, dead_letters)))
}

/// Makes what [`subscribe`] needs, unless it exists: the quorum queues `queue` and `dead_letters`.
///
/// A message that is requeued more than 20 times is moved to the second by the broker, which keeps
/// it until that queue has confirmed it. The second has no such limit.
///
/// # Errors
///
/// If `queue` exists with other arguments. An existing `dead_letters` is left as it is.
pub async fn declare(
    connection: &Connection,
    queue: &str,
    dead_letters: &str,
) -> Result<(), SetupError> {
    let [queue, dead_letters] = names(queue, dead_letters)?;
    let text = |text: &str| AMQPValue::LongString(text.into());
    let mut plain = FieldTable::default();
    plain.insert("x-queue-type".into(), text("quorum"));
    plain.insert("x-delivery-limit".into(), NO_LIMIT.into());
    let mut limited = plain.clone();
    limited.insert("x-delivery-limit".into(), DELIVERY_LIMIT.into());
    limited.insert("x-dead-letter-exchange".into(), text(""));
    limited.insert("x-dead-letter-routing-key".into(), text(dead_letters.as_str()));
    limited.insert("x-dead-letter-strategy".into(), text("at-least-once"));
    // With any other, the broker falls back to at most once, and only says so in its log.
    limited.insert("x-overflow".into(), text("reject-publish"));

    // A refusal ends its channel, so each request has its own.
    let request = async |name: &ShortString, options, arguments| {
        let channel = connection.create_channel().await?;
        channel.queue_declare(name.clone(), options, arguments).await
    };
    let durable = QueueDeclareOptions::durable();
    if let Err(cause) = request(&dead_letters, durable, plain).await {
        let found = request(&dead_letters, durable.passive(), FieldTable::default()).await;
        found.map_err(|_| refusal("declare", dead_letters.as_str(), cause))?;
    }
    let declared = request(&queue, durable, limited).await;
    declared.map(drop).map_err(|cause| refusal("declare", queue.as_str(), cause))
}

fn names(queue: &str, dead_letters: &str) -> Result<[ShortString; 2], SetupError> {
    let name = |name: &str| match ShortString::try_new(name) {
        Ok(short) if !name.is_empty() => Ok(short),
        _ => Err(refusal("use", name, "a name must have from 1 to 255 bytes")),
    };
    let names = [name(queue)?, name(dead_letters)?];
    if queue == dead_letters {
        return Err(refusal("use", queue, "it cannot keep its own dead letters"));
    }
    Ok(names)
}

fn refusal(verb: &str, queue: &str, cause: impl Into<BoxError>) -> SetupError {
    SetupError::new(format!("{verb} the queue {queue:?}"), cause)
}
