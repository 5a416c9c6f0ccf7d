//! A queue with workers, and an account of every item.
//!
//! The [`Engine`] decides, and the [`Shell`] holds its lock and wakes whoever it has work for.
//! [`item`] has an item's life. A durable item is written three times:
//!
//! | write | begins in | is queued and answered in | and then |
//! |---|---|---|---|
//! | `Admit` | `send`, in [`sender`], which encodes the item | `engine/admission.rs` | the ledger accepts it, it joins the queue, and `send` returns |
//! | `Start` | `Hand::ask`, in [`worker`] | `engine/attempt.rs` | its handler runs |
//! | `Complete` | `finish_and_ask`, in [`worker`] | `engine/attempt.rs` | nothing: the ledger has had the fate since the write was queued |
//!
//! Every write travels the same way. It waits in the store's `Session`, which groups writes into
//! requests. The `carrier`, a task of its own, passes each request to the user's
//! [`Storage`](crate::store::Storage), and `engine/exchange.rs` takes each answer to whoever awaits it.
//!
//! An item that cannot run yet, or finds the queue full, is *left* in the store when it is admitted.
//! The store offers it later, and `engine/offers.rs` queues it.
//!
//! 1. Each accepted item has one ticket. Recording a fate consumes it, so an item gets one fate.
//! 2. One lock guards the engine, so admission, start and seal are atomic with respect to each other.
//! 3. Only the queue yields items to start, and only a retry returns to it to start again.
//! 4. No user code runs under the lock. That includes an item's `Drop`, so whatever might
//!    be the last hold on an item is returned to the caller. The one exception is the function
//!    of `key_ref`, which only borrows a field.
//! 5. A stop moves the queue in steps, and releases the lock between them.
//!
//! [`Engine`]: engine::Engine
//! [`Shell`]: shell::Shell

mod accounts;
mod assembly;
mod batch;
mod builder;
#[cfg(feature = "std")]
mod carrier;
mod claim;
#[cfg_attr(not(feature = "json"), path = "doubts/absent.rs")]
mod doubts;
mod engine;
mod feeders;
mod inlet;
mod item;
mod link;
mod outbox;
#[cfg(feature = "json")]
mod outcomes;
mod part;
#[cfg(feature = "std")]
mod probe;
mod queue;
#[cfg(feature = "std")]
mod reader;
#[cfg(feature = "json")]
mod reconcilers;
mod sender;
mod settings;
mod shell;
mod sinks;
mod steering;
mod step_details;
#[cfg(feature = "std")]
mod time_limit;
#[cfg_attr(not(feature = "std"), path = "timeouts/absent.rs")]
mod timeouts;
#[cfg(feature = "std")]
mod watched;
mod worker;
mod workers;

pub use builder::PoolBuilder;
pub use claim::Claim;
pub use inlet::Inlet;
#[cfg(feature = "json")]
pub use outcomes::{ItemState, LookupError};
pub use sender::{Pool, Receipt, Sent};
pub use worker::Worker;
