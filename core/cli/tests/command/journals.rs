//! What only a journal has, and long listings.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use winddown_std::{Policy, Shutdown};

use crate::support::{Charge, Store, run, winddown};

#[test]
fn a_backup_of_a_live_journal_holds_its_items_and_overwrites_nothing() {
    let store = Store::journal();
    let service = store.serve();
    service.run("a", "fail");
    service.send("slow", "hang");
    assert_eq!(service.next_start(), "slow");

    let copy = Store::journal();
    let back_up = || run(&mut winddown(["backup", &store.location, &copy.location]));
    back_up().succeeded();
    assert_eq!(copy.keys(&["--state", "failed"]), ["a"]);
    assert_eq!(copy.keys(&["--state", "in_doubt"]), ["slow"]);
    assert_eq!(store.keys(&["--state", "running"]), ["slow"]);
    back_up().refused(&copy.location);
    let _ = service.stop();
}

#[test]
fn an_old_journal_is_migrated_by_a_change_and_only_show_gives_a_cause_that_may_quote_its_item() {
    let format = |store: &Store| fs::read(&store.location).unwrap()[63];
    let old = Store::journal();
    fs::write(&old.location, include_bytes!("../../../journal/tests/fixtures/version-1.db"))
        .unwrap();
    assert!(run(&mut winddown(["items", &old.location])).succeeded().contains("in_doubt"));
    run(&mut winddown(["status", &old.location])).succeeded();
    old.run("items", &[]).refused("leave out --pool");
    assert_eq!(format(&old), 1);

    let stored = run(&mut winddown(["show", &old.location, "--key=ch_unreadable", "--json"]));
    let stored: serde_json::Value = serde_json::from_str(&stored.succeeded()).unwrap();
    let cause = &stored["cause"].as_str().unwrap()[..12];
    let quotes = |verb: &str| {
        let quotes = |flag: &str| {
            run(&mut winddown([verb, &old.location, flag])).succeeded().contains(cause)
        };
        [quotes("--state=unreadable"), quotes("--json")]
    };
    assert_eq!([quotes("show"), quotes("items")], [[true; 2], [false; 2]]);
    run(&mut winddown(["resolve", &old.location, "--key=ch_unreadable", "discard"])).succeeded();
    assert_eq!(format(&old), 3);
    assert_eq!(quotes("resolutions"), [false; 2]);
}

const ITEMS: usize = 20_000;
const ITEM_BYTES: usize = 4096;

fn backlog() -> Store {
    let store = Store::journal();
    let shutdown =
        Shutdown::builder(Duration::from_secs(6000)).settle_reserve(Duration::from_secs(600));
    let shutdown = shutdown.build().unwrap();
    let pool = shutdown.pool(&store.pool, Policy::persist(store.sink())).capacity(ITEMS);
    let pool = pool.durable(false);
    let (pool, idle_workers) = pool.build().unwrap();
    for key in 0..ITEMS {
        pool.send(Charge { key: key.to_string(), act: "x".repeat(ITEM_BYTES) }).unwrap();
    }
    shutdown.trigger("the backlog is in place");
    drop(idle_workers);
    assert_eq!(shutdown.wait().pools[0].ledger.persisted, ITEMS as u64);
    store
}

#[test]
fn a_long_listing_streams_and_ends_quietly_when_its_reader_leaves() {
    let store = backlog();
    assert_eq!(store.run("items", &[]).succeeded().lines().count(), 1 + ITEMS);

    for (verb, format) in [("items", &[][..]), ("items", &["--json"]), ("show", &["--json"])] {
        let mut command = store.command(verb, format);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.nth(ITEMS / 2).unwrap().unwrap();
        #[cfg(target_os = "linux")]
        {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
            let bytes = heap.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024;
            assert!(bytes < ITEMS * ITEM_BYTES / 4, "{verb} holds {bytes} bytes");
        }
        drop(lines);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
