//! Asking after an item by its key, whichever replica has it.

use alloc::format;
use core::fmt;

use serde::de::DeserializeOwned;

use super::doubts::lookups::{Heard, Listener};
use super::sender::Pool;
use crate::store::contract::{Found, State};
use crate::store::json::from_json;
use crate::sync::reply::{self, Reply};
use crate::value::key::Key;
use crate::value::text::Text;

/// Where the item with some key stands. `V` is the type of the value that its handler
/// [keeps](crate::Job::keep).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ItemState<V = ()> {
    /// The store has no such key: it was never sent, or was withdrawn, discarded or forgotten.
    Unknown,
    /// It is yet to start, or is between attempts or steps.
    Waiting,
    /// A replica is running it.
    Running,
    /// It is in doubt, and the pool is finding out what happened.
    Settling,
    /// It completed, and its handler kept this.
    Completed(Option<V>),
    /// It failed, for this reason.
    Failed(Text),
    /// It is in doubt and needs a person, for this reason.
    InDoubt(Text),
    /// It no longer deserializes.
    Unreadable,
}

/// A pool's store could not be asked about a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LookupError(Text);

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "could not ask after the key: {}", self.0)
    }
}

impl core::error::Error for LookupError {}

impl<T> Pool<T> {
    /// Where the item with this `key` stands, as the pool's store has it. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If the pool is not [durable](super::PoolBuilder::durable) or has no key function, its
    /// store has closed or refuses, or the item's value is not a `V`.
    pub async fn state<V: DeserializeOwned>(
        &self,
        key: impl Into<Key>,
    ) -> Result<ItemState<V>, LookupError> {
        read(self.ask(key.into(), Listener::State).await?)
    }

    /// Like [`state`](Self::state), once the item is no longer waiting, running or settling.
    /// It hears within half a second, on any replica. Cancel-safe.
    ///
    /// When this pool stops it gives the state at once, so that no request holds up the stop.
    ///
    /// Put a timeout around it. It waits for as long as the item takes, and an item in doubt that
    /// no replica can deserialize stays `Settling` until a person resolves it. The store is asked
    /// after 4 ms, and then less and less often.
    ///
    /// # Errors
    ///
    /// As for `state`.
    pub async fn outcome<V: DeserializeOwned>(
        &self,
        key: impl Into<Key>,
    ) -> Result<ItemState<V>, LookupError> {
        read(self.ask(key.into(), Listener::Outcome).await?)
    }

    /// Removes the item with this `key` so that it never starts, and says whether it did.
    ///
    /// It does not if the item is running, has ended, or has begun its steps or saved a checkpoint.
    /// The store records it as a resolution, and forgets the key. Cancelling may or may not withdraw it.
    ///
    /// # Errors
    ///
    /// As for [`state`](Self::state). If the store stopped answering, the item may be withdrawn.
    pub async fn withdraw(&self, key: impl Into<Key>) -> Result<bool, LookupError> {
        let key = key.into();
        let (Found::Item { id, state: State::Waiting, .. }, _) =
            self.ask(key.clone(), Listener::State).await?
        else {
            return Ok(false);
        };
        let (reply, withdrawn) = reply::pair();
        self.0.with(|engine| engine.withdraw(id, key, reply));
        withdrawn.await.unwrap_or(Err(ENDED.into())).map_err(LookupError)
    }

    async fn ask(
        &self,
        key: Key,
        listener: fn(Reply<Heard>) -> Listener,
    ) -> Result<(Found, bool), LookupError> {
        if !self.0.settings.knows_keys() {
            return Err(LookupError(
                "only a durable pool with a store and a `key` function can".into(),
            ));
        }
        let (reply, heard) = reply::pair();
        self.0.with(|engine| engine.look_up(key, listener(reply)));
        heard.await.unwrap_or(Err(ENDED.into())).map_err(LookupError)
    }
}

const ENDED: &str = "the pool has ended";

fn read<V: DeserializeOwned>(
    (found, is_settling): (Found, bool),
) -> Result<ItemState<V>, LookupError> {
    let (state, cause) = match found {
        Found::Nothing => return Ok(ItemState::Unknown),
        Found::Completed(json) => {
            let unfit = |cause: Text| {
                LookupError(format!("its value is of another type: {}", cause.as_str()).into())
            };
            return json
                .as_deref()
                .map(from_json)
                .transpose()
                .map(ItemState::Completed)
                .map_err(unfit);
        }
        Found::Item { state, cause, .. } => (state, cause.unwrap_or("".into())),
    };
    Ok(match state {
        State::Waiting => ItemState::Waiting,
        State::Running => ItemState::Running,
        State::InDoubt if is_settling => ItemState::Settling,
        State::InDoubt => ItemState::InDoubt(cause),
        State::Failed => ItemState::Failed(cause),
        State::Unreadable => ItemState::Unreadable,
    })
}
