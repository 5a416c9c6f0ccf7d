//! A broker, as the checks see it from outside.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;

use crate::card::Order;
use crate::process::Signal;

/// How long an impatient broker bears with a silent consumer, at most.
pub(super) const SILENCE: Duration = Duration::from_secs(4);

pub(crate) trait Broker: Sync {
    fn habits(&self) -> Habits;
    fn address(&self) -> SocketAddr;
    /// For a consumer that reaches the broker through `address`, or at any other node.
    fn url(&self, address: SocketAddr, is_impatient: bool) -> String;

    fn signal(&self, signal: Signal) -> Result<()>;
    /// Ends one of its servers with `signal`, and waits for the exit.
    fn end(&self, node: usize, signal: Signal) -> Result<()>;
    /// Starts each server that has been ended, on the same files and ports.
    fn revive(&self) -> Result<()>;
    fn restart(&self, signal: Signal) -> Result<()> {
        self.end(0, signal)?;
        self.revive()
    }

    /// Makes the queue and that of its dead letters, unless they exist.
    fn declare(&self, queue: &str) -> Result<()>;
    /// Waits until a queue that was just made would outlive SIGKILL.
    fn await_saved(&self, _queue: &str) -> Result<()> {
        Ok(())
    }
    /// Keeps a consumer waiting until the broker has seen the one before it go, if it can.
    fn allow_one_consumer(&self, _queue: &str) -> Result<()> {
        Ok(())
    }
    /// With an impatient [`url`](Self::url), has messages taken back after [`SILENCE`].
    fn make_impatient(&self, queue: &str) -> Result<()>;
    fn delete_dead_letters(&self, queue: &str) -> Result<()>;
    /// Subscribes as a consumer would, and takes nothing.
    fn subscribe(&self, queue: &str, dead_letters: &str) -> Result<()>;

    /// Returns once the broker has confirmed every order.
    fn publish(&self, queue: &str, orders: &[Order]) -> Result<()>;
    fn census(&self, queue: &str) -> Result<Census>;
    /// Reads the oldest, which may remove it.
    fn first_dead_letter(&self, queue: &str) -> Result<DeadLetter>;
}

/// Where the brokers differ.
pub(crate) struct Habits {
    /// Whether a consumer's messages return to the queue when its connection ends.
    pub(super) requeues_on_disconnect: bool,
    /// Bytes that a client sends in an acknowledgement, and not before its first.
    pub(super) acknowledgement: &'static [u8],
}

/// What a broker holds for one queue.
#[derive(Debug)]
pub(crate) struct Census {
    /// Messages that no consumer has been given.
    pub(super) waiting: u64,
    /// Whether some may be out with a consumer, and so may yet be redelivered.
    pub(super) lent: bool,
    pub(super) dead: u64,
}

#[derive(Debug)]
pub(crate) struct DeadLetter {
    pub(super) payload: Vec<u8>,
    pub(super) fate: String,
    pub(super) cause: String,
}

pub(super) fn dead_letters_of(queue: &str) -> String {
    format!("{queue}-dead")
}
