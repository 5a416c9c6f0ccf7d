//! A scenario's queue, with what was sent to it and what was charged from it.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use winddown_tokio::{Ledger, Status};

use super::server::{Broker, Census};
use crate::card::{self, Charges, Fault, Order};
use crate::instance::Instance;
use crate::process::{Process, Signal, subfolder, wait_until};

/// Fewer than a consumer prefetches by default.
pub(super) const PREFETCHED: usize = 50;
/// Orders take these in turn.
pub(super) const LANES: usize = 4;

/// What all of a broker's scenarios share.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) name: &'static str,
    pub(crate) broker: &'a dyn Broker,
    pub(crate) folder: &'a Path,
    /// The URL of a database on PostgreSQL.
    pub(crate) database: &'a str,
    pub(crate) restarts: usize,
}

pub(super) struct Queue<'a> {
    pub(super) site: Site<'a>,
    pub(super) name: &'static str,
    pub(super) folder: PathBuf,
    pub(super) charges: Charges,
    pub(super) ids: Vec<String>,
    /// Where the next consumer connects.
    pub(super) route: SocketAddr,
    is_impatient: bool,
    started: usize,
}

impl<'a> Queue<'a> {
    pub(super) fn declare(site: Site<'a>, name: &'static str) -> Result<Self> {
        site.broker.declare(name)?;
        let (folder, route) = (subfolder(site.folder, name)?, site.broker.address());
        let (charges, ids) = (Charges::follow([folder.as_path()])?, Vec::new());
        Ok(Self { site, name, folder, charges, ids, route, is_impatient: false, started: 0 })
    }

    pub(super) fn make_impatient(&mut self) -> Result<()> {
        self.is_impatient = true;
        self.site.broker.make_impatient(self.name)
    }

    /// The name of its consumers' pool, which no other queue's has.
    pub(super) fn pool(&self) -> String {
        format!("{}-{}", self.site.name, self.name)
    }

    pub(super) fn publish(&mut self, count: usize, fault: Option<Fault>) -> Result<()> {
        let order = |number| Order { id: format!("order_{number}"), lane: number % LANES, fault };
        let orders = Vec::from_iter((self.ids.len()..).take(count).map(order));
        // A client allows only so many that are not yet confirmed.
        orders.chunks(1000).try_for_each(|chunk| self.site.broker.publish(self.name, chunk))?;
        self.ids.extend(orders.into_iter().map(|order| order.id));
        Ok(())
    }

    pub(super) fn publish_one(&mut self, fault: Fault) -> Result<String> {
        self.publish(1, Some(fault))?;
        self.ids.last().cloned().context("nothing was published")
    }

    pub(super) fn consumer(&mut self, flags: &[&str]) -> Result<Instance> {
        self.started += 1;
        let files = self.folder.join(format!("consumer-{}", self.started));
        let report = files.with_extension("json");
        let url = self.site.broker.url(self.route, self.is_impatient);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["consume", "--url", &url, "--queue", self.name, "--pool", &self.pool()]);
        command.args(flags).arg("--folder").arg(&self.folder).arg("--report").arg(&report);
        let mut process = Process::start(&mut command, files.with_extension("log"))?;
        process.await_output("winddown: ready")?;
        Ok(Instance { process, report })
    }

    /// A consumer whose one worker is held by the first order, and which has [`PREFETCHED`] more.
    pub(super) fn consumer_with_hands_full(&mut self, flags: &[&str]) -> Result<Instance> {
        self.publish_one(Fault::Hold)?;
        self.publish(PREFETCHED, None)?;
        let consumer = self.consumer(flags)?;
        self.charges.await_orders(1)?;
        self.await_census("the prefetch", |census| census.waiting == 0)?;
        Ok(consumer)
    }

    pub(super) fn await_all_charged(&mut self) -> Result<()> {
        self.charges.await_orders(self.ids.len())
    }

    pub(super) fn await_runs(&mut self, id: &str, runs: usize) -> Result<()> {
        wait_until(&format!("{runs} runs of {id}"), || Ok(self.charges.of(id)? >= runs))
    }

    pub(super) fn await_census(&self, what: &str, holds: impl Fn(Census) -> bool) -> Result<()> {
        wait_until(what, || self.site.broker.census(self.name).map(&holds))
    }

    /// Checks, once the consumers have gone, that the broker has nothing left to redeliver.
    pub(super) fn ensure_settled(&self, dead: u64) -> Result<()> {
        let what = format!("nothing to be lent, and {dead} dead letters");
        self.await_census(&what, |census| !census.lent && census.dead >= dead)?;
        let census = self.site.broker.census(self.name)?;
        ensure!(census.waiting == 0 && census.dead == dead, "the broker holds {census:?}");
        Ok(())
    }

    pub(super) fn ensure_once_each(&mut self) -> Result<()> {
        self.charges.ensure_once_each(&self.ids)
    }

    /// Checks how often the first order ran, and that every other ran once. Gives that count.
    pub(super) fn ensure_once_each_but_first(
        &mut self,
        runs: RangeInclusive<usize>,
    ) -> Result<usize> {
        for (place, id) in self.ids.iter().enumerate() {
            let (ran, allowed) = (self.charges.of(id)?, if place == 0 { &runs } else { &(1..=1) });
            ensure!(allowed.contains(&ran), "{id} ran {ran} times, not {allowed:?}");
        }
        self.charges.of(&self.ids[0])
    }

    /// Checks that each lane's orders ran in the order sent. One may be repeated before the next.
    pub(super) fn ensure_lanes_in_order(&mut self) -> Result<()> {
        ensure_in_order(&self.runs()?)
    }

    /// The number of the order behind each charge.
    pub(super) fn runs(&mut self) -> Result<Vec<usize>> {
        let number = |id: &String| Ok(id.trim_start_matches("order_").parse()?);
        self.charges.in_order()?.iter().map(number).collect()
    }

    /// Stops a consumer while an order holds its worker, so that it hands back all the rest.
    pub(super) fn stop_while_held(&self, mut consumer: Instance) -> Result<Ledger> {
        consumer.process.signal(Signal::TERM)?;
        consumer.process.await_output("stop_accepting")?;
        card::release(&self.folder)?;
        let ledger = consumer.expect(Status::Clean)?;
        card::hold_again(&self.folder).map(|()| ledger)
    }

    /// Checks that the first dead letter is a copy of the order `id`, and says why.
    pub(super) fn ensure_dead_letter(&self, id: &str, fate: &str, cause: &str) -> Result<()> {
        let letter = self.site.broker.first_dead_letter(self.name)?;
        let is_copy = str::from_utf8(&letter.payload)?.contains(&format!("{id:?}"));
        ensure!(is_copy && letter.fate == fate && letter.cause.contains(cause), "{letter:?}");
        Ok(())
    }
}

pub(super) fn ensure_in_order(runs: &[usize]) -> Result<()> {
    for lane in 0..LANES {
        let order = Vec::from_iter(runs.iter().filter(|&number| number % LANES == lane));
        ensure!(order.is_sorted(), "a lane ran out of order: {order:?}");
    }
    Ok(())
}
