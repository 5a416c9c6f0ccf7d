//! RTIC's SysTick timer as a clock.

use rtic_monotonics::TimerQueueBackend;
use rtic_monotonics::rtic_time::timer_queue::Delay;
use rtic_monotonics::systick::SystickBackend;
use winddown_core::{Clock, Instant};

use crate::board::TICKS_PER_SECOND;

const NANOS_PER_TICK: u64 = 1_000_000_000 / TICKS_PER_SECOND;

/// The time since the timer was started. It needs `systick-64bit`, since 32 bits of ticks wrap.
#[derive(Clone, Copy)]
pub struct Rtic;

impl Clock for Rtic {
    // The future of `Monotonic::delay_until` has no name, so this is the one inside it.
    type Sleep = Delay<'static, SystickBackend>;

    fn now(&self) -> Instant {
        Instant::from_nanos(SystickBackend::now() * NANOS_PER_TICK)
    }

    fn sleep_until(&self, instant: Instant) -> Self::Sleep {
        SystickBackend::timer_queue().delay_until(instant.as_nanos().div_ceil(NANOS_PER_TICK))
    }
}
