//! The bytes in flash, as FORMAT.md describes them. Nothing here touches a chip.

use bytemuck::{Pod, Zeroable};
use crc::{CRC_32_ISCSI, Crc, NoTable};

pub(crate) const MAGIC: [u8; 4] = *b"WDFS";
pub(crate) const VERSION: u8 = 1;
pub(crate) const BLANK: u8 = 0xff;
pub(crate) const LARGEST_WORD: usize = 32;

const CHECKSUM: usize = 4;
const MARKS: usize = 3;
/// The most that a slot adds to its item, which is also room enough for a header.
pub(crate) const MOST_OVERHEAD: usize = size_of::<Origin>() + CHECKSUM + (MARKS + 1) * LARGEST_WORD;

/// The body of a sector's first block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    pub(crate) magic: [u8; 4],
    pub(crate) version: u8,
    pub(crate) word_size: u8,
    pub(crate) item_size: u16,
    pub(crate) sector_size: u32,
    pub(crate) sectors: u32,
    /// How many headers were written before this one.
    pub(crate) sequence: u32,
    /// No slot before this one was open when the header was written.
    pub(crate) tail: u32,
}

/// The start of a slot's body: the slot that it replaces, or one of the two constants.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Origin(pub(crate) u32);

impl Origin {
    /// The item is new, and waits for the run that added it.
    pub(crate) const NEW: Self = Self(u32::MAX);
    /// The item does not wait for the run that added it, and was only in RAM before.
    pub(crate) const RAM: Self = Self(u32::MAX - 1);
}

/// A fact that is recorded by clearing bits in a word of its own, after a block's body.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// The body is about to be written.
    Claimed,
    /// The body has been written again, after a boot found it the latest. It shares the claim's word.
    Mended,
    /// The body was found torn, so the slot is about to be closed. It shares the claim's word too.
    Condemned,
    /// Of a slot, that its item was given to a handler. Of a header, that the next one is written.
    Started,
    /// Of a slot, that its item has a fate. Of a header, that the next sector is being erased.
    Closed,
}

impl Mark {
    /// Which of the block's marks it is in, and what is written to each byte of that.
    pub(crate) const fn word_and_pattern(self) -> (usize, u8) {
        match self {
            Self::Claimed => (0, 0x0f),
            Self::Mended => (0, 0x0c),
            Self::Condemned => (0, 0x03),
            Self::Started => (1, 0),
            Self::Closed => (2, 0),
        }
    }

    pub(crate) fn is_in(self, word: &[u8]) -> bool {
        has_pattern(word, self.word_and_pattern().1)
    }
}

/// The size of a block with a body of `body` bytes, on a chip with words of `word`.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) body: usize,
    pub(crate) word: usize,
}

impl Shape {
    /// The body, its checksum, and padding to a whole word.
    pub(crate) const fn sealed(self) -> usize {
        // A word is a power of two.
        (self.body + CHECKSUM + self.word - 1) & !(self.word - 1)
    }

    pub(crate) const fn whole(self) -> usize {
        self.sealed() + MARKS * self.word
    }

    /// Adds the checksum and the padding to the body that `block` begins with.
    pub(crate) fn seal(self, block: &mut [u8]) {
        let (body, rest) = block.split_at_mut(self.body);
        rest.fill(BLANK);
        rest[..CHECKSUM].copy_from_slice(&checksum(body).to_le_bytes());
    }

    /// Corrects `block`, if one wrong bit is all that keeps its body from matching its checksum.
    pub(crate) fn correct(self, block: &mut [u8]) {
        const POLYNOMIAL: u32 = CRC_32_ISCSI.poly.reverse_bits();
        // A CRC is linear, so each bit changes it in its own way, which follows from the next bit's.
        let (mismatch, mut change) = (self.mismatch(block), POLYNOMIAL);
        for bit in (0..8 * (self.body + CHECKSUM)).rev() {
            if change == mismatch {
                block[bit / 8] ^= 1 << (bit % 8);
            }
            change = (change >> 1) ^ ((change & 1) * POLYNOMIAL);
        }
    }

    /// Zero if the body matches its checksum, since the CRC of the two together is then a constant.
    fn mismatch(self, block: &[u8]) -> u32 {
        checksum(&block[..self.body + CHECKSUM]) ^ CRC_32_ISCSI.residue ^ CRC_32_ISCSI.xorout
    }

    pub(crate) fn inspect(self, block: &[u8]) -> Seen {
        let (claim, rest) = block[self.sealed()..].split_at(self.word);
        let (started, closed) = rest.split_at(self.word);
        Seen {
            is_blank: ones(block) == BLANK,
            is_whole: self.mismatch(block) == 0,
            is_mended: ones(claim) & 0x03 != 0x03,
            is_condemned: Mark::Condemned.is_in(claim),
            started: Level::of(started),
            closed: Level::of(closed),
        }
    }
}

/// What a block was found to hold.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub(crate) is_blank: bool,
    /// Whether the body matches its checksum.
    pub(crate) is_whole: bool,
    pub(crate) is_mended: bool,
    pub(crate) is_condemned: bool,
    pub(crate) started: Level,
    pub(crate) closed: Level,
}

impl Seen {
    /// Whether it holds an item that may have no fate. A close that is torn could be damage.
    pub(crate) fn is_open(self) -> bool {
        self.is_whole && self.closed != Level::Set
    }

    /// Whether nothing suggests that its item was ever given to a handler.
    pub(crate) fn is_untouched(self) -> bool {
        self.started == Level::Unset && self.closed == Level::Unset
    }

    /// Whether it fails its checksum, and has not been written off.
    pub(crate) fn is_damaged(self) -> bool {
        !self.is_whole && !self.is_blank && self.closed == Level::Unset
    }
}

/// How far a mark was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Level {
    Unset,
    Torn,
    Set,
}

impl Level {
    fn of(word: &[u8]) -> Self {
        if ones(word) == BLANK {
            Self::Unset
        } else if Mark::Closed.is_in(word) {
            Self::Set
        } else {
            Self::Torn
        }
    }
}

/// Wear shows first as bits that will not clear, so an eighth of the word's may be left.
#[inline(never)]
fn has_pattern(word: &[u8], pattern: u8) -> bool {
    let mut left = 0;
    for byte in word {
        // This is smaller than `count_ones` where the processor has no such instruction.
        let mut bits = byte & !pattern;
        while bits != 0 {
            bits &= bits - 1;
            left += 1;
        }
    }
    left <= word.len()
}

/// The bits that are set in every byte.
fn ones(bytes: &[u8]) -> u8 {
    bytes.iter().fold(BLANK, |ones, byte| ones & byte)
}

fn checksum(bytes: &[u8]) -> u32 {
    const CRC: Crc<u32, NoTable> = Crc::<u32, NoTable>::new(&CRC_32_ISCSI);
    CRC.checksum(bytes)
}
