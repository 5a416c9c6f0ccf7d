//! River's Rust crate, which fetches as often as it can be told to.

use std::convert::Infallible;

use anyhow::Result;
use riverqueue::migrate::PostgresMigrator;
use riverqueue::sqlx::PgPool;
use riverqueue::{Client, FETCH_COOLDOWN_MIN, Job, QueueConfig, WorkOutcome, Workers};

use crate::load::{Charge, Load, Sender};

const UNFINISHED: &str = "river_job WHERE state IN ('available', 'running')";

impl Sender for Client {
    async fn send(&self, charges: Vec<Charge>) -> Result<()> {
        Ok(self.insert_many(charges).await.map(drop)?)
    }
}

pub(super) async fn run(client: &tokio_postgres::Client, url: &str, load: Load) -> Result<f64> {
    let connections = PgPool::connect(url).await?;
    PostgresMigrator::new(connections.clone()).migrate_up().await?;
    let mut workers = Workers::new();
    workers.add_fn(|_, job: Job<Charge>| async move {
        job.args.handle();
        Ok::<_, Infallible>(WorkOutcome::Complete)
    })?;
    let river = Client::builder(connections)
        .workers(workers)
        .fetch_cooldown(FETCH_COOLDOWN_MIN)
        .queue("default", QueueConfig::new(load.workers))
        .build()?;
    load.prepare(&river).await?;

    // It stops when this is dropped.
    let mut running = None;
    let start = || {
        running = Some(river.start()?);
        Ok(vec![river])
    };
    load.measure(client, UNFINISHED, start).await
}
