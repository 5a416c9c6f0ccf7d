//! Attaches a RabbitMQ queue to a winddown pool, on tokio, smol or plain threads.
//!
//! ```no_run
//! use std::time::Duration;
//! use winddown_smol::{Policy, Shutdown};
//! # async fn index(_: &[u8]) -> std::io::Result<()> { Ok(()) }
//! # async fn serve() -> Result<(), winddown_smol::BoxError> {
//!
//! let shutdown = Shutdown::builder(Duration::from_secs(30)).install()?;
//! let connect = || lapin::Connection::connect("amqp://127.0.0.1", Default::default());
//! let orders = winddown_rabbitmq::subscribe(connect, "orders", "orders-dead").await?;
//!
//! let pool = shutdown.pool("index", Policy::hand_back(orders.sink())).idempotent(true);
//! orders.spawn(pool, |job| async move { index(&job.payload).await })?;
//! shutdown.wait().await.exit()
//! # }
//! ```
//!
//! | the message | RabbitMQ is told |
//! |---|---|
//! | completed | `basic.ack`, after the work |
//! | never started, or was interrupted, at a stop | `basic.nack`, with requeue. See [`subscribe`] for a queue's delivery limit |
//! | asked for a retry, or is in doubt in an idempotent pool | nothing yet: it waits in the pool |
//! | failed, or is in doubt in any other pool | `basic.ack`, once a queue has confirmed a copy as a dead letter |
//!
//! A message that was running at a kill is delivered again, so this pool must be idempotent. For any
//! other work, [`feed`](winddown_core::broker::Subscription::feed) a pool that has a store.

#![forbid(unsafe_code)]

mod consumer;
mod copies;
mod delivery;
mod session;
mod setup;

pub use consumer::RabbitMq;
pub use delivery::Delivery;
pub use setup::{declare, subscribe};
pub use winddown_core::broker::SetupError;

/// A queue that is ready to be attached to a pool.
pub type Subscription = winddown_core::broker::Subscription<RabbitMq>;

/// A pool's item. It derefs to a [`Delivery`]. Its default key is its message id, or its delivery
/// tag if it has none.
pub type Message = winddown_core::broker::Message<RabbitMq>;
