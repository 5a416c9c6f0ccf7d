//! A message, as a handler sees it.

use std::fmt;
use std::sync::OnceLock;

use async_nats::{HeaderMap, Subject};
use bytes::Bytes;

use crate::leases::Claim;

/// A message from a stream.
pub struct Delivery {
    /// Its body.
    pub payload: Bytes,
    /// The subject that it was published to.
    pub subject: Subject,
    /// Its headers, if it has any.
    pub headers: Option<HeaderMap>,
    /// Its sequence number in the stream.
    pub sequence: u64,
    /// Which delivery this is, from 1. Each hand-back adds one, and a retry does not.
    pub number: u32,
    pub(crate) claim: Claim,
    /// Where its body is among the dead letters, if that had to be stored apart.
    pub(crate) stored_body: OnceLock<u64>,
}

/// Never shows the payload.
impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("subject", &self.subject)
            .field("sequence", &self.sequence)
            .field("number", &self.number)
            .finish_non_exhaustive()
    }
}
