//! All that a broker's subscription knows of a pool, beyond its public methods.

use super::PoolBuilder;
use crate::pool::sender::Pool;
use crate::sequence::control::Control;
use crate::sync::Arc;
use crate::value::error::Error;
use crate::value::text::Text;

/// The settings that bear on what a broker is asked and told.
pub(crate) struct Outline {
    pub(crate) capacity: usize,
    pub(crate) workers: usize,
    pub(crate) batch_size: usize,
    pub(crate) retries: u32,
    pub(crate) idempotent: bool,
    pub(crate) has_key: bool,
    pub(crate) has_lanes: bool,
    pub(crate) holds_lanes_in_doubt: bool,
    pub(crate) has_failure_sink: bool,
    pub(crate) has_doubt_sink: bool,
}

impl<T: Send + Sync + 'static> PoolBuilder<T> {
    pub(crate) fn outline(&self) -> Outline {
        let settings = &self.0.settings;
        Outline {
            capacity: settings.capacity,
            workers: settings.workers,
            batch_size: settings.batch.map_or(1, |(size, _)| size),
            retries: settings.retries,
            idempotent: settings.idempotent,
            has_key: self.0.key.is_some(),
            has_lanes: settings.has_lanes,
            holds_lanes_in_doubt: settings.holds_lanes_in_doubt(),
            has_failure_sink: self.0.on_failure.is_some(),
            has_doubt_sink: self.0.on_in_doubt.is_some(),
        }
    }

    /// Lets a lane move on past an item that goes back before a stop, since it will come again.
    pub(crate) fn redelivered(mut self) -> Self {
        self.0.settings.is_redelivered = true;
        self
    }

    pub(crate) fn name_and_control(&self) -> (Text, Arc<Control>) {
        (self.0.name.clone(), self.0.control.clone())
    }

    pub(crate) fn refuse(&self, setting: &'static str, fault: &'static str) -> Error {
        self.0.setting_error(setting, fault)
    }
}

/// So that a subscription can take this pool, or an adapter's that wraps one.
impl<T> AsRef<Self> for Pool<T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<T: Send + Sync + 'static> Pool<T> {
    pub(crate) fn name_and_control(&self) -> (Text, Arc<Control>) {
        (self.0.name.clone(), self.0.control.clone())
    }

    pub(crate) fn has_key(&self) -> bool {
        self.0.key.is_some()
    }

    pub(crate) fn has_lanes(&self) -> bool {
        self.0.settings.has_lanes
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.0.settings.is_durable()
    }

    /// Whether the store can never take `item`, as opposed to not now.
    pub(crate) fn cannot_encode(&self, item: &T) -> bool {
        self.0.encode.is_some_and(|encode| encode(item).is_err())
    }
}
