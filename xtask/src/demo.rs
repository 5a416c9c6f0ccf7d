//! Kills or stops the reference service, for a person to watch.

use std::path::{self, PathBuf};

use crate::shell::{self, cargo};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What the service runs on
    #[arg(default_value = "tokio", value_parser = ["tokio", "smol", "threads"])]
    runtime: String,
    /// Instead, load the service, stop it with SIGTERM, and show its log
    #[arg(long)]
    stop: bool,
    /// Keep that stop's JSON report here, for `winddown timeline`
    #[arg(long, value_name = "FILE", requires = "stop")]
    report: Option<PathBuf>,
}

pub(crate) fn run(Args { runtime, stop, report }: Args) -> anyhow::Result<()> {
    // Cargo runs at the top of the checkout, which may not be where the user is.
    let report = report.map(path::absolute).transpose()?;
    shell::run(&mut cargo(["build", "--package=webhooks", "--bins", "--example=demo"]))?;
    let mut demo = cargo(["run", "--quiet", "--package=webhooks", "--example=demo", "--"]);
    shell::run(demo.arg(if stop { "stop" } else { "kill" }).arg(runtime).args(report))
}
