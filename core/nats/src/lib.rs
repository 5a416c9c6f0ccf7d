//! Attaches a NATS JetStream consumer to a winddown pool, on tokio, smol or plain threads.
//!
//! ```no_run
//! use std::time::Duration;
//! use winddown_tokio::{Policy, Shutdown};
//! # async fn index(_: &[u8]) -> std::io::Result<()> { Ok(()) }
//! # async fn serve() -> Result<(), winddown_tokio::BoxError> {
//!
//! let shutdown = Shutdown::builder(Duration::from_secs(30)).install()?;
//! let jetstream = async_nats::jetstream::new(async_nats::connect("127.0.0.1").await?);
//! let orders = winddown_nats::subscribe(&jetstream, "orders", "index", "orders-dead").await?;
//!
//! let pool = shutdown.pool("index", Policy::hand_back(orders.sink())).idempotent(true);
//! orders.spawn(pool, |job| async move { index(&job.payload).await })?;
//! shutdown.wait().await.exit()
//! # }
//! ```
//!
//! | the message | JetStream is told |
//! |---|---|
//! | completed | `+ACK`, after the work |
//! | waits, runs, or is to run again | `+WPI`, so that `AckWait` does not end |
//! | never started, or was interrupted, at a stop | `-NAK` |
//! | failed, or is in doubt in a pool that is not idempotent | `+TERM`, once a stream has stored a copy as a dead letter |
//!
//! A message that was running at a kill is delivered again, so this pool must be idempotent. For any
//! other work, [`feed`](winddown_core::broker::Subscription::feed) a pool that has a store.
//!
//! The client needs tokio. On smol or plain threads, make it and its JetStream context inside
//! `async_compat::Compat`. Nothing else needs that.

#![forbid(unsafe_code)]

mod answers;
mod catch_up;
mod consumer;
mod delivery;
mod elections;
mod leases;
mod settings;
mod setup;

pub use consumer::JetStream;
pub use delivery::Delivery;
pub use setup::{declare, subscribe};
pub use winddown_core::broker::SetupError;

/// A consumer that is ready to be attached to a pool.
pub type Subscription = winddown_core::broker::Subscription<JetStream>;

/// A pool's item. It derefs to a [`Delivery`], and its default key is its stream sequence number.
pub type Message = winddown_core::broker::Message<JetStream>;
