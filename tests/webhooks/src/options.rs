//! The command line, and what it sets in winddown.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use humantime::parse_duration;
use winddown_journal::Journal;
use winddown_postgres::Postgres;
use winddown_std::{Policy, Sink};

use crate::api::Delivery;

const ROUTES: &str = r#"Routes:
  GET /readyz     200, and 503 once shutdown has begun
  POST /webhooks  {"id": "wh_1", "ms": 40, "lane": "cust_7", "fault": "error|panic|hang|block|timeout|lost|stall|flaky"}
                  Only id is needed.
                  202 accepted, 503 refused, 400 bad body, 411 no Content-Length, 413 over 2 MiB"#;

/// A payment-webhook processor that accounts for every delivery when it is stopped.
#[derive(Debug, Parser)]
#[command(after_help = ROUTES)]
pub(crate) struct Options {
    /// What runs the server and the workers
    #[arg(long, default_value = "tokio")]
    pub(crate) runtime: Runtime,
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub(crate) listen: SocketAddr,
    /// The folder for provider.jsonl, journal.db and report.json
    #[arg(long, value_name = "DIR")]
    pub(crate) state: PathBuf,
    /// How many deliveries run at once
    #[arg(long, value_name = "N", default_value_t = 6)]
    pub(crate) workers: usize,
    /// How many deliveries may wait
    #[arg(long, value_name = "N", default_value_t = 256)]
    pub(crate) capacity: usize,
    /// The time from the signal to SIGKILL, such as 500ms or 3s
    #[arg(long, value_name = "D", default_value = "30s", value_parser = parse_duration)]
    pub(crate) grace: Duration,
    /// How long deliveries are still accepted after /readyz has failed
    #[arg(long, value_name = "D", default_value = "0s", value_parser = parse_duration)]
    pub(crate) readiness_delay: Duration,
    /// During shutdown, start a delivery only if this much time is left
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(crate) item_budget: Option<Duration>,
    /// The longest that shutdown waits for one delivery or one connection
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(crate) stuck_after: Option<Duration>,
    /// What becomes of queued deliveries at shutdown
    #[arg(long, value_name = "P", default_value = "drain-then-persist")]
    policy: PolicyName,
    /// Declare that running a delivery twice does no harm
    #[arg(long)]
    pub(crate) idempotent: bool,
    /// Journal each delivery before answering 202, and run each id once
    #[arg(long)]
    pub(crate) durable: bool,
    /// How many more attempts a flaky delivery gets after its first
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) retries: u32,
    /// The wait before each of those
    #[arg(long, value_name = "D", default_value = "1s", value_parser = parse_duration)]
    pub(crate) backoff: Duration,
    /// Store deliveries in this database, which replicas share, in place of the journal
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// With --postgres, how long a silent replica keeps its deliveries
    #[arg(long, value_name = "D", default_value = "15s", value_parser = parse_duration)]
    lease: Duration,
    /// Give up an attempt that has run for this long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(crate) attempt_timeout: Option<Duration>,
    /// With --durable, run each delivery as two steps, and settle their doubts by the provider's
    /// log. D is the longest that a request takes to land
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub(crate) reconcile: Option<Duration>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Runtime {
    Tokio,
    Smol,
    Threads,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum PolicyName {
    DrainThenPersist,
    Persist,
    DrainThenAbandon,
    Abandon,
}

impl Options {
    pub(crate) fn policy(&self) -> Result<Policy<Delivery>> {
        const REASON: &str = "the operator chose it with --policy";
        Ok(match self.policy {
            PolicyName::DrainThenPersist => Policy::drain().then_persist(self.store()?),
            PolicyName::Persist => Policy::persist(self.store()?),
            PolicyName::DrainThenAbandon => Policy::drain().then_abandon(REASON),
            PolicyName::Abandon => Policy::abandon(REASON),
        })
    }

    fn store(&self) -> Result<Sink<Delivery>> {
        Ok(match &self.postgres {
            Some(url) => Postgres::options().lease(self.lease).connect(url)?.into(),
            None => Journal::open(self.state.join("journal.db"))?.into(),
        })
    }
}

/// Installs a `Shutdown`, and gives it with the builder of its one pool.
///
/// It is a macro because each adapter has its own types, with the same names and methods.
macro_rules! install {
    ($builder:expr, $options:expr) => {{
        let options: &$crate::options::Options = $options;
        let policy = options.policy()?;
        let shutdown = $builder
            .readiness_delay(options.readiness_delay)
            .stuck_after(options.stuck_after.unwrap_or(std::time::Duration::MAX))
            .report_file(options.state.join("report.json"))
            .install()?;
        let mut charges = shutdown
            .pool("charges", policy)
            .workers(options.workers)
            .capacity(options.capacity)
            .idempotent(options.idempotent)
            .durable(options.durable)
            .retries(options.retries, winddown_std::Backoff::fixed(options.backoff))
            .lane(|delivery: &$crate::api::Delivery| delivery.lane.clone())
            .key(|delivery: &$crate::api::Delivery| delivery.id.clone());
        if let Some(budget) = options.item_budget {
            charges = charges.item_budget(budget);
        }
        if let Some(timeout) = options.attempt_timeout {
            charges = charges.attempt_timeout(timeout);
        }
        (shutdown, charges)
    }};
}

pub(crate) use install;
