//! Spawning. RTIC's tasks are fixed at compile time, so one of them runs all of winddown's.

use alloc::vec::Vec;
use core::cell::RefCell;
use core::future::poll_fn;
use core::task::Poll;

use critical_section::Mutex;
use rtic_common::waker_registration::CriticalSectionWakerRegistration;
use winddown_core::{BoxError, Runtime, Task};

use crate::clock::Rtic;

static SPAWNED: Mutex<RefCell<Vec<Task>>> = Mutex::new(RefCell::new(Vec::new()));
static RUNNER: CriticalSectionWakerRegistration = CriticalSectionWakerRegistration::new();

impl Runtime for Rtic {
    fn spawn(&self, _name: &str, task: Task) -> Result<(), BoxError> {
        critical_section::with(|section| SPAWNED.borrow_ref_mut(section).push(task));
        RUNNER.wake();
        Ok(())
    }
}

/// Runs every spawned task. They share the caller's waker, so waking one polls them all.
pub async fn run_spawned() -> ! {
    let mut tasks = Vec::new();
    poll_fn(|cx| {
        RUNNER.register(cx.waker());
        tasks.extend(critical_section::with(|section| SPAWNED.take(section)));
        tasks.retain_mut(|task| task.as_mut().poll(cx).is_pending());
        Poll::Pending
    })
    .await
}
