//! The task that runs the user's code for a store: it decodes and labels what the store offers,
//! starts lookups, and drops what the pool is done with. If that blocks, the lease and the lock do not.

use alloc::format;
use alloc::vec::Vec;
use core::future::poll_fn;
use core::mem;
use core::task::Poll;

use super::engine::Reading;
use super::link::Chores;
#[cfg(feature = "json")]
use super::reconcilers::{Reconcilers, ask};
use super::shell::{Shell, StoreTask};
use crate::store::connection::Packed;
use crate::store::contract::Offered;
use crate::sync::Arc;
use crate::sync::unwind::{catch, discard};
use crate::value::key::Key;
use crate::value::text::Text;

pub(super) async fn run<T: Send + Sync + 'static>(
    pool: Arc<Shell<T>>,
    #[cfg(feature = "json")] reconcilers: Reconcilers<T>,
) {
    loop {
        let chores = next_chores(&pool).await;
        if chores.is_empty() {
            return;
        }
        #[cfg(feature = "json")]
        chores.questions.into_iter().for_each(|question| ask(&pool, &reconcilers, question));
        let (offers, trash) = (chores.offers, chores.trash);
        if !offers.is_empty() {
            let read = offers.into_iter().map(|(offered, term)| (read(&pool, offered), term));
            let read: Vec<_> = read.collect();
            pool.with(|engine| engine.handle_offers(read));
        }
        trash.into_iter().for_each(discard);
    }
}

/// There are none once the store has closed.
async fn next_chores<T>(pool: &Shell<T>) -> Chores<T> {
    poll_fn(|cx| {
        pool.poll_as(StoreTask::Reader, cx.waker(), |engine| {
            let link = engine.link.as_mut().filter(|link| link.needs_reader());
            link.map_or(Poll::Pending, |link| Poll::Ready(mem::take(&mut link.chores)))
        })
    })
    .await
}

/// The lane function may have changed since the item was stored. One that was enqueued must
/// have the labels that a send would have given it, or it could run twice or out of order.
fn read<T>(pool: &Shell<T>, offered: Offered<Packed<T>>) -> Offered<Reading<T>> {
    let (mut offered, mut fault) = (offered.map(|decode| decode()), None);
    if let Ok(item) = &offered.payload {
        if let Some(Ok(lane)) = pool.lane.as_ref().map(|lane| catch(|| lane(item))) {
            fault = mismatch("lane", offered.lane.as_ref(), lane.as_ref());
            // Replicas of two versions must not pass an item back and forth.
            offered.needs_lane |= fault.is_some() && !offered.was_left_here;
            offered.lane = lane;
        }
        if let Some(key) = pool.key.as_ref().filter(|_| offered.was_enqueued)
            && let Ok(key) = catch(|| key(item))
        {
            fault = mismatch("key", Some(&offered.key), Some(&key)).or(fault);
        }
    }
    let fault = fault.filter(|_| offered.was_enqueued);
    offered.map(|payload| match (payload, fault) {
        (Ok(item), None) => Reading::Fit(item),
        (Ok(item), Some(cause)) => Reading::Mislabelled(item, cause),
        (Err(cause), _) => Reading::Unreadable(cause),
    })
}

/// What is wrong, if an item was enqueued with another key or lane than its own.
fn mismatch(what: &str, given: Option<&Key>, own: Option<&Key>) -> Option<Text> {
    let name = |key: Option<&Key>| key.map_or("none".into(), |key| format!("{key:?}"));
    (given != own).then(|| {
        let hint = own.and_then(Key::as_u64).map(|_| format!(" and `integer_{what} => true`"));
        let (given, own, hint) = (name(given), name(own), hint.unwrap_or_default());
        format!(
            "it was enqueued with the {what} {given}, and the pool's `{what}` function gives {own}. \
             Discard it, and enqueue it with that {what}{hint}"
        )
        .into()
    })
}
