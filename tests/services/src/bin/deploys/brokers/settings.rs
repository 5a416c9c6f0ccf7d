//! A pool's settings, and a subscription's.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use winddown_tokio::Status;

use super::consumer::{BACKOFF, RETRIES};
use super::queue::{LANES, PREFETCHED, Queue};
use super::server::dead_letters_of;
use crate::card::Fault;

pub(super) fn what_is_missing_is_named(queue: &mut Queue<'_>) -> Result<String> {
    let (name, dead) = (queue.name, &*dead_letters_of(queue.name));
    queue.site.broker.subscribe(name, dead)?;
    for (name, dead, named) in [
        ("absent", dead, "\"absent\""),
        (name, "absent", "\"absent\""),
        (name, name, "dead letters"),
        ("", dead, "\"\""),
        (name, "", "\"\""),
        ("two words\r\n", dead, "\"two words\\r\\n\""),
        (name, "two words\r\n", "\"two words\\r\\n\""),
    ] {
        let refusal = queue.site.broker.subscribe(name, dead).err();
        let refusal = refusal.with_context(|| format!("{name:?} and {dead:?} were taken"))?;
        let text = refusal.to_string();
        ensure!(text.contains(named) && !text.contains('\n'), "{text}");
        ensure!(refusal.source().is_none(), "{text:?} has a source that repeats its cause");
    }
    Ok("a name that is missing or malformed is refused, and shown".into())
}

pub(super) fn retries(queue: &mut Queue<'_>) -> Result<String> {
    let consumer = queue.consumer(&[])?;
    let began = Instant::now();
    let hopeless = queue.publish_one(Fault::Retry(u32::MAX))?;
    let flaky = queue.publish_one(Fault::Retry(2))?;
    queue.await_census("the dead letter", |census| census.dead > 0)?;
    ensure!(began.elapsed() >= RETRIES * BACKOFF, "the retries took only {:?}", began.elapsed());
    queue.await_runs(&flaky, 3)?;

    let ledger = consumer.stop(Status::Clean)?;
    queue.ensure_settled(1)?;
    queue.ensure_dead_letter(&hopeless, "failed", "asked for a retry")?;
    let runs = [queue.charges.of(&hopeless)?, queue.charges.of(&flaky)?];
    ensure!(runs == [RETRIES as usize + 1, 3], "they ran {runs:?} times");
    ensure!([ledger.completed, ledger.failed, ledger.handed_back] == [1, 1, 0], "{ledger}");
    Ok(format!("{} retries, each after the pool's backoff", RETRIES + 2))
}

/// One consumer takes over from another, with hundreds handed back and some retries waiting.
pub(super) fn lanes(queue: &mut Queue<'_>) -> Result<String> {
    const FLAGS: &[&str] = &["--lanes", "--workers=8", "--prefetch=500"];
    for _ in 0..6 {
        queue.publish_one(Fault::Retry(1))?;
        queue.publish(100, None)?;
    }
    let first = queue.consumer(FLAGS)?;
    queue.charges.await_orders(100)?;
    let handed_back = first.stop(Status::Clean)?.handed_back;
    if queue.site.broker.habits().requeues_on_disconnect {
        queue.await_census("the broker to see the consumer go", |census| !census.lent)?;
    }
    let second = queue.consumer(FLAGS)?;
    queue.await_all_charged()?;
    second.stop(Status::Clean)?;
    queue.ensure_settled(0)?;

    queue.ensure_lanes_in_order()?;
    Ok(format!("{LANES} lanes kept their order through retries and {handed_back} hand-backs"))
}

pub(super) fn batches(queue: &mut Queue<'_>) -> Result<String> {
    queue.publish(15, None)?;
    let failing = queue.publish_one(Fault::Error)?;
    queue.publish(84, None)?;
    let mut consumer = queue.consumer(&["--batch=10", "--workers=2"])?;
    queue.await_all_charged()?;
    consumer.process.await_output("a batch of 10")?;
    let ledger = consumer.stop(Status::Clean)?;
    ensure!([ledger.completed, ledger.failed] == [99, 1], "{ledger}");
    queue.ensure_settled(1)?;
    queue.ensure_once_each()?;
    queue.ensure_dead_letter(&failing, "failed", "asked for an error")?;
    Ok("each message of a batch of 10 had its own answer".into())
}

/// Each adapter hands back, makes a dead letter, acknowledges and feeds a store.
pub(super) fn each_adapter(queue: &mut Queue<'_>) -> Result<String> {
    let store = format!("--postgres={}", queue.site.database);
    for (round, adapter) in (1..).zip(["--on=tokio", "--on=smol", "--on=threads"]) {
        let consumer = queue.consumer(&[adapter])?;
        queue.publish_one(Fault::Error)?;
        queue.await_census("the dead letter", |census| census.dead == round)?;
        queue.publish_one(Fault::Hold)?;
        queue.await_all_charged()?;
        queue.publish(PREFETCHED, None)?;
        queue.await_census("the prefetch", |census| census.waiting == 0)?;
        let ledger = queue.stop_while_held(consumer)?;
        ensure!(ledger.completed == 1 && ledger.handed_back > 0, "{adapter}: {ledger}");

        let feeder = queue.consumer(&[adapter, &store])?;
        queue.await_all_charged()?;
        feeder.stop(Status::Clean)?;
        queue.ensure_settled(round)?;
    }
    queue.ensure_once_each()?;
    Ok("`spawn` and `feed` worked on tokio, smol and threads".into())
}
