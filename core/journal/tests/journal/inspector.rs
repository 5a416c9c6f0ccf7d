//! Listing and resolving items.

use std::ops::ControlFlow;

use winddown_core::{Fate, Sent};
use winddown_journal::admin::{Admin, Filter, Resolution, State};
use winddown_journal::{ErrorKind, Inspector};

use crate::support::{Adapter, DURABLE, Disk, Owner, PLAIN, Run, block_on};

on_every_adapter! {
    each_resolution_decides_what_runs_next,
    a_running_pool_takes_up_a_retry,
    an_item_resolved_while_it_waits_for_its_replay_does_not_run,
    an_item_retried_between_opening_the_journal_and_starting_its_pool_runs,
    a_hand_written_loop_leaves_a_key_and_a_payload_if_it_gives_one,
}

fn each_resolution_decides_what_runs_next(adapter: Adapter) {
    let disk = Disk::new();
    let run = Run::start(adapter, disk.open(), DURABLE);
    run.send_all(&["fail-done", "panic-retry", "panic-discard"]);
    run.hold("hold");

    let items = disk.stored(&Filter::default().for_resolution(Resolution::Done));
    let states: Vec<_> = items.iter().map(|item| item.state).collect();
    assert_eq!(
        states,
        [State::Failed, State::InDoubt, State::InDoubt],
        "a live item is not listed"
    );
    assert_eq!(
        (items[0].cause.clone(), items[0].json.as_deref()),
        (Some("declined".into()), Some(r#""fail-done""#))
    );
    let resolutions = [Resolution::Done, Resolution::Retry, Resolution::Discard];
    for (item, resolution) in items.iter().zip(resolutions) {
        disk.resolve(item.key.as_str().unwrap(), resolution);
    }
    assert_eq!(disk.unresolved(), []);
    for key in ["fail-done", "panic-retry", "panic-discard", "hold", "missing"] {
        assert_eq!(disk.try_resolve(key, Resolution::Retry).changed, 0);
    }
    assert_eq!(run.stop().ran.len(), 4);

    let run = Run::start(adapter, disk.open(), DURABLE);
    assert_eq!(
        ["fail-done", "panic-discard"].map(|key| run.send(key)),
        [Sent::Duplicate, Sent::Accepted]
    );
    assert_eq!(run.finish().ran, ["panic-retry", "panic-discard"]);
}

fn a_running_pool_takes_up_a_retry(adapter: Adapter) {
    for mode in [PLAIN, DURABLE] {
        let disk = Disk::new();
        let run = Run::start(adapter, disk.open(), mode);
        run.send("fail");
        disk.await_rows("SELECT state FROM items", &["failed"]);
        disk.resolve("fail", Resolution::Retry);
        assert_eq!([run.next_attempt(), run.next_attempt()].map(|(item, _)| item), ["fail"; 2]);
        assert_eq!(run.finish().ledger.failed, 2);
        assert_eq!(disk.items(), ["fail failed"]);
    }
}

fn an_item_resolved_while_it_waits_for_its_replay_does_not_run(adapter: Adapter) {
    let disk = Disk::with_waiting(adapter, &["hold-first", "done", "retried", "last"]);
    disk.sql().execute("UPDATE items SET state = 'in_doubt'", []).unwrap();
    let run = Run::start(adapter, disk.open(), |pool| pool.idempotent(true));
    run.await_hold();
    disk.resolve("done", Resolution::Done);
    disk.resolve("retried", Resolution::Retry);
    assert_eq!(run.finish().ran, ["hold-first", "retried", "last"]);
    assert!(disk.items().is_empty());
}

fn an_item_retried_between_opening_the_journal_and_starting_its_pool_runs(adapter: Adapter) {
    let disk = Disk::new();
    let run = Run::start(adapter, disk.open(), DURABLE);
    assert_eq!(run.fate_of("panic"), Fate::InDoubt);
    run.finish();

    let journal = disk.open();
    disk.resolve("panic", Resolution::Retry);
    assert_eq!(Run::start(adapter, journal, DURABLE).finish().ran, ["panic"]);
}

fn a_hand_written_loop_leaves_a_key_and_a_payload_if_it_gives_one(adapter: Adapter) {
    let (disk, owner) = (Disk::new(), Owner::new(adapter));
    let (pool, mut workers) = owner
        .pool(disk.open())
        .key(String::clone)
        .durable(false)
        .errors_in_doubt(false)
        .build()
        .unwrap();
    ["kept", "taken", "dropped"]
        .into_iter()
        .for_each(|item| assert!(pool.try_send(item.into()).is_ok()));
    drop(pool);
    let mut worker = workers.remove(0);
    while let Some((item, claim)) = block_on(worker.next()) {
        match item.as_str() {
            "kept" => claim.fail_with(item, "declined"),
            "taken" => claim.fail("declined"),
            _ => drop(claim),
        }
    }
    drop(worker);
    assert_eq!(owner.finish().pools[0].ledger.failed, 2);

    let payloads =
        Vec::from_iter(disk.stored(&Filter::default()).into_iter().map(|item| item.json));
    assert_eq!(payloads, [Some(r#""kept""#.into()), None, None]);
    assert_eq!(disk.try_resolve("taken", Resolution::Retry).unfit, 1);
    assert!(Run::start(adapter, disk.open(), |pool| pool.idempotent(true)).finish().ran.is_empty());
    assert_eq!(disk.items(), ["kept failed", "taken failed", "dropped in_doubt"]);
}

#[test]
fn a_killed_runs_items_are_listed_before_the_next_run() {
    let live = Disk::new();
    let run = Run::start(Adapter::Threads, live.open(), DURABLE);
    run.hold("hold");
    assert_eq!(live.unresolved(), []);
    assert_eq!(live.as_if_killed().unresolved(), [("hold".into(), State::InDoubt)]);
    run.finish();
}

#[test]
fn an_id_from_an_old_listing_never_names_another_item() {
    let disk = Disk::new();
    let fail_and_discard = || {
        let run = Run::start(Adapter::Threads, disk.open(), PLAIN);
        assert_eq!(run.fate_of("fail"), Fate::Failed);
        run.finish();
        let id = disk.stored(&Filter::default())[0].id.number;
        disk.resolve("fail", Resolution::Discard);
        id
    };
    assert_eq!([fail_and_discard(), fail_and_discard(), fail_and_discard()], [0, 1, 2]);
}

#[test]
fn a_backup_that_a_pool_changes_while_it_is_read_gives_an_error_and_can_be_read_again() {
    let (disk, copy) = (Disk::with_waiting(Adapter::Threads, &["a"]), Disk::new());
    Inspector::open(&disk).unwrap().backup(&copy).unwrap();
    // A clock may not tick between two writes.
    let file = std::fs::File::options().write(true).open(&copy).unwrap();
    file.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();

    let mut inspector = Inspector::open(&copy).unwrap();
    let mut run_a_pool = |_| {
        Run::start(Adapter::Threads, copy.open(), PLAIN).finish();
        ControlFlow::Continue(())
    };
    let error = inspector.items(&Filter::default(), &mut run_a_pool).unwrap_err();
    assert!(error.to_string().contains("changed it while it was being read"), "{error}");
    assert_eq!(inspector.count(&Filter::default()).unwrap(), 1);
}

#[test]
fn it_never_creates_a_journal() {
    let disk = Disk::new();
    assert_eq!(Inspector::open(&disk).unwrap_err().kind(), ErrorKind::Storage);
    assert!(!disk.path.exists());
    std::fs::write(&disk, "").unwrap();
    assert_eq!(Inspector::open(&disk).unwrap_err().kind(), ErrorKind::NotAJournal);
}
