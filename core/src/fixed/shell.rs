//! What both kinds of pool have around their items: the lock, the clock, and waking.

use core::future::{Future, poll_fn};
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use super::names::MOST_NAMES;
use super::state::{Seat, State};
use crate::pure::clock::Clock;
use crate::pure::lifecycle::Action;
use crate::pure::lock::Lock;
use crate::pure::time::{Deadline, Instant, saturating_nanos};

/// `I` holds the items.
pub(super) struct Shell<I, C, const WORKERS: usize> {
    clock: C,
    lock: Lock<(State<[Seat; WORKERS]>, I)>,
}

impl<I, C: Clock, const WORKERS: usize> Shell<I, C, WORKERS> {
    pub(super) const fn new(clock: C, items: I) -> Self {
        const { assert!(WORKERS > 0 && WORKERS <= MOST_NAMES, "a pool needs from 1 to 16 workers") }
        Self { clock, lock: Lock::new((State::new(), items)) }
    }

    pub(super) fn trigger_within(&self, reason: &'static str, available: Duration) {
        let available = saturating_nanos(available);
        self.with(|state, _, now| state.trigger(reason, available, now));
    }

    pub(super) fn brown_out(&self) {
        self.with(|state, _, now| state.brown_out(now));
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        let (work, now) = self.with(|state, _, now| (state.work_deadline(), now));
        Some(work?.remaining(now))
    }

    pub(super) fn triggered(&self) -> impl Future<Output = ()> {
        let ended = self.with_state(|state| state.runs_ended());
        poll_fn(move |cx| {
            self.wait(cx, |state, _, _| {
                (state.work_deadline().is_some() || state.runs_ended() != ended).then_some(())
            })
        })
    }

    /// Takes the driver's turns for as long as it need not wait, which at the most is to the seal.
    pub(super) fn advance(
        &self,
        mut timer: Pin<&mut Option<C::Sleep>>,
        cx: &mut Context<'_>,
        turn: impl Fn(&mut State, &mut I, &Waker, Instant) -> Action,
    ) -> Poll<()> {
        loop {
            match self.with(|state, items, now| turn(state, items, cx.waker(), now)) {
                Action::Enter(_) => {}
                Action::Finish => return Poll::Ready(()),
                Action::Wait(deadline) => {
                    ready!(sleep(&self.clock, timer.as_mut(), deadline, cx));
                }
            }
        }
    }

    /// Parks the task as a waiter, unless `step` gives something.
    pub(super) fn wait<R>(
        &self,
        cx: &Context<'_>,
        step: impl FnOnce(&mut State, &mut I, Instant) -> Option<R>,
    ) -> Poll<R> {
        let stepped = self.with(|state, items, now| {
            step(state, items, now).ok_or_else(|| state.wakers().park_waiter(cx.waker()))
        });
        if let Err(false) = stepped {
            cx.waker().wake_by_ref();
        }
        stepped.map_or(Poll::Pending, Poll::Ready)
    }

    /// Takes one step under the lock, and then wakes whoever it concerns.
    ///
    /// The clock is read inside, so that no interrupt can come between that and the decision.
    pub(super) fn with<R>(&self, step: impl FnOnce(&mut State, &mut I, Instant) -> R) -> R {
        let result = self.lock.with(|(state, items)| step(state, items, self.clock.now()));
        self.wake();
        result
    }

    /// Takes a step that needs no time, and wakes nobody.
    pub(super) fn with_state<R>(&self, step: impl FnOnce(&mut State) -> R) -> R {
        self.lock.with(|(state, _)| step(state))
    }

    fn wake(&self) {
        while let Some(waker) = self.with_state(State::take_due) {
            waker.wake();
        }
    }
}

/// It is apart so that pools of different items share its code.
#[inline(never)]
fn sleep<C: Clock>(
    clock: &C,
    mut timer: Pin<&mut Option<C::Sleep>>,
    deadline: Deadline,
    cx: &mut Context<'_>,
) -> Poll<()> {
    timer.set(deadline.instant().map(|due| clock.sleep_until(due)));
    timer.as_pin_mut().map_or(Poll::Pending, |it| it.poll(cx).map(drop))
}
