//! winddown works on timers that keep the first waker they are given, as RTIC's do.

#![cfg(feature = "std")]

use std::future::poll_fn;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use winddown_conformance::{Case, Harness, Verdict, test};
use winddown_core::os::block_on;
use winddown_core::{BoxError, Clock, Fate, Instant, Policy, Runtime, Shutdown, Task};
use winddown_std::Threads;

/// Its timers wake only their first waker, and its tasks heed only their last.
#[derive(Clone, Copy, Default)]
struct Forgetful(Threads);

impl Clock for Forgetful {
    type Sleep = Task;

    fn now(&self) -> Instant {
        self.0.now()
    }

    fn sleep_until(&self, instant: Instant) -> Task {
        let (threads, mut timer) = (self.0, None);
        Box::pin(poll_fn(move |cx| {
            timer.get_or_insert_with(|| {
                let waker = cx.waker().clone();
                thread::spawn(move || {
                    block_on(threads.sleep_until(instant));
                    waker.wake();
                })
            });
            if threads.now() >= instant { Poll::Ready(()) } else { Poll::Pending }
        }))
    }
}

impl Runtime for Forgetful {
    fn spawn(&self, name: &str, mut task: Task) -> Result<(), BoxError> {
        let mut latest = None;
        let task = poll_fn(move |cx| {
            let latest = Arc::downgrade(latest.insert(Arc::new(cx.waker().clone())));
            task.as_mut().poll(&mut Context::from_waker(&Arc::new(UntilNextPoll(latest)).into()))
        });
        self.0.spawn(name, Box::pin(task))
    }
}

struct UntilNextPoll(Weak<Waker>);

impl Wake for UntilNextPoll {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|waker| waker.wake_by_ref());
    }
}

impl Harness for Forgetful {
    fn run(case: &'static Case) -> Verdict {
        block_on(case.run(Self::default()))
    }
}

#[test]
fn a_deadline_passes_though_its_task_has_a_new_waker() -> Verdict {
    test::<Forgetful>("forgetful", "a_deadline_wakes_the_task_that_polled_it_last")
}

#[test]
fn an_attempt_is_dropped_at_its_timeout_though_its_task_has_a_new_waker() -> Result<(), BoxError> {
    let (runtime, limit) = (Forgetful::default(), Forgetful::TIME_LIMIT);
    let shutdown = Shutdown::builder_on(runtime, limit).build()?;
    let pool = shutdown.pool("jobs", Policy::abandon("it is a test"));
    let (held, dropped) = mpsc::channel::<()>();
    let held = Arc::new(Mutex::new(Some(held)));
    let unclaimed = held.clone();
    let pool = pool
        .attempt_timeout(Duration::from_millis(200))
        .spawn(move |_| hold_for_ever(held.lock().unwrap().take()))?;
    assert_eq!(block_on(block_on(pool.send_with_receipt(0_u64))?), Fate::InDoubt);
    // On a busy machine the time may be up before the handler is called.
    drop(unclaimed.lock().unwrap().take());
    assert_eq!(dropped.recv_timeout(limit), Err(RecvTimeoutError::Disconnected));
    Ok(())
}

/// It is polled twice, so that its timeout sees two wakers.
async fn hold_for_ever<T>(_held: T) {
    let mut is_first = true;
    poll_fn(|cx| {
        if std::mem::take(&mut is_first) {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}
