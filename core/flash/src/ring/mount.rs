//! Finding the ends of the ring, and finishing what a power cut left half done.
//!
//! A torn write may read as whole on one boot and as damaged on the next. Only the last write can
//! be torn, so the newest header and the last slot are *mended*: written again, once.

use bytemuck::Pod;
use embedded_storage_async::nor_flash::MultiwriteNorFlash;
use winddown_core::fixed::store::Place;

use super::FlashStore;
use crate::blocks::Blocks;
use crate::error::Error;
use crate::format::{BLANK, Header, LARGEST_WORD, Level, MAGIC, Mark, Seen, VERSION};

impl<F: MultiwriteNorFlash, T: Pod> FlashStore<F, T> {
    /// Sets the sequence and the tail, or else formats a blank region. It writes nothing to a region that it refuses.
    pub(super) async fn find_newest_sector(&mut self) -> Result<(), Error> {
        let (mut headers, mut newest) = (0, None::<(u32, Place, Seen)>);
        // Each is read only once, since a torn one might not read the same again.
        for sector in 0..self.sectors {
            let seen = self.blocks.read(self.header(sector)).await?;
            let header = self.blocks.header();
            if seen.is_whole && header.magic == MAGIC {
                self.check(header, sector)?;
                headers += 1;
                if newest.is_none_or(|(sequence, ..)| sequence < header.sequence) {
                    newest = Some((header.sequence, Place(header.tail), seen));
                }
            }
        }
        let Some((sequence, tail, seen)) = newest else {
            return self.format().await;
        };

        // An erase begins only once its mark is whole, so a few stray bits say nothing.
        let is_erasing = seen.closed == Level::Set;
        let has_lost_the_newest = seen.started == Level::Set;
        if has_lost_the_newest || headers <= sequence.min(self.sectors - 1 - u32::from(is_erasing))
        {
            return Err(Error::Foreign);
        }
        self.sequence = sequence;
        self.at.mount(sequence % self.sectors, tail, is_erasing);
        if !seen.is_mended && !is_erasing {
            self.write_header(tail).await?;
            self.blocks.mark(self.header(sequence), Mark::Mended).await?;
        }
        Ok(())
    }

    /// Sets the head. If the last slot replaces another, one of the two is closed.
    pub(super) async fn find_head(&mut self) -> Result<(), Error> {
        while self.at.head > self.at.tail {
            let last = self.slot_at(self.at.head - 1);
            let seen = self.blocks.read(last).await?;
            if seen.is_blank {
                self.at.head -= 1;
                continue;
            }
            if !seen.is_mended {
                let mut stale = Some(last);
                if seen.is_open() {
                    self.blocks.write(last).await?;
                    stale =
                        self.at.position_in_use(self.blocks.origin()).map(|it| self.slot_at(it));
                    // An earlier boot may have begun to close this copy, so the original is safer.
                    if let Some(original) = stale
                        && seen.is_condemned
                        && self.blocks.read(original).await?.closed == Level::Unset
                    {
                        stale = Some(last);
                    }
                } else if seen.is_damaged() {
                    self.torn += 1;
                    // A close that is cut can leave no trace for a time, so this comes first.
                    self.blocks.mark(last, Mark::Condemned).await?;
                }
                if let Some(stale) = stale {
                    self.blocks.mark(stale, Mark::Closed).await?;
                }
                self.blocks.mark(last, Mark::Mended).await?;
            }
            break;
        }
        Ok(())
    }

    fn check(&self, header: Header, sector: u32) -> Result<(), Error> {
        let layout = |it: Header| (it.word_size, it.item_size, it.sector_size, it.sectors);
        if header.version != VERSION {
            Err(Error::Version)
        } else if layout(header) != layout(self.new_header(0, Place(0)))
            || header.sequence % self.sectors != sector
        {
            Err(Error::Layout)
        } else {
            Ok(())
        }
    }

    /// Makes a store of a region that is blank, but for a first header that may be torn.
    ///
    /// It erases nothing, since a torn erase could not be told from someone else's data. Two
    /// sectors are made ready, so that the first run does not begin with an erase.
    async fn format(&mut self) -> Result<(), Error> {
        self.blocks.set_header(self.new_header(0, Place(0)));
        Blocks::<F, T>::HEADER.seal(self.blocks.bytes());
        let mut address = self.address;
        while address < self.address + self.sectors * Self::SECTOR {
            if !self.blocks.could_become_buffer(address).await? {
                return Err(Error::Foreign);
            }
            self.blocks.bytes().fill(BLANK);
            address += LARGEST_WORD as u32;
        }
        for sequence in 0..2 {
            self.sequence = sequence;
            self.write_header(Place(0)).await?;
        }
        self.at.mount(1, Place(0), false);
        Ok(())
    }
}
