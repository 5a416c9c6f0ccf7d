//! The power is cut in the middle of every write and every erase of a long life.
//!
//! The life is run once. Before each operation, the chip and the record are copied, and the copy
//! is torn and rebooted. Its first boots are cut too, while they recover.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use winddown_core::fixed::{Status, Verdict};
use winddown_flash::FlashStore;

use crate::chip::{Cells, Chip, Health, Operation};
use crate::device::{Device, Radio, Record, SETTINGS, Sample, Settings, WORKERS};
use crate::device::{down, quick, sample, sorted};
use crate::time::millis;

const SECTORS: usize = 3;
/// The ids of the samples that arrive after a cut.
const LATE: u32 = 1_000_000;
/// An erase is rare and can tear in many ways, so each is cut this often.
const CUTS_OF_AN_ERASE: u64 = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Durable,
    Idempotent,
    NotDurable,
}

impl Kind {
    fn settings(self) -> Settings {
        SETTINGS.idempotent(self == Self::Idempotent).durable(self != Self::NotDurable)
    }
}

#[test]
fn no_cut_loses_or_repeats_an_item_with_words_of_1_byte() {
    cut_everywhere::<1>(Kind::Durable, 0);
}

#[test]
fn no_cut_loses_or_repeats_an_item_with_words_of_4_bytes() {
    cut_everywhere::<4>(Kind::Durable, 0);
}

#[test]
fn no_cut_loses_or_repeats_an_item_with_words_of_32_bytes() {
    cut_everywhere::<32>(Kind::Durable, 0);
}

#[test]
fn no_cut_loses_an_item_of_an_idempotent_pool() {
    cut_everywhere::<16>(Kind::Idempotent, 0);
}

#[test]
fn no_cut_loses_or_repeats_what_a_pool_that_is_not_durable_has_stored() {
    cut_everywhere::<8>(Kind::NotDurable, 0);
}

#[test]
#[ignore = "a soak, which tears each operation in ten more ways"]
fn no_cut_of_many_more_loses_or_repeats_an_item() {
    for seed in 1..=10 {
        for kind in [Kind::Durable, Kind::Idempotent, Kind::NotDurable] {
            cut_everywhere::<1>(kind, seed);
            cut_everywhere::<4>(kind, seed);
            cut_everywhere::<32>(kind, seed);
        }
    }
}

fn cut_everywhere<const WORD: usize>(kind: Kind, seed: u64) {
    let mut device = Device::<WORD>::of(Cells::blank(SECTORS), Record::default(), kind.settings());
    let (record, cuts) = (device.record.clone(), Rc::new(Cell::new(0)));
    let count = cuts.clone();
    device.watcher = Some(Rc::new(move |cells, operation| {
        let is_rare = matches!(operation, Operation::Erase(_)) || cells.operations < 4;
        for _ in 0..if is_rare { CUTS_OF_AN_ERASE } else { 1 } {
            count.update(|cuts| cuts + 1);
            let mut cells = cells.clone();
            cells.rng = Rng::with_seed(seed << 32 | count.get());
            cells.tear(operation);
            let copy = Device::<WORD>::of(cells, record.borrow().clone(), kind.settings());
            recover(&copy, kind, &format!("seed {seed}, cut {}", count.get()));
        }
    }));
    live(&device, kind);

    let cells = device.cells.borrow();
    assert!(cells.erases.iter().all(|&erases| erases > 0), "the ring did not go round");
    assert!(cells.writes.iter().all(|&writes| writes <= 2), "a word was written three times");
    println!(
        "{} cuts in {} operations, of which {} erases",
        cuts.get(),
        cells.operations,
        device.erases()
    );
}

/// Backlogs, items that are put off, fail or are in doubt, one that sticks while the ring goes
/// round, and stops of both kinds.
fn live<const WORD: usize>(device: &Device<WORD>, kind: Kind) {
    let per_sector = FlashStore::<Chip<WORD>, Sample>::ITEMS_PER_SECTOR;
    let (few, many) = (per_sector / 6, 3 * per_sector);
    let mut next = 0;
    let mut session = |radio: &dyn Fn(u32) -> Radio, items: u32, is_planned: bool| {
        let ids = next..next + items;
        next = ids.end;
        let report = device.boot(radio, async |boot| {
            for id in ids.clone() {
                match kind {
                    Kind::NotDurable => boot.send(sample(id)).await.unwrap(),
                    _ => boot.store(id..id + 1).await,
                }
                boot.wait(1).await;
            }
            if is_planned { boot.stop_when_idle().await } else { boot.brown_out() }
        });
        assert_eq!(report.ledger.unrecorded, 0, "{report}");
        device.record.borrow_mut().stored.extend(ids);
    };

    session(&|_| Radio::Sends(millis(9)), few, false);
    session(&down, few, false);
    let mixed = |id| match id % 40 {
        _ if id == 2 * few + 1 => Radio::Sends(millis(20_000)),
        7 => Radio::IsDown,
        17 if id < 200 => Radio::Says(|| Verdict::in_doubt(())),
        27 => Radio::Says(|| Verdict::failed(())),
        _ => Radio::Sends(millis(0)),
    };
    session(&mixed, many, false);
    // A pool that is not durable needs many stops to erase every sector.
    let has_gone_round = || !device.cells.borrow().erases.contains(&0);
    for _ in (0..100).take_while(|&stops| stops < 2 || !has_gone_round()) {
        session(
            &|id| if id % 2 == 0 { Radio::IsDown } else { Radio::Sends(millis(5)) },
            few,
            false,
        );
        session(&quick, 2, true);
    }
}

/// Cuts three more boots, lets the next ones send all that is left, and checks the record.
fn recover<const WORD: usize>(device: &Device<WORD>, kind: Kind, story: &str) {
    let listed_before = device.listed().len();
    for (round, most_operations) in [(0, 4), (1, 8), (2, 40)] {
        let after = device.cells.borrow_mut().rng.u32(..most_operations);
        device.set(Health::CutAfter(after));
        let radio =
            move |id: u32| if (id + round).is_multiple_of(3) { down(id) } else { quick(id) };
        _ = device.try_boot(radio, async |boot| {
            let ids = LATE + 10 * round..LATE + 10 * round + 3;
            if kind == Kind::NotDurable {
                boot.sample_every(millis(5), ids).await;
            } else {
                boot.store(ids).await;
            }
            boot.brown_out();
        });
    }
    // A mark that was left weak can put an item off by one more boot.
    let is_empty = (0..6).any(|_| {
        let report = device.drain();
        assert_eq!(report.status, Status::Clean, "{story}: {report}");
        report.ledger.accepted == 0
    });
    assert!(is_empty, "{story}: the store never emptied");

    let record = device.record.borrow();
    let (sent, mut listed) =
        (sorted(record.sent.clone()), sorted(record.listed[listed_before..].to_vec()));
    for id in &record.stored {
        let has_a_record = sent.binary_search(id).is_ok() || record.listed.contains(id);
        assert!(has_a_record, "{story}: sample {id} was lost");
    }
    if kind == Kind::Idempotent {
        assert!(listed.is_empty(), "{story}: {listed:?} were not replayed");
    } else {
        let twice = sent.windows(2).find(|pair| pair[0] == pair[1]);
        assert_eq!(twice, None, "{story}: a sample was sent twice");
        // A store that called everything doubtful would pass the checks above.
        listed.dedup();
        assert!(listed.len() <= 4 * WORKERS, "{story}: too many are in doubt: {listed:?}");
    }
}
