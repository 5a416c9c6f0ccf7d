use std::time::Duration;

use super::*;
use crate::format;
use crate::retention::Retention;

struct Rig(Connection, Completed, Retention);

impl Rig {
    fn new() -> Self {
        let mut connection = Connection::open_in_memory().unwrap();
        format::migrate(&connection).unwrap();
        connection.execute("UPDATE completed_seed SET low = 1, high = 2", []).unwrap();
        let completed = Completed::open(&mut connection).unwrap();
        Self(connection, completed, Retention::new(Some(Duration::from_secs(1)), 0))
    }

    fn reopen(&mut self) {
        self.1 = Completed::open(&mut self.0).unwrap();
    }

    /// Keys that all belong to the first slice.
    fn neighbours(&self, count: usize) -> Vec<Key> {
        let is_first = |&key: &i64| slice_of(self.1.hash(ValueRef::Integer(key))) == 0;
        (0..).filter(is_first).take(count).map(|key| key.cast_unsigned().into()).collect()
    }

    fn add(&mut self, keys: &[Key], at: i64) {
        let add = "INSERT INTO completed (key, completed_at) VALUES (?1, ?2)";
        keys.iter()
            .for_each(|key| _ = self.0.execute(add, params![columns::key(key), at]).unwrap());
        self.1.fall_behind();
        self.1.catch_up(&mut Statements::new(&self.0)).unwrap();
    }

    fn complete(&mut self, keys: &[Key], at: i64) {
        self.add(keys, at);
        self.1.commit();
        self.1.write_slices(&mut self.0, 1, self.2.pruned_to).unwrap();
    }

    fn completed_at(&mut self, key: &Key) -> Option<i64> {
        self.1.find(&mut Statements::new(&self.0), key).unwrap().map(|it| it.at)
    }

    fn knows(&mut self, keys: &[Key]) -> usize {
        keys.iter().filter(|key| self.completed_at(key).is_some()).count()
    }

    /// How many keys are in the index, and how many in memory.
    fn sizes(&self) -> (usize, usize) {
        let count = "SELECT count(*) FROM completed_hashes";
        let indexed: u32 = self.0.query_row(count, [], |row| row.get(0)).unwrap();
        (indexed as usize, self.1.slices.iter().map(|slice| slice.recent.len()).sum())
    }
}

#[test]
fn a_key_is_found_before_and_after_its_slice_is_written_and_by_the_next_run() {
    let mut rig = Rig::new();
    let keys = rig.neighbours(FULL + 10);
    for (done, sizes) in
        [(0..FULL - 1, (0, FULL - 1)), (FULL - 1..FULL, (FULL, 0)), (FULL..FULL + 5, (FULL, 5))]
    {
        rig.complete(&keys[done.clone()], 1);
        for _ in 0..2 {
            assert_eq!(rig.sizes(), sizes);
            assert_eq!([rig.knows(&keys[..done.end]), rig.knows(&keys[done.end..])], [done.end, 0]);
            rig.reopen();
        }
    }
}

#[test]
fn the_latest_completion_of_a_key_is_the_one_that_counts() {
    let mut rig = Rig::new();
    let keys = rig.neighbours(FULL);
    for (count, at) in [(1, 1), (1, 2), (FULL, 3), (1, 4), (FULL, 5)] {
        rig.complete(&keys[..count], at);
        assert_eq!(rig.completed_at(&keys[0]), Some(at));
    }
}

#[test]
fn a_key_that_takes_the_id_of_one_that_was_rolled_back_is_found() {
    let (mut rig, keys) = (Rig::new(), ["undone", "done"].map(Key::from));
    rig.0.execute_batch("BEGIN").unwrap();
    rig.add(&keys[..1], 1);
    rig.0.execute_batch("ROLLBACK").unwrap();
    rig.1.roll_back();
    rig.complete(&keys[1..], 2);
    assert_eq!(keys.map(|key| rig.completed_at(&key)), [None, Some(2)]);
    assert_eq!(rig.sizes(), (0, 1));
}

#[test]
fn emptying_the_table_by_hand_forgets_only_the_keys_that_were_in_it() {
    let mut rig = Rig::new();
    let keys = rig.neighbours(FULL + 1);
    rig.complete(&keys[..FULL], 1);
    rig.0.execute_batch("DELETE FROM completed").unwrap();
    rig.complete(&keys[FULL..], 2);
    rig.reopen();
    assert_eq!([rig.knows(&keys[..FULL]), rig.knows(&keys[FULL..])], [0, 1]);
}

#[test]
fn old_keys_leave_the_table_and_the_index_even_behind_one_from_when_the_clock_was_ahead() {
    const NOW: i64 = 10_000;
    const AHEAD: i64 = 1 << 40;
    let mut rig = Rig::new();
    let keys = rig.neighbours(2 * FULL);
    rig.complete(&keys[..1], AHEAD);
    rig.complete(&keys[1..FULL - 1], 1);
    rig.complete(&keys[FULL - 1..FULL], NOW);
    rig.2.prune(&mut Statements::new(&rig.0), FULL as u64, NOW).unwrap();
    rig.complete(&keys[FULL..], NOW);
    assert_eq!((rig.sizes(), rig.knows(&keys)), ((FULL + 2, 0), FULL + 2));
    assert_eq!(rig.completed_at(&keys[0]), Some(AHEAD));
}

#[test]
fn an_integer_is_not_the_text_that_has_its_bytes() {
    let (mut rig, integer) = (Rig::new(), u64::from_le_bytes(*b"ch_00001"));
    rig.complete(&["ch_00001".into()], 1);
    assert_eq!(rig.completed_at(&integer.into()), None);
}

#[test]
fn the_hash_of_a_key_never_changes() {
    let Rig(_, completed, _) = Rig::new();
    let hashes =
        [ValueRef::from("ch_completed"), ValueRef::Integer(7)].map(|key| completed.hash(key));
    assert_eq!(hashes, [1_288_209_279, 332_903_532]);
}
