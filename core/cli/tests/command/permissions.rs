//! Journals that the command may not write, or that belong to another user.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use crate::support::{Store, run, winddown};

const NOBODY: u32 = 65_534;

fn fixture(files: &[(&str, &[u8])]) -> Store {
    let store = Store::journal();
    for (suffix, contents) in files {
        fs::write(store.location.clone() + suffix, contents).unwrap();
    }
    store
}

/// Each of the ways that a journal may lie on a disk, with the key of an item that is in doubt.
fn idle_journals() -> [(Store, &'static str); 6] {
    let (live, backup) = (Store::journal(), Store::journal());
    let service = live.serve();
    service.send("slow", "hang");
    assert_eq!(service.next_start(), "slow");
    run(&mut winddown(["backup", &live.location, &backup.location])).succeeded();
    let copy_of = |suffixes: &[&str]| {
        let copy = Store::journal();
        for suffix in suffixes {
            fs::copy(live.location.clone() + suffix, copy.location.clone() + suffix).unwrap();
        }
        copy
    };
    let (killed, killed_with_index) = (copy_of(&["", "-wal"]), copy_of(&["", "-wal", "-shm"]));
    let _ = service.stop();
    let moved = copy_of(&[""]);
    let old = fixture(&[("", include_bytes!("../../../journal/tests/fixtures/version-1.db"))]);
    let [backup, killed, killed_with_index, moved, live] =
        [backup, killed, killed_with_index, moved, live].map(|store| (store, "slow"));
    [backup, killed, killed_with_index, moved, live, (old, "ch_running")]
}

fn files(store: &Store) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(&store.folder).unwrap().map(|entry| entry.unwrap().path())
}

fn contents(store: &Store) -> BTreeMap<PathBuf, Vec<u8>> {
    files(store).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[track_caller]
fn assert_read_and_left_alone(store: &Store, in_doubt: &str) {
    let before = contents(store);
    let read = |verb: &str, arguments: &[&str]| {
        run(winddown([verb, &store.location]).args(arguments)).succeeded()
    };
    read("status", &[]);
    read("resolutions", &[]);
    assert!(read("items", &["--state=in_doubt"]).contains(in_doubt));
    assert!(read("show", &["--key", in_doubt]).contains("in_doubt"));
    let copy = Store::journal();
    read("backup", &[&copy.location]);
    assert!(run(&mut winddown(["items", &copy.location])).succeeded().contains(in_doubt));

    let after = contents(store);
    assert_eq!(Vec::from_iter(after.keys()), Vec::from_iter(before.keys()));
    assert!(after == before, "a file was changed");
}

#[test]
fn a_read_only_journal_is_read_and_left_as_it_was() {
    for folder_mode in [0o555, 0o755] {
        for (store, in_doubt) in idle_journals() {
            files(&store).for_each(|file| set_mode(file, 0o444));
            set_mode(&store.folder, folder_mode);
            assert_read_and_left_alone(&store, in_doubt);

            let before = contents(&store);
            let refusal =
                run(&mut winddown(["resolve", &store.location, "--key", in_doubt, "done"]));
            assert_eq!(refusal.code, Some(2), "{refusal:#?}");
            assert!(contents(&store) == before, "a file was changed");
            set_mode(&store.folder, 0o755);
        }
    }
}

#[test]
fn a_journal_that_could_be_written_is_left_as_it_was_by_reading() {
    for folder_mode in [0o555, 0o755] {
        for (store, in_doubt) in idle_journals() {
            set_mode(&store.folder, folder_mode);
            assert_read_and_left_alone(&store, in_doubt);
            set_mode(&store.folder, 0o755);
        }
    }
}

#[test]
fn a_live_journal_that_is_read_only_shows_its_item_as_running() {
    let store = Store::journal();
    let service = store.serve();
    service.send("slow", "hang");
    assert_eq!(service.next_start(), "slow");
    files(&store).for_each(|file| set_mode(file, 0o444));
    assert_eq!(store.keys(&["--state", "running"]), ["slow"]);
    let _ = service.stop();
}

#[test]
fn a_name_that_looks_like_a_uri_is_only_a_name() {
    let [(store, in_doubt), ..] = idle_journals();
    let location = store.folder.path().join("a b%41?mode=rwc#é.db").display().to_string();
    fs::rename(&store.location, &location).unwrap();
    assert_read_and_left_alone(&Store { location, ..store }, in_doubt);
}

/// Root gives the journal to another user first. Anyone else can show only the permissions.
#[test]
fn what_resolving_makes_beside_a_journal_has_its_owner_and_its_permissions() {
    let access = |path: &Path| path.metadata().map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
    for (store, in_doubt) in idle_journals() {
        for file in files(&store) {
            set_mode(&file, 0o660);
            if rustix::process::geteuid().is_root() {
                chown(file, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        run(&mut winddown(["resolve", &store.location, "--key", in_doubt, "done"])).succeeded();
        assert_eq!(files(&store).count(), 2, "only the journal and its lock stay");
        for file in files(&store) {
            assert_eq!(access(&file), access(store.location.as_ref()), "{file:?}");
        }
    }
}
