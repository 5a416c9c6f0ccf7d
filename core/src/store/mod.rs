//! Where a pool keeps items for its next run, or for other replicas.
//!
//! `winddown-journal` and `winddown-postgres` are stores, and so is [`Memory`], for tests. To
//! write another, implement [`Storage`].
//!
//! # Writing a store
//!
//! The documentation of [`Storage`] has the rules, and [`row`] has those that concern one item, as
//! functions with no I/O. That leaves your store to keep items in order, and to find the oldest
//! that are ready without reading those that are not. [`Memory`] is a short example, and the
//! journal's source shows the indexes for SQL.
//!
//! | your store | make it a `Sink` with | it runs |
//! |---|---|---|
//! | keeps text, and may block | `store::json`, in the `json` feature | on a thread of its own, even while the executor is blocked |
//! | keeps the items themselves, and never blocks | [`on_runtime`] | as a task |
//!
//! - Answer [`Failure::Rejected`] only if you know that nothing was written. If a commit may have
//!   gone through, answer [`Failure::Unknown`], and give the same response when that request comes
//!   again.
//! - To tell a repeat from a different item once only its key is kept, keep a hash of
//!   `canonical_json` with the key.
//! - The keys of an item's effects are made from its [`ItemId`]. So an item must keep its id for
//!   good, and no other store may give out the same one, even a store that was restored or made
//!   anew in the same place. Choose a random origin each time that a pool attaches.
//! - Read [`Response::now`] from the clock that says what is due. A pool uses it to decide when an
//!   old attempt can no longer have an effect.
//! - If your store cannot take part in the application's transactions, have `attach` refuse a pool
//!   that `has_transactions`.

#[cfg(feature = "std")]
pub mod admin;
pub(crate) mod connection;
pub(crate) mod contract;
#[cfg(feature = "std")]
mod hosts;
#[cfg(feature = "json")]
pub(crate) mod json;
#[cfg(feature = "std")]
pub mod memory;
pub(crate) mod outgoing;
#[cfg(feature = "std")]
pub mod row;
pub(crate) mod session;
#[cfg(feature = "json")]
pub(crate) mod steps;

pub use contract::*;
#[cfg(feature = "json")]
pub use {hosts::json, json::canonical_json};
#[cfg(feature = "std")]
pub use {hosts::on_runtime, memory::Memory};
