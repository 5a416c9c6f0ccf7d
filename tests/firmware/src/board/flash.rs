//! A NOR flash chip, in memory that outlives a reset. It has 4 kB sectors and 45 ms erases.

use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use embassy_time::Timer;
use embedded_storage_async::nor_flash::{
    ErrorType, MultiwriteNorFlash, NorFlash, NorFlashErrorKind, ReadNorFlash,
};

use super::KEPT_MEMORY;

const SECTOR: usize = 4096;
const BYTES: usize = 4 * SECTOR;
const WRITE_MICROS: u64 = 50;
const ERASE_MICROS: u64 = 45_000;

/// The addresses of the whole chip.
pub const REGION: Range<u32> = 0..BYTES as u32;

/// The chip's driver.
pub struct Flash;

/// Some more memory that outlives a reset, for a test to keep its own record in. It starts as zeros.
pub fn notebook() -> &'static [AtomicU32; 0x8000] {
    // SAFETY: the board has RAM there that nothing else uses, and any bits are valid atomics.
    unsafe { &*((KEPT_MEMORY + BYTES) as *const _) }
}

fn cells() -> &'static [AtomicU8; BYTES] {
    // SAFETY: as for `notebook`.
    unsafe { &*(KEPT_MEMORY as *const _) }
}

impl Flash {
    /// The chip as it left the factory.
    pub fn blank() -> Self {
        cells().iter().for_each(|cell| cell.store(0xff, Relaxed));
        Self
    }

    fn cells(offset: u32, length: usize) -> Result<&'static [AtomicU8], NorFlashErrorKind> {
        cells().get(offset as usize..offset as usize + length).ok_or(NorFlashErrorKind::OutOfBounds)
    }

    /// Bits that differ from call to call. An operation changes those first, so a reset tears it.
    fn some_bits(index: usize, seed: u32) -> u8 {
        ((seed + index as u32).wrapping_mul(0x9e37_79b9) >> 24) as u8
    }

    fn seed() -> u32 {
        embassy_time::Instant::now().as_ticks() as u32
    }
}

impl ErrorType for Flash {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Flash {
    const READ_SIZE: usize = 1;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        let cells = Self::cells(offset, bytes.len())?;
        bytes.iter_mut().zip(cells).for_each(|(byte, cell)| *byte = cell.load(Relaxed));
        Ok(())
    }

    fn capacity(&self) -> usize {
        BYTES
    }
}

impl NorFlash for Flash {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = SECTOR;

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        let (cells, seed) = (Self::cells(from, (to - from) as usize)?, Self::seed());
        for (index, cell) in cells.iter().enumerate() {
            cell.fetch_or(Self::some_bits(index, seed), Relaxed);
        }
        Timer::after_micros(ERASE_MICROS).await;
        cells.iter().for_each(|cell| cell.store(0xff, Relaxed));
        Ok(())
    }

    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        let (cells, seed) = (Self::cells(offset, bytes.len())?, Self::seed());
        for (index, (cell, byte)) in cells.iter().zip(bytes).enumerate() {
            cell.fetch_and(byte | Self::some_bits(index, seed), Relaxed);
        }
        Timer::after_micros(WRITE_MICROS).await;
        cells.iter().zip(bytes).for_each(|(cell, &byte)| _ = cell.fetch_and(byte, Relaxed));
        Ok(())
    }
}

impl MultiwriteNorFlash for Flash {}
