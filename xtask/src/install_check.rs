//! `cargo xtask install-check`: every published crate, as a user would install it.

mod lowest;
mod mistakes;
mod origin;
mod packages;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::origin::Origin;
use crate::shell;

/// The package of the `winddown` command. All others are libraries.
const COMMAND: &str = "winddown-cli";
/// Each adapter, and the one other dependency that its quick start may use.
const ADAPTERS: [(&str, &str); 3] = [
    (
        "winddown-tokio",
        r#"tokio = { version = "1", features = ["macros", "rt-multi-thread", "time"] }"#,
    ),
    ("winddown-smol", r#"smol = "2""#),
    ("winddown-std", ""),
];
/// The libraries that must not compile tokio, except on Windows, where core has a use for it.
const WITHOUT_TOKIO: [&str; 4] =
    ["winddown-core", "winddown-journal", "winddown-smol", "winddown-std"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Instead, test the manual's recipes on the lowest versions of their frameworks
    #[arg(long)]
    lowest: bool,
}

pub(crate) fn run(Args { lowest }: Args) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    if lowest {
        return lowest::check(scratch.path());
    }
    let packages = packages::unpack(scratch.path())?;
    let origins = [Origin::packages(scratch.path(), &packages)?, Origin::git(scratch.path())];
    check_tokio_is_left_out(&origins[0])?;

    for origin in &origins {
        let winddown = origin.install(COMMAND, "winddown")?;
        println!("{COMMAND}, from {origin}: installed");
        for (name, folder) in packages.iter().filter(|(name, _)| *name != COMMAND) {
            // Each has a project of its own, so that it cannot lean on another's features.
            if let Some((_, runtime)) = ADAPTERS.iter().find(|(adapter, _)| adapter == name) {
                let source = fs::read_to_string(folder.join("examples/quick_start.rs"))?;
                let program = origin.project(name, runtime, &source)?.build()?;
                stop(&winddown, &program)
                    .with_context(|| format!("{name}, from {origin}, did not stop cleanly"))?;
                println!("{name}, from {origin}: built, ran, and passed `winddown check`");
            } else {
                let source = format!("use {} as _;\nfn main() {{}}", name.replace('-', "_"));
                shell::run(&mut origin.project(name, "", &source)?.cargo("check"))?;
                println!("{name}, from {origin}: checked");
            }
        }
    }
    mistakes::check(&origins[0])
}

fn check_tokio_is_left_out(origin: &Origin) -> Result<()> {
    for name in WITHOUT_TOKIO.into_iter().filter(|_| cfg!(unix)) {
        let project = origin.project(name, "", "fn main() {}")?;
        ensure!(!project.compiles("tokio")?, "a program that uses only {name} compiles tokio");
        println!("{name}: compiles no tokio");
    }
    Ok(())
}

fn stop(winddown: &Path, program: &Path) -> Result<()> {
    let mut check = Command::new(winddown);
    check.args(["check", "--grace", "10s", "--ready-line", "running", "--"]).arg(program);
    let output = check.output()?;
    let [verdict, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    ensure!(output.status.success(), "{log}{verdict}");
    Ok(())
}
