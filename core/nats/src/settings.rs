//! Which settings of a consumer, and of a stream of dead letters, are safe.

use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::{AckPolicy, Config};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{
    self, DiscardPolicy, PersistenceMode, RetentionPolicy, StorageType,
};
use serde::{Deserialize, Serialize};
use winddown_core::BoxError;

/// How long a pull stays open, and so how long an idle consumer takes to stop.
pub(crate) const PULL_EXPIRY: Duration = Duration::from_millis(250);
const SHORTEST_ACK_WAIT: Duration = Duration::from_secs(1);
/// A dead letter must last until someone is awake.
const SHORTEST_MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// For the headers that a dead letter gains, whose cause may have 4 KiB.
const HEADROOM: usize = 8 << 10;

/// What a consumer's configuration allows.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) ack_wait: Duration,
    pub(crate) longest_ack_wait: Duration,
    pub(crate) deliveries: Option<u32>,
    pub(crate) pull_size: usize,
    pub(crate) pull_expiry: Duration,
}

impl Limits {
    pub(crate) fn of(config: &Config, client: &Client) -> Result<Self, &'static str> {
        // A `BackOff` takes the place of `AckWait`.
        let waits = config.backoff.iter().copied();
        let ack_wait = waits.clone().min().unwrap_or(config.ack_wait);
        let expires = !config.inactive_threshold.is_zero();
        first_fault([
            (
                config.ack_policy != AckPolicy::Explicit,
                "its AckPolicy must be explicit, so that each message has its own answer",
            ),
            (
                ack_wait < SHORTEST_ACK_WAIT,
                "its AckWait and each BackOff must be at least 1 s, to keep a message alive",
            ),
            (config.headers_only, "it is HeadersOnly, so a dead letter would have no body"),
            (
                expires && !client.is_server_compatible(2, 10, 0),
                "before NATS 2.10 its InactiveThreshold would delete it in mid-work. Use a durable \
                 consumer that has none",
            ),
            (
                expires && config.inactive_threshold < ack_wait,
                "its InactiveThreshold is under its AckWait, and would delete it in mid-work",
            ),
        ])?;
        Ok(Self {
            ack_wait,
            longest_ack_wait: waits.max().unwrap_or(ack_wait),
            deliveries: limit(config.max_deliver).and_then(|limit| limit.try_into().ok()),
            pull_size: limit(config.max_batch).unwrap_or(usize::MAX),
            pull_expiry: match config.max_expires {
                Duration::ZERO => PULL_EXPIRY,
                longest => longest.min(PULL_EXPIRY),
            },
        })
    }
}

/// Checks what [`Limits::of`] cannot see.
pub(crate) async fn check_consumer(
    jetstream: &Context,
    stream: &str,
    consumer: &str,
) -> Result<(), BoxError> {
    let recent = Recent::read(jetstream, format!("CONSUMER.INFO.{stream}.{consumer}")).await?;
    let fault = "it has PriorityGroups, and only takes pulls that name one";
    Ok(first_fault([(!recent.priority_groups.is_empty(), fault)])?)
}

/// Checks that a stream would keep each message of `source` that was copied to `subject`.
pub(crate) async fn check_dead_letters(
    jetstream: &Context,
    source: &str,
    subject: &str,
) -> Result<(), BoxError> {
    if subject.split('.').any(|token| matches!(token, "*" | ">")) {
        return Err("it has a wildcard".into());
    }
    let name = jetstream.stream_by_subject(subject).await?;
    if name == source {
        return Err("it belongs to the stream that is consumed".into());
    }
    let recent = Recent::read(jetstream, format!("STREAM.INFO.{name}")).await?;
    let (source, keeper) =
        (jetstream.get_stream(source).await?, jetstream.get_stream(&name).await?);
    let (source, keeper) = (&source.cached_info().config, &keeper.cached_info().config);
    first_fault([(recent.allow_msg_counter, "is a counter, and takes no other message")])
        .and(would_keep(keeper, source, jetstream.client().max_payload()))
        .map_err(|fault| format!("the stream {name:?} {fault}").into())
}

fn would_keep(
    keeper: &stream::Config,
    source: &stream::Config,
    max_payload: usize,
) -> Result<(), &'static str> {
    let largest =
        |stream: &stream::Config| limit(stream.max_message_size.into()).unwrap_or(max_payload);
    let is_bounded = limit(keeper.max_messages).or(limit(keeper.max_bytes)).is_some();
    first_fault([
        (
            keeper.retention == RetentionPolicy::Interest,
            "has Interest retention, which drops what no consumer wants. Use Limits or WorkQueue",
        ),
        (keeper.no_ack, "is NoAck, and would not confirm a letter"),
        (keeper.sealed, "is Sealed"),
        (
            keeper.storage == StorageType::Memory && source.storage != StorageType::Memory,
            "has Memory storage, and would lose its letters at a restart",
        ),
        (
            keeper.persist_mode == Some(PersistenceMode::Async),
            "has the PersistMode async, and would confirm a letter before writing it",
        ),
        (
            is_bounded && keeper.discard != DiscardPolicy::New,
            "would delete old letters at its MaxMsgs or MaxBytes. Set Discard to new",
        ),
        (
            limit(keeper.max_messages_per_subject).is_some() && !keeper.discard_new_per_subject,
            "would delete old letters at its MaxMsgsPerSubject. Set DiscardNewPerSubject",
        ),
        (
            !keeper.max_age.is_zero() && keeper.max_age < SHORTEST_MAX_AGE,
            "has a MaxAge under a day, and would delete a letter before anyone saw it",
        ),
        (
            largest(keeper) < max_payload.min(largest(source) + HEADROOM),
            "could refuse a letter for its MaxMsgSize. Unset that, or make it 8 KiB more than the \
             consumed stream's",
        ),
    ])
}

/// Settings that the client's own types only have with features, which are the program's to choose.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Recent {
    priority_groups: Vec<String>,
    allow_msg_counter: bool,
}

impl Recent {
    async fn read(jetstream: &Context, request: String) -> Result<Self, BoxError> {
        #[derive(Serialize)]
        struct NoOptions {}
        #[derive(Deserialize)]
        struct Info {
            config: Recent,
        }
        match jetstream.request(request, &NoOptions {}).await? {
            Response::Ok(Info { config }) => Ok(config),
            Response::Err { error } => Err(error.into()),
        }
    }
}

/// The server gives 0 or -1 for no limit.
fn limit(limit: i64) -> Option<usize> {
    usize::try_from(limit).ok().filter(|&limit| limit > 0)
}

fn first_fault<const N: usize>(faults: [(bool, &'static str); N]) -> Result<(), &'static str> {
    faults
        .into_iter()
        .try_for_each(|(is_present, fault)| if is_present { Err(fault) } else { Ok(()) })
}
