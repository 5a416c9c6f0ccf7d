//! The answer that each fate gets.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use winddown_tokio::Status;

use super::queue::{PREFETCHED, Queue};
use crate::card::{self, Fault};
use crate::process::Signal;

/// Neither broker would redeliver these by itself while the first consumer is connected.
pub(super) fn hands_back_while_a_worker_is_busy(queue: &mut Queue<'_>) -> Result<String> {
    let first = queue.consumer_with_hands_full(&[])?;
    let second = queue.consumer(&[])?;
    first.process.signal(Signal::TERM)?;
    queue.await_all_charged()?;

    card::release(&queue.folder)?;
    let ledger = first.expect(Status::Clean)?;
    ensure!(ledger.completed == 1 && ledger.handed_back == PREFETCHED as u64, "{ledger}");
    second.stop(Status::Clean)?;
    queue.ensure_settled(0)?;
    queue.ensure_once_each()?;
    Ok(format!("{PREFETCHED} prefetched were done elsewhere before the busy worker ended"))
}

pub(super) fn message_in_doubt(queue: &mut Queue<'_>, idempotent: bool) -> Result<String> {
    // Longer than a pull, since the limit applies to the source too.
    let mut flags = vec!["--stuck-after=3s"];
    flags.extend(idempotent.then_some("--idempotent"));
    let (status, runs, dead) =
        if idempotent { (Status::Clean, 2, 0) } else { (Status::InDoubt, 1, 1) };

    let held = queue.publish_one(Fault::Hold)?;
    let first = queue.consumer(&flags)?;
    queue.await_all_charged()?;
    let ledger = first.stop(status)?;
    ensure!(ledger.in_doubt == 1, "{ledger}");

    card::release(&queue.folder)?;
    let second = queue.consumer(&[])?;
    queue.publish(1, None)?;
    queue.await_all_charged()?;
    queue.await_runs(&held, runs)?;
    second.stop(Status::Clean)?;
    queue.ensure_settled(dead)?;
    queue.ensure_once_each_but_first(runs..=runs)?;
    if !idempotent {
        queue.ensure_dead_letter(&held, "in_doubt", "still running")?;
    }
    Ok(format!("exit {}; runs: {runs}, dead letters: {dead}", status.default_exit_code()))
}

/// An error is never retried, and a panic in an idempotent pool is not retried for ever.
pub(super) fn messages_that_cannot_succeed(queue: &mut Queue<'_>) -> Result<String> {
    let (failing, panicking) = (queue.publish_one(Fault::Error)?, queue.publish_one(Fault::Panic)?);
    let (began, consumer) = (Instant::now(), queue.consumer(&["--idempotent"])?);
    queue.await_census("two dead letters", |census| census.dead == 2)?;
    let took = began.elapsed();
    consumer.stop(Status::Clean)?;
    queue.ensure_settled(2)?;
    let (failed, panicked) = (queue.charges.of(&failing)?, queue.charges.of(&panicking)?);
    ensure!(failed == 1 && panicked == 10, "the error ran {failed} times, the panic {panicked}");
    ensure!(took > Duration::from_secs(5), "the runs took only {took:?}, so they had no backoff");
    Ok(format!("an error ran once and a panic {panicked} times; both are dead letters"))
}

/// A plain rejection would be discarded while there is nowhere for it to go.
pub(super) fn a_dead_letter_waits_for_its_queue(queue: &mut Queue<'_>) -> Result<String> {
    let mut consumer = queue.consumer(&[])?;
    queue.site.broker.delete_dead_letters(queue.name)?;
    let failing = queue.publish_one(Fault::Error)?;
    consumer.process.await_output("could not store a dead letter")?;

    queue.site.broker.declare(queue.name)?;
    queue.await_census("the dead letter", |census| census.dead > 0)?;
    consumer.stop(Status::Clean)?;
    queue.ensure_settled(1)?;
    queue.ensure_once_each()?;
    queue.ensure_dead_letter(&failing, "failed", "asked for an error")?;
    Ok("a failure was kept until its deleted queue was made again".into())
}
