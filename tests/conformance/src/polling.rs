//! Polling by hand.

use core::future::poll_fn;
use core::mem;
use core::pin::Pin;
use core::task::{Poll, Waker};

/// Polls `future` once, with the caller's waker.
pub(crate) async fn poll_once<F: Future + Unpin>(mut future: F) -> Poll<F::Output> {
    poll_fn(|cx| Poll::Ready(Pin::new(&mut future).poll(cx))).await
}

/// Wakes the task during its own poll.
pub(crate) async fn yield_now() {
    own_waker().await.wake_by_ref();
    park().await;
}

/// Waits until the task is next polled.
pub(crate) async fn park() {
    let mut was_parked = false;
    poll_fn(|_| if mem::replace(&mut was_parked, true) { Poll::Ready(()) } else { Poll::Pending })
        .await;
}

pub(crate) async fn own_waker() -> Waker {
    poll_fn(|cx| Poll::Ready(cx.waker().clone())).await
}
