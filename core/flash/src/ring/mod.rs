//! The store: a ring of slots, which are filled in order and freed a sector at a time.

mod mount;
mod positions;

use core::ops::Range;
use core::{fmt, mem};

use bytemuck::Pod;
use embedded_storage_async::nor_flash::MultiwriteNorFlash;
use winddown_core::fixed::store::{Needs, Next, Outlook, Place, Resumed, Standing, Store};

use self::positions::Positions;
use crate::blocks::{Block, Blocks};
use crate::error::Error;
use crate::format::{Header, LARGEST_WORD, Level, MAGIC, Mark, Origin, Seen, VERSION};

const FEWEST_SECTORS: u32 = 3;
const FEWEST_SLOTS: usize = 4;
/// How many slots an item is tried in, before the chip is taken to be worn out.
const TRIES: u8 = 3;

/// Keeps the items of one [`StoredPool`](winddown_core::fixed::StoredPool) in a region of the chip `F`.
///
/// An item is stored as its bytes in memory, so `T` is [`Pod`]: a number, an array, or a
/// `#[repr(C)]` struct that derives it. At least four must fit in a sector.
///
/// `F` must be [`MultiwriteNorFlash`], which flash with ECC is not:
///
/// ```compile_fail,E0277
/// # use embedded_storage_async::nor_flash::NorFlash;
/// async fn open(with_ecc: impl NorFlash) {
///     winddown_flash::FlashStore::<_, u32>::open(with_ecc, 0..0x10000).await;
/// }
/// ```
#[repr(C)]
pub struct FlashStore<F, T> {
    /// Whether the slot that was last peeked at is wholly marked as started.
    is_marked: bool,
    replays: bool,
    /// Whether the newest header says that the next sector is being erased, and that has yet to begin.
    may_erase: bool,
    address: u32,
    sectors: u32,
    /// The newest header's.
    sequence: u32,
    torn: u32,
    at: Positions,
    blocks: Blocks<F, T>,
}

impl<F: MultiwriteNorFlash, T: Pod> FlashStore<F, T> {
    const SECTOR: u32 = F::ERASE_SIZE as u32;
    const HEADER: usize = Blocks::<F, T>::HEADER.whole();
    const SLOT: usize = Blocks::<F, T>::SLOT.whole();

    /// How many items fit in a sector. One erase is needed for every so many that are stored.
    pub const ITEMS_PER_SECTOR: u32 = {
        assert!(cfg!(target_endian = "little"), "the format is little-endian");
        assert!(
            LARGEST_WORD.is_multiple_of(Blocks::<F, T>::WORD)
                && F::ERASE_SIZE.is_multiple_of(LARGEST_WORD),
            "the chip must read and write in words of 1, 2, 4, 8, 16 or 32 bytes"
        );
        assert!(
            size_of::<T>() > 0 && size_of::<T>() <= u16::MAX as usize,
            "an item must have from 1 to 65,535 bytes"
        );
        let slots = F::ERASE_SIZE.saturating_sub(Self::HEADER) / Self::SLOT;
        assert!(slots >= FEWEST_SLOTS, "at least four items must fit in a sector");
        slots as u32
    };

    /// Opens the store at the addresses `region` of `flash`, or makes one if they are all blank.
    ///
    /// The region is three or more whole sectors, which nothing else may use.
    ///
    /// # Errors
    ///
    /// If the region is not that, or holds something else, or the chip fails.
    pub async fn open(flash: F, region: Range<u32>) -> Result<Self, Error> {
        let sectors = region.end.saturating_sub(region.start) / Self::SECTOR;
        let is_aligned =
            region.start.is_multiple_of(Self::SECTOR) && region.end.is_multiple_of(Self::SECTOR);
        if !is_aligned || sectors < FEWEST_SECTORS || region.end as usize > flash.capacity() {
            return Err(Error::Region);
        }
        let mut store = Self {
            is_marked: false,
            replays: false,
            may_erase: false,
            address: region.start,
            sectors,
            sequence: 0,
            torn: 0,
            at: Positions::new(Self::ITEMS_PER_SECTOR, sectors),
            blocks: Blocks::new(flash),
        };
        store.find_newest_sector().await?;
        Ok(store)
    }

    /// How many slots have been found torn or damaged, and skipped, since the store was opened.
    ///
    /// A power cut can tear one, whose item was never reported as stored. More mean a failing chip,
    /// and the report counts an item that is lost that way as in doubt.
    pub fn torn(&self) -> u32 {
        self.torn
    }

    fn header(&self, sequence: u32) -> Block {
        Block(self.address + sequence % self.sectors * Self::SECTOR)
    }

    #[inline(never)]
    fn slot(&self, Place(number): Place) -> Block {
        let (sector, index) = (number / Self::ITEMS_PER_SECTOR, number % Self::ITEMS_PER_SECTOR);
        let offset = Self::HEADER as u32 + index * Self::SLOT as u32;
        Block(self.address + sector * Self::SECTOR + offset)
    }

    fn slot_at(&self, position: u32) -> Block {
        self.slot(self.at.place(position))
    }

    fn new_header(&self, sequence: u32, Place(tail): Place) -> Header {
        Header {
            magic: MAGIC,
            version: VERSION,
            word_size: Blocks::<F, T>::WORD as u8,
            item_size: size_of::<T>() as u16,
            sector_size: Self::SECTOR,
            sectors: self.sectors,
            sequence,
            tail,
        }
    }

    /// Writes the newest header, and then says so in the one before. Without that, damage to the
    /// newest would pass for a torn erase.
    async fn write_header(&mut self, tail: Place) -> Result<(), Error> {
        self.blocks.set_header(self.new_header(self.sequence, tail));
        self.blocks.write(self.header(self.sequence)).await?;
        match self.sequence.checked_sub(1) {
            Some(previous) => self.blocks.mark(self.header(previous), Mark::Started).await,
            None => Ok(()),
        }
    }

    /// Fills the next free slot, and closes the one that it replaces.
    async fn append(&mut self, item: T, origin: Origin, is_started: bool) -> Result<Place, Error> {
        for _ in 0..TRIES {
            let place = self.at.take_free().ok_or(Error::Full)?;
            let slot = self.slot(place);
            // A write that is cut early can look blank and still spoil the next. This one is always
            // the same, so making it again does no harm.
            self.blocks.mark(slot, Mark::Claimed).await?;
            if is_started {
                self.blocks.mark(slot, Mark::Started).await?;
            }
            self.blocks.set_slot(origin, item);
            let stale = match self.blocks.write(slot).await {
                Ok(Seen { closed: Level::Unset, .. }) => self.at.place_of(origin),
                Ok(_) | Err(Error::NotWritten) => Some(place),
                Err(error) => return Err(error),
            };
            let Some(stale) = stale else { return Ok(place) };
            self.close(stale).await?;
            if stale != place {
                return Ok(place);
            }
            self.torn += 1;
        }
        Err(Error::NotWritten)
    }
}

impl<F: MultiwriteNorFlash, T: Pod> Store<T> for FlashStore<F, T> {
    type Error = Error;

    async fn resume(
        &mut self,
        needs: Needs,
        mut on_doubt: impl FnMut(T),
    ) -> Result<Resumed, Error> {
        // The last run may have been cut off in any call, so nothing in RAM is trusted.
        self.find_newest_sector().await?;
        self.find_head().await?;
        self.replays = needs.replays;
        let (mut waiting, mut damaged) = (0, 0);
        for position in self.at.tail..self.at.head {
            let slot = self.slot_at(position);
            let seen = self.blocks.read(slot).await?;
            // A replay could not count on finding this open again, and its handler had ended.
            let has_ended =
                self.replays && seen.started == Level::Set && seen.closed == Level::Torn;
            let is_open = seen.is_open() && !has_ended;
            if is_open && (self.replays || seen.is_untouched()) {
                waiting += 1;
                continue;
            }
            if is_open {
                on_doubt(self.blocks.item());
            } else if seen.is_damaged() {
                // A cut tears only the last slot, which has been dealt with.
                self.torn += 1;
                damaged += 1;
            }
            // What is torn may read differently next time, so it is closed for good.
            if seen.closed != Level::Set {
                self.blocks.mark(slot, Mark::Closed).await?;
            }
            if waiting == 0 {
                self.at.tail += 1;
            }
        }
        self.at.begin(needs, waiting)?;
        Ok(Resumed { waiting: waiting as usize, damaged })
    }

    fn outlook(&self) -> Outlook {
        self.at.outlook()
    }

    fn add(&mut self, item: T, standing: Standing) -> impl Future<Output = Result<Place, Error>> {
        let origin = match standing {
            Standing::Waiting => Origin::NEW,
            Standing::Started | Standing::PutOff(None) => Origin::RAM,
            Standing::PutOff(Some(Place(replaced))) => Origin(replaced),
        };
        self.append(item, origin, standing == Standing::Started)
    }

    async fn peek(&mut self) -> Result<Next<T>, Error> {
        if self.at.cursor == self.at.head {
            return Ok(Next::Missing);
        }
        let seen = self.blocks.read(self.slot_at(self.at.cursor)).await?;
        self.is_marked = seen.started == Level::Set;
        let may_run = seen.is_open() && (self.replays || !self.is_marked);
        if may_run && self.at.waits(self.at.cursor, self.blocks.origin()) {
            return Ok(Next::Item(self.blocks.item()));
        }
        self.at.cursor += 1;
        Ok(Next::NotYet)
    }

    async fn start(&mut self) -> Result<Place, Error> {
        let place = self.at.place(self.at.cursor);
        self.at.cursor += 1;
        if !self.is_marked {
            self.blocks.mark(self.slot(place), Mark::Started).await?;
        }
        Ok(place)
    }

    fn close(&mut self, place: Place) -> impl Future<Output = Result<(), Error>> {
        self.at.note_closed();
        self.blocks.mark(self.slot(place), Mark::Closed)
    }

    async fn tidy(&mut self) -> Result<Option<(Place, Place)>, Error> {
        let from = self.at.place(self.at.tail);
        let seen = self.blocks.read(self.slot(from)).await?;
        if !seen.is_open() {
            self.torn += u32::from(seen.is_damaged());
            self.at.pass_tail();
        } else if self.at.hold_tail(self.blocks.origin()) {
            let item = self.blocks.item();
            let to = self.append(item, Origin(from.0), !seen.is_untouched()).await?;
            return Ok(Some((from, to)));
        }
        Ok(None)
    }

    async fn erase(&mut self) -> Result<(), Error> {
        // A torn erase can leave anything, even an item with its marks gone. So another sector
        // says first that this one is not to be read. That is a call of its own, in case a stop
        // begins meanwhile.
        if !mem::take(&mut self.may_erase) {
            self.blocks.mark(self.header(self.sequence), Mark::Closed).await?;
            self.may_erase = true;
            return Ok(());
        }
        self.sequence += 1;
        let Block(start) = self.header(self.sequence);
        let erasing = self.blocks.flash.erase(start, start + Self::SECTOR);
        erasing.await.map_err(|_| Error::Driver)?;
        self.at.turn();
        self.write_header(self.at.place(self.at.tail)).await
    }
}

impl<F, T> fmt::Debug for FlashStore<F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlashStore")
            .field("address", &self.address)
            .field("sectors", &self.sectors)
            .field("positions", &self.at)
            .finish_non_exhaustive()
    }
}
