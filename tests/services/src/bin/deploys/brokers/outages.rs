//! Slow work, and a consumer, a connection or a broker that fails.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use winddown_tokio::Status;

use super::queue::{PREFETCHED, Queue};
use super::server::SILENCE;
use crate::card::{self, Fault};
use crate::instance::Instance;
use crate::process::{Signal, wait_until};
use crate::relay::Relay;

pub(super) fn long_work_is_kept_alive(queue: &mut Queue<'_>) -> Result<String> {
    queue.make_impatient()?;
    let busy = queue.consumer_with_hands_full(&[])?;
    let idle = queue.consumer(&[])?;
    // It is the broker's own clock that has to pass.
    thread::sleep(2 * SILENCE);
    card::release(&queue.folder)?;
    queue.await_all_charged()?;

    let [busy, idle] = [busy.stop(Status::Clean)?, idle.stop(Status::Clean)?];
    ensure!(busy.accepted == busy.completed && idle.accepted == 0, "{busy}, and then {idle}");
    queue.ensure_settled(0)?;
    queue.ensure_once_each()?;
    Ok(format!("1 ran and {PREFETCHED} waited for twice the broker's limit; none was redelivered"))
}

/// The pool has lanes, which must also move on past the messages that it drops.
pub(super) fn what_was_taken_back_does_not_start(queue: &mut Queue<'_>) -> Result<String> {
    queue.make_impatient()?;
    let frozen = queue.consumer_with_hands_full(&["--lanes"])?;
    frozen.process.signal(Signal::STOP)?;
    let other = queue.consumer(&[])?;
    queue.await_runs(&queue.ids[0].clone(), 2)?;
    card::release(&queue.folder)?;
    queue.await_all_charged()?;
    other.stop(Status::Clean)?;

    frozen.process.signal(Signal::CONT)?;
    ensure_still_consumes(queue, frozen)?;
    queue.ensure_once_each_but_first(2..=2)?;
    Ok(format!("it thawed, started none of the {PREFETCHED} that it had lost, and went on"))
}

pub(super) fn a_lost_connection_is_replaced(queue: &mut Queue<'_>) -> Result<String> {
    let relay = Relay::start(queue.route)?;
    queue.route = relay.address;
    let consumer = queue.consumer_with_hands_full(&[])?;
    relay.cut();
    wait_until("a new connection", || Ok(relay.connections() > 1))?;
    card::release(&queue.folder)?;

    let runs = 1 + usize::from(queue.site.broker.habits().requeues_on_disconnect);
    queue.await_runs(&queue.ids[0].clone(), runs)?;
    ensure_still_consumes(queue, consumer)?;
    queue.ensure_once_each_but_first(runs..=runs)?;
    Ok(format!("{PREFETCHED} that waited ran once; runs of the one that was running: {runs}"))
}

pub(super) fn a_restart_is_survived(queue: &mut Queue<'_>) -> Result<String> {
    queue.site.broker.make_impatient(queue.name)?;
    queue.site.broker.await_saved(queue.name)?;
    let consumer = consumer_with_a_backlog(queue)?;
    queue.site.broker.restart(Signal::KILL)?;
    card::release(&queue.folder)?;
    ensure_still_consumes(queue, consumer)?;
    queue.ensure_lanes_in_order()?;
    let runs = queue.ensure_once_each_but_first(1..=2)?;
    Ok(format!("those that waited ran once, in order; runs of the one that was running: {runs}"))
}

/// JetStream offers new messages at once, and a killed consumer's only after `AckWait`.
pub(super) fn a_successor_keeps_the_order(queue: &mut Queue<'_>) -> Result<String> {
    queue.make_impatient()?;
    drop(consumer_with_a_backlog(queue)?);
    card::release(&queue.folder)?;
    if queue.site.broker.habits().requeues_on_disconnect {
        queue.await_census("the broker to see the consumer go", |census| !census.lent)?;
    }
    let successor = queue.consumer(IN_LANES)?;
    ensure_still_consumes(queue, successor)?;
    queue.ensure_lanes_in_order()?;
    queue.ensure_once_each_but_first(2..=2)?;
    Ok("what a killed consumer had ran ahead of the backlog, in each lane".into())
}

const IN_LANES: &[&str] = &["--lanes", "--prefetch=8"];

/// A consumer with lanes, whose one worker is held, and which has only some of the queue.
pub(super) fn consumer_with_a_backlog(queue: &mut Queue<'_>) -> Result<Instance> {
    queue.publish_one(Fault::Hold)?;
    queue.publish(7 + PREFETCHED, None)?;
    let consumer = queue.consumer(IN_LANES)?;
    queue.charges.await_orders(1)?;
    queue.await_census("the prefetch", |census| census.waiting == PREFETCHED as u64)?;
    Ok(consumer)
}

/// New orders run behind all that the consumer already has, in every lane. It then stops cleanly.
pub(super) fn ensure_still_consumes(queue: &mut Queue<'_>, consumer: Instance) -> Result<()> {
    queue.publish(10, None)?;
    queue.await_all_charged()?;
    consumer.stop(Status::Clean)?;
    queue.ensure_settled(0)
}

/// The broker is frozen first, so that no hand-back can win a race with its loss.
pub(super) fn losing_the_broker_during_a_stop(
    queue: &mut Queue<'_>,
    killed: bool,
) -> Result<String> {
    const GRACE: Duration = Duration::from_secs(10);
    let (broker, grace) = (queue.site.broker, format!("--grace={}s", GRACE.as_secs()));
    broker.await_saved(queue.name)?;
    let mut consumer = queue.consumer_with_hands_full(&[&grace])?;
    broker.signal(Signal::STOP)?;
    let signalled = Instant::now();
    consumer.process.signal(Signal::TERM)?;
    consumer.process.await_output("stop_accepting")?;
    if killed {
        broker.signal(Signal::KILL)?;
    }
    let are_requeued = killed && broker.habits().requeues_on_disconnect;
    let status = if are_requeued { Status::InDoubt } else { Status::Unrecorded };
    let (ledger, took) = (consumer.expect(status)?, signalled.elapsed());
    broker.signal(Signal::CONT)?;
    ensure!(took < GRACE, "the exit took {took:?}, with a grace period of {GRACE:?}");

    if are_requeued {
        // The report says that the broker has them, so it must.
        ensure!(ledger.handed_back > 0 && ledger.unrecorded == 0, "{ledger}");
        broker.restart(Signal::KILL)?;
        card::release(&queue.folder)?;
        let next = queue.consumer(&[])?;
        ensure_still_consumes(queue, next)?;
        queue.ensure_once_each_but_first(2..=2)?;
    } else {
        ensure!(ledger.unrecorded > 0 && ledger.handed_back == 0, "{ledger}");
    }
    Ok(format!("exit {} after {took:.1?} of {GRACE:?}; {ledger}", status.default_exit_code()))
}
