//! A small service on any adapter, whose items say what their handler does.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use async_channel::{Receiver, Sender};
pub(crate) use futures_lite::future::block_on;
use futures_lite::future::{Boxed, FutureExt};
use rusqlite::Connection;
use tempfile::TempDir;
use winddown_core::{
    Fate, Handle, Job, Ledger, Policy, Pool, PoolBuilder, Report, Runtime, Sent, Shutdown, Sink,
    Verdict,
};
use winddown_journal::admin::{Admin, Filter, Item, Resolution, State};
use winddown_journal::{Inspector, Journal};

/// Long enough that no test meets a deadline by accident.
pub(crate) const GRACE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Adapter {
    Tokio,
    Smol,
    Threads,
}

/// A journal's path, in a folder that is removed afterwards.
pub(crate) struct Disk {
    pub(crate) path: PathBuf,
    _folder: TempDir,
}

impl Disk {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("journal.db"), _folder: folder }
    }

    pub(crate) fn open(&self) -> Journal {
        Journal::options().lock_wait(GRACE).open(&self.path).unwrap()
    }

    pub(crate) fn sql(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    /// The first column of each row.
    pub(crate) fn query(&self, sql: &str) -> Vec<String> {
        let connection = self.sql();
        let mut statement = connection.prepare(sql).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// Each stored item as `key state`, oldest first.
    pub(crate) fn items(&self) -> Vec<String> {
        self.query("SELECT key || ' ' || state FROM items ORDER BY id")
    }

    pub(crate) fn stored(&self, filter: &Filter) -> Vec<Item> {
        let mut items = Vec::new();
        let mut keep = |item| {
            items.push(item);
            ControlFlow::Continue(())
        };
        Inspector::open(self).unwrap().items(filter, &mut keep).unwrap();
        items
    }

    pub(crate) fn unresolved(&self) -> Vec<(String, State)> {
        let items = self.stored(&Filter::default().for_resolution(Resolution::Done));
        items.into_iter().map(|item| (item.key.to_string(), item.state)).collect()
    }
}

impl AsRef<Path> for Disk {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// A `Shutdown` with its runtime's type erased.
pub(crate) struct Owner {
    pub(crate) handle: Handle,
    end: Box<dyn FnOnce(bool) -> Boxed<Report>>,
}

impl Owner {
    pub(crate) fn new(adapter: Adapter) -> Self {
        static TOKIO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
            tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap()
        });
        match adapter {
            Adapter::Tokio => Self::on(winddown_tokio::Tokio::from(TOKIO.handle().clone())),
            Adapter::Smol => Self::on(winddown_smol::Smol::default()),
            Adapter::Threads => Self::on(winddown_std::Threads::default()),
        }
    }

    pub(crate) fn on(runtime: impl Runtime) -> Self {
        let shutdown = Shutdown::builder_on(runtime, GRACE).build().unwrap();
        let handle = shutdown.handle();
        let end = |finish| if finish { shutdown.finish().boxed() } else { shutdown.wait().boxed() };
        Self { handle, end: Box::new(end) }
    }

    pub(crate) fn pool<T: Send + Sync + 'static>(
        &self,
        sink: impl Into<Sink<T>>,
    ) -> PoolBuilder<T> {
        self.handle.pool("charges", Policy::persist(sink))
    }

    /// Works through everything, including what is on disk.
    pub(crate) fn finish(self) -> Report {
        block_on((self.end)(true))
    }

    pub(crate) fn wait(self) -> Report {
        block_on((self.end)(false))
    }
}

/// One run of a pool of strings, each its own key.
///
/// An item that starts with `fail`, `panic` or `suspend` does so, the last only once. One that
/// starts with `hold` runs until it is released, and one with `interrupt` then gives itself back.
/// `doubt` is in doubt, and `busy` asks for a retry until its third attempt. What follows an `@` is a lane.
pub(crate) struct Run {
    pub(crate) owner: Owner,
    pub(crate) pool: Pool<String>,
    handler: Handler,
    holding: Receiver<()>,
    release: Sender<()>,
    attempts: Receiver<(String, u32)>,
}

#[derive(Clone)]
struct Handler {
    ran: Arc<Mutex<Vec<String>>>,
    holding: Sender<()>,
    /// Each attempt, as it begins.
    attempts: Sender<(String, u32)>,
    released: Receiver<()>,
}

impl Handler {
    async fn handle(self, job: Job<String>) -> Result<(), Verdict> {
        self.ran.lock().unwrap().push(job.clone());
        let _ = self.attempts.try_send((job.clone(), job.attempt()));
        let word = job.split(|c: char| !c.is_ascii_lowercase()).next().unwrap_or_default();
        if let "hold" | "interrupt" = word {
            let _ = self.holding.send(()).await;
            let _ = self.released.recv().await;
        }
        match word {
            "panic" => std::panic::resume_unwind(Box::new("the handler panicked")),
            "fail" => Err(Verdict::failed("declined")),
            "error" => Err("declined")?,
            "doubt" => Err(Verdict::in_doubt("timed out")),
            "interrupt" => Err(Verdict::interrupted()),
            "busy" if job.attempt() < 3 => Err(Verdict::retry("busy")),
            "suspend" if job.checkpoint().is_none() => Ok(job.suspend([1]).await?),
            _ => Ok(()),
        }
    }
}

#[expect(clippy::ptr_arg, reason = "a pool's items are strings")]
pub(crate) fn lane(item: &String) -> Option<String> {
    item.split_once('@').map(|(_, lane)| lane.to_owned())
}

/// How a [`Run`] ended.
pub(crate) struct Ended {
    pub(crate) report: Report,
    pub(crate) ledger: Ledger,
    /// The items whose handler began, in order.
    pub(crate) ran: Vec<String>,
}

pub(crate) type Settings = fn(PoolBuilder<String>) -> PoolBuilder<String>;

pub(crate) const DEFAULTS: Settings = |pool| pool;
pub(crate) const PLAIN: Settings = |pool| pool.durable(false);
pub(crate) const DURABLE: Settings = |pool| pool.durable(true);

impl Run {
    pub(crate) fn start(
        adapter: Adapter,
        sink: impl Into<Sink<String>>,
        settings: Settings,
    ) -> Self {
        Self::with_policy(adapter, Policy::persist(sink), settings)
    }

    pub(crate) fn with_policy(
        adapter: Adapter,
        policy: Policy<String>,
        settings: Settings,
    ) -> Self {
        let (is_holding, holding) = async_channel::unbounded();
        let (release, released) = async_channel::unbounded();
        let (began, attempts) = async_channel::unbounded();
        let handler =
            Handler { ran: Arc::default(), holding: is_holding, attempts: began, released };
        let (owner, shared) = (Owner::new(adapter), handler.clone());
        let pool = settings(owner.handle.pool("charges", policy).key(String::clone));
        let pool = pool.spawn(|job| shared.handle(job)).unwrap();
        Self { owner, pool, handler, holding, release, attempts }
    }

    pub(crate) fn send(&self, item: &str) -> Sent {
        block_on(self.pool.send(item.to_owned())).unwrap()
    }

    pub(crate) fn send_all(&self, items: &[&str]) {
        items.iter().for_each(|item| assert_eq!(self.send(item), Sent::Accepted, "{item}"));
    }

    pub(crate) fn fate_of(&self, item: &str) -> Fate {
        block_on(block_on(self.pool.send_with_receipt(item.to_owned())).unwrap())
    }

    /// Sends an item that occupies a worker, and waits until it does.
    pub(crate) fn hold(&self, item: &str) {
        self.send(item);
        self.await_hold();
    }

    pub(crate) fn await_hold(&self) {
        self.holding.recv_blocking().unwrap();
    }

    /// Waits for the next attempt to begin, and gives its item and its number.
    pub(crate) fn next_attempt(&self) -> (String, u32) {
        self.attempts.recv_blocking().unwrap()
    }

    pub(crate) fn ran(&self) -> Vec<String> {
        self.handler.ran.lock().unwrap().clone()
    }

    pub(crate) fn release(&self) {
        self.release.close();
    }

    pub(crate) fn finish(self) -> Ended {
        self.release();
        self.end(Owner::finish)
    }

    /// Like [`stop`](Self::stop), for a disk that fails until the deadline, which is a second away.
    #[cfg(unix)]
    pub(crate) fn stop_in_vain(self) -> Ended {
        self.owner.handle.trigger_within("the test is over", Duration::from_secs(1));
        self.stop()
    }

    /// Triggers shutdown, which lets the items in flight end and starts no others.
    pub(crate) fn stop(self) -> Ended {
        self.owner.handle.trigger("the test is over");
        self.release();
        self.end(Owner::wait)
    }

    pub(crate) fn end(self, end: fn(Owner) -> Report) -> Ended {
        let report = end(self.owner);
        let (ledger, ran) = (report.pools[0].ledger, self.handler.ran.lock().unwrap().clone());
        assert!(ledger.is_balanced(), "{ledger}");
        Ended { report, ledger, ran }
    }
}
