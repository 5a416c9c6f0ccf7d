//! An insert, a claim and a delete, with no keys, leases or fences.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use tokio::sync::Semaphore;
use tokio_postgres::{Client, Statement};

use super::connect;
use crate::load::{Charge, Load, Sender, Source};

/// For the senders, and as many again for the workers.
const CONNECTIONS: usize = 10;

const TABLE: &str = "
    CREATE TABLE jobs (id bigserial PRIMARY KEY, item text NOT NULL, is_taken boolean DEFAULT false);
    CREATE INDEX ON jobs (id) WHERE NOT is_taken";

pub(super) async fn run(client: &Client, url: &str, load: Load, batch: usize) -> Result<f64> {
    client.batch_execute(TABLE).await?;
    let mut sessions = Vec::new();
    for _ in 0..CONNECTIONS * 2 {
        sessions.push(Session::open(url, batch).await?);
    }
    let senders = Arc::new(Senders {
        sessions: sessions.split_off(CONNECTIONS),
        calls: AtomicUsize::new(0),
        inserts: Semaphore::new(0),
    });
    let start = || {
        for session in sessions.iter().cycle().take(load.workers / batch) {
            tokio::spawn(session.clone().work(senders.clone()));
        }
        Ok(vec![senders])
    };
    let source = match load.source {
        Source::Senders { count, .. } => Source::Senders { count: count / batch, batch },
        backlog => backlog,
    };
    Load { source, ..load }.measure(client, "jobs", start).await
}

struct Senders {
    sessions: Vec<Arc<Session>>,
    calls: AtomicUsize,
    inserts: Semaphore,
}

impl Sender for Arc<Senders> {
    async fn send(&self, charges: Vec<Charge>) -> Result<()> {
        let session = &self.sessions[self.calls.fetch_add(1, Relaxed) % CONNECTIONS];
        let items = charges.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        session.client.execute(&session.insert, &[&items]).await?;
        self.inserts.add_permits(1);
        Ok(())
    }
}

/// One connection, and the three statements prepared on it.
struct Session {
    client: Client,
    insert: Statement,
    claim: Statement,
    delete: Statement,
}

impl Session {
    async fn open(url: &str, batch: usize) -> Result<Arc<Self>> {
        let client = connect(url).await?;
        // Or plans made for the empty table would read all of it once it has grown.
        client.batch_execute("SET enable_seqscan = off; SET enable_bitmapscan = off").await?;
        let claim = format!(
            "UPDATE jobs SET is_taken = true WHERE id = ANY (ARRAY(
                SELECT id FROM jobs WHERE NOT is_taken ORDER BY id LIMIT {batch} FOR UPDATE SKIP LOCKED
            )) RETURNING id, item"
        );
        Ok(Arc::new(Self {
            insert: client.prepare("INSERT INTO jobs (item) SELECT unnest($1::text[])").await?,
            claim: client.prepare(&claim).await?,
            delete: client.prepare("DELETE FROM jobs WHERE id = ANY ($1)").await?,
            client,
        }))
    }

    /// Claims only when told of an insert, so no time goes on polling.
    async fn work(self: Arc<Self>, senders: Arc<Senders>) -> Result<()> {
        loop {
            let insert = senders.inserts.acquire().await?;
            let mut ids = Vec::<i64>::new();
            for row in self.client.query(&self.claim, &[]).await? {
                serde_json::from_str::<Charge>(row.get("item"))?.handle();
                ids.push(row.get("id"));
            }
            if !ids.is_empty() {
                insert.forget();
                self.client.execute(&self.delete, &[&ids]).await?;
            }
        }
    }
}
