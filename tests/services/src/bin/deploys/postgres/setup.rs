//! Connecting: the schema, roles and passwords.

use std::sync::Barrier;
use std::thread;

use anyhow::{Context, Result, ensure};
use winddown_core::store::{Answer, Failure, Update};
use winddown_postgres::{ErrorKind, Inspector, Postgres, SCHEMA};

use super::replica::{KEEP, Replica, keys, number};
use super::server::{Database, PASSWORD};
use crate::process::join;

pub(super) fn replicas_start_together_on_an_empty_database(database: &Database) -> Result<()> {
    let barrier = Barrier::new(6);
    thread::scope(|scope| {
        let start = || {
            barrier.wait();
            Replica::join(database)?.take(1).map(drop)
        };
        [(); 6].map(|()| scope.spawn(start)).into_iter().try_for_each(join)
    })?;
    expect!(number(&mut database.client()?, "SELECT count(*) FROM winddown.replicas")?, 6);
    Ok(())
}

pub(super) fn connecting_works_inside_a_tokio_runtime(database: &Database) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    runtime.block_on(async { Replica::join(database)?.close() })
}

/// Those that the manual gives the role `app`.
pub(super) fn grants() -> String {
    grants_to("app")
}

/// Those that the manual gives to `role`, as given to `app`.
pub(super) fn grants_to(role: &str) -> String {
    let manual = include_str!("../../../../../../core/postgres/README.md");
    let grants = manual.lines().filter_map(|line| line.strip_suffix(&format!(" TO {role};")));
    grants.map(|grant| format!("{grant} TO app;")).collect()
}

pub(super) fn a_role_that_may_not_create_tables_is_enough(database: &Database) -> Result<()> {
    let url = database.url_as("app", PASSWORD);
    let error = Postgres::connect(&url).err().context("it created the schema")?;
    expect!(error.kind(), ErrorKind::NoSchema);
    ensure!(error.to_string().contains("permission denied"), "{error}");

    let mut owner = database.client()?;
    owner.batch_execute(SCHEMA)?;
    owner.batch_execute(&grants())?;
    let mut replica = Replica::join_with(database.options(), &url)?;
    owner
        .batch_execute("SET ROLE app; SELECT winddown.enqueue('charges', 'a', '1'); RESET ROLE")?;
    let items = replica.take(2)?;
    expect!(keys(&items), ["a"]);
    expect!(replica.write(&items, Update::Complete)?, [Answer::Stored]);

    owner.batch_execute("REVOKE INSERT ON winddown.items FROM app")?;
    let item = replica.item("b");
    replica.sequence += 1;
    let failure = replica.send(&[(&item, KEEP)], 0).err();
    ensure!(matches!(failure, Some(Failure::Rejected(_))), "a lasting refusal gave {failure:?}");
    replica.close()
}

pub(super) fn a_newer_schema_is_refused_by_name(database: &Database) -> Result<()> {
    let url = database.url();
    expect!(Inspector::connect(&url).err().map(|error| error.kind()), Some(ErrorKind::NoSchema));
    database
        .client()?
        .batch_execute(&format!("{SCHEMA} UPDATE winddown.version SET version = 7"))?;
    for error in [Postgres::connect(&url).err(), Inspector::connect(&url).err()] {
        let error = error.context("it was accepted")?;
        expect!(error.kind(), ErrorKind::NewerSchema);
        ensure!(error.to_string().contains("has version 7"), "{error}");
    }
    let refusal = database.client()?.batch_execute(SCHEMA);
    ensure!(format!("{refusal:?}").contains("has version 7"), "{refusal:?}");
    Ok(())
}

pub(super) fn no_error_shows_a_password(database: &Database) -> Result<()> {
    let mut missing = database.clone();
    missing.name = "missing".into();
    for (url, cause) in
        [(database.url_as("app", "wrong-sesame"), "authentication"), (missing.url(), "missing")]
    {
        let error = Postgres::connect(&url).err().context("it connected")?;
        let shown = format!("{error} {error:?}");
        ensure!(shown.contains(cause) && !shown.contains("sesame"), "{shown}");
    }
    let url = database.url();
    let shown = format!("{:?} {:?}", Postgres::connect(&url)?, Inspector::connect(&url)?);
    ensure!(shown.contains(&database.name) && !shown.contains("sesame"), "{shown}");
    Ok(())
}

pub(super) fn a_chain_of_errors_gives_its_cause_once(database: &Database) -> Result<()> {
    let error =
        Postgres::connect(&database.url_as("app", PASSWORD)).err().context("it connected")?;
    let chain = format!("{:#}", anyhow::Error::new(error));
    ensure!(chain.matches("permission denied").count() == 1, "{chain}");
    Ok(())
}
