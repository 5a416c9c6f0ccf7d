//! The items that a contender is given, and the time that it takes over them.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use riverqueue::JobArgs;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio_postgres::Client;

pub(crate) const SENDING: Duration = Duration::from_secs(3);
/// How many items of a backlog are stored in one call.
pub(crate) const STORED_AT_ONCE: usize = 1000;

static SENT: AtomicU64 = AtomicU64::new(0);
static HANDLED: AtomicU64 = AtomicU64::new(0);

#[derive(Deserialize, JobArgs, Serialize)]
#[river(kind = "charge")]
pub(crate) struct Charge {
    pub(crate) id: String,
    cents: u64,
}

impl Charge {
    fn batch(count: usize) -> Vec<Self> {
        let numbers = (SENT.fetch_add(count as u64, Relaxed)..).take(count);
        numbers.map(|number| Self { id: format!("ch_{number}"), cents: 1250 }).collect()
    }

    pub(crate) fn handle(&self) {
        HANDLED.fetch_add(1, Relaxed);
    }
}

/// What each replica does.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) source: Source,
    pub(crate) workers: usize,
    /// Added to each flush of the server's log.
    pub(crate) commit_wait: Duration,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// Each waits for one call before it makes the next.
    Senders { count: usize, batch: usize },
    /// They are stored before the workers and the clock start.
    Backlog { items: usize },
}

/// One way to store items.
pub(crate) trait Sender: Clone + Send + 'static {
    fn send(&self, charges: Vec<Charge>) -> impl Future<Output = Result<()>> + Send;
}

impl Load {
    /// Stores the backlog, if there is one.
    pub(crate) async fn prepare(self, sender: &impl Sender) -> Result<()> {
        if let Source::Backlog { items } = self.source {
            for _ in 0..items / STORED_AT_ONCE {
                sender.send(Charge::batch(STORED_AT_ONCE)).await?;
            }
        }
        Ok(())
    }

    /// Gives the items a second from when `start` is called until no `unfinished` row is left.
    /// That starts the workers, and gives a sender for each replica.
    pub(crate) async fn measure<S: Sender>(
        self,
        client: &Client,
        unfinished: &str,
        start: impl FnOnce() -> Result<Vec<S>>,
    ) -> Result<f64> {
        let (began, replicas, mut sending) = (Instant::now(), start()?, JoinSet::new());
        if let Source::Senders { count, batch } = self.source {
            for sender in replicas.iter().flat_map(|it| vec![it.clone(); count]) {
                sending.spawn(async move {
                    while began.elapsed() < SENDING {
                        sender.send(Charge::batch(batch)).await?;
                    }
                    anyhow::Ok(())
                });
            }
        }
        sending.join_all().await.into_iter().collect::<Result<()>>()?;
        let (sent, any) = (SENT.swap(0, Relaxed), format!("SELECT FROM {unfinished} LIMIT 1"));
        while HANDLED.load(Relaxed) < sent || client.query_opt(&any, &[]).await?.is_some() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let handled = HANDLED.swap(0, Relaxed);
        ensure!(handled == sent, "{sent} items were sent, and {handled} handled");
        Ok(sent as f64 / began.elapsed().as_secs_f64())
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            Source::Senders { count, batch } => write!(f, "{count} senders of {batch} at a time")?,
            Source::Backlog { items } => write!(f, "{items} stored items")?,
        }
        write!(f, " and {} workers", self.workers)?;
        if !self.commit_wait.is_zero() {
            write!(f, " in each replica, where a commit waits {:?}", self.commit_wait)?;
        }
        Ok(())
    }
}
