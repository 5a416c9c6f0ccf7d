//! A cluster that loses a node.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use winddown_tokio::Status;

use super::Stages;
use super::queue::{Queue, ensure_in_order};
use crate::instance::Instance;
use crate::process::Signal;

pub(super) const NODES: usize = 3;
pub(super) const STAGES: Stages = &[&[("node-lost", each_node_is_lost_in_turn)]];

/// Enough that some are left when the node goes.
const BACKLOG: usize = 1000;

/// So each consumer loses the node that it is connected to, and each queue loses its leader.
/// While a node is away, the consumers finish their backlogs and are then replaced.
fn each_node_is_lost_in_turn(fed: &mut Queue<'_>) -> Result<String> {
    let (site, store) = (fed.site, format!("--postgres={}", fed.site.database));
    let shared = &mut Queue::declare(site, "node-lost-shared")?;
    let lanes = &mut Queue::declare(site, "node-lost-lanes")?;
    site.broker.allow_one_consumer(lanes.name)?;
    let mut fleets = [
        Fleet::start(fed, 2, &[&store, "--workers=4"])?,
        Fleet::start(shared, 2, &["--idempotent"])?,
        Fleet::start(lanes, 1, &["--idempotent", "--lanes"])?,
    ];
    for node in 0..NODES {
        // Frozen, so that none has finished its backlog before the last is published.
        let all = |fleets: &[Fleet<'_, '_>], signal| {
            let mut consumers = fleets.iter().flat_map(|fleet| &fleet.running);
            consumers.try_for_each(|consumer| consumer.process.signal(signal))
        };
        all(&fleets, Signal::STOP)?;
        fleets.iter_mut().try_for_each(|fleet| fleet.queue.publish(BACKLOG, None))?;
        all(&fleets, Signal::CONT)?;
        fleets[0].queue.charges.await_orders(node * BACKLOG + 1)?;
        site.broker.end(node, Signal::KILL)?;
        for Fleet { queue, .. } in &mut fleets {
            let is_busy = queue.charges.orders()? < queue.ids.len();
            ensure!(is_busy, "{} was done before the node was lost", queue.name);
        }
        fleets.iter_mut().try_for_each(Fleet::finish_and_replace)?;
        site.broker.revive()?;
    }
    for Fleet { queue, running, .. } in fleets {
        queue.await_census("the last redeliveries", |census| {
            census.waiting == 0 && (site.broker.habits().requeues_on_disconnect || !census.lent)
        })?;
        running.into_iter().try_for_each(|consumer| consumer.stop(Status::Clean).map(drop))?;
        queue.ensure_settled(0)?;
    }

    fed.ensure_once_each()?;
    let (mut first_runs, mut seen) = (lanes.runs()?, HashSet::new());
    first_runs.retain(|&number| seen.insert(number));
    ensure_in_order(&first_runs)?;
    let (items, repeats) = (fed.ids.len(), shared.runs()?.len() + lanes.runs()?.len());
    Ok(format!(
        "none of 3 × {items} was lost, and lanes kept their order; repeats: 0 with `feed`, {} with `spawn`",
        repeats - 2 * items
    ))
}

/// The consumers of one queue.
struct Fleet<'q, 's> {
    queue: &'q mut Queue<'s>,
    flags: Vec<String>,
    running: Vec<Instance>,
}

impl<'q, 's> Fleet<'q, 's> {
    fn start(queue: &'q mut Queue<'s>, size: usize, flags: &[&str]) -> Result<Self> {
        queue.site.broker.make_impatient(queue.name)?;
        let running = (0..size).map(|_| queue.consumer(flags)).collect::<Result<_>>()?;
        Ok(Self { queue, flags: flags.iter().map(ToString::to_string).collect(), running })
    }

    fn finish_and_replace(&mut self) -> Result<()> {
        self.queue.await_all_charged()?;
        self.running.remove(0).stop(Status::Clean)?;
        let flags = Vec::from_iter(self.flags.iter().map(String::as_str));
        self.running.push(self.queue.consumer(&flags)?);
        Ok(())
    }
}
