//! The owner of a scope.

use core::future::Future;
use core::ops::Deref;
use core::time::Duration;

use crate::account::report::Report;
use crate::debug::opaque_debug;
use crate::sequence::control::Owner;
use crate::sequence::scopes;
use crate::setup::handle::Handle;
use crate::value::error::Error;
use crate::value::text::Text;

/// A part of a program that can be stopped alone, such as a tenant, a connection or a plug-in.
///
/// It derefs to a [`Handle`], for its own pools, tasks, hooks and scopes. It goes through the
/// same phases as the process, with its own deadline and report, and when its parent stops,
/// it stops first. Dropping it triggers it, and its parent then has the only record.
///
/// ```
/// # use std::time::Duration;
/// # use winddown_tokio::{Policy, Shutdown, Status};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let shutdown = Shutdown::builder(Duration::from_secs(30)).build()?;
/// let tenant = shutdown.scope("acme", Duration::from_secs(10))?;
/// let policy = Policy::drain().then_abandon("the tenant has left");
/// let exports = tenant.pool("exports", policy).spawn(|_job| async {})?;
/// exports.send("march.csv").await?;
///
/// tenant.trigger("the contract ended");
/// let report = tenant.wait().await;
/// assert_eq!(report.pool("acme/exports").map(|pool| pool.ledger.completed), Some(1));
/// assert!(!shutdown.is_triggered());
/// # assert_eq!(shutdown.finish().await.status, Status::Clean);
/// # Ok(()) }
/// ```
///
/// # Time
///
/// A scope keeps a tenth of its grace for sinks and a tenth for hooks, and at most 3 s for each.
/// When its parent stops, it accepts work through the readiness delay, and its grace counts from
/// then. None of its deadlines is later than its parent's, and its hooks run first. It lists its
/// leftovers before the process writes its counts, so leave the exit reserve room for that if it
/// may hold millions.
///
/// Its pools may feed a pool of any scope that it is in. A handler should make scopes in its own
/// scope, since a batch job finishes the scopes of one parent together.
///
/// # What the report keeps
///
/// A scope that stopped before the process did changes the exit status only if it left an item
/// unrecorded, or if the process is a batch job.
///
/// A finished scope is let go, with its tasks and threads, and so is a finished pool once its last
/// clone is dropped. What stays is a row in the report for each pool's name, so give the scopes of
/// connections one name. The latest 100 rows are kept, and earlier ones are added up as `(earlier
/// pools)`. A row with an item that is in doubt, unrecorded or still in a store is never added to
/// that sum.
#[must_use = "dropping a `Scope` stops it"]
pub struct Scope(Handle);

impl Handle {
    /// Makes a [`Scope`] that ends within `grace` of its trigger, and never after its parent.
    ///
    /// What is in it is named `<name>/<its own name>`. Scopes may share a name, and their pools
    /// are then added up in the report.
    ///
    /// # Errors
    ///
    /// If it would be nested more than 32 deep.
    pub fn scope(&self, name: impl Into<Text>, grace: Duration) -> Result<Scope, Error> {
        scopes::open(&self.control, name.into(), grace).map(|control| Scope(Handle::new(control)))
    }
}

impl Scope {
    /// Makes a failure that stops this scope stop its parent too, as `crashed`.
    pub fn critical(self) -> Self {
        self.control.state.with(|state, _| state.is_critical = true);
        self
    }

    /// A handle to pass around.
    pub fn handle(&self) -> Handle {
        self.0.clone()
    }

    /// Waits for the scope or its parent to be triggered, and then for the scope's report.
    ///
    /// Not cancel-safe: dropping the future drops the scope, which triggers it.
    #[must_use = "dropping this future stops the scope; await it"]
    pub async fn wait(self) -> Report {
        self.control.collect().await
    }

    /// Like [`wait`](Self::wait), for a scope that also ends when its sources and its work do.
    #[must_use = "dropping this future stops the scope; await it"]
    pub fn finish(self) -> impl Future<Output = Report> + Send {
        self.control.set_owner(Owner::Finishing);
        self.wait()
    }
}

impl Deref for Scope {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if !self.is_triggered() {
            self.trigger("its Scope was dropped");
        }
    }
}

opaque_debug!(Scope);
