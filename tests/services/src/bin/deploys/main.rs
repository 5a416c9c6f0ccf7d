//! Rolling deploys behind real brokers and a load balancer, and on PostgreSQL. Run `cargo xtask services`.

mod balancer;
mod brokers;
mod card;
mod instance;
mod postgres;
mod process;
mod relay;

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use tempfile::TempDir;

use brokers::{consumer, setups};

#[derive(Parser)]
enum Role {
    /// Start the servers, and run the deploys behind them
    Check {
        /// The servers to use; all, if none is named
        servers: Vec<Server>,
        #[command(flatten)]
        args: Args,
    },
    /// Be one of the consumers that a check restarts
    Consume(consumer::Args),
    /// Connect to PostgreSQL once, in the environment that a check has set
    Connect { string: String },
    /// Start PostgreSQL, and run a program that finds it in WINDDOWN_TEST_POSTGRES
    Host {
        program: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Args {
    /// Of the brokers' checks and PostgreSQL's, run those whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    #[command(flatten)]
    brokers: setups::Choices,
    #[command(flatten)]
    postgres: postgres::Choices,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Server {
    Nats,
    Rabbitmq,
    Haproxy,
    Postgres,
}

impl Server {
    /// The Debian packages, each with a path that it installs.
    fn packages(self) -> &'static [(&'static str, &'static str)] {
        const POSTGRES: (&str, &str) = ("postgresql", postgres::VERSIONS);
        const PGBOUNCER: (&str, &str) = ("pgbouncer", postgres::PGBOUNCER);
        match self {
            Self::Nats => &[("nats-server", setups::DEBIANS_NATS), POSTGRES, PGBOUNCER],
            Self::Rabbitmq => &[("rabbitmq-server", setups::DEBIANS_RABBITMQ), POSTGRES, PGBOUNCER],
            Self::Haproxy => &[("haproxy", balancer::PROGRAM)],
            Self::Postgres => &[POSTGRES, PGBOUNCER],
        }
    }

    fn check(self, parent: &Path, args: &Args) -> Result<()> {
        let (package, _) = self.packages()[0];
        let folder = &process::subfolder(parent, package)?;
        let on_brokers = |all| setups::run(all, folder, &args.brokers, &args.only);
        match self {
            Self::Nats => on_brokers(args.brokers.nats()),
            Self::Rabbitmq => on_brokers(args.brokers.rabbitmq()),
            Self::Haproxy => balancer::run(folder),
            Self::Postgres => postgres::run(folder, &args.only, &args.postgres),
        }
        .with_context(|| format!("behind {package}"))
    }
}

fn main() -> Result<()> {
    match Role::parse() {
        Role::Check { servers, args } if servers.is_empty() => {
            check(Server::value_variants(), &args)
        }
        Role::Check { servers, args } => check(&servers, &args),
        Role::Consume(args) => consumer::run(args)?.exit(),
        Role::Connect { string } => Ok(winddown_postgres::Inspector::connect(&string).map(drop)?),
        Role::Host { program, arguments } => {
            let folder = prepare(&[Server::Postgres])?;
            let data = process::subfolder(folder.path(), "postgresql")?;
            postgres::host(&data, Command::new(program).args(arguments))
        }
    }
}

/// Makes sure that `servers` are installed, and gives a folder for their files.
fn prepare(servers: &[Server]) -> Result<TempDir> {
    let packages = servers.iter().flat_map(|server| server.packages());
    let missing: BTreeSet<_> = packages
        .filter_map(|&(package, program)| (!Path::new(program).exists()).then_some(package))
        .collect();
    ensure!(
        missing.is_empty(),
        "servers are missing; run `apt-get install {}`",
        Vec::from_iter(missing).join(" ")
    );
    // A server may run under an account of its own.
    let passable = Permissions::from_mode(0o711);
    Ok(tempfile::Builder::new().prefix("winddown-services-").permissions(passable).tempdir()?)
}

fn check(servers: &[Server], args: &Args) -> Result<()> {
    let folder = prepare(servers)?;
    check_in(folder.path(), servers, args)
        .with_context(|| format!("a check failed; its logs are in {}", folder.keep().display()))
}

/// The brokers' runs mostly wait, so they share the machine. The others get it to themselves.
fn check_in(folder: &Path, servers: &[Server], args: &Args) -> Result<()> {
    thread::scope(|scope| {
        let brokers: Vec<_> = [Server::Nats, Server::Rabbitmq]
            .into_iter()
            .filter(|broker| servers.contains(broker))
            .map(|broker| scope.spawn(move || broker.check(folder, args)))
            .collect();
        brokers.into_iter().try_for_each(process::join)
    })?;
    [Server::Haproxy, Server::Postgres]
        .into_iter()
        .filter(|server| servers.contains(server))
        .try_for_each(|server| server.check(folder, args))
}
