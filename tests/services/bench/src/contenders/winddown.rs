//! Durable pools with keys.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio_postgres::Client;
use winddown_postgres::Postgres;
use winddown_tokio::{Policy, Pool, Shutdown, Status};

use crate::load::{Charge, Load, STORED_AT_ONCE, Sender};

impl Sender for Pool<Charge> {
    async fn send(&self, charges: Vec<Charge>) -> Result<()> {
        self.send_all(charges).await.map_err(|unsent| anyhow!("{unsent}"))
    }
}

pub(super) async fn run(client: &Client, url: &str, load: Load, replicas: usize) -> Result<f64> {
    let (shutdown, paused) = spawn(Postgres::connect(url)?, load)?;
    paused.pause();
    load.prepare(&paused).await?;
    stop(shutdown).await?;

    let stores = (0..replicas).map(|_| Postgres::connect(url)).collect::<Result<Vec<_>, _>>()?;
    let mut shutdowns = Vec::new();
    let start = || {
        let pools;
        (shutdowns, pools) = stores.into_iter().map(|it| spawn(it, load)).collect::<Result<_>>()?;
        Ok::<Vec<_>, _>(pools)
    };
    let rate = load.measure(client, "winddown.items", start).await?;
    for shutdown in shutdowns {
        stop(shutdown).await?;
    }
    Ok(rate)
}

fn spawn(store: Postgres, load: Load) -> Result<(Shutdown, Pool<Charge>)> {
    let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
    let pool = shutdown
        .pool("charges", Policy::persist(store))
        .workers(load.workers)
        .capacity(STORED_AT_ONCE)
        .key(|charge: &Charge| charge.id.clone())
        .spawn(|job| async move { job.handle() })?;
    Ok((shutdown, pool))
}

async fn stop(shutdown: Shutdown) -> Result<()> {
    shutdown.trigger("the round is over");
    let report = shutdown.wait().await;
    ensure!(report.status == Status::Clean, "{report}");
    Ok(())
}
