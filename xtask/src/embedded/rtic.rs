//! The port to RTIC 2, which is a project of its own inside the firmware's folder.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use winddown_conformance::{CASES, Case, clock};

use super::toolchain::{CORTEX_M3, Toolchain, firmware_folder};
use super::{BOARD, output, print_remarks, print_table};
use crate::conformance::table::Table;
use crate::shell;

/// For the whole image that checks a clock, so that it fits on a small board.
const MOST_FLASH: u32 = 32_000;

pub(super) fn check(toolchain: &Toolchain) -> Result<()> {
    println!("\n== RTIC: its clock alone, with no heap");
    let log = boot(toolchain, "rtic-clock", "")?;
    print_table(Table::new([BOARD], clock::CASES.iter().map(clock::Case::name)), &log, "clock ")?;
    let flash = log.lines().find_map(|line| line.strip_prefix("bytes of flash: "));
    let flash: u32 = flash.context("the runner gave no size")?.parse()?;
    println!("{flash} bytes of flash, of at most {MOST_FLASH}");
    ensure!(flash <= MOST_FLASH, "the check of a clock is past its limit");

    println!("\n== RTIC: the pool with no heap, across three priorities");
    print_remarks(&boot(toolchain, "rtic-priorities", "")?);

    println!("\n== RTIC: the conformance suite");
    let log = boot(toolchain, "rtic-suite", "suite")?;
    print_table(Table::new([BOARD], CASES.iter().map(Case::name)), &log, "heap ")?;
    println!("\n== RTIC: the conformance suite, on the pool with no heap");
    print_table(Table::of_fixed_pool([BOARD], ""), &log, "fixed ")
}

pub(super) fn lint(toolchain: &Toolchain) -> Result<()> {
    // The images with no allocator do not build with the suite's feature.
    for images in [&[][..], &["--bin=rtic-suite", "--features=suite"]] {
        shell::run(cargo(toolchain, "clippy").args(images).args(["--", "-D", "warnings"]))?;
    }
    shell::run(Command::new("cargo").current_dir(folder()).args(["fmt", "--check"]))
}

/// Cargo finds the firmware's configuration above it, and so shares its target folder.
fn folder() -> PathBuf {
    firmware_folder().join("rtic")
}

fn cargo(toolchain: &Toolchain, subcommand: &str) -> Command {
    let mut command = toolchain.cargo_in(&folder(), subcommand);
    command.arg("--locked");
    command
}

fn boot(toolchain: &Toolchain, image: &str, features: &str) -> Result<String> {
    shell::run(cargo(toolchain, "build").args(["--bin", image, "--features", features]))?;
    let elf = firmware_folder().join(format!("target/{CORTEX_M3}/release/{image}"));
    output(shell::cargo(["run", "--quiet", "--package", "winddown-embassy-runner"]).arg(elf))
}
