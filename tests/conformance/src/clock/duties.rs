//! The duties of a clock. A slow machine can only make these later, which none of them checks.

use core::pin::pin;
use core::task::{Context, Waker};
use core::time::Duration;

use winddown_core::{Clock, Instant};

use super::Fault;
use crate::polling::{park, poll_once, yield_now};

type Verdict = Result<(), Fault>;

const HOUR: Duration = Duration::from_secs(3600);

/// When a sleep is to end, and how long it was to be.
#[derive(Clone, Copy)]
struct Due {
    at: Instant,
    length: Duration,
}

impl Due {
    fn after(clock: &impl Clock, length: Duration) -> Self {
        Self { at: clock.now().saturating_add(length), length }
    }

    /// Judges a sleep that has just ended.
    fn has_come(self, clock: &impl Clock) -> Verdict {
        let by = self.at.saturating_since(clock.now());
        if by.is_zero() { Ok(()) } else { Err(Fault::EndedEarly { of: self.length, by }) }
    }
}

async fn sleep(clock: &impl Clock, length: Duration) -> Verdict {
    let due = Due::after(clock, length);
    clock.sleep_until(due.at).await;
    due.has_come(clock)
}

/// Sets a timer for `millis` from now, runs `disturb`, and then waits for the timer.
async fn sleep_despite(
    clock: &impl Clock,
    millis: u64,
    disturb: impl AsyncFnOnce(Instant),
) -> Verdict {
    let due = Due::after(clock, Duration::from_millis(millis));
    let mut kept = pin!(clock.sleep_until(due.at));
    if poll_once(&mut kept).await.is_pending() {
        disturb(due.at).await;
        // Polling it again now could set its timer again, and mend what was disturbed.
        park().await;
        kept.await;
    }
    due.has_come(clock)
}

/// Comes before each case, since they poll sleeps of years.
pub(super) async fn a_sleep_does_not_block(clock: &impl Clock) -> Verdict {
    // A busy host may stall for the length of one of these, but not of each.
    for millis in [20, 200, 2000] {
        let due = Due::after(clock, Duration::from_millis(millis));
        if poll_once(pin!(clock.sleep_until(due.at))).await.is_pending() || clock.now() < due.at {
            return Ok(());
        }
    }
    Err(Fault::Blocked)
}

pub(crate) async fn the_clock_never_goes_backwards(clock: &impl Clock) -> Verdict {
    let mut latest = clock.now();
    for reading in 0..1000 {
        if reading % 250 == 0 {
            clock.sleep_until(latest.saturating_add(Duration::from_millis(1))).await;
        }
        let now = clock.now();
        if now < latest {
            return Err(Fault::WentBack { by: latest.saturating_since(now) });
        }
        latest = now;
    }
    Ok(())
}

pub(crate) async fn a_sleep_never_ends_early(clock: &impl Clock) -> Verdict {
    // The short ones catch a timer that rounds down to its tick.
    for micros in [1, 400, 900, 1_500, 7_300, 30_000] {
        sleep(clock, Duration::from_micros(micros)).await?;
    }
    Ok(())
}

pub(crate) async fn polling_a_sleep_does_not_hasten_it(clock: &impl Clock) -> Verdict {
    let due = Due::after(clock, HOUR);
    let mut sleep = pin!(clock.sleep_until(due.at));
    for _ in 0..50 {
        if poll_once(&mut sleep).await.is_ready() {
            return due.has_come(clock);
        }
        yield_now().await;
    }
    Ok(())
}

pub(crate) async fn a_sleep_into_the_past_ends(clock: &impl Clock) -> Verdict {
    let past = clock.now();
    sleep(clock, Duration::from_millis(2)).await?;
    for instant in [Instant::ZERO, past, clock.now()] {
        // Without another timer beside it, only this one can wake the task.
        clock.sleep_until(instant).await;
    }
    Ok(())
}

pub(crate) async fn a_very_long_sleep_does_not_overflow(clock: &impl Clock) -> Verdict {
    // Where microseconds, milliseconds and seconds overflow 32 bits, and nanoseconds 63.
    const DISTANT: [Duration; 5] = [
        Duration::from_micros(1 << 32),
        Duration::from_millis(1 << 32),
        Duration::from_secs(1 << 32),
        Duration::from_nanos(1 << 63),
        Duration::MAX,
    ];
    for length in DISTANT {
        let due = Due::after(clock, length);
        let mut long = pin!(clock.sleep_until(due.at));
        for _ in 0..2 {
            if poll_once(&mut long).await.is_ready() {
                return due.has_come(clock);
            }
            sleep(clock, Duration::from_millis(5)).await?;
        }
    }
    Ok(())
}

/// Catches a clock with one alarm, or with room for one waker.
pub(super) async fn another_task_can_sleep_meanwhile(
    clock: &impl Clock,
    other_task: &Waker,
) -> Verdict {
    for length in [Duration::from_millis(10), HOUR] {
        let mut other = pin!(clock.sleep_until(Due::after(clock, length).at));
        let poll_other = async |_| _ = other.as_mut().poll(&mut Context::from_waker(other_task));
        sleep_despite(clock, 30, poll_other).await?;
    }
    Ok(())
}

pub(crate) async fn dropping_one_sleep_leaves_the_others(clock: &impl Clock) -> Verdict {
    let drop_others = async |due| {
        for instant in [Due::after(clock, Duration::from_millis(2)).at, due, Instant::MAX] {
            _ = poll_once(pin!(clock.sleep_until(instant))).await;
        }
    };
    sleep_despite(clock, 30, drop_others).await
}

/// The driver drops a sleep on every turn, so a timer table that leaks would soon be full.
pub(crate) async fn a_dropped_sleep_frees_its_timer(clock: &impl Clock) -> Verdict {
    for dropped in 0..5000 {
        let due = Due::after(clock, HOUR + Duration::from_millis(dropped.into()));
        if poll_once(pin!(clock.sleep_until(due.at))).await.is_ready() {
            return Err(Fault::OutOfTimers { dropped });
        }
        // A driver may free its timers in a task of its own.
        yield_now().await;
    }
    sleep(clock, Duration::from_millis(5)).await
}
