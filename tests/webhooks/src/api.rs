//! What the service is asked and what it answers, whichever HTTP library carries it.

use std::fmt::Display;

use http::{Method, Request, Response, StatusCode};
use serde::{Deserialize, Serialize};
use winddown_std::{SendError, Sent};

/// The largest request body, in bytes.
const BODY_LIMIT: u64 = 2 << 20;

/// One webhook.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Delivery {
    pub(crate) id: String,
    /// How long the provider takes over it.
    #[serde(default = "usual_ms")]
    pub(crate) ms: u64,
    pub(crate) fault: Option<Fault>,
    /// Deliveries with the same lane run one at a time, in order.
    pub(crate) lane: Option<String>,
}

fn usual_ms() -> u64 {
    40
}

/// What goes wrong right after the card is charged, or for the last three before.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fault {
    Error,
    Panic,
    /// The handler waits for ever, and leaves its executor free.
    Hang,
    /// The handler blocks its thread for ever.
    Block,
    /// The handler does not know whether the charge went through.
    Timeout,
    /// The first request never reaches the provider, and the handler does not know that.
    Lost,
    /// The first request never reaches the provider, and the handler waits for ever.
    Stall,
    /// The first two attempts are declined, and ask for a retry.
    Flaky,
}

/// A status, and one line that explains it.
pub(crate) type Answer = (StatusCode, String);

pub(crate) fn answer(status: StatusCode, line: impl Display) -> Answer {
    (status, format!("{line}\n"))
}

/// Refuses a body by its declared length, so that none of it is read.
pub(crate) fn check_length(length: Option<u64>) -> Result<(), Answer> {
    match length {
        Some(0..=BODY_LIMIT) => Ok(()),
        Some(length) => Err(answer(
            StatusCode::PAYLOAD_TOO_LARGE,
            format_args!("the body has {length} bytes, and the limit is {BODY_LIMIT}"),
        )),
        None => Err(answer(StatusCode::LENGTH_REQUIRED, "the body needs a Content-Length")),
    }
}

pub(crate) fn parse(body: &[u8]) -> Result<Delivery, Answer> {
    serde_json::from_slice(body).map_err(bad_body)
}

pub(crate) fn bad_body(cause: impl Display) -> Answer {
    answer(StatusCode::BAD_REQUEST, format_args!("the body is not a delivery: {cause}"))
}

pub(crate) fn readiness(ready: bool) -> Answer {
    if ready {
        answer(StatusCode::OK, "ready")
    } else {
        answer(StatusCode::SERVICE_UNAVAILABLE, "not ready")
    }
}

pub(crate) fn acknowledge(sent: Result<Sent, SendError<Delivery>>) -> Answer {
    match sent {
        Ok(Sent::Duplicate) => answer(StatusCode::ACCEPTED, "already accepted"),
        Ok(_) => answer(StatusCode::ACCEPTED, "accepted"),
        Err(refusal) => answer(StatusCode::SERVICE_UNAVAILABLE, refusal),
    }
}

/// The routes, for the libraries that have no router.
pub(crate) enum Route {
    Readyz,
    Webhooks,
}

impl Route {
    pub(crate) fn of<B>(request: &Request<B>) -> Result<Self, Answer> {
        match (request.uri().path(), request.method()) {
            ("/readyz", &Method::GET | &Method::HEAD) => Ok(Self::Readyz),
            ("/webhooks", &Method::POST) => Ok(Self::Webhooks),
            ("/readyz" | "/webhooks", _) => {
                Err(answer(StatusCode::METHOD_NOT_ALLOWED, "wrong method"))
            }
            _ => Err(answer(StatusCode::NOT_FOUND, "no such route")),
        }
    }
}

pub(crate) fn response((status, text): Answer) -> Response<String> {
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response
}

/// Reads a delivery from the kind of body that hyper and axum share.
pub(crate) async fn read(body: impl hyper::body::Body<Error: Display>) -> Result<Delivery, Answer> {
    check_length(body.size_hint().exact())?;
    parse(&http_body_util::BodyExt::collect(body).await.map_err(bad_body)?.to_bytes())
}
