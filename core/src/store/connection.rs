//! A store with its type erased, as a pool holds it.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::future::Future;
use core::pin::{Pin, pin};

use super::contract::{Answer, Attachment, Failure, Opening, Request, Response, Storage};
use super::outgoing::{Encoding, Outgoing};
use super::session::Ask;
use crate::account::report::Stored;
use crate::pure::ledger::Ledger;
use crate::pure::time::Instant;
use crate::sequence::control::Control;
use crate::sequence::runtime::Task;
use crate::sync::unwind::catch_future;
use crate::value::error::Error;
use crate::value::text::Text;

type Call<'a, R> = Pin<Box<dyn Future<Output = R> + Send + 'a>>;

/// An offered item that is yet to be decoded. Calling it or dropping it runs user code.
pub(crate) type Packed<T> = Box<dyn FnOnce() -> Result<T, Text> + Send>;
pub(crate) type Encode<T> = fn(&T) -> Result<String, Text>;

/// A store that is ready to serve a pool.
pub(crate) struct Attach<T> {
    pub(crate) connection: Box<dyn Connection<T>>,
    /// Encodes an item in its sender's call, so that its `Serialize` can hold up nobody else.
    pub(crate) encode: Option<Encode<T>>,
    pub(crate) host: Host,
}

/// Where a store's calls run: on a thread of its own, or on the runtime.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    pub(crate) spawn: fn(&Control, &Text, Task) -> Result<(), Error>,
    pub(crate) sleep: fn(&Control, Instant) -> Task,
}

pub(crate) trait Connection<T>: Send {
    fn attach(&mut self, pool: Attachment) -> Result<Opening, Error>;
    /// Encodes the items of a new request that no sender has. It is not called for one that is sent again.
    fn encode_remaining(&mut self, writes: &mut [Outgoing<T>]);
    /// Gives one answer for each of `writes`, or for the first few.
    fn exchange<'a>(
        &'a mut self,
        ask: &'a Ask,
        writes: &'a [Outgoing<T>],
    ) -> Call<'a, Result<Response<Packed<T>>, Failure>>;
    fn close(self: Box<Self>, ledger: Ledger) -> Call<'static, Result<Option<Stored>, Text>>;
}

/// Turns items into what a store keeps, and back.
pub(crate) trait Codec<T>: Send + 'static {
    type Payload: Send + Sync + 'static;

    fn start(&mut self, _pool: &Text) -> Result<(), Error> {
        Ok(())
    }

    fn encode(&mut self, _writes: &mut [Outgoing<T>]) {}
    fn payload(write: &Outgoing<T>) -> Option<&Self::Payload>;
    fn decode(payload: Self::Payload) -> Result<T, Text>;
}

/// For a store that takes the items themselves.
pub(crate) struct AsIs;

impl<T: Send + Sync + 'static> Codec<T> for AsIs {
    type Payload = T;

    fn payload(write: &Outgoing<T>) -> Option<&T> {
        write.item()
    }

    fn decode(item: T) -> Result<T, Text> {
        Ok(item)
    }
}

pub(crate) struct Connected<S, C> {
    pub(crate) storage: S,
    pub(crate) codec: C,
}

impl<T: Send + Sync + 'static, C: Codec<T>, S: Storage<C::Payload>> Connection<T>
    for Connected<S, C>
{
    fn attach(&mut self, pool: Attachment) -> Result<Opening, Error> {
        self.codec.start(&pool.name)?;
        let name = pool.name.clone();
        self.storage.attach(pool).map_err(|cause| Error::Start { name, cause })
    }

    fn encode_remaining(&mut self, writes: &mut [Outgoing<T>]) {
        self.codec.encode(writes);
    }

    fn exchange<'a>(
        &'a mut self,
        ask: &'a Ask,
        writes: &'a [Outgoing<T>],
    ) -> Call<'a, Result<Response<Packed<T>>, Failure>> {
        Box::pin(async move {
            let sent = writes.iter().filter(|write| is_sent(write));
            let sent = sent.map(|write| write.as_write(C::payload(write))).collect();
            let request = Request {
                is_closing: ask.is_closing,
                watched: &ask.watched,
                asked: &ask.asked,
                ..Request::new(ask.sequence, sent, ask.wanted)
            };
            let response =
                catch_future(pin!(async { self.storage.exchange(&request).await })).await;
            let mut response = response.map_err(Failure::Unknown)??;
            response.answers = answer_each(writes, response.answers);
            Ok(response.map(|payload| -> Packed<T> { Box::new(move || C::decode(payload)) }))
        })
    }

    fn close(mut self: Box<Self>, ledger: Ledger) -> Call<'static, Result<Option<Stored>, Text>> {
        let close = async move {
            let stored = self.storage.close(&ledger).await;
            drop(self);
            stored
        };
        Box::pin(async { catch_future(pin!(close)).await? })
    }
}

fn is_sent<T>(write: &Outgoing<T>) -> bool {
    match write.encoding {
        Encoding::NotBegun | Encoding::Done(_) => true,
        Encoding::Failed(_) => !write.needs_payload(),
        Encoding::Slow => false,
    }
}

/// Fills in the answers of the writes that were not sent, or were sent without their items.
fn answer_each<T>(writes: &[Outgoing<T>], answers: Vec<Answer>) -> Vec<Answer> {
    let (has_none, mut answers) = (answers.is_empty(), answers.into_iter());
    let answer = |write: &Outgoing<T>| {
        let answer = match is_sent(write) && !has_none {
            true => answers.next()?,
            false => Answer::Refused("the store gave no answer".into()),
        };
        Some(match &write.encoding {
            Encoding::Failed(cause) => Answer::Refused(cause.clone()),
            _ => answer,
        })
    };
    writes.iter().map_while(answer).collect()
}
