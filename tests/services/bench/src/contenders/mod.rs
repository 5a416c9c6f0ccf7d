//! Each way to get an item from a sender to a worker through PostgreSQL.

mod graphile;
mod river;
mod sql;
mod winddown;

use anyhow::Result;
use tokio_postgres::{Client, NoTls};

use crate::load::Load;

const EMPTY: &str = "
    DROP SCHEMA IF EXISTS winddown, graphile_worker, public CASCADE;
    CREATE SCHEMA public;
    CHECKPOINT";

#[derive(Clone, Copy)]
pub(crate) enum Contender {
    Winddown {
        replicas: usize,
    },
    Graphile,
    River,
    /// It takes so many senders' items in each statement.
    Sql {
        batch: usize,
    },
}

impl Contender {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Winddown { replicas: 1 } => "winddown".into(),
            Self::Winddown { replicas } => format!("winddown, {replicas} replicas"),
            Self::Graphile => "graphile-worker".into(),
            Self::River => "River".into(),
            Self::Sql { batch } => format!("plain SQL, {batch} at a time"),
        }
    }

    pub(crate) async fn run(self, url: &str, load: Load) -> Result<f64> {
        let client = &connect(url).await?;
        client.batch_execute(EMPTY).await?;
        let wait = load.commit_wait.as_micros();
        let url = &format!("{url}?options=-ccommit_siblings%3D0%20-ccommit_delay%3D{wait}");
        match self {
            Self::Winddown { replicas } => winddown::run(client, url, load, replicas).await,
            Self::Graphile => graphile::run(url, load).await,
            Self::River => river::run(client, url, load).await,
            Self::Sql { batch } => sql::run(client, url, load, batch).await,
        }
    }
}

async fn connect(url: &str) -> Result<Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
