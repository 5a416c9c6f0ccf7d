//! `cargo xtask bench`.

use std::process::Command;

use crate::shell;

const GRAPHILE: &str = "graphile-worker@0.17.3";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Any of items, orders, backlog, channels, stopping, leftovers, instructions, footprint. The default is all.
    /// Or journal alone, or postgres and any of its shapes, which starts a server and needs Node
    groups: Vec<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    if args.groups == ["journal"] {
        return shell::run(
            shell::cargo(["bench", "--package", "winddown-journal"]).args(["--bench", "journal"]),
        );
    }
    if let [first, shapes @ ..] = &args.groups[..]
        && first == "postgres"
    {
        return postgres(shapes);
    }
    let mut bench = shell::cargo(["run", "--release", "--package", "winddown-bench", "--"]);
    shell::run(bench.args(args.groups))
}

fn postgres(shapes: &[String]) -> anyhow::Result<()> {
    let peer = shell::root().join("target/graphile");
    let mut install = Command::new("npm");
    shell::run(install.args(["install", "--silent", GRAPHILE, "--prefix"]).arg(&peer))?;
    let mut host = shell::cargo(["run", "--package", "services", "--", "host", env!("CARGO")]);
    host.args(["run", "--release", "--manifest-path", "tests/services/bench/Cargo.toml"]);
    host.args(["--target-dir", "target", "--"]).args(shapes);
    shell::run(host.env("NODE_PATH", peer.join("node_modules")))
}
