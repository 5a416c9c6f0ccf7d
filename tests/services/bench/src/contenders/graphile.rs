//! Node's graphile-worker, which `NODE_PATH` must lead to. The script times itself.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::process::Command;

use crate::load::{Load, SENDING, STORED_AT_ONCE, Source};

pub(super) async fn run(url: &str, Load { source, workers, .. }: Load) -> Result<f64> {
    let (backlog, senders, batch) = match source {
        Source::Senders { count, batch } => (0, count, batch),
        Source::Backlog { items } => (items, 0, STORED_AT_ONCE),
    };
    let load = json!({
        "url": url, "workers": workers, "backlog": backlog, "senders": senders, "batch": batch,
        "sendingMs": SENDING.as_millis(),
    });
    let mut node = Command::new("node");
    node.args(["--eval", include_str!("graphile.cjs"), &load.to_string()]).kill_on_drop(true);
    let node = node.stdout(Stdio::piped()).spawn().context("could not start node")?;
    let output = node.wait_with_output().await?;
    ensure!(output.status.success(), "node ended with {}", output.status);
    Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
}
