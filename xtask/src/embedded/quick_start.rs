//! The Embassy quick start, built outside the checkout from the packaged crates, and run.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use wait_timeout::ChildExt;

use super::toolchain::{Toolchain, firmware_folder};
use crate::shell;

const PACKAGES: [&str; 3] = ["winddown-core", "winddown-flash", "winddown-embassy"];
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) fn check(toolchain: &Toolchain) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (scratch, project) = (scratch.path(), scratch.path().join("quick-start"));
    let source = shell::root().join("adapter-embassy/quick-start");
    shell::run(Command::new("cp").arg("-R").args([&source, &project]))?;

    let mut package = shell::cargo(["package", "--quiet", "--allow-dirty", "--no-verify"]);
    package.arg("--target-dir").arg(scratch);
    shell::run(package.args(PACKAGES.map(|name| format!("--package={name}"))))?;
    let mut manifest = fs::read_to_string(project.join("Cargo.toml"))? + "[patch.crates-io]\n";
    for name in PACKAGES {
        let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let archive = format!("package/{folder}.crate");
        shell::run(Command::new("tar").args(["-xzf", &archive]).current_dir(scratch))?;
        manifest += &format!("{name} = {{ path = \"../{folder}\" }}\n");
    }
    fs::write(project.join("Cargo.toml"), manifest)?;

    let cargo = |subcommand| {
        let mut command = toolchain.cargo_in(&project, subcommand);
        // The macros that the firmware has built are used again.
        command.arg("--target-dir").arg(firmware_folder().join("target"));
        command
    };
    shell::run(&mut cargo("build"))?;
    let log = scratch.join("log");
    let mut qemu = cargo("run").stdin(Stdio::null()).stdout(File::create(&log)?).spawn()?;
    let status = qemu.wait_timeout(PATIENCE)?;
    if status.is_none() {
        qemu.kill()?;
        qemu.wait()?;
    }

    let log = fs::read_to_string(log)?;
    print!("{log}");
    ensure!(status.is_some_and(|status| status.success()), "it ended with {status:?}");
    let is_accounted =
        |line: &&str| line.contains("brown-out: clean") && line.ends_with(" persisted");
    ensure!(log.lines().filter(is_accounted).count() == 2, "two stops should have stored the rest");
    Ok(())
}
