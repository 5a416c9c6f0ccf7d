//! Runs the firmware on an emulated Cortex-M3.

mod log;
mod quick_start;
mod rtic;
mod size;
mod targets;
mod toolchain;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use winddown_conformance::{CASES, Case};

use self::toolchain::{CORTEX_M3, Toolchain, firmware_folder};
use crate::conformance::table::{Cell, Table};
use crate::shell;

const BOARD: &str = "cortex_m3";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also run the quick start, build core for every target and feature, and lint the firmware
    #[arg(long)]
    all: bool,
    /// Only measure this pool's size, and how long it masks interrupts
    #[arg(long, value_name = "POOL", conflicts_with = "all")]
    measure: Option<size::Pool>,
    /// Only build and run the quick start, outside the checkout
    #[arg(long, conflicts_with_all = ["all", "measure"])]
    quick_start: bool,
    /// Only run the port to RTIC
    #[arg(long, conflicts_with_all = ["all", "measure", "quick_start"])]
    rtic: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    output(Command::new("qemu-system-arm").arg("--version")).context(
        "the emulator is missing: run `apt-get install qemu-system-arm` or `brew install qemu`",
    )?;
    let toolchain = Toolchain::find(if args.all { &targets::ALL } else { &[CORTEX_M3] })?;
    if let Some(pool) = args.measure {
        return size::check(&toolchain, pool);
    }
    if args.quick_start {
        return quick_start::check(&toolchain);
    }
    if args.rtic {
        return rtic::check(&toolchain);
    }

    println!("== The conformance suite");
    let log = boot(&toolchain, "conformance", "suite,panic-message")?;
    print_table(Table::new([BOARD], CASES.iter().map(Case::name)), &log, "heap ")?;

    println!("\n== The conformance suite, on the pool with no heap");
    print_table(Table::of_fixed_pool([BOARD], ""), &log, "fixed ")?;

    println!("\n== Sends and triggers from interrupts");
    print_remarks(&boot(&toolchain, "interrupts", "suite,panic-message")?);

    println!("\n== The sensor logger, and the log of its last cycle");
    let log = boot(&toolchain, "sensor-logger", "heap,log,panic-message")?;
    print_remarks(&log[log.rfind("INFO Ready").context("the logger was never ready")?..]);

    println!("\n== The sensor logger with no heap");
    print_remarks(&boot(&toolchain, "fixed-logger", "panic-message")?);

    println!("\n== A pool with a store in flash, through 300 resets");
    print_remarks(&boot(&toolchain, "resets", "panic-message")?);

    println!("\n== defmt");
    let lines = log::compare(&boot(&toolchain, "log", "heap,log,panic-message")?)?;
    println!("{lines} events, reports and errors have the same fields as on a host");

    rtic::check(&toolchain)?;

    println!("\n== Size");
    size::check(&toolchain, size::Pool::Heap)?;
    size::check(&toolchain, size::Pool::Fixed)?;
    size::check(&toolchain, size::Pool::Stored)?;

    if args.all {
        println!("\n== The quick start, outside the checkout");
        quick_start::check(&toolchain)?;

        println!("\n== Targets, features and lints");
        targets::check(&toolchain)?;
        rtic::lint(&toolchain)?;
    }
    Ok(())
}

/// Builds an image, runs it to a successful end, and gives its log.
fn boot(toolchain: &Toolchain, image: &str, features: &str) -> Result<String> {
    shell::run(toolchain.cargo("build").args(["--bin", image, "--features", features]))?;
    let elf = firmware_folder().join(format!("target/{CORTEX_M3}/release/{image}"));
    output(shell::cargo(["run", "--quiet", "--package", "winddown-embassy-runner"]).arg(elf))
}

/// Runs `command` and gives what it printed. If it fails, the error has all of that.
fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("could not start {command:?}"))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    ensure!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

/// Prints a log, less the sizes that every image gives.
fn print_remarks(log: &str) {
    log.lines().filter(|line| !line.starts_with("bytes of ")).for_each(|line| println!("{line}"));
}

/// Fills `table` from the lines of `log` that begin with `tag`.
fn print_table(mut table: Table, log: &str, tag: &str) -> Result<()> {
    for line in log.lines().filter_map(|line| line.strip_prefix(tag)) {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            [case, "passed"] => table.record(BOARD, case, Cell::Passed),
            [case, "skipped", reason] => table.record(BOARD, case, Cell::Skipped(reason.into())),
            [case, "failed", message] => table.record(BOARD, case, Cell::Failed(message.into())),
            _ => bail!("the firmware printed {line:?}, which is not a verdict"),
        }
    }
    table.print()
}
