//! What the sequence needs to know about time.

use core::future::{Future, poll_fn};
use core::pin::pin;
use core::task::{Poll, Waker};

use super::time::{Deadline, Instant};

/// A monotonic clock with timers.
///
/// The conformance suite checks these duties:
///
/// 1. [`now`](Self::now) never goes backwards, and clones share one epoch.
/// 2. A sleep ends only once `now` has reached its instant, and wakes its task then.
/// 3. A sleep until an instant in the past ends, though it may be pending once first.
/// 4. A sleep until any instant up to [`Instant::MAX`] neither panics nor wraps around.
/// 5. Any number of sleeps can be pending, and dropping one does not disturb the others.
/// 6. A sleep that is dropped before it ends frees its timer.
/// 7. Making or polling a sleep does not block.
///
/// A sleep may keep the first waker that it is polled with. winddown passes on the task's own
/// waker, and makes a new sleep if that changes.
pub trait Clock {
    /// The timer's future. Its output is ignored.
    type Sleep: Future;

    /// The current time. It is called with winddown's locks held, and from any thread or
    /// interrupt that triggers or sends, so it must be quick and must not call winddown.
    fn now(&self) -> Instant;

    /// A future that ends at `instant`.
    fn sleep_until(&self, instant: Instant) -> Self::Sleep;
}

/// Waits until `instant`, with a new timer for each new waker, since a timer may keep its first.
pub(crate) async fn sleep(clock: &impl Clock, instant: Instant) {
    let (mut timer, mut waker) = (pin!(clock.sleep_until(instant)), None::<Waker>);
    poll_fn(|cx| {
        if waker.take_if(|waker| !waker.will_wake(cx.waker())).is_some() {
            // A new timer may be pending once though it is due, and each poll may bring a new waker.
            if clock.now() >= instant {
                return Poll::Ready(());
            }
            timer.set(clock.sleep_until(instant));
        }
        waker.get_or_insert_with(|| cx.waker().clone());
        timer.as_mut().poll(cx).map(drop)
    })
    .await;
}

impl Deadline {
    /// Runs `future` until it ends, or gives `None` once this deadline has passed.
    ///
    /// The future is polled at least once. This is cancel-safe if `future` is.
    pub async fn bound<F: Future>(self, clock: &impl Clock, future: F) -> Option<F::Output> {
        let mut future = pin!(future);
        let mut timer = pin!(self.instant().map(|instant| sleep(clock, instant)));
        poll_fn(|cx| {
            if let Poll::Ready(output) = future.as_mut().poll(cx) {
                return Poll::Ready(Some(output));
            }
            match timer.as_mut().as_pin_mut() {
                // A busy executor may not run its timers, so the clock decides.
                Some(_) if self.has_passed(clock.now()) => Poll::Ready(None),
                Some(timer) => timer.poll(cx).map(|()| None),
                None => Poll::Pending,
            }
        })
        .await
    }
}
