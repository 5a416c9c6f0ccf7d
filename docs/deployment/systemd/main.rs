use std::{env, error::Error, future, io, net::SocketAddr, time::Duration};

use axum::{Router, routing::post, serve::Listener};
use listenfd::ListenFd;
use shop::{Hook, accept, charge}; // Your own code, as in the quick start.
use tokio::net::{TcpListener, TcpStream};
use winddown_journal::Journal;
use winddown_tokio::{Handle, Policy, Shutdown};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let socket = ListenFd::from_env().take_tcp_listener(0)?.ok_or("systemd passed no socket")?;
    socket.set_nonblocking(true)?;
    let grace = env::var("GRACE_SECONDS")?.parse()?;
    let shutdown = Shutdown::builder(Duration::from_secs(grace))
        // The time that a client who has just connected has to send its request.
        .readiness_delay(Duration::from_secs(2))
        .install()?;
    let listener = UntilTriggered(TcpListener::from_std(socket)?, shutdown.handle());

    let charges = shutdown
        .pool("charges", Policy::persist(Journal::open("charges.db")?))
        .workers(6)
        .capacity(256)
        .key(|hook: &Hook| hook.id.clone())
        .spawn(|job| async move { charge(&job).await })?;

    let app = Router::new()
        .route("/webhooks", post(accept).with_state(charges))
        .layer(shutdown.http_layer("requests").readiness("/readyz"));
    shutdown.source("http", |stop| axum::serve(listener, app).with_graceful_shutdown(stop));

    shutdown.wait().await.exit()
}

/// Accepts nothing once a stop has begun, so new connections wait in the socket for the next run.
struct UntilTriggered(TcpListener, Handle);

impl Listener for UntilTriggered {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        tokio::select! {
            biased;
            () = self.1.triggered() => future::pending().await,
            connection = Listener::accept(&mut self.0) => connection,
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
