//! What the recipes leave to the reader: the quick start's item, route and handler.

use std::{env, io};

use axum::{Json, extract::State, http::StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use winddown_tokio::Pool;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Hook {
    pub id: String,
}

pub async fn accept(State(charges): State<Pool<Hook>>, Json(hook): Json<Hook>) -> StatusCode {
    charges.send(hook).await.map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::ACCEPTED)
}

/// Calls the checks' provider, if `PROVIDER` has its address, and waits for its answer.
pub async fn charge(hook: &Hook) -> io::Result<()> {
    println!("charging {}", hook.id);
    let Ok(address) = env::var("PROVIDER") else { return Ok(()) };
    let pod = env::var("HOSTNAME").unwrap_or_default();
    let mut provider = TcpStream::connect(address).await?;
    provider.write_all(format!("{pod} {}\n", hook.id).as_bytes()).await?;
    provider.read_u8().await.map(drop)
}
