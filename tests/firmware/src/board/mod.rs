//! QEMU's mps2-an385: what a vendor's HAL would supply. Nothing here knows about winddown.

mod executor;
pub mod flash;
#[cfg(feature = "heap")]
pub mod heap;
pub mod masking;
mod time;
mod timer;

use core::panic::PanicInfo;

use defmt_semihosting as _;
pub use executor::run;
pub use timer::Timer;

/// The clock of the processor and of its timers.
pub const CYCLES_PER_MICRO: u32 = 25;

/// A memory-mapped register.
#[derive(Clone, Copy)]
struct Register(usize);

impl Register {
    fn read(self) -> u32 {
        // SAFETY: this module makes registers only from addresses in the board's memory map.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: as for `read`, and none of those registers can affect memory.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }
}

/// Prints the most memory that was ever in use, and ends the emulation with success.
pub fn power_off() -> ! {
    #[cfg(feature = "heap")]
    defmt::println!("bytes of heap: {=usize}", heap::peak());
    #[cfg(not(feature = "heap"))]
    defmt::println!("bytes of heap: 0");
    defmt::println!("bytes of stack: {=usize}", peak_stack());
    semihosting::process::exit(0)
}

/// Memory that a reset leaves alone, since it lies past the RAM that the linker knows of.
const KEPT_MEMORY: usize = 0x2010_0000;

/// The stack is painted at reset, so the lowest word that has changed marks its peak.
fn peak_stack() -> usize {
    unsafe extern "C" {
        static _stack_end: u32;
        static _stack_start: u32;
    }
    let (bottom, top) = (&raw const _stack_end as usize, &raw const _stack_start as usize);
    let is_paint = |&word: &usize| Register(word).read() == cortex_m_rt::STACK_PAINT_VALUE;
    top - bottom - 4 * (bottom..top).step_by(4).take_while(is_paint).count()
}

#[panic_handler]
fn panic(_info: &PanicInfo<'_>) -> ! {
    cortex_m::interrupt::disable();
    #[cfg(feature = "panic-message")]
    defmt::println!("{}", defmt::Display2Format(_info));
    semihosting::process::exit(1)
}

#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc())
}
