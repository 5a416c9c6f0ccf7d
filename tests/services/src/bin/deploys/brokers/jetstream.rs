//! The settings of JetStream's own streams and consumers.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_compat::CompatExt;
use async_nats::jetstream;
use serde_json::{Value, json};
use winddown_tokio::Status;

use super::consumer::RETRIES;
use super::outages::{consumer_with_a_backlog, ensure_still_consumes};
use super::queue::{PREFETCHED, Queue};
use super::server::{SILENCE, dead_letters_of};
use super::{Stages, elections, nats, settings};
use crate::card::{self, Fault, Order};
use crate::process::{Signal, wait_until};

pub(super) const STAGES: Stages = &[
    &[
        ("attempts", a_hand_back_spends_no_attempt),
        ("long-retries", retries_that_wait_hold_up_nothing),
        ("backoff", |queue| {
            configure(queue, json!({ "backoff": [SILENCE.as_nanos(), HOUR.as_nanos()] }))?;
            settings::retries(queue)
        }),
        ("election", elections::starting_waits_out_an_election),
        ("inactive", an_inactive_threshold_is_kept_off_or_refused),
        ("unsafe-settings", unsafe_settings_are_refused_by_name),
        ("letter-too-large", a_message_of_the_largest_size_is_kept),
        ("purged", what_is_here_runs_though_its_stream_drops_it),
    ],
    &[("restart-in-order", |queue| a_clean_restart_keeps_the_order(queue, 20))],
    &[("restart-at-the-last", |queue| a_clean_restart_keeps_the_order(queue, 1))],
];

const HOUR: Duration = Duration::from_secs(60 * 60);

fn ask<T>(queue: &Queue<'_>, ask: impl AsyncFnOnce(jetstream::Context) -> Result<T>) -> Result<T> {
    smol::block_on(async { ask(nats::connect(queue.route).await?).await }.compat())
}

/// Gives the configuration that the server took. It leaves out settings that it does not know.
fn request(queue: &Queue<'_>, subject: String, body: Value) -> Result<Value> {
    let reply: Value = ask(queue, async |nats| Ok(nats.request(subject, &body).await?))?;
    ensure!(reply["error"].is_null(), "{body} was refused: {reply}");
    Ok(reply["config"].clone())
}

/// Makes the queue's consumer anew.
fn configure(queue: &Queue<'_>, mut config: Value) -> Result<Value> {
    let name = queue.name;
    ask(queue, async |nats| Ok(nats.delete_consumer_from_stream(name, name).await?))?;
    config["durable_name"] = name.into();
    config["ack_policy"] = config.get("ack_policy").cloned().unwrap_or("explicit".into());
    config["max_deliver"] = config.get("max_deliver").cloned().unwrap_or(20.into());
    let body = json!({ "stream_name": name, "config": config });
    request(queue, format!("CONSUMER.DURABLE.CREATE.{name}.{name}"), body)
}

/// Makes the stream of its dead letters anew.
fn configure_dead_letters(queue: &Queue<'_>, mut config: Value) -> Result<Value> {
    let name = dead_letters_of(queue.name);
    queue.site.broker.delete_dead_letters(queue.name)?;
    config["name"] = name.clone().into();
    // A stream cannot be sealed until it exists.
    let is_sealed = config.as_object_mut().and_then(|config| config.remove("sealed")).is_some();
    let mut taken = request(queue, format!("STREAM.CREATE.{name}"), config)?;
    if is_sealed {
        taken["sealed"] = true.into();
        taken = request(queue, format!("STREAM.UPDATE.{name}"), taken)?;
    }
    Ok(taken)
}

fn subscribe(queue: &Queue<'_>) -> Result<()> {
    queue.site.broker.subscribe(queue.name, &dead_letters_of(queue.name))
}

fn a_hand_back_spends_no_attempt(queue: &mut Queue<'_>) -> Result<String> {
    const DEPLOYS: usize = 3;
    queue.publish(DEPLOYS, Some(Fault::Hold))?;
    queue.publish(10, Some(Fault::Retry(RETRIES)))?;
    let mut deliveries = 0;
    for deploy in 1..=DEPLOYS {
        let consumer = queue.consumer(&[])?;
        queue.charges.await_orders(deploy)?;
        deliveries += (queue.ids.len() + 1 - deploy) as u64;
        wait_until("the prefetch", || {
            let info = ask(queue, async |nats| {
                Ok(nats.get_stream(queue.name).await?.consumer_info(queue.name).await?)
            })?;
            Ok(info.delivered.consumer_sequence >= deliveries)
        })?;
        queue.stop_while_held(consumer)?;
    }
    let last = queue.consumer(&[])?;
    queue.await_census("every answer", |census| !census.lent)?;
    last.stop(Status::Clean)?;
    queue.ensure_settled(0)?;
    for id in &queue.ids[DEPLOYS..] {
        let runs = queue.charges.of(id)?;
        ensure!(runs == RETRIES as usize + 1, "{id} had {runs} attempts");
    }
    Ok(format!("after {DEPLOYS} hand-backs, each of 10 still had its {RETRIES} retries"))
}

fn retries_that_wait_hold_up_nothing(queue: &mut Queue<'_>) -> Result<String> {
    queue.publish(100, Some(Fault::Retry(1)))?;
    queue.publish(10, None)?;
    let consumer = queue.consumer(&["--prefetch=4", "--backoff=1h"])?;
    queue.await_all_charged()?;
    let ledger = consumer.stop(Status::Clean)?;
    ensure!([ledger.completed, ledger.handed_back] == [10, 100], "{ledger}");
    Ok("with a prefetch of 4, 10 ran while 100 waited an hour for a retry".into())
}

fn an_inactive_threshold_is_kept_off_or_refused(queue: &mut Queue<'_>) -> Result<String> {
    // Longer than a consumer takes to start, on a busy machine.
    let threshold = 2 * SILENCE;
    let config =
        json!({ "ack_wait": SILENCE.as_nanos(), "inactive_threshold": threshold.as_nanos() });
    configure(queue, config)?;
    if !ask(queue, async |nats| Ok(nats.client().is_server_compatible(2, 10, 0)))? {
        let refusal = subscribe(queue).err().context("it was taken")?.to_string();
        ensure!(refusal.contains("InactiveThreshold"), "{refusal}");
        return Ok("refused by name".into());
    }
    queue.publish_one(Fault::Hold)?;
    let consumer = queue.consumer(&["--prefetch=1"])?;
    queue.await_all_charged()?;
    // It is the broker's own clock that has to pass.
    thread::sleep(2 * threshold);
    card::release(&queue.folder)?;
    ensure_still_consumes(queue, consumer)?;
    queue.ensure_once_each()?;
    Ok("the consumer outlasted twice its threshold with no pull".into())
}

fn unsafe_settings_are_refused_by_name(queue: &mut Queue<'_>) -> Result<String> {
    type Configure = fn(&Queue<'_>, Value) -> Result<Value>;
    let (consumer, letters): (Configure, Configure) = (configure, configure_dead_letters);
    let (hour, mut refused) = (HOUR.as_nanos(), 0);
    for (configure, config, named) in [
        (consumer, json!({ "ack_policy": "all" }), "AckPolicy"),
        (consumer, json!({ "ack_wait": 1_000_000 }), "AckWait"),
        (consumer, json!({ "backoff": [hour, 1_000_000] }), "BackOff"),
        (consumer, json!({ "headers_only": true }), "HeadersOnly"),
        (
            consumer,
            json!({ "ack_wait": 2 * hour, "inactive_threshold": hour }),
            "InactiveThreshold",
        ),
        (
            consumer,
            json!({ "priority_groups": ["a"], "priority_policy": "overflow" }),
            "PriorityGroups",
        ),
        (letters, json!({ "retention": "interest" }), "Interest"),
        (letters, json!({ "no_ack": true }), "NoAck"),
        (letters, json!({ "sealed": true }), "Sealed"),
        (letters, json!({ "storage": "memory" }), "Memory"),
        (letters, json!({ "persist_mode": "async" }), "PersistMode"),
        (letters, json!({ "allow_msg_counter": true }), "counter"),
        (letters, json!({ "max_msgs": 10 }), "MaxMsgs"),
        (letters, json!({ "max_bytes": 1 << 20 }), "MaxBytes"),
        (letters, json!({ "max_msgs_per_subject": 1, "discard": "new" }), "MaxMsgsPerSubject"),
        (letters, json!({ "max_age": hour }), "MaxAge"),
        (letters, json!({ "max_msg_size": 1 << 16 }), "MaxMsgSize"),
    ] {
        let taken = configure(queue, config.clone())?;
        if config.as_object().into_iter().flatten().all(|(name, _)| !taken[name].is_null()) {
            let refusal = subscribe(queue).err().with_context(|| format!("{config} was taken"))?;
            ensure!(refusal.to_string().contains(named), "{config}: {refusal}");
            refused += 1;
        }
        configure(queue, json!({}))?;
    }
    let bounded =
        json!({ "retention": "workqueue", "max_msgs": 10, "discard": "new", "max_age": 24 * hour });
    configure_dead_letters(queue, bounded)?;
    subscribe(queue)?;
    ensure!(refused >= 14, "the server knew only {refused} of the settings");
    Ok(format!("each of the {refused} that this server has was refused by name"))
}

fn a_message_of_the_largest_size_is_kept(queue: &mut Queue<'_>) -> Result<String> {
    let mut body = Order { id: "large".into(), lane: 0, fault: Some(Fault::Error) }.payload()?;
    ask(queue, async |nats| {
        body.resize(nats.client().max_payload(), b' ');
        Ok(nats.publish(queue.name, body.clone().into()).await?.await?)
    })?;
    let consumer = queue.consumer(&[])?;
    queue.await_census("the dead letter", |census| census.dead == 2)?;
    consumer.stop(Status::Clean)?;
    queue.ensure_settled(2)?;
    ask(queue, async |nats| {
        let letters = nats.get_stream(dead_letters_of(queue.name)).await?;
        let headers = letters.get_raw_message(2).await?.headers;
        let place =
            headers.get("Winddown-Body").context("the letter does not say where its body is")?;
        let kept = letters.get_raw_message(place.as_str().parse()?).await?.payload;
        ensure!(kept == body && headers.get("Winddown-Cause").is_some(), "{headers:?}");
        Ok(format!("a message of {} bytes became a dead letter, with its cause", kept.len()))
    })
}

/// A stream's limits remove messages in the same way.
fn what_is_here_runs_though_its_stream_drops_it(queue: &mut Queue<'_>) -> Result<String> {
    let consumer = queue.consumer_with_hands_full(&[])?;
    ask(queue, async |nats| Ok(nats.get_stream(queue.name).await?.purge().await?))?;
    card::release(&queue.folder)?;
    queue.await_all_charged()?;
    let ledger = consumer.stop(Status::Clean)?;
    ensure!(ledger.completed == ledger.accepted, "{ledger}");
    queue.ensure_once_each()?;
    Ok(format!("{PREFETCHED} that were prefetched ran after a purge"))
}

fn a_clean_restart_keeps_the_order(queue: &mut Queue<'_>, deliveries: u32) -> Result<String> {
    configure(queue, json!({ "ack_wait": SILENCE.as_nanos(), "max_deliver": deliveries }))?;
    let consumer = consumer_with_a_backlog(queue)?;
    queue.site.broker.restart(Signal::TERM)?;
    card::release(&queue.folder)?;
    queue.await_all_charged()?;
    consumer.stop(Status::Clean)?;
    queue.ensure_lanes_in_order()?;
    queue.ensure_once_each()?;
    Ok(format!("with a MaxDeliver of {deliveries}, each of {} ran once, in order", queue.ids.len()))
}
