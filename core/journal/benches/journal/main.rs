//! The journal beside bare SQLite, what grouping commits gains, what lanes cost, and how the time to persist grows with the queue.
//!
//! Each comparison is a ratio within one run. The files go in Cargo's target folder, since
//! the system's temporary one may be memory, where a sync costs nothing.

mod peers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use winddown_core::store::{self, Attachment, Failure, Opening, Request, Response, Storage};
use winddown_core::{Text, report::Stored};
use winddown_journal::{Journal, Survive};
use winddown_tokio::{BoxError, Ledger, Policy, Shutdown, Sink, Status};

const GRACE: Duration = Duration::from_secs(600);
const SENDERS: usize = 64;
const WORKERS: usize = 64;
const ROUNDS: usize = 3;

#[derive(Serialize, Deserialize)]
struct Charge {
    id: String,
    cents: u64,
}

impl Charge {
    /// The keys are scattered, as real ones are. Keys in order would flatter the index.
    fn numbered(n: u64) -> Self {
        Self { id: format!("ch_{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)), cents: n }
    }
}

/// The same journal, with one transaction for each change of state.
struct Ungrouped {
    journal: Journal,
    sequence: u64,
}

impl Storage<String> for Ungrouped {
    fn attach(&mut self, pool: Attachment) -> Result<Opening, Text> {
        self.journal.attach(pool)
    }

    async fn exchange(&mut self, whole: &Request<'_, String>) -> Result<Response<String>, Failure> {
        let mut answers = Vec::new();
        for write in &whole.writes {
            self.sequence += 1;
            let single = Request::new(self.sequence, vec![write.clone()], 0);
            answers.append(&mut self.journal.exchange(&single).await?.answers);
        }
        self.sequence += 1;
        let offer = Request::new(self.sequence, Vec::new(), whole.wanted);
        let mut response = self.journal.exchange(&offer).await?;
        response.answers = answers;
        Ok(response)
    }

    async fn close(&mut self, ledger: &Ledger) -> Result<Option<Stored>, Text> {
        self.journal.close(ledger).await
    }
}

fn new_journal(survive: Survive) -> Result<(Journal, TempDir), BoxError> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    Ok((Journal::options().survive(survive).open(folder.path().join("journal.db"))?, folder))
}

async fn throughput(
    survive: Survive,
    sink: fn(Journal) -> Sink<Charge>,
    lanes: Option<u64>,
    count: u64,
) -> Result<f64, BoxError> {
    let (journal, _folder) = new_journal(survive)?;
    rate(sink(journal), lanes, SENDERS, count).await
}

/// Items completed in a second, from the first send until the journal has closed.
async fn rate(
    journal: Sink<Charge>,
    lanes: Option<u64>,
    senders: usize,
    count: u64,
) -> Result<f64, BoxError> {
    let shutdown = Shutdown::builder(GRACE).build()?;
    let pool = shutdown.pool("charges", Policy::persist(journal));
    let pool = pool.key(|charge: &Charge| charge.id.clone()).workers(WORKERS).capacity(256);
    let pool = match lanes {
        Some(lanes) => pool.lane(move |charge: &Charge| Some(charge.cents % lanes)),
        None => pool,
    };
    let pool = pool.spawn(async |_| {})?;

    let (began, sent) = (Instant::now(), Arc::new(AtomicU64::new(0)));
    let mut sending = tokio::task::JoinSet::new();
    for (pool, sent) in std::iter::repeat_n((pool, sent.clone()), senders) {
        sending.spawn(async move {
            while let n = sent.fetch_add(1, Ordering::Relaxed)
                && n < count
            {
                pool.send(Charge::numbered(n)).await.expect("the disk has room");
            }
        });
    }
    sending.join_all().await;
    let completed = shutdown.finish().await.pools[0].ledger.completed;
    assert_eq!(completed, count);
    Ok(completed as f64 / began.elapsed().as_secs_f64())
}

/// Seconds from the trigger to the report, for a queue of `count` items.
async fn time_to_persist(count: u64) -> Result<f64, BoxError> {
    let (journal, _folder) = new_journal(Survive::PowerCut)?;
    let shutdown = Shutdown::builder(GRACE).settle_reserve(GRACE / 2).build()?;
    let pool = shutdown.pool("charges", Policy::persist(journal)).capacity(count as usize);
    let pool = pool.durable(false);
    let (pool, idle_workers) = pool.key(|charge: &Charge| charge.id.clone()).build()?;
    for n in 0..count {
        pool.try_send(Charge::numbered(n))?;
    }

    let began = Instant::now();
    shutdown.trigger("deploy");
    drop(idle_workers);
    let report = shutdown.wait().await;
    let took = began.elapsed();
    assert_eq!((report.status, report.pools[0].ledger.persisted), (Status::Clean, count));
    Ok(took.as_secs_f64())
}

/// The median of each measurement. They take turns, so that a change in the machine's load
/// falls on all of them.
async fn medians<const N: usize>(
    measure: impl AsyncFn(usize) -> Result<f64, BoxError>,
) -> Result<[f64; N], BoxError> {
    let mut samples = [[0.0; ROUNDS]; N];
    for round in 0..ROUNDS {
        for (index, samples) in samples.iter_mut().enumerate() {
            samples[round] = measure(index).await?;
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[ROUNDS / 2]
    }))
}

async fn grouping() -> Result<(), BoxError> {
    println!("\ndurable, {SENDERS} senders and {WORKERS} workers, items a second");
    println!("{:>10} {:>10} {:>10} {:>7}", "survives", "grouped", "ungrouped", "ratio");
    let sinks: [fn(Journal) -> Sink<Charge>; 2] =
        [Sink::from, |journal| store::json(Ungrouped { journal, sequence: 0 })];
    for (name, survive) in [("power cut", Survive::PowerCut), ("kill", Survive::Kill)] {
        let [grouped, ungrouped] = medians(async |side| {
            throughput(survive, sinks[side], None, [20_000, 2_000][side]).await
        })
        .await?;
        println!("{name:>10} {grouped:>10.0} {ungrouped:>10.0} {:>7.1}", grouped / ungrouped);
    }
    Ok(())
}

async fn lanes() -> Result<(), BoxError> {
    println!("\nthe same in lanes, surviving a power cut");
    println!("{:>10} {:>16} {:>16}", "lanes", "items a second", "to no lanes");
    let shapes = [(None, 20_000), (Some(1), 2_000), (Some(16), 10_000), (Some(10_000), 20_000)];
    let measure = async |at: usize| {
        throughput(Survive::PowerCut, Sink::from, shapes[at].0, shapes[at].1).await
    };
    let rates: [f64; 4] = medians(measure).await?;
    for ((lanes, _), rate) in shapes.into_iter().zip(rates) {
        println!("{:>10} {rate:>16.0} {:>16.2}", lanes.unwrap_or(0), rate / rates[0]);
    }
    Ok(())
}

async fn persisting() -> Result<(), BoxError> {
    println!("\npersisting leftovers");
    println!("{:>10} {:>10} {:>26}", "items", "seconds", "time an item, to the first");
    let counts = [100_000, 300_000, 1_000_000];
    let times: [f64; 3] = medians(async |size| time_to_persist(counts[size]).await).await?;
    for (count, seconds) in counts.into_iter().zip(times) {
        let relative = (seconds / count as f64) / (times[0] / counts[0] as f64);
        println!("{count:>10} {seconds:>10.2} {relative:>26.2}");
    }
    Ok(())
}

fn main() -> Result<(), BoxError> {
    Runtime::new()?.block_on(async {
        peers::compare().await?;
        grouping().await?;
        lanes().await?;
        persisting().await
    })
}
