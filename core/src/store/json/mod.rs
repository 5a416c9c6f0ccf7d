//! Items as JSON text, made where a bad item can hold up no other.

mod canonical;
mod check;
mod encoder;
mod text;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

pub use canonical::canonical_json;
use encoder::{Encoded, Encoder, Items};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use text::{from_json, to_json};

use crate::store::connection::Codec;
use crate::store::outgoing::{Encoding, Outgoing};
use crate::value::error::Error;
use crate::value::text::Text;

/// How long one item may hold up a request before the others go without it.
const PATIENCE: Duration = Duration::from_millis(50);
/// How much longer a failed item or one in doubt has, before it is stored under its key alone.
const LAST_PATIENCE: Duration = Duration::from_millis(150);
/// The most threads that are left to items that hang.
const MOST_LEFT_BEHIND: usize = 64;

pub(super) struct Json<T> {
    pool: Text,
    /// Started with the pool, since a stop may find no thread to be had.
    encoder: Option<Encoder<T>>,
    /// Each is at work on one write's item, by the write's serial.
    left_behind: BTreeMap<u64, Encoder<T>>,
    /// Those whose writes were refused, as a checkpoint is, and so will not come again.
    unwanted: Vec<Encoder<T>>,
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Json<T> {
    pub(super) fn new() -> Self {
        Self { pool: "".into(), encoder: None, left_behind: BTreeMap::new(), unwanted: Vec::new() }
    }

    fn look_again(&mut self, write: &mut Outgoing<T>) {
        let Some(encoder) = self.left_behind.get(&write.serial) else {
            return write.encoding = Encoding::NotBegun;
        };
        let patience = if write.needs_payload() { Duration::ZERO } else { LAST_PATIENCE };
        let given_up = (!write.needs_payload()).then(|| Err(Encoding::SLOW.into()));
        if let Some(encoded) = encoder.late(patience).or(given_up) {
            self.left_behind.remove(&write.serial);
            write.encoding = encoding(encoded);
        }
    }

    fn encode_all(&mut self, mut writes: VecDeque<&mut Outgoing<T>>, mut items: Items<T>) {
        self.unwanted.retain(|encoder| encoder.late(Duration::ZERO).is_none());
        while !writes.is_empty() && self.left_behind.len() + self.unwanted.len() < MOST_LEFT_BEHIND
        {
            let Some(encoder) = self.encoder.take().or_else(|| Encoder::start(&self.pool).ok())
            else {
                break;
            };
            let results = encoder.encode(&mut items, PATIENCE);
            for (write, encoded) in writes.drain(..results.len()).zip(results) {
                write.encoding = encoding(encoded);
            }
            match writes.pop_front() {
                Some(slow) if slow.holds_up_a_worker() => self.unwanted.push(encoder),
                Some(slow) => drop(self.left_behind.insert(slow.serial, encoder)),
                None => self.encoder = Some(encoder),
            }
        }
    }
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Codec<T> for Json<T> {
    type Payload = String;

    fn start(&mut self, pool: &Text) -> Result<(), Error> {
        (self.pool, self.encoder) = (pool.clone(), Some(Encoder::start(pool)?));
        Ok(())
    }

    fn encode(&mut self, writes: &mut [Outgoing<T>]) {
        let (mut unencoded, mut items) = (Vec::new(), Items::new());
        for write in writes.iter_mut().filter(|write| write.is_new) {
            if matches!(write.encoding, Encoding::Slow) {
                self.look_again(write);
            }
            if let (Encoding::NotBegun, Some(lent), Some(_)) =
                (&write.encoding, &write.lent, write.item())
            {
                items.push_back(lent.clone());
                // Until it is done.
                write.encoding = Encoding::Slow;
                unencoded.push(write);
            }
        }
        self.encode_all(unencoded.into(), items);
    }

    fn payload(write: &Outgoing<T>) -> Option<&String> {
        match &write.encoding {
            Encoding::Done(json) => Some(json),
            _ => None,
        }
    }

    fn decode(json: String) -> Result<T, Text> {
        from_json(&json)
    }
}

fn encoding(encoded: Encoded) -> Encoding {
    encoded.map_or_else(Encoding::Failed, Encoding::Done)
}
