//! An executor whose clock jumps to the next timer whenever every task waits.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use winddown_core::{Clock, Instant};

pub(crate) type Task<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Default)]
pub(crate) struct Time {
    now: Rc<Cell<Instant>>,
    timers: Rc<RefCell<Vec<(Instant, Waker)>>>,
}

impl Time {
    pub(crate) fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now().saturating_add(duration))
    }

    /// Spends time without letting another task run.
    pub(crate) fn burn(&self, duration: Duration) {
        self.now.set(self.now().saturating_add(duration));
    }

    /// Runs `tasks`, each with a waker of its own, until `is_over`. Panics if they all hang.
    pub(crate) fn run(&self, tasks: Vec<Task<'_>>, is_over: impl Fn() -> bool) {
        let flag = || Arc::new(Flag(AtomicBool::new(true)));
        let mut tasks: Vec<_> = tasks.into_iter().map(|task| (Some(task), flag())).collect();
        while !is_over() {
            let mut is_idle = true;
            for (slot, flag) in &mut tasks {
                if let Some(task) =
                    slot.as_mut().filter(|_| !is_over() && flag.0.swap(false, Relaxed))
                {
                    is_idle = false;
                    if task.as_mut().poll(&mut Context::from_waker(&flag.clone().into())).is_ready()
                    {
                        *slot = None;
                    }
                }
            }
            let mut timers = self.timers.borrow_mut();
            if is_idle {
                let next = timers.iter().map(|&(due, _)| due).min().expect("every task hangs");
                self.now.set(next.max(self.now()));
            }
            timers
                .extract_if(.., |(due, _)| *due <= self.now())
                .for_each(|(_, waker)| waker.wake());
        }
    }
}

impl Clock for Time {
    type Sleep = Sleep;

    fn now(&self) -> Instant {
        self.now.get()
    }

    fn sleep_until(&self, due: Instant) -> Sleep {
        Sleep { time: self.clone(), due }
    }
}

pub(crate) struct Sleep {
    time: Time,
    due: Instant,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.time.now() >= self.due {
            return Poll::Ready(());
        }
        let mut timers = self.time.timers.borrow_mut();
        if !timers.iter().any(|(due, waker)| *due == self.due && waker.will_wake(cx.waker())) {
            timers.push((self.due, cx.waker().clone()));
        }
        Poll::Pending
    }
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}
