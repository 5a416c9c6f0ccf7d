//! What the database will never take is reported, early and in plain words.

use anyhow::{Context, Result, ensure};
use winddown_core::store::{Answer, Failure};
use winddown_postgres::{Inspector, Postgres, SCHEMA};
use winddown_tokio::{Job, Policy, Pool, Shutdown};

use crate::postgres::migration::SCHEMA_1;
use crate::postgres::replica::{COMPLETED, LEASE, LEAVE, POOL, Replica};
use crate::postgres::server::{Database, PASSWORD};
use crate::postgres::setup::grants;

fn build(url: &str, name: &str) -> Result<(Shutdown, Pool<u64>)> {
    let (store, shutdown) = (Postgres::connect(url)?, Shutdown::builder(LEASE).build()?);
    let pool = shutdown.pool(name.to_owned(), Policy::persist(store));
    let pool = pool.spawn(|_: Job<u64>| async {})?;
    Ok((shutdown, pool))
}

pub(super) fn what_could_never_be_stored_is_an_error_when_the_pool_is_built(
    database: &Database,
) -> Result<()> {
    let (runtime, mut owner) = (tokio::runtime::Runtime::new()?, database.client()?);
    let _inside = runtime.enter();
    owner.batch_execute(&format!("{SCHEMA} {}", grants()))?;
    let refused = |url: &str, name: &str, cause: &str| {
        let error = build(url, name).err().with_context(|| format!("no {cause}"))?.to_string();
        ensure!(error.contains(cause), "{error}");
        Ok(())
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let long = String::from_iter((0..9000).map(|_| rng.alphanumeric()));
    refused(&database.url(), "nul\0", "invalid byte sequence")?;
    refused(&database.url(), &long, "index row")?;
    let read_only = format!("{}?options=-cdefault_transaction_read_only%3Don", database.url());
    refused(&read_only, POOL, "read-only")?;

    owner.batch_execute(
        "REVOKE INSERT ON winddown.completed FROM app;
         REVOKE EXECUTE ON PROCEDURE winddown.change FROM app, PUBLIC",
    )?;
    let missing = "EXECUTE on winddown.change, INSERT on winddown.completed";
    refused(&database.url_as("app", PASSWORD), POOL, missing)
}

pub(super) fn the_manuals_grants_are_enough_and_outlast_an_upgrade(
    database: &Database,
) -> Result<()> {
    let mut owner = database.client()?;
    owner.batch_execute("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON ROUTINES FROM PUBLIC")?;
    owner.batch_execute(&format!("{SCHEMA_1}{}", grants()))?;
    owner.batch_execute(SCHEMA)?;
    let mut replica = Replica::join_with(database.options(), &database.url_as("app", PASSWORD))?;
    (0..9u64).try_for_each(|key| replica.run([key], &COMPLETED).map(drop))?;
    replica.close()
}

pub(super) fn a_refusal_names_the_database_and_gains_no_escapes(database: &Database) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let _inside = runtime.enter();
    let (_shutdown, pool) = build(&database.url(), POOL)?;
    let mut client = database.client()?;
    client.batch_execute("ALTER TABLE winddown.items ADD CONSTRAINT never CHECK (false)")?;
    let refusal = runtime.block_on(pool.send(7)).err().context("it was stored")?;
    let shown = format!("{refusal} {refusal:?}");
    ensure!(shown.contains(&database.name) && shown.contains("never"), "{shown}");
    ensure!(!shown.to_lowercase().contains("journal") && !shown.contains(r"\\"), "{shown}");

    let error = Postgres::connect(&format!("{}_not", database.url())).err().context("connected")?;
    let quoted = format!("database \"{}_not\" does not exist", database.name);
    ensure!(error.to_string().contains(&quoted), "{error}");
    Ok(())
}

/// The server is made to say that it has version 13.
pub(super) fn an_old_server_is_told_which_version_is_needed(database: &Database) -> Result<()> {
    database.client()?.batch_execute(&format!(
        "CREATE FUNCTION public.current_setting(name text) RETURNS text RETURN CASE name
             WHEN 'server_version_num' THEN '130016' WHEN 'server_version' THEN '13.16'
             ELSE pg_catalog.current_setting(name) END;
         ALTER DATABASE {} SET search_path = public, pg_catalog",
        database.name
    ))?;
    let url = database.url();
    for error in [
        format!("{:?}", Postgres::connect(&url).err()),
        format!("{:?}", Inspector::connect(&url).err()),
        format!("{:?}", database.client()?.batch_execute(SCHEMA).err()),
    ] {
        ensure!(
            error.contains("needs PostgreSQL 14 or later, and this server has 13.16"),
            "{error}"
        );
    }
    Ok(())
}

/// Has each new item's insertion run `action` first.
fn before_insert(database: &Database, action: &str) -> Result<()> {
    Ok(database.client()?.batch_execute(&format!(
        "CREATE OR REPLACE FUNCTION act() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN {action}; RETURN NEW; END $$;
         CREATE OR REPLACE TRIGGER act BEFORE INSERT ON winddown.items
         FOR EACH ROW EXECUTE FUNCTION act()"
    ))?)
}

pub(super) fn a_request_that_has_committed_is_never_refused(database: &Database) -> Result<()> {
    let mut client = database.client()?;
    client.batch_execute(SCHEMA)?;
    client.batch_execute(&grants())?;
    let mut replica = Replica::join_with(database.options(), &database.url_as("app", PASSWORD))?;
    let item = replica.item("a");
    client.batch_execute("REVOKE ALL ON winddown.confirmations FROM app")?;
    replica.sequence += 1;
    let failure = replica.send(&[(&item, LEAVE)], 0).err();
    ensure!(matches!(failure, Some(Failure::Unknown(_))), "{failure:?}");

    client.batch_execute(&grants())?;
    let answers = replica.send(&[(&item, LEAVE)], 0).ok().map(|response| response.answers);
    expect!(answers, Some(vec![Answer::Left]));
    expect!(replica.take(9)?.len(), 1);
    Ok(())
}

pub(super) fn a_refusal_after_a_lost_reply_is_still_a_refusal(database: &Database) -> Result<()> {
    let mut replica = Replica::join(database)?;
    let item = replica.item("a");
    before_insert(database, "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60)")?;
    replica.sequence += 1;
    let failure = replica.send(&[(&item, LEAVE)], 0).err();
    ensure!(matches!(failure, Some(Failure::Unknown(_))), "{failure:?}");
    before_insert(database, "RAISE check_violation")?;
    let failure = replica.send(&[(&item, LEAVE)], 0).err();
    ensure!(matches!(failure, Some(Failure::Rejected(_))), "{failure:?}");

    // The first try must not be applied if it arrives now.
    before_insert(database, "NULL")?;
    let failure = replica.send(&[(&item, LEAVE)], 0).err();
    ensure!(matches!(failure, Some(Failure::Rejected(_))), "{failure:?}");
    expect!(replica.take(9)?.len(), 0);
    Ok(())
}

pub(super) fn an_item_that_can_never_be_written_in_time_is_refused_alone(
    database: &Database,
) -> Result<()> {
    let mut replica = Replica::join(database)?;
    before_insert(database, "IF length(NEW.payload) > 9999 THEN RAISE query_canceled; END IF")?;
    let mut items = replica.run(["before", "large", "after"], &[])?;
    items[1].payload = "7".repeat(100_000);
    let mut answers = Vec::new();
    while answers.len() < items.len() {
        answers.extend(replica.write(&items[answers.len()..], LEAVE)?);
    }
    let is_refused_alone = matches!(answers[..], [Answer::Left, Answer::Refused(_), Answer::Left]);
    ensure!(is_refused_alone, "{answers:?}");
    Ok(())
}
