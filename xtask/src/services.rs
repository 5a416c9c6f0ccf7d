//! Rolling deploys behind real servers. The checks are in `tests/services`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cache::{cached, from_conda_forge};
use crate::shell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The servers to use; all, if none is named
    #[arg(value_parser = ["nats", "rabbitmq", "haproxy", "postgres"])]
    servers: Vec<String>,
    /// Of the brokers' checks and PostgreSQL's, run those whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// How many times a broker's consumers are stopped or killed, in each check that repeats that.
    /// Two of them have a floor, of 12 and 30
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    restarts: u16,
    /// Use only the brokers whose setups have this in their names, such as `cluster` or `classic`
    #[arg(long, value_name = "TEXT", default_value = "")]
    setup: String,
    /// How many random faults the replicas on PostgreSQL suffer, on each route. Nine make one of
    /// each kind
    #[arg(long, value_name = "N", default_value_t = 9)]
    faults: usize,
    /// Chooses those faults
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Use only the PostgreSQL whose programs are in this folder. Otherwise Debian's gets every
    /// check, and conda-forge's newest gets the store suite, the failovers and the random faults
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,
    /// Use only this route to PostgreSQL
    #[arg(long, value_parser = ["direct", "pgbouncer"])]
    route: Option<String>,
    /// Run every check on the newest PostgreSQL too, and those that take long. Add RabbitMQ 3, classic
    /// queues, the NATS of Debian's unstable suite, and a cluster of each broker
    #[arg(long)]
    long: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let Args { servers, only, restarts, setup, faults, seed, programs, route, long } = args;
    // The checks find the reference service beside their own program.
    shell::run(&mut shell::cargo(["build", "--package", "webhooks"]))?;
    let mut check = shell::cargo(["run", "--package", "services", "--", "check"]);
    check.args(&servers).args([format!("--only={only}"), format!("--restarts={restarts}")]);
    check.args([format!("--faults={faults}"), format!("--seed={seed}")]);
    check.args(route.map(|route| format!("--route={route}"))).args(long.then_some("--long"));
    let uses = |name| servers.is_empty() || servers.iter().any(|server| server == name);
    check.arg(format!("--setup={setup}")).args(long.then_some("--every-setup"));
    if uses("rabbitmq") {
        check
            .arg("--newest-rabbitmq")
            .arg(from_conda_forge("rabbitmq-server", &["rabbitmq-server"])?);
    }
    if uses("nats") && long {
        check.arg("--newest-nats").arg(newest_nats()?);
    }
    if let Some(programs) = programs {
        check.arg("--programs").arg(programs.canonicalize().context("--programs")?);
    } else if uses("postgres") {
        check.arg("--newest").arg(from_conda_forge("postgresql", &["postgresql"])?.join("bin"));
    }
    shell::run(&mut check)
}

/// Unpacks the server from Debian's unstable suite, since conda-forge has none. It has lists of its
/// own, so the system's packages do not change.
fn newest_nats() -> Result<PathBuf> {
    let folder = cached("nats-server", |folder| {
        let mut mirrors = Command::new("apt-get");
        mirrors.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
        let mirrors = shell::output(&mut mirrors)?;
        let mirror = mirrors.lines().next().context("run `apt-get update`, on Debian")?;
        let keys = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg";
        fs::create_dir_all(folder.join("lists/partial"))?;
        fs::write(folder.join("sources.list"), format!("deb [{keys}] {mirror} sid main\n"))?;
        let script = r#"apt() {
              apt-get -qq -o Dir::Etc::sourcelist="$PWD/sources.list" -o Dir::Etc::sourceparts=- \
                -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"
            }
            apt update && apt download nats-server && dpkg --extract nats-server_*.deb ."#;
        shell::run(Command::new("sh").args(["-c", script]).current_dir(folder))
    })?;
    Ok(folder.join("usr/sbin/nats-server"))
}
