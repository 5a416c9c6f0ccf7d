//! Loads the service with one worker stuck, stops it, and shows what it had to say.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use winddown_conformance::process::Program;

use crate::client::Client;
use crate::service::deliver;

const DELIVERIES: usize = 240;
const STUCK: usize = 5;
const GRACE: Duration = Duration::from_secs(3);

pub(crate) fn show(binary: &Path, runtime: &str, report_copy: Option<&Path>) -> Result<()> {
    let mut program = Program::new(binary, GRACE)?;
    let state = program.folder().to_owned();
    program
        .command()
        .args(["--runtime", runtime, "--listen", "127.0.0.1:0"])
        .arg(format!("--grace={}", humantime::format_duration(GRACE)))
        .args(["--readiness-delay=200ms", "--stuck-after=500ms", "--state"])
        .arg(state)
        .stderr(Stdio::inherit());

    println!("== Starting the service on {runtime}, with six workers and {GRACE:?} of grace");
    let mut running = program.start()?;
    let mut client = Client::connect(running.await_line("listening on ")?.parse()?)?;
    for n in 0..DELIVERIES {
        let fault = (n == STUCK).then_some("hang");
        deliver(&mut client, json!({"id": format!("wh_{n}"), "ms": 60, "fault": fault}))?;
    }

    println!("== {DELIVERIES} deliveries got 202, and wh_{STUCK} hangs. Sending SIGTERM");
    let stopped = running.stop()?;
    println!("== After {:.2?} the service {}", stopped.elapsed, stopped.diagnosis);

    let report = stopped.report.context("the service left no report")?;
    let ledger = report.pool("charges").context("the report lacks the pool")?.ledger;
    ensure!(ledger.is_balanced() && ledger.accepted == DELIVERIES as u64, "lost count: {ledger}");
    println!("== Every delivery has a fate: {ledger}");
    if let Some(path) = report_copy {
        fs::copy(program.report_path(), path)
            .with_context(|| format!("could not write {path:?}"))?;
        println!("== The report is in {}", path.display());
    }
    Ok(())
}
