//! Attaching a message broker to a pool.
//!
//! Programs use this through `winddown-nats` or `winddown-rabbitmq`. For another broker,
//! implement [`Broker`] and give it to [`Subscription::new`]. A broker only receives and answers.
//! What each message is answered is decided here:
//!
//! | the message | its answer |
//! |---|---|
//! | completed, or is in a durable pool's store | [`Acknowledge`](Answer::Acknowledge) |
//! | never started, or was interrupted, at a stop | [`Requeue`](Answer::Requeue) |
//! | asked for a retry | none yet: it waits in the pool |
//! | is in doubt in an idempotent pool, or was interrupted before a stop | none yet: it runs again after a pause, ten times in all, and is then a dead letter |
//! | failed, or is in doubt in any other pool | [`DeadLetter`](Answer::DeadLetter) |
//! | was taken back by the broker before it started | none, and it does not start |

mod contract;
mod feed;
mod handler;
mod link;
mod message;
mod sinks;
mod subscription;
mod support;

pub use contract::{Answer, Broker, Reply};
pub use message::Message;
pub use subscription::Subscription;
pub use support::{SetupError, unless};
