//! The settings of RabbitMQ's own queues.

use std::fs;

use anyhow::{Context, Result, ensure};
use lapin::BasicProperties;
use lapin::options::{BasicGetOptions, BasicRejectOptions};
use lapin::types::{AMQPValue, FieldTable};
use winddown_tokio::Status;

use super::outages::{consumer_with_a_backlog, ensure_still_consumes};
use super::queue::{PREFETCHED, Queue};
use super::rabbitmq::{Client, Setting};
use super::server::{SILENCE, dead_letters_of};
use super::{Stages, fates};
use crate::card::{self, Fault, Order};
use crate::process::wait_until;
use crate::relay::Relay;

pub(super) const STAGES: Stages = &[&[
    ("limit-default", |queue| hand_backs_spend_no_limit(queue, None)),
    ("limit-3", |queue| hand_backs_spend_no_limit(queue, Some(3))),
    ("limit-lanes", |queue| what_must_go_back_ends_as_a_letter(queue, false)),
    ("limit-kills", |queue| what_must_go_back_ends_as_a_letter(queue, true)),
    ("letters-read", a_letter_outlasts_its_readers),
    ("letter-too-large", a_message_with_no_room_for_headers_is_kept),
    ("half-open", lanes_outlast_a_half_open_connection),
    ("stream", a_stream_is_refused),
    ("poison-classic", |queue| {
        make_plain(queue, "classic", None)?;
        fates::messages_that_cannot_succeed(queue)
    }),
]];

/// For settings that RabbitMQ 3.10 does not have.
pub(super) const RECENT_STAGES: Stages = &[&[("consumer-timeout", what_timed_out_does_not_start)]];

/// RabbitMQ 4 deletes a message that comes back more often than this.
const DEFAULT_LIMIT: usize = 20;

fn ask<T>(queue: &Queue<'_>, ask: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
    smol::block_on(async { ask(Client::connect(queue.route).await?).await })
}

/// Replaces the queue with one that has no dead-letter exchange.
fn make_plain(queue: &Queue<'_>, kind: &str, setting: Setting) -> Result<()> {
    ask(queue, async |client| {
        client.channel.queue_delete(queue.name.into(), Default::default()).await?;
        client.declare(queue.name, kind, setting).await
    })
}

/// The consumer reconnects at once, and the broker keeps its old messages until a heartbeat is missed.
fn lanes_outlast_a_half_open_connection(queue: &mut Queue<'_>) -> Result<String> {
    queue.make_impatient()?;
    let relay = Relay::start(queue.route)?;
    queue.route = relay.address;
    let consumer = consumer_with_a_backlog(queue)?;
    relay.cut_clients();
    wait_until("a new connection", || Ok(relay.connections() > 1))?;
    card::release(&queue.folder)?;
    ensure_still_consumes(queue, consumer)?;
    queue.ensure_lanes_in_order()?;
    queue.ensure_once_each_but_first(2..=2)?;
    Ok("what the lost connection had ran ahead of the backlog, in each lane".into())
}

/// Each consumer finishes one message, and hands back all the others.
fn hand_backs_spend_no_limit(queue: &mut Queue<'_>, limit: Option<i32>) -> Result<String> {
    make_plain(queue, "quorum", limit.map(|limit| ("x-delivery-limit", limit.into())))?;
    queue.publish(39, Some(Fault::Hold))?;
    queue.ids.push("routed".into());
    let body = Order { id: "routed".into(), lane: 0, fault: Some(Fault::Hold) }.payload()?;
    ask(queue, async |Client { channel, .. }| {
        let (exchange, key) = (|| "amq.direct".into(), || format!("to-{}", queue.name).into());
        channel
            .queue_bind(
                queue.name.into(),
                exchange(),
                key(),
                Default::default(),
                Default::default(),
            )
            .await?;
        channel
            .basic_publish(exchange(), key(), Default::default(), &body, Default::default())
            .await?
            .await?;
        Ok(())
    })?;
    let stops = limit.map_or(DEFAULT_LIMIT, |limit| 3 * limit as usize) + 2;
    for stop in 1..=stops {
        let consumer = queue.consumer(&[])?;
        queue.charges.await_orders(stop)?;
        queue.await_census("the prefetch", |census| census.waiting == 0)?;
        queue.stop_while_held(consumer)?;
        queue.await_census("the consumer to go", |census| !census.lent)?;
    }
    let left = queue.site.broker.census(queue.name)?.waiting;
    ensure!(left == 40 - stops as u64, "{stops} of 40 ran, and {left} are left");
    card::release(&queue.folder)?;
    let last = queue.consumer(&[])?;
    queue.await_all_charged()?;
    last.stop(Status::Clean)?;
    queue.ensure_settled(0)?;
    queue.ensure_once_each()?;
    // Whichever consumer ran it, and whether or not as a copy.
    let route = format!("routed by amq.direct to-{}", queue.name);
    let log = |number| fs::read_to_string(queue.folder.join(format!("consumer-{number}.log")));
    let logs: String = (1..=stops + 1).map(log).collect::<Result<_, _>>()?;
    ensure!(logs.contains(&route), "a message lost its exchange or its routing key");
    Ok(format!("40 ran once each, through {stops} stops"))
}

/// No copy can stand in for a message at a kill, or in a lane.
fn what_must_go_back_ends_as_a_letter(queue: &mut Queue<'_>, kills: bool) -> Result<String> {
    make_plain(queue, "quorum", None)?;
    queue.publish(30, Some(Fault::Hold))?;
    for round in 1..=DEFAULT_LIMIT + 2 {
        queue.publish_one(Fault::Hold)?;
        let consumer = queue.consumer(&["--lanes"])?;
        wait_until("a message to start", || Ok(queue.charges.in_order()?.len() >= round))?;
        queue.await_census("the prefetch", |census| census.waiting == 0)?;
        if kills {
            drop(consumer);
        } else {
            queue.stop_while_held(consumer)?;
        }
        queue.await_census("the consumer to go", |census| !census.lent)?;
    }
    // A kill between a letter and its original's acknowledgement leaves both.
    let (sent, done) = (queue.ids.len(), if kills { 0 } else { queue.charges.orders()? });
    let census = queue.site.broker.census(queue.name)?;
    let kept = (census.waiting + census.dead) as usize;
    ensure!(done + kept == sent || (kills && kept > sent), "{done} of {sent} ran; {census:?}");
    queue.ensure_lanes_in_order()?;
    Ok(format!(
        "of {sent}, {done} were done, {} wait and {} are letters",
        census.waiting, census.dead
    ))
}

/// A person who looks at a letter and puts it back makes a delivery of it.
fn a_letter_outlasts_its_readers(queue: &mut Queue<'_>) -> Result<String> {
    let (failing, consumer) = (queue.publish_one(Fault::Error)?, queue.consumer(&[])?);
    queue.await_census("the dead letter", |census| census.dead == 1)?;
    consumer.stop(Status::Clean)?;
    for look in 0..2 * DEFAULT_LIMIT {
        ask(queue, async |Client { channel, .. }| {
            let got =
                channel.basic_get(dead_letters_of(queue.name).into(), BasicGetOptions::default());
            let letter = got.await?.with_context(|| format!("it is gone after {look} looks"))?;
            letter.acker.reject(BasicRejectOptions { requeue: true }).await?;
            Ok(channel.basic_qos(1, Default::default()).await?)
        })?;
        queue.await_census("the letter to return", |census| census.dead == 1)?;
    }
    queue.ensure_dead_letter(&failing, "failed", "asked for an error")?;
    Ok(format!("a letter was read and put back {} times", 2 * DEFAULT_LIMIT))
}

fn a_message_with_no_room_for_headers_is_kept(queue: &mut Queue<'_>) -> Result<String> {
    const FRAME: usize = 128 << 10;
    let mut headers = FieldTable::default();
    headers.insert("padding".into(), AMQPValue::LongString("x".repeat(FRAME - 100).into()));
    let body = Order { id: "large".into(), lane: 0, fault: Some(Fault::Error) }.payload()?;
    ask(queue, async |Client { channel, .. }| {
        let (name, large) = (queue.name.into(), BasicProperties::default().with_headers(headers));
        channel.basic_publish("".into(), name, Default::default(), &body, large).await?.await?;
        Ok(())
    })?;
    let consumer = queue.consumer(&[])?;
    queue.await_census("the dead letter", |census| census.dead == 1)?;
    consumer.stop(Status::Clean)?;
    queue.ensure_settled(1)?;
    Ok("a message whose headers fill a frame became a dead letter".into())
}

fn a_stream_is_refused(queue: &mut Queue<'_>) -> Result<String> {
    make_plain(queue, "stream", None)?;
    let mut consumer = queue.consumer(&[])?;
    consumer.process.await_output("cannot receive for now")?;
    consumer.process.await_output("rabbit_stream_queue")?;
    Ok("the log names the type of the queue".into())
}

/// RabbitMQ 4.2 closes the channel, and 4.3 only cancels the consumer.
fn what_timed_out_does_not_start(queue: &mut Queue<'_>) -> Result<String> {
    let timeout: i32 = (2 * SILENCE).as_millis().try_into()?;
    make_plain(queue, "quorum", Some(("x-consumer-timeout", timeout.into())))?;
    let mut consumer = queue.consumer_with_hands_full(&[])?;
    consumer.process.await_output("cannot receive for now")?;
    card::release(&queue.folder)?;
    queue.await_runs(&queue.ids[0].clone(), 2)?;
    ensure_still_consumes(queue, consumer)?;
    queue.ensure_once_each_but_first(2..=2)?;
    Ok(format!("{PREFETCHED} that were taken back and delivered again ran once"))
}
