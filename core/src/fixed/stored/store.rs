//! The contract between a [`StoredPool`](super::StoredPool) and its store.
//!
//! `winddown-flash` fulfils it for NOR flash. Only another kind of memory needs this module.

/// Keeps a pool's items in the order that they were added, through any loss of power.
///
/// An item is *open* from [`add`](Self::add) until [`close`](Self::close). The pool makes one call
/// at a time, and begins each run with [`resume`](Self::resume). It makes no further call in a run
/// after one has failed, or has been dropped at the deadline.
///
/// 1. What a call has confirmed outlives the power. A call that is cut takes effect whole, or not
///    at all, and never leaves one item open twice.
/// 2. A stop may have to wait for any one call. So, `resume` and `erase` apart, each is as short
///    as `add`, and a long job is done over many calls.
#[expect(async_fn_in_trait, reason = "a store need not be `Send`")]
pub trait Store<T> {
    /// A failure. It stops the run as crashed, and its text becomes the report's reason.
    type Error: Into<&'static str>;

    /// Begins a run, and counts the items that it inherits.
    ///
    /// An open item that was started waits too, if the pool replays. Otherwise it is given to
    /// `on_doubt`, and only then closed.
    async fn resume(
        &mut self,
        needs: Needs,
        on_doubt: impl FnMut(T),
    ) -> Result<Resumed, Self::Error>;

    /// What the store can do now.
    fn outlook(&self) -> Outlook;

    /// Adds an item after all the others.
    async fn add(&mut self, item: T, standing: Standing) -> Result<Place, Self::Error>;

    /// Looks for the oldest item that waits for this run.
    async fn peek(&mut self) -> Result<Next<T>, Self::Error>;

    /// Marks as started the item that `peek` has just given.
    async fn start(&mut self) -> Result<Place, Self::Error>;

    /// Forgets an item, which has met its fate.
    async fn close(&mut self, place: Place) -> Result<(), Self::Error>;

    /// Takes one step towards more room. If that moves an item, gives its old and its new place.
    async fn tidy(&mut self) -> Result<Option<(Place, Place)>, Self::Error>;

    /// Makes more room, in a step that is long and cannot be interrupted.
    ///
    /// A store that must write something first does only that, and asks for this call again.
    async fn erase(&mut self) -> Result<(), Self::Error>;
}

/// Where an item is, in the store's own terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place(pub u32);

/// What a pool needs of its store for one run.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// Whether an item that was started and never closed runs again.
    pub replays: bool,
    /// How much room to keep ready for new items.
    pub capacity: usize,
    /// How many more additions to keep room for, on behalf of the items that are running.
    pub for_workers: usize,
}

/// What [`Store::resume`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resumed {
    /// How many items wait for this run.
    pub waiting: usize,
    /// How many can no longer be read. The store forgets them, and the run counts them as in doubt.
    pub damaged: usize,
}

/// What a store can do now.
#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    /// How many new items it can promise to add with no erase.
    pub room: usize,
    /// Whether the next item may start. It may not if putting it off would use up needed room.
    pub may_start: bool,
    /// What it would like to do when there is time.
    pub upkeep: Option<Upkeep>,
}

/// A call that a store asks for. Neither is made during a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    /// [`Store::tidy`].
    Tidy,
    /// [`Store::erase`].
    Erase,
}

/// The state in which an item is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It waits for this run.
    Waiting,
    /// It has been started already.
    Started,
    /// It waits for the next run. If it has a place already, this closes that one.
    PutOff(Option<Place>),
}

/// What [`Store::peek`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next<T> {
    /// The oldest item that waits.
    Item(T),
    /// Nothing yet, so ask again.
    NotYet,
    /// No item waits. One that the pool expected has been damaged, and is counted as in doubt.
    Missing,
}
