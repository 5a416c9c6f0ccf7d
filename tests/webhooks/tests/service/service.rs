//! Starting the service, and watching what its provider does.

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use serde_json::Value;
use winddown_conformance::process::{Program, Running};

use crate::client::{Client, post};

/// How long any step may take. The service is told of a far longer grace period.
const PATIENCE: Duration = Duration::from_secs(30);

/// The service on one runtime, with a state folder that lasts across its runs.
pub(crate) struct Service(pub(crate) Program);

impl Service {
    pub(crate) fn new(binary: &Path, runtime: &str, flags: &str) -> Result<Self> {
        let mut program = Program::new(binary, PATIENCE)?;
        let state = program.folder().to_owned();
        let fixed = ["--runtime", runtime, "--listen", "127.0.0.1:0", "--grace", "10m", "--state"];
        program.command().args(fixed).arg(state).args(flags.split_whitespace());
        Ok(Self(program))
    }

    pub(crate) fn start(&mut self) -> Result<(Running, SocketAddr)> {
        let mut running = self.0.start()?;
        let address = running.await_line("listening on ")?.parse()?;
        Ok((running, address))
    }

    /// The ids for which the provider logged `event`, in order.
    pub(crate) fn logged(&self, event: &str) -> Result<Vec<String>> {
        let log = fs::read(self.0.folder().join("provider.jsonl"))?;
        // The last line may be on its way.
        let lines = serde_json::Deserializer::from_slice(&log).into_iter::<Value>();
        let lines = lines.map_while(Result::ok).filter(|line| line["event"] == event);
        Ok(lines.filter_map(|line| line["id"].as_str().map(String::from)).collect())
    }

    pub(crate) fn await_logged(&self, event: &str, count: usize) -> Result<()> {
        eventually(event, || Ok(self.logged(event)?.len() >= count))
    }
}

pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

pub(crate) fn deliver(client: &mut Client, delivery: Value) -> Result<()> {
    let status = client.ask(&post(&delivery))?;
    ensure!(status == 202, "{delivery} got {status}");
    Ok(())
}
