//! What a consumer must get right, on each broker.

mod amqp;
mod cluster;
pub(crate) mod consumer;
mod deploys;
mod elections;
mod fates;
mod jetstream;
mod nats;
mod outages;
mod queue;
mod rabbitmq;
mod replicas;
mod server;
mod settings;
pub(crate) mod setups;

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};

use self::queue::{Queue, Site};
use crate::instance::RESTARTS;
use crate::process::join;

/// Checks something on a queue of its own, and says what it saw.
type Scenario = (&'static str, fn(&mut Queue<'_>) -> Result<String>);

/// The scenarios of one stage run together. Those that load or stop the broker run alone.
type Stages = &'static [&'static [Scenario]];

const STAGES: Stages = &[
    &[("deploy-prefetch-1", |queue| deploys::rolling(queue, 1, 1))],
    &[("deploy-prefetch-64", |queue| deploys::rolling(queue, 64, RESTARTS))],
    &[("deploy-prefetch-1000", |queue| deploys::rolling(queue, 1000, 1))],
    &[("last-answers", deploys::many_answers_just_before_the_close)],
    &[
        ("hand-back", fates::hands_back_while_a_worker_is_busy),
        ("in-doubt", |queue| fates::message_in_doubt(queue, false)),
        ("in-doubt-idempotent", |queue| fates::message_in_doubt(queue, true)),
        ("poison", fates::messages_that_cannot_succeed),
        ("no-dead-letters", fates::a_dead_letter_waits_for_its_queue),
        ("refusals", settings::what_is_missing_is_named),
        ("retries", settings::retries),
        ("lanes", settings::lanes),
        ("batches", settings::batches),
        ("adapters", settings::each_adapter),
    ],
    &[
        ("keep-alive", outages::long_work_is_kept_alive),
        ("consumer-frozen", outages::what_was_taken_back_does_not_start),
        ("connection-lost", outages::a_lost_connection_is_replaced),
        ("sigkill-lanes", outages::a_successor_keeps_the_order),
        ("sigkill-no-store", |queue| replicas::killed_before_acknowledging(queue, false)),
        ("sigkill-durable", |queue| replicas::killed_before_acknowledging(queue, true)),
    ],
    &[("sigkill-replicas", replicas::kills_under_load)],
    &[("broker-restarted", outages::a_restart_is_survived)],
    &[("broker-silent", |queue| outages::losing_the_broker_during_a_stop(queue, false))],
    &[("broker-killed", |queue| outages::losing_the_broker_during_a_stop(queue, true))],
];

/// Runs the scenarios whose names contain `only`, and goes on past any that fails.
fn run(site: Site<'_>, stages: &[Stages], only: &str) -> Result<()> {
    let check = |&(name, scenario): &Scenario| {
        let (broker, began) = (site.name, Instant::now());
        let seen = Queue::declare(site, name).and_then(|mut queue| scenario(&mut queue));
        match &seen {
            Ok(seen) => println!("ok  {broker:<19}  {name:<20}  {seen} ({:.1?})", began.elapsed()),
            Err(error) => println!("FAILED  {broker}  {name}: {error:#}"),
        }
        seen.is_err().then_some(name)
    };
    let mut failed = Vec::new();
    for stage in stages.concat() {
        thread::scope(|scope| {
            let chosen = stage.iter().filter(|(name, _)| name.contains(only));
            let running = Vec::from_iter(chosen.map(|scenario| scope.spawn(|| check(scenario))));
            failed.extend(running.into_iter().filter_map(join));
        });
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}
