//! All that a pool keeps because it has a store.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::doubts::{Doubts, Question};
use super::item::{Row, Ticket};
use super::workers::Spent;
use crate::account::report::Stored;
use crate::job::Lent;
use crate::pure::time::Instant;
use crate::store::connection::Packed;
use crate::store::contract::{ItemId, Offered};
use crate::store::session::Session;
use crate::sync::LeanArc;
use crate::sync::reply::Reply;
use crate::value::text::Text;

/// A pool's link, if it has a store.
#[cfg(feature = "std")]
pub(super) type MaybeLink<T> = Option<Link<T>>;

/// A store needs std. This is always empty, so that firmware has none of a store's code or fields.
#[cfg(not(feature = "std"))]
pub(super) struct MaybeLink<T>(core::marker::PhantomData<T>);

#[cfg(not(feature = "std"))]
impl<T> MaybeLink<T> {
    pub(super) fn from(_: Option<Link<T>>) -> Self {
        Self(core::marker::PhantomData)
    }

    pub(super) fn as_ref(&self) -> Option<&Link<T>> {
        None
    }

    pub(super) fn as_mut(&mut self) -> Option<&mut Link<T>> {
        None
    }
}

pub(super) struct Link<T> {
    /// Lets the compiler leave all that concerns a store out of firmware.
    #[cfg(not(feature = "std"))]
    _needs_std: core::convert::Infallible,
    pub(super) session: Session<T>,
    name: Text,
    pub(super) origin: u64,
    pub(super) term: u64,
    pub(super) away: BTreeMap<ItemId, Ticket>,
    /// The handlers that wait for their checkpoints, by the serials of the writes.
    pub(super) saving: BTreeMap<u64, Reply<Result<(), Text>>>,
    pub(super) chores: Chores<T>,
    /// How many offered items are among the chores, or with the reader.
    pub(super) unread: usize,
    /// Why the request under way has no answer yet.
    pub(super) outage: Option<Text>,
    pub(super) is_named_as_slow: bool,
    /// What the store held when it closed.
    pub(super) stored: Option<Stored>,
    /// Names this process, if the store is shared.
    replica: Option<Text>,
    pub(super) clock: ClockReading,
    pub(super) doubts: Doubts<T>,
}

/// What the store's clock showed, at some time `between` two of the pool's.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "json"), expect(dead_code, reason = "only steps go by it"))]
pub(super) struct ClockReading {
    pub(super) shown: Instant,
    pub(super) between: (Instant, Instant),
}

/// What runs user code, and so is left to the reader.
pub(super) struct Chores<T> {
    /// Each with the term in which it was offered, unless the pool was only told of it.
    pub(super) offers: Vec<(Offered<Packed<T>>, Option<u64>)>,
    pub(super) questions: Vec<Question<T>>,
    pub(super) trash: Vec<Spent<T>>,
}

impl<T> Default for Chores<T> {
    fn default() -> Self {
        Self { offers: Vec::new(), questions: Vec::new(), trash: Vec::new() }
    }
}

impl<T> Chores<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.offers.is_empty() && self.questions.is_empty() && self.trash.is_empty()
    }
}

impl<T> Link<T> {
    /// The store was attached `between` these times.
    #[cfg(feature = "std")]
    pub(super) fn new(opening: crate::store::Opening, between: (Instant, Instant)) -> Self {
        Self {
            session: Session::new(&opening, between.1),
            name: opening.name,
            origin: opening.first_id.origin,
            term: opening.term,
            away: BTreeMap::new(),
            saving: BTreeMap::new(),
            chores: Chores::default(),
            unread: 0,
            outage: None,
            is_named_as_slow: false,
            stored: None,
            replica: opening.replica,
            clock: ClockReading { shown: opening.now, between },
            doubts: Doubts::new(),
        }
    }

    /// `what`, said of the store by name.
    pub(super) fn describe(&self, what: &str) -> Text {
        alloc::format!("{} {what}", self.name.as_str()).into()
    }

    /// The cause of a doubt, as an operator of any replica is to read it.
    pub(super) fn sign(&self, cause: &Text) -> Text {
        let signed =
            |replica: &Text| alloc::format!("{} (on {})", cause.as_str(), replica.as_str()).into();
        self.replica.as_ref().map_or_else(|| cause.clone(), signed)
    }

    pub(super) fn why_unanswered(&self) -> Text {
        self.outage.clone().unwrap_or_else(|| self.describe("did not answer in time"))
    }

    /// Where `ticket`'s item is stored, or would be.
    pub(super) fn row(&self, ticket: &Ticket) -> Row {
        let id = ItemId { origin: self.origin, number: ticket.number };
        ticket.row().unwrap_or(Row { id, term: self.term, is_stored: false })
    }

    /// How many accepted items wait in the store, or for a finding.
    pub(super) fn waiting(&self) -> usize {
        self.away.len() + self.doubts.accepted()
    }

    /// Whether the reader has something to do, or is to end.
    pub(super) fn needs_reader(&self) -> bool {
        self.session.is_closed() || !self.chores.is_empty()
    }

    pub(super) fn discard(&mut self, item: T) {
        self.chores.trash.push(Spent::Owned(Some(item)));
    }

    pub(super) fn discard_shared(&mut self, lent: Option<LeanArc<Lent<T>>>) {
        self.chores.trash.extend(lent.map(|lent| Spent::Shared(Some(lent))));
    }
}
