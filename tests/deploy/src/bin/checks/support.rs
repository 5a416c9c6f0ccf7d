//! Running programs, and waiting for what they do.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// The longest that any one thing may take, under emulation on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Runs `command` to its end, and gives its stdout.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("could not start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}: {errors}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Starts a server that writes to `NAME.log`. It ends with the checks' process namespace.
pub fn serve(name: &str, command: &mut Command) -> Result<()> {
    let log = File::create(format!("{name}.log"))?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    command.spawn().map(drop).with_context(|| format!("could not start {command:?}"))
}

/// Copies a file, or what is in a folder whose path ends in `/.`.
pub fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
    run(Command::new("cp").arg("--recursive").args([from.as_ref(), to.as_ref()])).map(drop)
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_so()? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
