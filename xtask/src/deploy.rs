//! `cargo xtask deploy`: the manual's recipes on real platforms. The checks are in `tests/deploy`.

mod supplies;

use std::env;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::{shell, wine};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The platforms to use; all, if none is named
    platforms: Vec<Platform>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Platform {
    /// The Dockerfile and the Compose file: a stop, a kill and a stop that runs out of time
    Docker,
    /// The same for the unit and its socket, and 200 restarts under load
    Systemd,
    /// A Deployment on PostgreSQL, whose pods are replaced, evicted and killed under load
    Kubernetes,
    /// Under Wine: the conformance suite, the journal, child processes and Ctrl-C
    Windows,
}

pub(crate) fn run(Args { platforms }: Args) -> Result<()> {
    let platforms = if platforms.is_empty() { Platform::value_variants() } else { &platforms };
    platforms.iter().try_for_each(|platform| match platform {
        Platform::Docker => check(&["docker"]),
        Platform::Systemd => check(&["systemd"]),
        Platform::Kubernetes => check(&["kubernetes", &supplies::kubernetes()?.to_string_lossy()]),
        Platform::Windows => wine::run(),
    })
}

/// Runs the checks in namespaces of their own, where the only network is a private loopback and
/// no server outlives them.
fn check(arguments: &[&str]) -> Result<()> {
    let guest = supplies::guest()?;
    let mut build = shell::cargo(["build", "--package=deploy", "--release"]);
    // Enough for an emulated processor, and quick to compile.
    build.args(["--config=profile.release.opt-level=1", "--config=profile.release.strip=true"]);
    shell::run(&mut build)?;

    let scratch = tempfile::tempdir()?;
    let mut checks = Command::new("unshare");
    checks.args(["--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
    checks.args(["timeout", "--foreground", "90m"]);
    checks.arg(env::current_exe()?.with_file_name("../release/checks")).args(arguments);
    shell::run(checks.env("GUEST", guest).current_dir(&scratch))
        .with_context(|| format!("the logs are in {}", scratch.keep().display()))
}
