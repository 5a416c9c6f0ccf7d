//! QEMU's mps2-an385: a time driver, and stand-ins for a radio and flash. Use your board's HAL instead.

use core::cell::RefCell;
use core::ops::Range;
use core::task::Waker;

use cortex_m::peripheral::syst::SystClkSource;
use critical_section::Mutex;
use embassy_time::Timer;
use embassy_time_queue_utils::Queue;
use embedded_storage_async::nor_flash::{
    ErrorType, MultiwriteNorFlash, NorFlash, NorFlashErrorKind, ReadNorFlash,
};

const CYCLES_PER_TICK: u32 = 25_000;
const SECTOR: usize = 4096;
const FLASH_BYTES: usize = 4 * SECTOR;

/// The part of the flash that is set aside for samples.
pub const REGION: Range<u32> = 0..FLASH_BYTES as u32;

pub fn init() -> Flash {
    let mut systick = cortex_m::Peripherals::take().unwrap().SYST;
    systick.set_clock_source(SystClkSource::Core);
    systick.set_reload(CYCLES_PER_TICK - 1);
    systick.enable_interrupt();
    systick.enable_counter();
    Flash(cortex_m::singleton!(: [u8; FLASH_BYTES] = [0xff; FLASH_BYTES]).unwrap())
}

pub async fn transmit(_sample: u32) {
    Timer::after_millis(8).await;
}

/// The board has no flash to write, so this keeps its bytes in RAM.
pub struct Flash(&'static mut [u8; FLASH_BYTES]);

impl ErrorType for Flash {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Flash {
    const READ_SIZE: usize = 1;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        bytes.copy_from_slice(&self.0[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn capacity(&self) -> usize {
        FLASH_BYTES
    }
}

impl NorFlash for Flash {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = SECTOR;

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        Timer::after_millis(45).await;
        self.0[from as usize..to as usize].fill(0xff);
        Ok(())
    }

    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        self.0[offset as usize..].iter_mut().zip(bytes).for_each(|(cell, byte)| *cell &= byte);
        Ok(())
    }
}

impl MultiwriteNorFlash for Flash {}

/// The ticks since boot, and the tasks that wait for a later one.
struct Ticks(Mutex<RefCell<(u64, Queue)>>);

embassy_time_driver::time_driver_impl!(
    static TICKS: Ticks = Ticks(Mutex::new(RefCell::new((0, Queue::new()))))
);

impl embassy_time_driver::Driver for Ticks {
    fn now(&self) -> u64 {
        critical_section::with(|section| self.0.borrow_ref(section).0)
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| self.0.borrow_ref_mut(section).1.schedule_wake(at, waker));
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    critical_section::with(|section| {
        let (now, sleepers) = &mut *TICKS.0.borrow_ref_mut(section);
        *now += 1;
        sleepers.next_expiration(*now);
    });
}
