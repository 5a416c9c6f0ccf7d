//! A database that comes back as another: by promotion, by crash recovery or from a dump.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use winddown_core::store::admin::State::{Running, Waiting};

use super::replica::{LEAVE, Replica, keys, number};
use super::server::{Route, Server, Standby};
use super::shop::{Setup, Shop};
use crate::process::{join, wait_until};

const LONGER_THAN_THE_LEASE: Duration =
    Setup::USUAL.lease.saturating_add(Duration::from_millis(500));
/// In what a replica says when the database no longer has what it once confirmed.
const LOST_COMMITS: &str = "lost commits";
const WAITS: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

/// The timeout ends a wait for the standby with only a warning, and the commit then looks done.
pub(super) fn nothing_is_acted_on_before_a_synchronous_standby_has_it(
    server: &mut Server,
) -> Result<()> {
    server.add_standby(Standby::Synchronous)?;
    let database = &server.new_database(Route::Direct)?;
    let (shop, mut client) = (Shop::new(database)?, server.client()?);
    let pod = shop.start(database, Setup::USUAL)?;
    pod.run("first gated")?;
    pod.send(["second"])?;
    server.set("statement_timeout", "200ms")?;

    server.hold_standby()?;
    shop.let_pass("first gated");
    let third = pod.begin_sending(["third"]);
    wait_until("a commit to wait for the standby", || Ok(number(&mut client, WAITS)? > 0))?;
    thread::sleep(LONGER_THAN_THE_LEASE);
    let (starts, is_answered) = (shop.starts(), third.is_answered());
    ensure!(
        starts == ["first gated"] && !is_answered,
        "with the standby away, {starts:?} had started, and a send's being answered was {is_answered}"
    );
    pod.await_problem(&database.name)?;

    server.promote(|| ())?;
    server.rebuild_standby()?;
    third.wait()?;
    shop.ensure_ran_once(&["first gated", "second", "third"])
}

/// The second replica is offered what the standby lacks, so it must wait for the standby too.
pub(super) fn replicas_wait_for_a_standby_together(server: &mut Server) -> Result<()> {
    server.add_standby(Standby::Synchronous)?;
    let database = &server.new_database(Route::Direct)?;
    let (mut sender, mut taker) = (Replica::join(database)?, Replica::join(database)?);
    let mut client = server.client()?;
    let mut await_waits =
        |count| wait_until("commits to wait", || Ok(number(&mut client, WAITS)? == count));

    server.hold_standby()?;
    thread::scope(|scope| {
        let sending = scope.spawn(|| sender.run(["a"], &[LEAVE]));
        await_waits(1)?;
        let taking = scope.spawn(|| taker.take(1));
        await_waits(2)?;
        ensure!(!sending.is_finished() && !taking.is_finished(), "one did not wait");
        server.release_standby()?;
        join(sending)?;
        expect!(keys(&join(taking)?), ["a"]);
        Ok(())
    })
}

pub(super) fn no_lease_ends_in_an_outage_that_ends_by_promotion(server: &mut Server) -> Result<()> {
    // A synchronous one would hold up commits for as long as the next takes to build.
    server.add_standby(Standby::Asynchronous)?;
    no_lease_ends_in(server, |server, meanwhile| {
        server.hold_standby()?;
        server.promote(meanwhile)
    })
}

pub(super) fn no_lease_ends_in_an_outage_that_ends_by_crash_recovery(
    server: &mut Server,
) -> Result<()> {
    no_lease_ends_in(server, |server, meanwhile| server.crash_a_backend(meanwhile))
}

/// The idle replica is back first, and would run the lane's next item if the other had lapsed.
fn no_lease_ends_in(
    server: &mut Server,
    outage: fn(&mut Server, &dyn Fn()) -> Result<()>,
) -> Result<()> {
    let database = &server.new_database(Route::Direct)?;
    let (shop, link) = (Shop::new(database)?, database.link()?);
    let setup = Setup { change: |pool| pool.hold_lanes_in_doubt(false), ..Setup::USUAL };
    let busy = shop.start(&link.database, setup)?;
    busy.run("a:1 gated")?;
    busy.send(["a:2"])?;
    let idle = shop.start(database, setup)?;

    outage(server, &|| {
        thread::sleep(LONGER_THAN_THE_LEASE);
        link.relays.iter().for_each(|relay| relay.silence());
    })?;
    idle.send(["a:3"])?;
    link.relays.iter().for_each(|relay| relay.heal());
    busy.send(["a:4"])?;

    expect!(shop.starts(), ["a:1 gated"]);
    let lane = [("a:1 gated", Running), ("a:2", Waiting), ("a:3", Waiting), ("a:4", Waiting)];
    shop.ensure_listing(&lane)?;
    shop.let_pass("a:1 gated");
    shop.ensure_ran_once(&lane.map(|(key, _)| key))?;
    expect!(shop.starts(), lane.map(|(key, _)| key));
    Ok(())
}

pub(super) fn a_replica_writes_again_what_an_asynchronous_standby_missed(
    server: &mut Server,
) -> Result<()> {
    let [completed, started, admitted, later] =
        ["a:completed gated", "a:started gated", "b:admitted", "b:later"];
    server.add_standby(Standby::Asynchronous)?;
    let database = &server.new_database(Route::Direct)?;
    let shop = Shop::new(database)?;
    let witness = shop.start(database, Setup::USUAL)?;
    witness.run(completed)?;
    witness.send([started])?;

    server.hold_standby()?;
    shop.let_pass(completed);
    shop.await_start(started)?;
    witness.send([admitted])?;
    server.promote(|| ())?;

    witness.send([later])?;
    shop.ensure_listing(&[(started, Running), (admitted, Waiting), (later, Waiting)])?;
    witness.await_problem(LOST_COMMITS)?;
    let newcomer = shop.start(database, Setup::USUAL)?;
    newcomer.send([completed, started, admitted])?;
    newcomer.send(["new"])?;
    shop.let_pass(started);
    shop.ensure_ran_once(&[completed, started, admitted, later, "new"])?;
    let lane = Vec::from_iter(shop.starts().into_iter().filter(|key| key.starts_with("b:")));
    expect!(lane, [admitted, later]);
    Ok(())
}

/// The dump knows the first replica and not the second, so the third could be taken for the second.
pub(super) fn replicas_work_on_after_a_restore_from_a_dump(server: &mut Server) -> Result<()> {
    let database = &server.new_database(Route::Direct)?;
    let shop = Shop::new(database)?;
    let dumped = shop.start(database, Setup::USUAL)?;
    let mut keys = vec![String::from("before the dump")];
    dumped.send(&keys)?;
    shop.ensure_ran_once(&keys)?;
    let dump = server.dump(database)?;

    let undumped = shop.start(database, Setup::USUAL)?;
    for number in 0..20 {
        keys.push(format!("after the dump {number}"));
        undumped.send(keys.last())?;
    }
    shop.ensure_ran_once(&keys)?;
    server.restore(dump)?;

    undumped.send(["to the second"])?;
    let newcomer = shop.start(database, Setup::USUAL)?;
    newcomer.send(["to the third"])?;
    dumped.send(["to the first", "before the dump"])?;
    keys.extend(["to the first", "to the second", "to the third"].map(String::from));
    shop.ensure_ran_once(&keys)?;
    undumped.await_problem(LOST_COMMITS)
}
