//! What only the journal's own connection can show: the work that a request costs, and its sync.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_lite::future::block_on;
use tempfile::TempDir;
use winddown_core::Key;
use winddown_core::store::{Settlement, Write};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const KEEP: Update = Update::Admit { keep: true };
const LEAVE: Update = Update::Admit { keep: false };
const RELEASE: Update = Update::Release { due_in: Duration::ZERO, checkpoint: None };
const HEALTHY: u64 = 1 << 40;

/// An item's number, which is its key too, its lane and what happened to it.
type Step = (u64, u64, Update);

struct Pool {
    journal: Journal,
    sequence: u64,
}

impl Pool {
    fn open(folder: &TempDir) -> Self {
        let mut journal = Journal::open(folder.path().join("journal.db")).unwrap();
        let mut pool = Attachment::new("charges");
        (pool.durable, pool.has_lanes, pool.holds_lanes_in_doubt) = (true, true, true);
        journal.attach(pool).unwrap();
        Self { journal, sequence: 0 }
    }

    fn again(&mut self, steps: &[Step], wanted: usize) -> Result<Response<String>, Failure> {
        let keys: Vec<_> = steps.iter().map(|it| [it.0, it.1].map(Key::from)).collect();
        let payload = String::from("null");
        let writes = steps.iter().zip(&keys).map(|((number, _, update), [key, lane])| {
            let mut write = Write::new(ItemId { origin: 0, number: *number }, update, key);
            (write.lane, write.payload) = (Some(lane), Some(&payload));
            write
        });
        block_on(self.journal.exchange(&Request::new(self.sequence, writes.collect(), wanted)))
    }

    fn ask(&mut self, steps: &[Step], wanted: usize) -> Vec<u64> {
        self.sequence += 1;
        let response = self.again(steps, wanted).unwrap();
        assert!(response.answers.iter().all(|it| matches!(it, Answer::Stored | Answer::Left)));
        response.offered.iter().map(|offered| offered.id.number).collect()
    }

    fn connection(&mut self) -> &mut rusqlite::Connection {
        &mut self.journal.file.database.connection
    }

    /// The steps that SQLite's virtual machine takes to run two items of one lane, and to poll.
    fn cost_of_a_healthy_lane(&mut self, first: u64) -> u64 {
        self.ask(&[], 0);
        let (steps, second) = (Arc::new(AtomicU64::new(0)), first + 1);
        let counter = steps.clone();
        let count = move || counter.fetch_add(1, Ordering::Relaxed) == u64::MAX;
        self.connection().progress_handler(1, Some(count)).unwrap();
        self.ask(&[(first, first, KEEP), (second, first, KEEP)], 0);
        self.ask(&[(first, first, Update::Start)], 0);
        let [next] = self.ask(&[(first, first, Update::Complete)], 1)[..] else { panic!() };
        if next == second {
            self.ask(&[(second, first, Update::Start), (second, first, Update::Complete)], 0);
        }
        self.ask(&[], 1);
        steps.load(Ordering::Relaxed)
    }
}

/// Leaves `count` items in the journal, and checks that a lane beside them costs the same
/// whatever that is, in the same run and after a kill.
#[track_caller]
fn assert_costs_nothing(held: usize, fill: impl Fn(&mut Pool, u64)) {
    let costs = [1_500, 6_000].map(|count| {
        let folder = tempfile::tempdir().unwrap();
        let mut pool = Pool::open(&folder);
        fill(&mut pool, count);
        let is_held = |id| pool.journal.held.contains(id);
        assert!((0..count.cast_signed()).filter(|&id| is_held(id)).count() <= held);
        let before = pool.cost_of_a_healthy_lane(HEALTHY);
        drop(pool);
        [before, Pool::open(&folder).cost_of_a_healthy_lane(HEALTHY + 2)]
    });
    assert!(costs[0][0] > 0);
    assert_eq!(costs[0], costs[1]);
}

fn retry(due_in: Duration) -> Update {
    Update::Retry { due_in, cause: "busy".into() }
}

fn each_in_its_own_lane(count: u64, updates: &[Update]) -> Vec<Step> {
    (0..count).flat_map(|n| updates.iter().map(move |update| (n, n, update.clone()))).collect()
}

#[test]
fn the_items_behind_a_stuck_lane_cost_nothing() {
    for end in [Update::Doubt("timed out".into()), retry(HOUR), Update::Start, RELEASE] {
        assert_costs_nothing(1, |pool, count| {
            pool.ask(&(0..count).map(|n| (n, 0, KEEP)).collect::<Vec<_>>(), 0);
            pool.ask(&[(0, 0, Update::Start), (0, 0, end.clone())], 0);
        });
    }
}

#[test]
fn items_that_are_not_due_or_have_ended_or_were_released_cost_nothing() {
    let cause = Text::from("declined");
    let ends =
        [Update::Fail(cause.clone()), Update::Doubt(cause.clone()), Update::Unreadable(cause)];
    for end in ends.into_iter().chain([retry(HOUR), RELEASE]) {
        assert_costs_nothing(0, |pool, count| {
            pool.ask(&each_in_its_own_lane(count, &[KEEP, end.clone()]), 0);
        });
    }
}

#[test]
fn retries_that_came_due_together_are_offered_without_a_sort() {
    assert_costs_nothing(0, |pool, count| {
        pool.ask(&each_in_its_own_lane(count, &[KEEP, retry(HOUR)]), 0);
        pool.connection().execute("UPDATE items SET due_at = 1000000 - id", []).unwrap();
    });
}

#[test]
fn items_that_the_pool_holds_cost_nothing() {
    assert_costs_nothing(usize::MAX, |pool, count| {
        pool.ask(&each_in_its_own_lane(count, &[LEAVE]), 0);
        assert_eq!(pool.ask(&[], usize::MAX).len() as u64, count);
    });
}

#[test]
fn an_offer_needs_no_write() {
    let folder = tempfile::tempdir().unwrap();
    let mut pool = Pool::open(&folder);
    pool.ask(&each_in_its_own_lane(1_000, &[KEEP, retry(HOUR)]), 0);
    pool.connection().execute("UPDATE items SET due_at = 1000000 - id", []).unwrap();
    drop(pool);
    let mut pool = Pool::open(&folder);
    pool.connection().pragma_update(None, "query_only", true).unwrap();
    for first in [0, 500] {
        assert!(pool.ask(&[], 500).into_iter().eq(first..first + 500));
    }
}

#[test]
fn only_the_completion_of_a_running_item_that_a_start_will_follow_skips_its_sync() {
    let folder = tempfile::tempdir().unwrap();
    let mut pool = Pool::open(&folder);
    pool.ask(&[0, 1, 2, 3].map(|n| (n, 0, KEEP)), 0);
    for (n, update, is_synced) in [
        (0, Update::Start, true),
        (0, Update::Complete, false),
        (1, Update::Complete, true),
        (2, Update::Start, true),
        (2, Update::Fail("declined".into()), true),
        (3, Update::Start, true),
        (3, Update::Complete, true),
    ] {
        pool.ask(&[(n, 0, update.clone())], 1);
        let level = pool.connection().pragma_query_value(None, "synchronous", |it| it.get(0));
        assert_eq!(level, Ok(if is_synced { 2 } else { 1 }), "{update:?} of {n}");
    }
}

#[test]
fn what_a_step_or_a_finding_writes_is_synced_even_if_an_offer_follows() {
    let folder = tempfile::tempdir().unwrap();
    let mut pool = Pool::open(&folder);
    pool.ask(&[0, 1, 2].map(|n| (n, n, KEEP)), 0);
    pool.ask(&Vec::from_iter((3..12).map(|n| (n, n, LEAVE))), 0);
    let defer = Update::Defer { checkpoint: vec![], cause: "timed out".into(), due_in: None };
    let settle = |settlement| Update::Settle { settlement, note: "found".into() };
    let resume = Settlement::Resume { checkpoint: vec![], due_in: HOUR, has_happened: true };
    for (n, update) in [
        (0, Update::Save(vec![])),
        (0, Update::Rest(vec![])),
        (0, Update::Start),
        (0, defer.clone()),
        (0, settle(Settlement::Done)),
        (1, Update::Start),
        (1, defer),
        (1, settle(resume)),
        (2, Update::Withdraw),
    ] {
        assert_eq!(pool.ask(&[(n, n, update.clone())], 1).len(), 1);
        let level = pool.connection().pragma_query_value(None, "synchronous", |it| it.get(0));
        assert_eq!(level, Ok(2), "{update:?}");
    }
}

#[test]
fn a_crash_is_told_with_no_write_and_then_told_to_the_next_run_too() {
    let folder = tempfile::tempdir().unwrap();
    Pool::open(&folder).ask(&each_in_its_own_lane(1, &[KEEP, Update::Start]), 0);
    for (is_read_only, expected) in [(true, [1, 0]), (false, [1, 0]), (false, [0, 0])] {
        let mut pool = Pool::open(&folder);
        pool.connection().pragma_update(None, "query_only", is_read_only).unwrap();
        let told = [1, 2].map(|sequence| {
            pool.sequence = sequence;
            pool.again(&[], 0).unwrap().in_doubt.len()
        });
        assert_eq!(told, expected);
    }
}

#[cfg(unix)]
#[test]
fn an_error_after_the_commit_is_unknown_and_the_repeat_is_answered() {
    let outer = tempfile::tempdir().unwrap();
    let (folder, link) = (tempfile::tempdir_in(&outer).unwrap(), outer.path().join("link"));
    std::os::unix::fs::symlink(&folder, &link).unwrap();
    let mut journal = Journal::open(link.join("journal.db")).unwrap();
    journal.attach(Attachment::new("charges")).unwrap();
    let mut pool = Pool { journal, sequence: 0 };
    pool.ask(&[(0, 0, LEAVE)], 0);

    // The journal's path stops leading to it in the middle of the next commit.
    let unlinked = link.clone();
    pool.connection().commit_hook(Some(move || std::fs::remove_file(&unlinked).is_err())).unwrap();
    pool.sequence += 1;
    for _ in 0..2 {
        assert!(matches!(pool.again(&[(1, 0, KEEP)], 1), Err(Failure::Unknown(_))));
    }
    pool.connection().commit_hook(None::<fn() -> bool>).unwrap();
    std::os::unix::fs::symlink(&folder, &link).unwrap();
    let response = pool.again(&[(1, 0, KEEP)], 1).unwrap();
    assert_eq!((response.answers, response.offered.len()), (vec![Answer::Stored], 1));

    std::fs::remove_file(&link).unwrap();
    pool.sequence += 1;
    assert!(matches!(pool.again(&[(2, 0, KEEP)], 1), Err(Failure::Rejected(_))));
}

#[test]
fn a_lane_whose_head_was_deleted_by_hand_moves_at_the_next_start() {
    let folder = tempfile::tempdir().unwrap();
    let mut pool = Pool::open(&folder);
    pool.ask(&[0, 1, 2].map(|n| (n, 0, LEAVE)), 0);
    pool.connection().execute("DELETE FROM items WHERE id = 0", []).unwrap();
    drop(pool);
    assert_eq!(Pool::open(&folder).ask(&[], 3), [1]);
}

#[test]
fn completing_items_writes_no_more_for_the_keys_that_are_already_stored() {
    let log_bytes = |stored: u32| {
        let folder = TempDir::new().unwrap();
        let others = "
            WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT ?1)
            INSERT INTO completed (key, completed_at) SELECT i * 1000 + 1, unixepoch() * 1000 FROM n";
        let mut pool = Pool::open(&folder);
        pool.connection().execute(others, [stored]).unwrap();
        let scattered = (1..=64).map(|it| it * 300_000);
        let [admit, complete] = [KEEP, Update::Complete]
            .map(|update| Vec::from_iter(scattered.clone().map(|it| (it, it, update.clone()))));
        pool.ask(&admit, 0);
        pool.connection().query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).unwrap();
        pool.ask(&complete, 0);
        folder.path().join("journal.db-wal").metadata().unwrap().len()
    };
    let (few, many) = (log_bytes(1), log_bytes(20_000));
    assert!(many < 2 * few, "{many} bytes against {few}");
}
