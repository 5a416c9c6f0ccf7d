//! The versions and shapes of each broker that the checks run on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::nats::Nats;
use super::queue::Site;
use super::rabbitmq::{QueueType, RabbitMq};
use super::server::Broker;
use super::{STAGES, Stages, amqp, cluster, jetstream};
use crate::postgres;
use crate::process::subfolder;

pub(crate) const DEBIANS_NATS: &str = "/usr/sbin/nats-server";
pub(crate) const DEBIANS_RABBITMQ: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";
/// Where Debian installs them.
const DEBIAN: &str = "/usr";

#[derive(clap::Args)]
#[group(id = "brokers")]
pub(crate) struct Choices {
    /// How many times a broker's consumers are stopped or killed, in each check that repeats that
    #[arg(long, value_name = "N")]
    restarts: usize,
    /// Use only the brokers whose setups have this in their names
    #[arg(long, value_name = "TEXT", default_value = "")]
    setup: String,
    /// Use every setup of each broker, and not only its first
    #[arg(long)]
    every_setup: bool,
    /// The program of the newest NATS server
    #[arg(long, value_name = "FILE")]
    newest_nats: Option<PathBuf>,
    /// Where the newest RabbitMQ is installed
    #[arg(long, value_name = "DIR")]
    newest_rabbitmq: Option<PathBuf>,
}

pub(crate) struct Setup<'a> {
    name: &'static str,
    installed: Option<&'a Path>,
    /// RabbitMQ's, and none for NATS.
    queue_type: Option<QueueType>,
    nodes: usize,
}

impl Choices {
    pub(crate) fn nats(&self) -> Vec<Setup<'_>> {
        let (debians, newest) = (Some(Path::new(DEBIANS_NATS)), self.newest_nats.as_deref());
        let setup = |name, installed, nodes| Setup { name, installed, queue_type: None, nodes };
        vec![
            setup("nats-old", debians, 1),
            setup("nats-new", newest, 1),
            setup("nats-new-cluster", newest, cluster::NODES),
        ]
    }

    pub(crate) fn rabbitmq(&self) -> Vec<Setup<'_>> {
        let (debians, newest) = (Some(Path::new(DEBIAN)), self.newest_rabbitmq.as_deref());
        let setup =
            |name, installed, kind, nodes| Setup { name, installed, queue_type: Some(kind), nodes };
        vec![
            setup("rabbitmq-new-quorum", newest, QueueType::Quorum, 1),
            setup("rabbitmq-new-classic", newest, QueueType::Classic, 1),
            setup("rabbitmq-old-quorum", debians, QueueType::Quorum, 1),
            setup("rabbitmq-old-classic", debians, QueueType::Classic, 1),
            setup("rabbitmq-new-cluster", newest, QueueType::Quorum, cluster::NODES),
        ]
    }
}

impl Setup<'_> {
    fn start(&self, folder: &Path) -> Result<Box<dyn Broker>> {
        let installed = self.installed.context("no option says where it is installed")?;
        Ok(match self.queue_type {
            None => Box::new(Nats::start(installed, self.nodes, folder)?),
            Some(kind) => Box::new(RabbitMq::start(installed, (kind, self.nodes), folder)?),
        })
    }

    fn stages(&self) -> &'static [Stages] {
        match self.queue_type {
            _ if self.nodes > 1 => &[cluster::STAGES],
            None => &[jetstream::STAGES, STAGES],
            Some(QueueType::Quorum) if self.installed == Some(DEBIAN.as_ref()) => {
                &[amqp::STAGES, STAGES]
            }
            Some(QueueType::Quorum) => &[amqp::STAGES, amqp::RECENT_STAGES, STAGES],
            Some(QueueType::Classic) => &[STAGES],
        }
    }
}

/// Checks the chosen setups one after another, and goes on past any that fails.
pub(crate) fn run(all: Vec<Setup<'_>>, parent: &Path, choices: &Choices, only: &str) -> Result<()> {
    let allowed = all.iter().take(if choices.every_setup { usize::MAX } else { 1 });
    // PostgreSQL's account must be able to reach its folder.
    let data = parent.with_extension("postgresql");
    std::fs::create_dir_all(&data)?;
    postgres::with_database(&data, |database| {
        let check = |setup: &Setup<'_>| {
            let (name, folder) = (setup.name, &subfolder(parent, setup.name)?);
            let broker = &*setup.start(folder)?;
            let site = Site { name, broker, folder, database, restarts: choices.restarts };
            super::run(site, setup.stages(), only)
        };
        let chosen = allowed.filter(|setup| setup.name.contains(&choices.setup));
        let failure =
            |setup: &Setup<'_>| Some(format!("{}: {:#}", setup.name, check(setup).err()?));
        let failures = Vec::from_iter(chosen.filter_map(failure));
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        Ok(())
    })
}
