//! A journal that has a million keys, beside bare SQLite and the bare disk.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::Instant;

use rusqlite::Connection;
use winddown_core::report::Stored;
use winddown_core::store::{
    self, Attachment, Failure, Opening, Request, Response, Storage, Update,
};
use winddown_core::{Ledger, Text};
use winddown_journal::Journal;
use winddown_tokio::BoxError;

use super::{Charge, ROUNDS, SENDERS, rate};

/// Enough for every slice of the index to be written twice.
const ITEMS: u64 = 600_000;
const LONE_ITEMS: u64 = 3_000;

/// Old enough to be forgotten, as each new key then makes one.
const A_MILLION_KEYS: &str = "
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 1000000)
    INSERT INTO completed (key, completed_at, fingerprint)
    SELECT 'ch_' || lower(hex(randomblob(8))), (unixepoch() - 5 * 86400) * 1000 + i, random() FROM n";

/// A journal that tells how many items each of its commits admits.
struct Watched(Journal, mpsc::Sender<u64>);

impl Storage<String> for Watched {
    fn attach(&mut self, pool: Attachment) -> Result<Opening, Text> {
        self.0.attach(pool)
    }

    async fn exchange(
        &mut self,
        request: &Request<'_, String>,
    ) -> Result<Response<String>, Failure> {
        if !request.writes.is_empty() {
            let admits =
                request.writes.iter().filter(|it| matches!(it.update, Update::Admit { .. }));
            self.1.send(admits.count() as u64).expect("the benchmark listens");
        }
        self.0.exchange(request).await
    }

    async fn close(&mut self, ledger: &Ledger) -> Result<Option<Stored>, Text> {
        self.0.close(ledger).await
    }
}

struct Run {
    rate: f64,
    bytes_an_item: Option<u64>,
    groups: Vec<u64>,
}

async fn run(original: &Path, senders: usize, items: u64) -> Result<Run, BoxError> {
    let path = original.with_file_name(format!("{senders}.db"));
    fs::copy(original, &path)?;
    File::open(&path)?.sync_all()?;
    let (journal, (tell, groups)) = (Journal::open(&path)?, mpsc::channel());
    let before = bytes_written();
    let rate = rate(store::json(Watched(journal, tell)), None, senders, items).await?;
    let bytes_an_item = bytes_written().zip(before).map(|(after, before)| (after - before) / items);
    fs::remove_file(path)?;
    Ok(Run { rate, bytes_an_item, groups: groups.try_iter().collect() })
}

/// By the whole process, to the log and to the file. Only Linux says.
fn bytes_written() -> Option<u64> {
    let counts = fs::read_to_string("/proc/self/io").ok()?;
    counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok())
}

/// Rows a second, with no index, and nothing written when an item starts or ends.
fn bare_sqlite(folder: &Path, groups: &[u64]) -> Result<f64, BoxError> {
    let folder = tempfile::tempdir_in(folder)?;
    let mut bare = Connection::open(folder.path().join("bare.db"))?;
    bare.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE items (key, item)",
    )?;
    let (began, mut rows) = (Instant::now(), 0);
    for &group in groups.iter().filter(|&&group| group > 0) {
        let transaction = bare.transaction()?;
        let mut append = transaction.prepare_cached("INSERT INTO items VALUES (?1, ?2)")?;
        for charge in (rows..rows + group).map(Charge::numbered) {
            append.execute([&charge.id, &serde_json::to_string(&charge)?])?;
        }
        drop(append);
        transaction.commit()?;
        rows += group;
    }
    Ok(rows as f64 / began.elapsed().as_secs_f64())
}

/// Syncs a second, of one page that the file already has.
fn bare_disk(folder: &Path) -> Result<f64, BoxError> {
    let (mut file, began) = (tempfile::tempfile_in(folder)?, Instant::now());
    for _ in 0..LONE_ITEMS {
        file.rewind()?;
        file.write_all(&[1; 4096])?;
        file.sync_all()?;
    }
    Ok(LONE_ITEMS as f64 / began.elapsed().as_secs_f64())
}

pub(crate) async fn compare() -> Result<(), BoxError> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let original = folder.path().join("journal.db");
    drop(Journal::open(&original)?);
    Connection::open(&original)?.execute_batch(A_MILLION_KEYS)?;
    drop(Journal::open(&original)?);

    println!("with a million keys stored, and each commit synced");
    println!(
        "senders  items a second  bytes an item  commits an item  peer             its rate  ratio"
    );
    for (senders, items) in [(SENDERS, ITEMS), (1, LONE_ITEMS)] {
        for _ in 0..ROUNDS {
            let Run { rate, bytes_an_item, groups } = run(&original, senders, items).await?;
            let (peer, its_rate) = match senders {
                1 => ("the disk's syncs", bare_disk(folder.path())?),
                _ => ("bare SQLite", bare_sqlite(folder.path(), &groups)?),
            };
            let bytes = bytes_an_item.map_or("unknown".into(), |bytes| bytes.to_string());
            let (commits, ratio) = (groups.len() as f64 / items as f64, rate / its_rate);
            println!(
                "{senders:>7} {rate:>15.0} {bytes:>14} {commits:>16.3}  {peer:<16} {its_rate:>8.0} {ratio:>6.2}"
            );
        }
    }
    Ok(())
}
