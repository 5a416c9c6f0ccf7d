//! Finding a consumer, and making one.

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::{Context, stream};
use winddown_core::BoxError;
use winddown_core::broker::SetupError;

use crate::Subscription;
use crate::consumer::JetStream;
use crate::elections::wait_out;
use crate::settings::{self, Limits};

/// Ends the deliveries of a message that always kills its process.
const MAX_DELIVER: i64 = 20;

/// Finds an existing pull consumer of `stream`. Messages that fail or are in doubt are copied to the
/// subject `dead_letters`, which another stream must store.
///
/// # Settings that bear on a message
///
/// | of the consumer | what happens |
/// |---|---|
/// | `AckPolicy` other than explicit, `HeadersOnly`, `PriorityGroups`, a push consumer | Refused |
/// | `AckWait`, `BackOff` | Refused under a second. They only decide how soon a dead consumer's messages go to another. Retries wait in the pool, with its own backoff |
/// | `InactiveThreshold` | Refused before NATS 2.10, or under `AckWait`, since the server would delete the consumer in mid-work. It still does once every replica has been away for that long |
/// | `MaxDeliver` | A hand-back counts, and a retry does not. A message that is handed back at its last delivery is a dead letter. After a kill at its last, it stays in the stream, and the server publishes an advisory, which [`declare`] keeps |
/// | `MaxAckPending`, `MaxRequestBatch`, `MaxRequestExpires`, a pause | Obeyed. They only slow deliveries |
/// | `MemoryStorage` | A server that restarts forgets what was acknowledged |
///
/// | of the stream that is consumed | what happens |
/// |---|---|
/// | `MaxAge`, `MaxMsgs`, `MaxBytes`, `MaxMsgsPerSubject`, a message's TTL, a rollup or a purge | They delete messages that are not yet done, and the server tells no consumer. One that is here still runs, or becomes a dead letter. One that is handed back may be gone |
/// | memory storage, or one replica | Messages are only as safe as that server |
///
/// | of the stream of dead letters | what happens |
/// |---|---|
/// | `Interest` retention, `NoAck`, `Sealed`, a counter, `PersistMode` async, memory storage under a stream on disk | Refused |
/// | `MaxMsgs`, `MaxBytes`, `MaxMsgsPerSubject` | Refused, unless the stream discards new messages. A letter that it then refuses is tried again, while its original waits |
/// | `MaxAge` | Refused under a day |
/// | `MaxMsgSize` | Refused, unless it exceeds the consumed stream's by 8 KiB, for the letter's headers |
/// | the server's `max_payload` | A letter that would exceed it is stored as two messages: the body, and then the headers, with the body's sequence number in `Winddown-Body` |
///
/// Streams are read once, here. A consumer cannot see a later change to them, or how often the server
/// syncs its disk.
///
/// # Errors
///
/// If the consumer or that other stream is missing, or has a setting that is refused. The error names it.
/// A cluster that is electing a leader is waited for, for about 30 s at each step.
pub async fn subscribe(
    jetstream: &Context,
    stream: &str,
    consumer: &str,
    dead_letters: &str,
) -> Result<Subscription, SetupError> {
    let find = || async {
        let found: PullConsumer = jetstream.get_consumer_from_stream(consumer, stream).await?;
        let limits = Limits::of(&found.cached_info().config, &jetstream.client())?;
        settings::check_consumer(jetstream, stream, consumer).await?;
        Ok::<_, BoxError>((found, limits))
    };
    let using = format!("use the consumer {consumer:?} of the stream {stream:?}");
    let (found, limits) = wait_out(using, find).await?;

    let keeping = format!("keep dead letters under the subject {dead_letters:?}");
    wait_out(keeping, || settings::check_dead_letters(jetstream, stream, dead_letters)).await?;
    Ok(Subscription::new(JetStream::new(jetstream, found, limits, dead_letters.into())))
}

/// Makes what [`subscribe`] needs, and leaves alone whatever of it exists.
///
/// That is `stream` and the stream `dead_letters`, each for the subject of its own name, and a durable
/// `consumer` that delivers a message up to 20 times. If a message uses those up unanswered, the
/// second stream keeps the server's advisory.
///
/// A new `stream` has one replica, so on a cluster make it yourself first. The rest gets as many as it has.
///
/// # Errors
///
/// If the server refuses, as it does a name with a dot. An election is waited for, as in [`subscribe`].
pub async fn declare(
    jetstream: &Context,
    stream: &str,
    consumer: &str,
    dead_letters: &str,
) -> Result<(), SetupError> {
    let advisory = format!("$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.{stream}.{consumer}");
    let declare_stream = async |name: &str, subjects, num_replicas| {
        let config =
            stream::Config { name: name.into(), subjects, num_replicas, ..Default::default() };
        let declare = || jetstream.get_or_create_stream(config.clone());
        wait_out(format!("declare the stream {name:?}"), declare).await
    };
    let messages = declare_stream(stream, vec![stream.into()], 1).await?;
    let replicas = messages.cached_info().config.num_replicas;
    declare_stream(dead_letters, vec![dead_letters.into(), advisory], replicas).await?;
    let config = pull::Config {
        durable_name: Some(consumer.into()),
        ack_policy: AckPolicy::Explicit,
        max_deliver: MAX_DELIVER,
        // Each replica's prefetch is the limit.
        max_ack_pending: -1,
        ..Default::default()
    };
    let declare = || messages.get_or_create_consumer(consumer, config.clone());
    wait_out(format!("declare the consumer {consumer:?}"), declare).await.map(drop)
}
