//! Reading and writing the chip, one block at a time. Every write is read back.

use core::future::poll_fn;
use core::mem;
use core::task::Poll;

use bytemuck::{Pod, Zeroable};
use embedded_storage_async::nor_flash::NorFlash;

use crate::error::Error;
use crate::format::{Header, LARGEST_WORD, MOST_OVERHEAD, Mark, Origin, Seen, Shape};

/// A driver may never wait, and a long scan must not hold up other tasks, or a stop.
const READS_IN_A_TURN: u8 = 16;

/// The address of a header, which begins a sector, or of a slot.
#[derive(Clone, Copy)]
pub(crate) struct Block(pub(crate) u32);

/// A chip, and the block that was last read or is next to be written.
#[repr(C)]
pub(crate) struct Blocks<F, T> {
    pub(crate) flash: F,
    reads: u8,
    /// A mark is written from here, since a driver that uses DMA cannot read a constant.
    word: Aligned<[u8; LARGEST_WORD]>,
    buffer: Aligned<Buffer<T>>,
}

/// Some drivers refuse a buffer that is not aligned.
#[repr(align(4))]
struct Aligned<T>(T);

/// Only its size matters. An array cannot have a length that depends on `T`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Buffer<T>(T, [u8; MOST_OVERHEAD]);

impl<F: NorFlash, T: Pod> Blocks<F, T> {
    /// The least that can be both read and written.
    pub(crate) const WORD: usize =
        if F::READ_SIZE > F::WRITE_SIZE { F::READ_SIZE } else { F::WRITE_SIZE };

    pub(crate) const HEADER: Shape = Shape { body: size_of::<Header>(), word: Self::WORD };
    pub(crate) const SLOT: Shape =
        Shape { body: size_of::<Origin>() + size_of::<T>(), word: Self::WORD };

    pub(crate) fn new(flash: F) -> Self {
        Self {
            flash,
            reads: 0,
            word: Aligned([0; LARGEST_WORD]),
            buffer: Aligned(Buffer::zeroed()),
        }
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        bytemuck::bytes_of_mut(&mut self.buffer.0)
    }

    pub(crate) fn header(&mut self) -> Header {
        self.get(0)
    }

    pub(crate) fn origin(&mut self) -> Origin {
        self.get(0)
    }

    pub(crate) fn item(&mut self) -> T {
        self.get(size_of::<Origin>())
    }

    pub(crate) fn set_header(&mut self, header: Header) {
        self.set(0, header);
    }

    pub(crate) fn set_slot(&mut self, origin: Origin, item: T) {
        self.set(0, origin);
        self.set(size_of::<Origin>(), item);
    }

    /// What fails its checksum is read again, so that noise on the bus costs no item.
    pub(crate) async fn read(&mut self, block: Block) -> Result<Seen, Error> {
        poll_fn(|cx| {
            self.reads = self.reads.wrapping_add(1);
            if !self.reads.is_multiple_of(READS_IN_A_TURN) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        let shape = Self::shape(block);
        let bytes = &mut bytemuck::bytes_of_mut(&mut self.buffer.0)[..shape.whole()];
        let mut is_first = true;
        loop {
            self.flash.read(block.0, bytes).await.map_err(|_| Error::Driver)?;
            // Every item depends on the headers.
            if Self::is_header(block) {
                Self::HEADER.correct(bytes);
            }
            let seen = shape.inspect(bytes);
            if seen.is_whole || seen.is_blank || !mem::take(&mut is_first) {
                return Ok(seen);
            }
        }
    }

    /// Whether clearing bits could make the largest word at `address` match the buffer's start.
    pub(crate) async fn could_become_buffer(&mut self, address: u32) -> Result<bool, Error> {
        self.flash.read(address, &mut self.word.0).await.map_err(|_| Error::Driver)?;
        let wanted = bytemuck::bytes_of(&self.buffer.0);
        Ok(self.word.0.iter().zip(wanted).all(|(found, wanted)| wanted & !found == 0))
    }

    /// Writes the body that is in the buffer, and gives what the block then holds.
    pub(crate) async fn write(&mut self, block: Block) -> Result<Seen, Error> {
        let shape = Self::shape(block);
        let bytes = &mut bytemuck::bytes_of_mut(&mut self.buffer.0)[..shape.sealed()];
        shape.seal(bytes);
        self.flash.write(block.0, bytes).await.map_err(|_| Error::Driver)?;
        let seen = self.read(block).await?;
        if seen.is_whole { Ok(seen) } else { Err(Error::NotWritten) }
    }

    /// Leaves the buffer as it is.
    pub(crate) async fn mark(&mut self, block: Block, mark: Mark) -> Result<(), Error> {
        let (index, pattern) = mark.word_and_pattern();
        let address = block.0 + (Self::shape(block).sealed() + index * Self::WORD) as u32;
        let word = &mut self.word.0[..Self::WORD];
        word.fill(pattern);
        self.flash.write(address, word).await.map_err(|_| Error::Driver)?;
        self.flash.read(address, word).await.map_err(|_| Error::Driver)?;
        if mark.is_in(word) { Ok(()) } else { Err(Error::NotWritten) }
    }

    fn is_header(Block(address): Block) -> bool {
        address.is_multiple_of(F::ERASE_SIZE as u32)
    }

    fn shape(block: Block) -> Shape {
        let body = if Self::is_header(block) { Self::HEADER.body } else { Self::SLOT.body };
        Shape { body, word: Self::WORD }
    }

    fn get<V: Pod>(&mut self, offset: usize) -> V {
        let mut value = V::zeroed();
        bytemuck::bytes_of_mut(&mut value)
            .copy_from_slice(&self.bytes()[offset..][..size_of::<V>()]);
        value
    }

    fn set<V: Pod>(&mut self, offset: usize, value: V) {
        self.bytes()[offset..][..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&value));
    }
}
