//! Runs winddown's checks, demos and benchmarks. The work itself is in the crates under `tests/`.

mod bench;
mod cache;
mod conformance;
mod demo;
mod deploy;
mod embedded;
mod install_check;
mod loom;
mod payments;
mod services;
mod shell;
mod simulate;
mod wine;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the conformance suite on each adapter, and print a table of cases against runtimes
    Conformance(conformance::Args),
    /// Kill a payment service in mid-charge, and watch the charge settle
    Demo(demo::Args),
    /// Model-check core under every interleaving
    Loom(loom::Args),
    /// Run whole random services on a deterministic executor
    Simulate(simulate::Args),
    /// Run the suite and the firmware examples on an emulated Cortex-M3, and print their sizes
    Embedded(embedded::Args),
    /// Restart services in turn behind real brokers and a real load balancer
    Services(services::Args),
    /// Kill and deploy replicas of the payment example under load, and audit every payment
    Payments(payments::Args),
    /// Run the deployment recipes on real platforms, under emulation; needs root
    Deploy(deploy::Args),
    /// Measure winddown beside its peers
    Bench(bench::Args),
    /// Install every published crate and the command, from the packages and from git
    InstallCheck(install_check::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Conformance(args) => conformance::run(args),
        Task::Demo(args) => demo::run(args),
        Task::Loom(args) => loom::run(args),
        Task::Simulate(args) => simulate::run(args),
        Task::Embedded(args) => embedded::run(args),
        Task::Services(args) => services::run(args),
        Task::Payments(args) => payments::run(args),
        Task::Deploy(args) => deploy::run(args),
        Task::Bench(args) => bench::run(args),
        Task::InstallCheck(args) => install_check::run(args),
    }
}
