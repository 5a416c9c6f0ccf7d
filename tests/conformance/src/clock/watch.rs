//! Ending a case that would hang, without trusting the clock's timers.
//!
//! The case must really park, on its task's own waker: some timers accept no other, and polling
//! it in a loop would hide a lost wake-up. So a second task does the looping, and reads the clock.

use core::future::poll_fn;
use core::pin::pin;
use core::task::{Poll, Waker};

use winddown_core::{Clock, Instant};

use super::fault::{Fault, POLL_LIMIT, TIME_LIMIT};
use crate::lock::Lock;
use crate::polling::{own_waker, yield_now};

pub(super) struct Watch(Lock<State>);

struct State {
    watcher: Option<Waker>,
    case: Option<Watched>,
}

struct Watched {
    task: Waker,
    began: Instant,
    latest: Instant,
    /// How many readings have been the same as `latest`.
    repeats: u32,
    fault: Option<Fault>,
}

impl Watched {
    fn judge(&mut self, now: Instant) -> Option<Fault> {
        if now < self.latest {
            return Some(Fault::WentBack { by: self.latest.saturating_since(now) });
        }
        self.repeats = if now == self.latest { self.repeats + 1 } else { 0 };
        self.latest = now;
        if self.repeats >= POLL_LIMIT {
            return Some(Fault::StoodStill);
        }
        (now.saturating_since(self.began) > TIME_LIMIT).then_some(Fault::Hung)
    }
}

impl Watch {
    pub(super) const fn new() -> Self {
        Self(Lock::new(State { watcher: None, case: None }))
    }

    /// The watcher's loop. Between cases it is parked.
    pub(super) async fn keep(&self, clock: &impl Clock) -> ! {
        let _leaving = OnDrop(|| self.0.with(|state| state.watcher = None));
        poll_fn(|cx| {
            let next = self.0.with(|state| {
                state.watcher = Some(cx.waker().clone());
                let case = state.case.as_mut().filter(|case| case.fault.is_none())?;
                case.fault = case.judge(clock.now());
                Some(if case.fault.is_some() { &case.task } else { cx.waker() }.clone())
            });
            next.into_iter().for_each(Waker::wake);
            Poll::Pending
        })
        .await
    }

    /// Waits for the watcher to start, and gives its waker.
    pub(super) async fn meet(&self) -> Result<Waker, Fault> {
        let own = own_waker().await;
        for _ in 0..POLL_LIMIT {
            match self.0.with(|state| state.watcher.clone()) {
                Some(watcher) if watcher.will_wake(&own) => break,
                Some(watcher) => return Ok(watcher),
                None => yield_now().await,
            }
        }
        Err(Fault::Unwatched)
    }

    /// Runs `case` until it ends, or the watcher finds a fault.
    pub(super) async fn over(
        &self,
        began: Instant,
        case: impl Future<Output = Result<(), Fault>>,
    ) -> Result<(), Fault> {
        let task = own_waker().await;
        let _ended = OnDrop(|| self.0.with(|state| state.case = None));
        let watcher = self.0.with(|state| {
            state.case = Some(Watched { task, began, latest: began, repeats: 0, fault: None });
            state.watcher.clone()
        });
        watcher.ok_or(Fault::Unwatched)?.wake();
        let mut case = pin!(case);
        poll_fn(|cx| match self.0.with(|state| state.case.as_ref()?.fault) {
            Some(fault) => Poll::Ready(Err(fault)),
            None => case.as_mut().poll(cx),
        })
        .await
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
