//! Without the `json` feature a pool keeps nothing for doubts.

use alloc::vec::Vec;
use core::marker::PhantomData;

use crate::pure::time::{Deadline, Instant};
use crate::value::key::Key;

pub(super) struct Question<T>(PhantomData<T>);
pub(super) struct Doubts<T>(PhantomData<T>);
#[derive(Default)]
pub(super) struct Remedies {}

#[rustfmt::skip]
#[cfg(feature = "std")]
impl Remedies {
    pub(super) fn are_declared(&self) -> bool { false }
    pub(super) fn settle_doubts(&self) -> bool { false }
    pub(super) fn have_transactions(&self) -> bool { false }
}

#[rustfmt::skip]
impl<T> Doubts<T> {
    pub(super) fn new() -> Self { Self(PhantomData) }
    pub(super) fn is_inquiring(&self) -> bool { false }
    pub(super) fn accepted(&self) -> usize { 0 }
    pub(super) fn next_check(&self) -> Deadline { Deadline::NEVER }
    pub(super) fn lookups_due(&self) -> Option<Instant> { None }
    pub(super) fn keys_to_ask(&mut self, _: Instant) -> Vec<Key> { Vec::new() }
}
