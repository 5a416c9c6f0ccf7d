//! Which slots are in use, how much room that leaves, and what upkeep is due. It touches no chip.
//!
//! A *position* counts slots from the start of the oldest sector, and a *place* from the start of
//! the region.
//!
//! ```text
//! 0          tail              cursor            head          total
//! |  closed  |  taken or closed  |  not yet taken  |    erased    |
//! ```
//!
//! 1. The oldest sector is erased only when the tail has left it.
//! 2. New items leave enough erased slots to move every open item out of the oldest sector. So a
//!    full store can always go on, even if each item that starts is put off.
//! 3. Items are moved only while a fifth of the slots in use are closed, which bounds the wear.

use winddown_core::fixed::store::{Needs, Outlook, Place, Upkeep};

use crate::error::Error;
use crate::format::Origin;

#[derive(Debug, Default)]
pub(super) struct Positions {
    /// Whether the slot at the tail is known to be open.
    is_held: bool,
    pub(super) tail: u32,
    pub(super) cursor: u32,
    pub(super) head: u32,
    /// The head when this run began.
    inherited: u32,
    /// How many slots are open.
    open: u32,
    /// The place of position 0.
    base: u32,
    per_sector: u32,
    total: u32,
    for_workers: u32,
    /// How many slots new items must leave: those for the workers, and some for power cuts to tear.
    kept: u32,
    /// With fewer erased slots than this, it is time to make more.
    low_water: u32,
}

impl Positions {
    pub(super) fn new(per_sector: u32, sectors: u32) -> Self {
        Self { per_sector, total: per_sector * sectors, ..Self::default() }
    }

    /// Takes the tail from the newest sector's header, and puts the head as far on as it can be.
    pub(super) fn mount(&mut self, newest: u32, tail: Place, is_erasing: bool) {
        self.base = (newest + 1) * self.per_sector % self.total;
        self.tail = self.position(tail).max(if is_erasing { self.per_sector } else { 0 });
        self.head = self.total;
    }

    pub(super) fn begin(&mut self, needs: Needs, open: u32) -> Result<(), Error> {
        (self.is_held, self.cursor, self.inherited, self.open) =
            (false, self.tail, self.head, open);
        self.for_workers = needs.for_workers as u32;
        self.kept = self.for_workers + self.per_sector / 8 + 1;
        self.low_water = self.per_sector + self.kept + needs.capacity as u32;
        if self.per_sector + self.kept < self.total { Ok(()) } else { Err(Error::Region) }
    }

    pub(super) fn place(&self, position: u32) -> Place {
        Place((self.base + position) % self.total)
    }

    /// The place that `origin` names, if it names one.
    pub(super) fn place_of(&self, Origin(number): Origin) -> Option<Place> {
        (number < self.total).then_some(Place(number))
    }

    /// The position that `origin` names, if that is in use.
    pub(super) fn position_in_use(&self, origin: Origin) -> Option<u32> {
        Some(self.position(self.place_of(origin)?)).filter(|it| (self.tail..self.head).contains(it))
    }

    /// Whether an open slot that has not been taken waits for this run.
    pub(super) fn waits(&self, position: u32, origin: Origin) -> bool {
        position < self.inherited || origin == Origin::NEW
    }

    pub(super) fn outlook(&self) -> Outlook {
        let past_the_reserve = (self.total - self.per_sector).saturating_sub(self.head - self.tail);
        let spare = self.erased().min(past_the_reserve);
        let upkeep = if self.is_low() && self.tail >= self.per_sector {
            Some(Upkeep::Erase)
        } else {
            (self.tail < self.head && (!self.is_held || self.should_move())).then_some(Upkeep::Tidy)
        };
        Outlook {
            room: spare.saturating_sub(self.kept) as usize,
            may_start: self.cursor < self.per_sector || spare >= self.for_workers,
            upkeep,
        }
    }

    pub(super) fn take_free(&mut self) -> Option<Place> {
        let place = (self.erased() > 0).then(|| self.place(self.head))?;
        self.head += 1;
        self.open += 1;
        Some(place)
    }

    pub(super) fn note_closed(&mut self) {
        self.open = self.open.saturating_sub(1);
        self.is_held = false;
    }

    /// The slot at the tail is closed.
    pub(super) fn pass_tail(&mut self) {
        self.tail += 1;
        self.cursor = self.cursor.max(self.tail);
    }

    /// The slot at the tail is open. Says whether to move its item to the head.
    pub(super) fn hold_tail(&mut self, origin: Origin) -> bool {
        self.is_held = true;
        if !self.waits(self.tail, origin) {
            self.cursor = self.cursor.max(self.tail + 1);
        }
        self.should_move()
    }

    /// The oldest sector has been erased, and is now the newest.
    pub(super) fn turn(&mut self) {
        self.base = self.place(self.per_sector).0;
        self.tail -= self.per_sector;
        self.cursor -= self.per_sector;
        self.head -= self.per_sector;
        self.inherited = self.inherited.saturating_sub(self.per_sector);
    }

    /// An item that still waits for this run is never moved, since that would change the order.
    fn should_move(&self) -> bool {
        let closed = (self.head - self.tail).saturating_sub(self.open);
        let is_worth_it = closed >= self.per_sector.max(self.open / 4);
        self.is_low() && self.tail < self.cursor && is_worth_it && self.erased() > self.for_workers
    }

    fn is_low(&self) -> bool {
        self.erased() < self.low_water
    }

    fn erased(&self) -> u32 {
        self.total - self.head
    }

    fn position(&self, Place(number): Place) -> u32 {
        (number % self.total + self.total - self.base) % self.total
    }
}
