//! What the recipes leave to the reader: the quick start's item, route and handler.

use std::{env, io, time::Duration};

use axum::{Json, extract::State, http::StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::TcpStream, time::sleep};
use winddown_tokio::{Job, Pool};

/// The provider's last word.
pub const DONE: u8 = b'.';
/// The provider's word that a charge may end once a stop is well under way, without [`DONE`].
pub const UNTIL_STOP: u8 = b'~';

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Hook {
    pub id: String,
}

pub async fn accept(State(charges): State<Pool<Hook>>, Json(hook): Json<Hook>) -> StatusCode {
    charges.send(hook).await.map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::ACCEPTED)
}

/// Calls the checks' provider, if `PROVIDER` has its address, and waits for its answer.
pub async fn charge(hook: &Job<Hook>) -> io::Result<()> {
    println!("charging {}", hook.id);
    let Ok(address) = env::var("PROVIDER") else { return Ok(()) };
    let pod = env::var("HOSTNAME").unwrap_or_default();
    let mut provider = TcpStream::connect(address).await?;
    provider.write_all(format!("{pod} {}\n", hook.id).as_bytes()).await?;
    if provider.read_u8().await? == UNTIL_STOP {
        tokio::select! {
            done = provider.read_u8() => return done.map(drop),
            () = past_readiness_delay(hook) => {}
        }
    }
    Ok(())
}

/// The recipes leave 38 s for work, of which the delay is the first 5 s.
async fn past_readiness_delay(job: &Job<Hook>) {
    while job.time_left().is_none_or(|left| left > Duration::from_secs(30)) {
        sleep(Duration::from_secs(2)).await;
    }
}
