//! NOR flash with 4 kB sectors and 45 ms erases, whose operations tear when they are cut.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use embedded_storage_async::nor_flash::{
    ErrorType, MultiwriteNorFlash, NorFlash, NorFlashErrorKind, ReadNorFlash,
};
use fastrand::Rng;

use crate::time::{Time, millis};

pub(crate) const SECTOR: usize = 4096;
pub(crate) const ERASE_TIME: Duration = millis(45);
const WRITE_TIME: Duration = Duration::from_micros(100);
const READ_TIME: Duration = Duration::from_micros(10);

#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Write(usize, &'a [u8]),
    Erase(usize),
}

/// What a chip keeps with no power, and how it is to behave.
#[derive(Clone)]
pub(crate) struct Cells {
    pub(crate) bytes: Vec<u8>,
    /// Bits that were left half way, and so may read as 0 one time and 1 the next.
    weak: Vec<u8>,
    /// Addresses whose lowest bit always reads as 1.
    pub(crate) stuck: Vec<usize>,
    /// An address whose lowest bit is wrong the next time that it is read.
    pub(crate) misread: Option<usize>,
    /// For each byte, since its sector was last erased.
    pub(crate) writes: Vec<u8>,
    pub(crate) erases: Vec<u32>,
    pub(crate) operations: u64,
    pub(crate) is_erasing: bool,
    pub(crate) health: Health,
    pub(crate) rng: Rng,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Health {
    Good,
    /// The power fails during the write or erase that follows so many more.
    CutAfter(u32),
    Unpowered,
    /// The driver gives errors.
    Failing,
    /// Writes and erases succeed, and change nothing.
    Protected,
}

impl Cells {
    pub(crate) fn blank(sectors: usize) -> Self {
        let size = sectors * SECTOR;
        Self {
            bytes: vec![0xff; size],
            weak: vec![0; size],
            stuck: Vec::new(),
            misread: None,
            writes: vec![0; size],
            erases: vec![0; sectors],
            operations: 0,
            is_erasing: false,
            health: Health::Good,
            rng: Rng::with_seed(0),
        }
    }

    /// Does an arbitrary part of `operation`.
    pub(crate) fn tear(&mut self, operation: Operation<'_>) {
        match operation {
            Operation::Write(address, bytes) => self.tear_write(address, bytes),
            Operation::Erase(address) => self.tear_erase(address),
        }
    }

    fn tear_write(&mut self, address: usize, bytes: &[u8]) {
        let (style, edge) = (self.rng.u8(..7), self.rng.usize(..bytes.len()));
        for (index, &byte) in bytes.iter().enumerate() {
            let (some, others) = (self.rng.u8(..), self.rng.u8(..));
            let (cleared, weakened) = match (style, index.cmp(&edge)) {
                (0, _) => (0, 0),
                (1, _) => (0xff, 0),
                (2, _) => (some, others),
                (3, _) => (0, 0xff),
                // It had barely begun, or had all but ended, or went a byte at a time.
                (4, order) => (0, if order.is_eq() { some } else { 0 }),
                (5, order) => (if order.is_eq() { some } else { 0xff }, 0xff),
                (_, std::cmp::Ordering::Less) => (0xff, 0),
                (_, std::cmp::Ordering::Equal) => (some, others),
                (_, std::cmp::Ordering::Greater) => (0, 0),
            };
            let at = address + index;
            self.bytes[at] &= byte | !cleared;
            self.weak[at] = (self.weak[at] | (weakened & !byte)) & self.bytes[at];
        }
    }

    fn tear_erase(&mut self, address: usize) {
        let (style, edge) = (self.rng.u8(..6), self.rng.usize(..SECTOR));
        for index in 0..SECTOR {
            let (old, some) = (self.bytes[address + index], self.rng.u8(..));
            (self.bytes[address + index], self.weak[address + index]) = match style {
                0 => (old, 0),
                1 => (some, 0),
                // It looks blank, but not every time.
                2 => (0xff, if some < 16 { !old } else { 0 }),
                // Many chips clear every bit before they erase.
                3 => (if index < edge { 0 } else { old }, 0),
                4 => (old | (some & self.rng.u8(..) & self.rng.u8(..)), 0),
                // The worst for a store: the header and the items stay, and their marks go.
                _ => (
                    if old == 0 && index >= 28 && self.is_in_a_mark(address + index) {
                        0xff
                    } else {
                        old
                    },
                    0,
                ),
            };
        }
    }

    /// Whether the zero at `at` is in a mark, which is so if a claim comes just before its run.
    fn is_in_a_mark(&self, at: usize) -> bool {
        self.bytes[..at].iter().rev().find(|&&byte| byte != 0 && byte != 0xff) == Some(&0x0f)
    }

    fn complete(&mut self, operation: Operation<'_>) {
        match operation {
            Operation::Write(address, bytes) => {
                for (at, &byte) in (address..).zip(bytes) {
                    self.bytes[at] &= byte;
                    self.weak[at] &= byte;
                    self.writes[at] = self.writes[at].saturating_add(1);
                }
            }
            Operation::Erase(address) => {
                self.bytes[address..][..SECTOR].fill(0xff);
                self.weak[address..][..SECTOR].fill(0);
                self.writes[address..][..SECTOR].fill(0);
                self.erases[address / SECTOR] += 1;
            }
        }
    }
}

/// Is shown the chip and each write or erase, before that begins.
pub(crate) type Watcher = Rc<dyn Fn(&Cells, Operation<'_>)>;

/// The driver of a chip that writes `WORD` bytes at a time.
pub(crate) struct Chip<const WORD: usize> {
    pub(crate) cells: Rc<RefCell<Cells>>,
    pub(crate) time: Time,
    pub(crate) watcher: Option<Watcher>,
}

impl<const WORD: usize> Chip<WORD> {
    /// It is torn for as long as it lasts, so dropping it leaves it so.
    async fn perform(
        &self,
        operation: Operation<'_>,
        lasts: Duration,
    ) -> Result<(), NorFlashErrorKind> {
        if let Some(watcher) = &self.watcher {
            watcher(&self.cells.borrow(), operation);
        }
        let health = self.cells.borrow().health;
        match health {
            Health::Failing => return Err(NorFlashErrorKind::Other),
            Health::Protected => return Ok(()),
            Health::CutAfter(left @ 1..) => {
                self.cells.borrow_mut().health = Health::CutAfter(left - 1)
            }
            Health::Good | Health::CutAfter(0) | Health::Unpowered => {}
        }
        self.begin(operation);
        if health == Health::CutAfter(0) {
            self.time.sleep(lasts / 2).await;
            self.cells.borrow_mut().health = Health::Unpowered;
            return pending().await;
        }
        self.time.sleep(lasts).await;
        let mut cells = self.cells.borrow_mut();
        cells.complete(operation);
        cells.is_erasing = false;
        Ok(())
    }

    fn begin(&self, operation: Operation<'_>) {
        let mut cells = self.cells.borrow_mut();
        cells.operations += 1;
        cells.is_erasing = matches!(operation, Operation::Erase(_));
        cells.tear(operation);
    }
}

impl<const WORD: usize> ErrorType for Chip<WORD> {
    type Error = NorFlashErrorKind;
}

impl<const WORD: usize> ReadNorFlash for Chip<WORD> {
    const READ_SIZE: usize = WORD;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        assert!((offset as usize).is_multiple_of(WORD) && bytes.len().is_multiple_of(WORD));
        let cells = &mut *self.cells.borrow_mut();
        if cells.health == Health::Failing {
            return Err(NorFlashErrorKind::Other);
        }
        self.time.burn(READ_TIME);
        // Weak bits often agree, which is what makes a torn write look whole, or blank.
        let zeros = [0, 0xff, cells.rng.u8(..)][cells.rng.usize(..3)];
        for (at, byte) in (offset as usize..).zip(bytes) {
            *byte = cells.bytes[at] & !(cells.weak[at] & zeros);
            *byte |= u8::from(cells.stuck.contains(&at));
            *byte ^= u8::from(cells.misread.take_if(|it| *it == at).is_some());
        }
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.cells.borrow().bytes.len()
    }
}

impl<const WORD: usize> NorFlash for Chip<WORD> {
    const WRITE_SIZE: usize = WORD;
    const ERASE_SIZE: usize = SECTOR;

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        assert!((from as usize).is_multiple_of(SECTOR) && (to - from) as usize == SECTOR);
        self.perform(Operation::Erase(from as usize), ERASE_TIME).await
    }

    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        assert!((offset as usize).is_multiple_of(WORD) && bytes.len().is_multiple_of(WORD));
        self.perform(Operation::Write(offset as usize, bytes), WRITE_TIME).await
    }
}

impl<const WORD: usize> MultiwriteNorFlash for Chip<WORD> {}
