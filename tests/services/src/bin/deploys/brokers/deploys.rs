//! Clean stops, which must lose nothing and repeat nothing.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use winddown_tokio::Status;

use super::queue::Queue;
use crate::card::Fault;
use crate::instance::{INSTANCES, RESTARTS, STRIDE};

pub(super) fn rolling(
    queue: &mut Queue<'_>,
    prefetch: usize,
    least_restarts: usize,
) -> Result<String> {
    let flags = ["--workers=4", &format!("--prefetch={prefetch}")];
    let restarts = queue.site.restarts.max(least_restarts);
    // With one message at a time, each waits for the broker's disk.
    let stride = if prefetch == 1 { STRIDE / 10 } else { STRIDE };
    let mut running: VecDeque<_> =
        (0..INSTANCES).map(|_| queue.consumer(&flags)).collect::<Result<_>>()?;
    let mut ledgers = Vec::new();
    for restart in 1..=restarts {
        // A backlog is kept up, so that each consumer is stopped with its hands full.
        let wanted = queue.charges.orders()? + 3 * stride + INSTANCES * prefetch;
        queue.publish(wanted.saturating_sub(queue.ids.len()), None)?;
        queue.charges.await_orders(restart * stride)?;
        ledgers.push(running.pop_front().context("none is running")?.stop(Status::Clean)?);
        running.push_back(queue.consumer(&flags)?);
    }
    queue.await_all_charged()?;
    for consumer in running {
        ledgers.push(consumer.stop(Status::Clean)?);
    }
    queue.ensure_settled(0)?;
    queue.ensure_once_each()?;

    let items = queue.ids.len() as u64;
    let completed: u64 = ledgers.iter().map(|ledger| ledger.completed).sum();
    let handed_back: u64 = ledgers.iter().map(|ledger| ledger.handed_back).sum();
    ensure!(items >= 10_000 || least_restarts < RESTARTS, "only {items} items were sent");
    ensure!(completed == items, "the reports count {completed} completed, of {items}");
    ensure!(handed_back > 0 || prefetch == 1, "nothing was handed back, so nothing was proved");
    Ok(format!("{items} items, {restarts} restarts, {handed_back} handed back; each done once"))
}

/// A quorum queue's channel holds back answers past the 32nd that is not yet committed.
pub(super) fn many_answers_just_before_the_close(queue: &mut Queue<'_>) -> Result<String> {
    const AT_ONCE: usize = 200;
    let flags = [format!("--workers={AT_ONCE}"), format!("--prefetch={AT_ONCE}")];
    // A consumer that closes too soon gets away with it in most stops.
    let stops = queue.site.restarts.max(30);
    for _ in 0..stops {
        queue.publish(AT_ONCE, Some(Fault::Hold))?;
        let consumer = queue.consumer(&[&flags[0], &flags[1]])?;
        queue.await_all_charged()?;
        let ledger = queue.stop_while_held(consumer)?;
        ensure!(ledger.completed == AT_ONCE as u64, "{ledger}");
        queue.ensure_settled(0)?;
    }
    queue.ensure_once_each()?;
    Ok(format!("{stops} stops, each just after {AT_ONCE} acknowledgements; none came back"))
}
