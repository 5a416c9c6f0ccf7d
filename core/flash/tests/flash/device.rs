//! A logger that can be booted again and again, and a record of its samples that is kept outside it.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use winddown_core::fixed::{Budget, Report, StoredPool, StoredSettings, Verdict};
use winddown_flash::{Error, FlashStore};

use crate::chip::{Cells, Chip, Health, Watcher};
use crate::time::{Task, Time, millis};

pub(crate) const CAPACITY: usize = 16;
pub(crate) const WORKERS: usize = 2;
pub(crate) const HOLD_UP: Duration = millis(20);
pub(crate) const FOREVER: Duration = Duration::from_secs(1_000_000);

pub(crate) type Settings = StoredSettings<Sample, CAPACITY, WORKERS>;

/// A planned stop has time to drain a full region.
pub(crate) const PLANNED: Settings =
    Settings::new(Budget::new(Duration::from_secs(60)), Duration::from_micros(500)).key(|it| it.id);
pub(crate) const SETTINGS: Settings = PLANNED.hold_up(HOLD_UP);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sample {
    pub(crate) id: u32,
    reading: u32,
}

pub(crate) fn sample(id: u32) -> Sample {
    Sample { id, reading: id.wrapping_mul(0x9e37_79b9) }
}

/// How long the handler takes over a sample, and how it ends.
#[derive(Clone, Copy)]
pub(crate) enum Radio {
    Sends(Duration),
    IsDown,
    Says(fn() -> Verdict),
}

pub(crate) fn quick(_: u32) -> Radio {
    Radio::Sends(millis(1))
}

pub(crate) fn down(_: u32) -> Radio {
    Radio::IsDown
}

pub(crate) fn stuck(_: u32) -> Radio {
    Radio::Sends(FOREVER)
}

/// Ids, in the order that each thing happened to them.
#[derive(Clone, Default)]
pub(crate) struct Record {
    /// Reported as stored, by a send or by a report.
    pub(crate) stored: Vec<u32>,
    /// Given to a handler that did not say `interrupted`.
    pub(crate) sent: Vec<u32>,
    pub(crate) interrupted: Vec<u32>,
    pub(crate) listed: Vec<u32>,
}

pub(crate) struct Device<const WORD: usize = 4> {
    pub(crate) cells: Rc<RefCell<Cells>>,
    pub(crate) record: Rc<RefCell<Record>>,
    pub(crate) watcher: Option<Watcher>,
    pub(crate) settings: Settings,
    pub(crate) region: Range<u32>,
}

/// One boot, as its program sees it. It derefs to the pool.
pub(crate) struct Boot {
    pool: StoredPool<Sample, Time, CAPACITY, WORKERS>,
    pub(crate) time: Time,
    record: Rc<RefCell<Record>>,
}

impl Device {
    pub(crate) fn new(sectors: usize, settings: Settings) -> Self {
        Self::of(Cells::blank(sectors), Record::default(), settings)
    }
}

impl<const WORD: usize> Device<WORD> {
    pub(crate) fn of(cells: Cells, record: Record, settings: Settings) -> Self {
        Self {
            region: 0..cells.bytes.len() as u32,
            cells: Rc::new(cells.into()),
            record: Rc::new(record.into()),
            watcher: None,
            settings,
        }
    }

    /// Boots, and runs `program` beside one run of the pool. Gives its report unless the power is cut.
    pub(crate) fn try_boot(
        &self,
        radio: impl Fn(u32) -> Radio,
        program: impl AsyncFnOnce(&Boot),
    ) -> Option<Report> {
        self.power_on(radio, async |boot, store| {
            embassy_futures::join::join(boot.run(&self.settings, store), program(boot)).await.0
        })
    }

    pub(crate) fn boot(
        &self,
        radio: impl Fn(u32) -> Radio,
        program: impl AsyncFnOnce(&Boot),
    ) -> Report {
        self.try_boot(radio, program).expect("the power was cut")
    }

    /// Boots with a good radio, and stops when nothing is queued.
    pub(crate) fn drain(&self) -> Report {
        self.boot(quick, async |boot| boot.stop_when_idle().await)
    }

    /// Opens the store, starts the workers, and runs `main` to its end or to a power cut.
    pub(crate) fn power_on<R>(
        &self,
        radio: impl Fn(u32) -> Radio,
        main: impl AsyncFnOnce(&Boot, &mut FlashStore<Chip<WORD>, Sample>) -> R,
    ) -> Option<R> {
        let time = Time::default();
        let boot = Boot { pool: StoredPool::new(time.clone()), time, record: self.record.clone() };
        let (result, has_ended) = (Cell::new(None), Cell::new(false));
        let mut tasks: Vec<Task<'_>> = vec![Box::pin(async {
            let mut store =
                FlashStore::open(self.chip(&boot.time), self.region.clone()).await.unwrap();
            result.set(Some(main(&boot, &mut store).await));
            has_ended.set(true);
        })];
        for _ in 0..WORKERS {
            tasks.push(Box::pin(async {
                boot.work(async |it| boot.handle(*it, radio(it.id)).await).await
            }));
        }
        boot.time.run(tasks, || has_ended.get() || self.cells.borrow().health == Health::Unpowered);
        self.set(Health::Good);
        result.take()
    }

    /// Only opens the store, for items of type `T`.
    pub(crate) fn open<T: Pod>(&self, region: Range<u32>) -> Result<(), Error> {
        let (time, result) = (Time::default(), Cell::new(None));
        let open = async {
            result.set(Some(FlashStore::<_, T>::open(self.chip(&time), region).await.map(drop)))
        };
        time.run(vec![Box::pin(open)], || result.get().is_some());
        result.get().unwrap()
    }

    pub(crate) fn set(&self, health: Health) {
        self.cells.borrow_mut().health = health;
    }

    pub(crate) fn erases(&self) -> u32 {
        self.cells.borrow().erases.iter().sum()
    }

    pub(crate) fn is_erasing(&self) -> bool {
        self.cells.borrow().is_erasing
    }

    pub(crate) fn sent(&self) -> Vec<u32> {
        self.record.borrow().sent.clone()
    }

    pub(crate) fn listed(&self) -> Vec<u32> {
        self.record.borrow().listed.clone()
    }

    fn chip(&self, time: &Time) -> Chip<WORD> {
        Chip { cells: self.cells.clone(), time: time.clone(), watcher: self.watcher.clone() }
    }
}

impl Boot {
    pub(crate) async fn run<const WORD: usize>(
        &self,
        settings: &Settings,
        store: &mut FlashStore<Chip<WORD>, Sample>,
    ) -> Report {
        let report = self.pool.run(settings, store, |it| {
            assert_eq!(it, sample(it.id), "a damaged sample was listed");
            self.record.borrow_mut().listed.push(it.id);
        });
        let report = report.await;
        assert!(report.ledger.is_balanced(), "{report}");
        report
    }

    /// Sends each of `ids` in turn, and records it as stored when its send returns.
    pub(crate) async fn store(&self, ids: Range<u32>) {
        for id in ids {
            self.send(sample(id)).await.unwrap();
            self.record.borrow_mut().stored.push(id);
        }
    }

    /// Offers each of `ids` as an interrupt would, one in every `period`. Gives those accepted.
    pub(crate) async fn sample_every(&self, period: Duration, ids: Range<u32>) -> Vec<u32> {
        let mut accepted = Vec::new();
        for id in ids {
            self.time.sleep(period).await;
            accepted.extend(self.try_send(sample(id)).is_ok().then_some(id));
        }
        accepted
    }

    pub(crate) async fn wait(&self, milliseconds: u64) {
        self.time.sleep(millis(milliseconds)).await;
    }

    pub(crate) async fn stop_when_idle(&self) {
        self.wait(100).await;
        for _ in 0..1000 {
            if self.queued() == 0 {
                return self.trigger("the test");
            }
            self.wait(100).await;
        }
        panic!("{} items never started", self.queued());
    }

    async fn handle(&self, item: Sample, radio: Radio) -> Result<(), Verdict> {
        assert_eq!(item, sample(item.id), "a damaged sample was started");
        let (time, verdict) = match radio {
            Radio::Sends(time) => (time, Ok(())),
            Radio::Says(verdict) => (millis(1), Err(verdict())),
            Radio::IsDown => {
                self.record.borrow_mut().interrupted.push(item.id);
                return Err(Verdict::interrupted());
            }
        };
        self.record.borrow_mut().sent.push(item.id);
        self.time.sleep(time).await;
        verdict
    }
}

impl Deref for Boot {
    type Target = StoredPool<Sample, Time, CAPACITY, WORKERS>;

    fn deref(&self) -> &Self::Target {
        &self.pool
    }
}

pub(crate) fn sorted(mut ids: Vec<u32>) -> Vec<u32> {
    ids.sort_unstable();
    ids
}

pub(crate) fn all(ids: Range<u32>) -> Vec<u32> {
    ids.collect()
}
