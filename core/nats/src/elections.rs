//! A cluster that has lost a node answers late, or not at all, until it has elected new leaders.

use std::error::Error;
use std::iter;
use std::time::Duration;

use async_compat::CompatExt;
use async_nats::jetstream::context::{
    CreateStreamError, CreateStreamErrorKind, GetStreamError, GetStreamErrorKind, RequestError,
    RequestErrorKind,
};
use async_nats::jetstream::stream::{ConsumerError, ConsumerErrorKind};
use async_nats::jetstream::{self, ErrorCode};
use tokio::time::{Instant, sleep};
use winddown_core::BoxError;
use winddown_core::broker::SetupError;

/// An election takes up to about ten seconds, and the first may fail.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);

/// Makes `call` until it has an answer. `attempt` completes the words "could not".
pub(crate) async fn wait_out<T, E: Into<BoxError>, F: Future<Output = Result<T, E>>>(
    attempt: String,
    call: impl Fn() -> F,
) -> Result<T, SetupError> {
    let calls = async {
        let began = Instant::now();
        loop {
            match call().await.map_err(Into::into) {
                Err(error) if is_leaderless(&*error) && began.elapsed() < PATIENCE => {}
                result => return result,
            }
            sleep(PAUSE).await;
        }
    };
    calls.compat().await.map_err(|cause| SetupError::new(attempt, cause))
}

/// The client has a type of error for each call, and some keep their cause only in their kind.
fn is_leaderless(error: &(dyn Error + 'static)) -> bool {
    let says_so = |error: &jetstream::Error| error.error_code() == ErrorCode::CLUSTER_NOT_AVAILABLE;
    iter::successors(Some(error), |&error| error.source()).any(|error| {
        let of_request = error.downcast_ref().map(RequestError::kind);
        let of_consumer = error.downcast_ref().map(ConsumerError::kind);
        let of_creation = error.downcast_ref().map(CreateStreamError::kind);
        let of_stream = error.downcast_ref().map(GetStreamError::kind);
        match (of_request, of_consumer, of_creation, of_stream) {
            (Some(RequestErrorKind::TimedOut), ..)
            | (_, Some(ConsumerErrorKind::TimedOut), ..)
            | (.., Some(CreateStreamErrorKind::TimedOut), _) => true,
            (_, Some(ConsumerErrorKind::JetStream(answer)), ..)
            | (.., Some(CreateStreamErrorKind::JetStream(answer)), _)
            | (.., Some(GetStreamErrorKind::JetStream(answer))) => says_so(&answer),
            _ => error.downcast_ref().is_some_and(says_so),
        }
    })
}
