//! Files from every released format must open for good. Never rewrite a fixture: add one.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use winddown_core::store::admin::{self, Admin, Filter, Resolution};
use winddown_core::{Job, Key, SendError, Sent, Status};
use winddown_journal::admin::State;
use winddown_journal::{Inspector, Journal, PreviousRun};

use crate::support::{Adapter, DEFAULTS, DURABLE, Disk, Owner, Run, block_on};

#[derive(Serialize, Deserialize)]
struct Charge {
    id: serde_json::Value,
    cents: u64,
}

fn key(charge: &Charge) -> Key {
    charge.id.as_u64().map_or_else(|| charge.id.as_str().unwrap().into(), Key::from)
}

fn version_1() -> Disk {
    let disk = Disk::new();
    fs::write(&disk, include_bytes!("../fixtures/version-1.db")).unwrap();
    disk
}

const KILLED: &[u8] = include_bytes!("../fixtures/version-1-killed.db");
const KILLED_LOG: &[u8] = include_bytes!("../fixtures/version-1-killed.db-wal");

fn with_log(file: &[u8], log: &[u8]) -> Disk {
    let disk = Disk::new();
    fs::write(&disk, file).unwrap();
    fs::write(disk.beside("-wal"), log).unwrap();
    disk
}

fn version_2() -> Disk {
    with_log(include_bytes!("../fixtures/version-2.db"), &[])
}

fn version_3() -> Disk {
    with_log(include_bytes!("../fixtures/version-3.db"), &[])
}

fn version(disk: &Disk) -> String {
    disk.query("SELECT user_version || '' FROM pragma_user_version").remove(0)
}

#[track_caller]
fn assert_killed_version_1_is_whole(disk: &Disk) {
    let journal = Journal::options().retention(Duration::MAX).open(disk).unwrap();
    assert_eq!(version(disk), "3");
    let run = Run::start(Adapter::Threads, journal, DURABLE);
    assert_eq!(["done-1", "done-2", "hold"].map(|key| run.send(key)), [Sent::Duplicate; 3]);
    assert_eq!(run.finish().ran, ["a", "b"]);
    assert_eq!(
        disk.query("SELECT concat_ws(' ', key, state, checkpoint, crashes) FROM items"),
        ["fail-1 failed 0", "hold in_doubt page 3 1"]
    );
}

#[test]
fn version_1_that_was_killed_migrates_whole() {
    assert_killed_version_1_is_whole(&with_log(KILLED, KILLED_LOG));
}

/// A migration adds to the log, and then copies the log's pages into the file in order.
#[test]
fn a_kill_at_any_point_of_the_migration_loses_nothing() {
    const PAGE: usize = 4096;
    const FRAME: usize = 24 + PAGE;
    let migrated = with_log(KILLED, KILLED_LOG);
    let journal = migrated.open();
    let [file, log] = ["", "-wal"].map(|suffix| fs::read(migrated.beside(suffix)).unwrap());
    drop(journal);
    assert!(log.starts_with(KILLED_LOG) && log.len() > KILLED_LOG.len() && file != KILLED);

    for end in (KILLED_LOG.len()..=log.len()).step_by(FRAME / 2) {
        assert_killed_version_1_is_whole(&with_log(KILLED, &log[..end]));
    }
    for end in (0..=file.len()).step_by(PAGE) {
        let copied = [&file[..end], KILLED.get(end..).unwrap_or_default()].concat();
        assert_killed_version_1_is_whole(&with_log(&copied, &log));
    }
}

#[test]
fn an_inspector_migrates_a_file_unless_an_earlier_release_has_it_open() {
    let disk = with_log(KILLED, KILLED_LOG);
    // All that a running pool holds, in every release.
    let (lock, connection) = (fs::File::create(disk.beside("-lock")).unwrap(), disk.sql());
    lock.lock().unwrap();
    let error = Inspector::open(&disk).unwrap().status().unwrap_err().to_string();
    assert!(error.contains("an earlier release has it open"), "{error}");
    assert_eq!(version(&disk), "1");

    drop((lock, connection));
    assert_eq!(disk.listed(&Filter::default()), ["fail-1", "hold", "a", "b"]);
    assert_eq!(version(&disk), "3");
    assert_killed_version_1_is_whole(&disk);
}

#[test]
fn a_backup_from_before_an_upgrade_keeps_its_format() {
    for (disk, format) in [(version_1(), "1"), (version_2(), "2")] {
        let copy = Disk::new();
        Inspector::open(&disk).unwrap().backup(&copy).unwrap();
        assert_eq!([version(&disk), version(&copy)], [format; 2]);
        assert_eq!(copy.open().previous_run(), Some(PreviousRun::Copied));
    }
}

#[track_caller]
fn assert_version_2_is_whole(disk: &Disk) {
    let describe = |item: &admin::Item| {
        let admin::Item { pool, key, state, lane, retries, crashes, .. } = item;
        let wait = item.due_at.map(|due| due.duration_since(item.changed_at).unwrap());
        format!("{pool} {key} {state:?} {lane:?} {retries} {crashes} {wait:?}")
    };
    assert_eq!(
        disk.stored(&Filter::default()).iter().map(describe).collect::<Vec<_>>()[..3],
        [
            "charges crashed InDoubt Some(7) 0 1 None",
            r#"charges backing-off Waiting Some("alice") 2 0 Some(60s)"#,
            r#"charges behind Waiting Some("alice") 0 0 None"#,
        ]
    );
    let [record] = &disk.records()[..] else { panic!("one item was resolved") };
    assert_eq!((&record.key, record.note.clone()), (&"discarded".into(), Some("refunded".into())));
}

#[test]
fn version_2_opens_whole() {
    let disk = version_2();
    assert_eq!(disk.open().previous_run(), Some(PreviousRun::Killed));
    assert_version_2_is_whole(&disk);
}

#[test]
fn version_2_that_was_rolled_back_to_version_1_migrates_again() {
    let disk = version_2();
    let writes = r#"
        PRAGMA user_version = 1;
        INSERT INTO runs (process_id, opened_at) VALUES (1, 1);
        INSERT INTO items (id, state, checkpoint, cause, changed_at, key, item)
        VALUES (5, 'waiting', NULL, NULL, 1, 'new', '"new"');
        INSERT OR REPLACE INTO completed SELECT key, 1 FROM items WHERE id = 0"#;
    disk.sql().execute_batch(writes).unwrap();

    drop(disk.open());
    assert_eq!((version(&disk).as_str(), disk.items()[3].as_str()), ("3", "new waiting"));
    assert_version_2_is_whole(&disk);
}

#[test]
fn a_key_that_completed_before_items_were_compared_is_refused_and_never_dropped() {
    let disk = with_log(KILLED, KILLED_LOG);
    let run = Run::start(Adapter::Threads, disk.open(), DEFAULTS);
    assert_eq!(block_on(run.pool.send("done-1".into())), Err(SendError::Conflict("done-1".into())));
    assert_eq!(run.send("hold"), Sent::Duplicate, "its payload is still there to compare");
    run.finish();
}

#[test]
fn version_3_knows_its_items_by_their_fingerprints() {
    let (disk, owner) = (version_3(), Owner::new(Adapter::Threads));
    let pool = owner.pool(disk.open()).key(key).spawn(async |_| {}).unwrap();
    let send = |cents| block_on(pool.send(Charge { id: "ch_completed".into(), cents }));
    assert!(matches!([send(1250), send(1)], [Ok(Sent::Duplicate), Err(SendError::Conflict(_))]));
    assert_eq!(disk.unresolved(), [("ch_in_doubt".into(), State::InDoubt)]);
    assert_eq!(owner.finish().status, Status::Clean);
}

#[test]
fn version_1_resumes_and_knows_its_keys() {
    let (disk, owner) = (version_1(), Owner::new(Adapter::Threads));
    let journal = Journal::options().retention(Duration::MAX).open(&disk).unwrap();
    assert_eq!(journal.previous_run(), Some(PreviousRun::Killed));
    let resumed = Arc::new(Mutex::new(Vec::new()));
    let log = resumed.clone();
    let handler = async move |job: Job<Charge>| {
        log.lock().unwrap().push((key(&job), job.cents, job.checkpoint().map(Vec::from)));
    };
    let pool = owner.pool(journal).key(key).durable(true).spawn(handler).unwrap();
    for id in ["ch_completed".into(), 7.into(), "ch_running".into(), u64::MAX.into()] {
        assert_eq!(block_on(pool.send(Charge { id, cents: 0 })).unwrap(), Sent::Duplicate);
    }
    assert_eq!(owner.finish().status, Status::Clean);
    assert_eq!(
        *resumed.lock().unwrap(),
        [
            ("ch_suspended".into(), 1250, Some(b"page 3".to_vec())),
            ("ch_waiting".into(), 1250, None),
            (u64::MAX.into(), 1250, None),
        ]
    );
}

#[test]
fn version_1_lists_its_unresolved_items() {
    let disk = version_1();
    let expected = [
        ("ch_unreadable", State::Unreadable),
        ("ch_failed", State::Failed),
        ("ch_in_doubt", State::InDoubt),
        ("ch_running", State::InDoubt),
    ];
    assert_eq!(disk.unresolved(), expected.map(|(key, state)| (key.into(), state)));
    let failed = disk.stored(&Filter::default().for_resolution(Resolution::Done)).remove(1);
    assert_eq!(failed.json.unwrap(), r#"{"id":"ch_failed","cents":1250}"#);
    assert_eq!(failed.cause.unwrap(), "card declined");
}

#[test]
fn a_change_to_the_schema_needs_a_new_version() {
    let describe = |disk: &Disk| {
        let mut lines = disk.query(
            "SELECT sql FROM sqlite_schema WHERE name NOT IN ('items_by_key', 'items_to_label')",
        );
        lines.extend(disk.query(
            "SELECT application_id || ' ' || user_version
             FROM pragma_application_id, pragma_user_version",
        ));
        lines.sort();
        lines.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    for disk in [Disk::new(), version_1(), version_2()] {
        drop(disk.open());
        assert_eq!(describe(&disk), describe(&version_3()));
    }
}
