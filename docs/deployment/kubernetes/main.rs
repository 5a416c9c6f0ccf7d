use std::{env, error::Error, time::Duration};

use axum::{Router, routing::post};
use shop::{Hook, accept, charge}; // Your own code, as in the quick start.
use winddown_postgres::Postgres;
use winddown_tokio::{Policy, Shutdown};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let grace = env::var("GRACE_SECONDS")?.parse()?;
    let shutdown = Shutdown::builder(Duration::from_secs(grace))
        .readiness_delay(Duration::from_secs(5))
        .termination_log("/dev/termination-log")
        .install()?;
    let listener = tokio::net::TcpListener::bind(env::var("LISTEN")?).await?;

    let charges = shutdown
        .pool("charges", Policy::persist(Postgres::connect(&env::var("DATABASE_URL")?)?))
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
