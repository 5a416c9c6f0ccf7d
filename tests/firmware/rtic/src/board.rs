//! QEMU's mps2-an385: what a vendor's crate would supply. Nothing here knows about winddown.

use core::panic::PanicInfo;

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::SYST;
use defmt_semihosting as _;

pub use self::Interrupt as interrupt;

/// How many bits of an interrupt's priority count.
pub const NVIC_PRIO_BITS: u8 = 3;
/// The rate of RTIC's timer.
pub const TICKS_PER_SECOND: u64 = 1000;
const CYCLES_PER_SECOND: u32 = 25_000_000;

const TIMER_CONTROL: *mut u32 = 0x4000_0000 as _;
const TIMER_RELOAD: *mut u32 = 0x4000_0008 as _;
const TIMER_CLEAR: *mut u32 = 0x4000_000c as _;
const COUNT_AND_INTERRUPT: u32 = 0b1001;

/// The interrupts that the images use.
#[derive(Clone, Copy)]
pub enum Interrupt {
    /// Free to dispatch tasks.
    UART0 = 0,
    /// Free to dispatch tasks.
    UART1 = 2,
    /// Stands in for a peripheral.
    TIMER0 = 8,
}

// SAFETY: each has its own number, which is its place in `__INTERRUPTS`.
unsafe impl InterruptNumber for Interrupt {
    fn number(self) -> u16 {
        self as u16
    }
}

unsafe extern "C" {
    fn UART0();
    fn UART1();
    fn TIMER0();
}

#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [Option<unsafe extern "C" fn()>; 9] =
    [Some(UART0), None, Some(UART1), None, None, None, None, None, Some(TIMER0)];

/// Starts RTIC's timer.
pub fn start_ticking(systick: SYST) {
    rtic_monotonics::systick_monotonic!(Mono, TICKS_PER_SECOND as _);
    Mono::start(systick, CYCLES_PER_SECOND);
}

/// Raises `TIMER0` once in every `cycles`. Its handler must call [`clear_timer`].
pub fn start_timer(cycles: u32) {
    // SAFETY: these are the timer's registers, which cannot affect memory.
    unsafe {
        TIMER_RELOAD.write_volatile(cycles);
        TIMER_CONTROL.write_volatile(COUNT_AND_INTERRUPT);
    }
}

/// Acknowledges `TIMER0`.
pub fn clear_timer() {
    // SAFETY: as for `start_timer`.
    unsafe { TIMER_CLEAR.write_volatile(1) }
}

/// Waits for interrupts in a bare loop. When QEMU counts instructions, `wfi` can miss a tick.
pub fn idle() -> ! {
    loop {
        cortex_m::asm::nop();
    }
}

/// Ends the emulation with success.
pub fn power_off() -> ! {
    semihosting::process::exit(0)
}

struct SingleCore;

critical_section::set_impl!(SingleCore);

// SAFETY: the board has one core, so nothing else runs while its interrupts are masked.
unsafe impl critical_section::Impl for SingleCore {
    unsafe fn acquire() -> bool {
        let is_outermost = cortex_m::register::primask::read().is_active();
        cortex_m::interrupt::disable();
        is_outermost
    }

    unsafe fn release(is_outermost: bool) {
        if is_outermost {
            // SAFETY: the outermost section has ended.
            unsafe { cortex_m::interrupt::enable() }
        }
    }
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    cortex_m::interrupt::disable();
    defmt::println!("{}", defmt::Display2Format(info));
    semihosting::process::exit(1)
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(interrupt: i16) {
    panic!("nothing handles interrupt {interrupt}")
}
