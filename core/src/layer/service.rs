//! Which requests reach the service.

use core::task::{Context, Poll};

use http::uri::PathAndQuery;
use http::{Method, Request, Response, StatusCode, Version};
use tower_layer::Layer;
use tower_service::Service;

use super::response::{ResponseBody, ResponseFuture};
use crate::setup::handle::Handle;
use crate::task::Tracker;
use crate::value::text::Text;

impl Handle {
    /// Makes a tower layer that tracks requests, which shutdown waits for under `name`.
    pub fn http_layer(&self, name: impl Into<Text>) -> HttpLayer {
        HttpLayer { shutdown: self.clone(), requests: self.tracker(name), readiness: None }
    }
}

/// A tower layer for axum, tonic, hyper, or any other server of `http`'s requests.
///
/// | when | a request |
/// |---|---|
/// | until admission closes | is served, and shutdown waits until its response's body is dropped |
/// | from the trigger | is answered with `Connection: close`, on HTTP/1 |
/// | once admission has closed | gets 503, and does not reach the service |
///
/// It ends no stream, and does not follow a connection past an upgrade. The server still needs
/// its own graceful shutdown, to close the listener and to send what it has buffered.
///
/// gRPC clients read that 503 as `UNAVAILABLE`.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Shutdown, Status};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// // For `Router::layer` in axum, or `Server::layer` in tonic.
/// let layer = shutdown.http_layer("requests").readiness("/readyz");
/// # assert_eq!(shutdown.finish().await.status, Status::Clean);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a layer does nothing until it wraps a service"]
pub struct HttpLayer {
    shutdown: Handle,
    requests: Tracker,
    readiness: Option<PathAndQuery>,
}

impl HttpLayer {
    /// Answers `GET` and `HEAD` of `path`: 200 while [`Handle::is_ready`], and otherwise 503.
    ///
    /// # Panics
    ///
    /// If no request could have that path, as when it lacks its first `/` or has a query.
    #[track_caller]
    pub fn readiness(mut self, path: &str) -> Self {
        self.readiness = PathAndQuery::try_from(path)
            .ok()
            .filter(|parsed| path.starts_with('/') && parsed.path() == path);
        assert!(self.readiness.is_some(), "readiness needs a path like \"/readyz\", not {path:?}");
        self
    }

    fn is_probe<B>(&self, request: &Request<B>) -> bool {
        self.readiness.as_ref().is_some_and(|probe| probe.path() == request.uri().path())
            && matches!(*request.method(), Method::GET | Method::HEAD)
    }
}

impl<S> Layer<S> for HttpLayer {
    type Service = HttpService<S>;

    fn layer(&self, inner: S) -> HttpService<S> {
        HttpService { layer: self.clone(), inner }
    }
}

/// A service inside an [`HttpLayer`].
#[derive(Clone, Debug)]
pub struct HttpService<S> {
    layer: HttpLayer,
    inner: S,
}

impl<S, In, Out> Service<Request<In>> for HttpService<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let HttpLayer { shutdown, requests, .. } = &self.layer;
        // Later versions forbid the `Connection` header.
        let close_at = (request.version() < Version::HTTP_2).then(|| shutdown.triggered());
        if self.layer.is_probe(&request) {
            let status =
                if shutdown.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
            return ResponseFuture::answered(status, close_at);
        }
        match requests.enter() {
            Some(guard) => ResponseFuture::admitted(self.inner.call(request), guard, close_at),
            None => ResponseFuture::answered(StatusCode::SERVICE_UNAVAILABLE, close_at),
        }
    }
}
