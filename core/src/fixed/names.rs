//! The keys that a report has room for.
//!
//! 1. An item in doubt is always named, in place of the oldest name if need be. So those that
//!    were running at the seal all are, as a pool has no more workers than there are names.
//! 2. An unrecorded or abandoned item is named only while there is room.
//! 3. A failed item is named only while more than half of the room is free.

use core::fmt;

use crate::pure::ledger::Fate;

pub(super) const MOST_NAMES: usize = 16;

/// A ring, in which `Fate::Completed` marks a place that is free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Names {
    keys: [u32; MOST_NAMES],
    fates: [Fate; MOST_NAMES],
    next: u8,
}

impl Names {
    pub(super) const NONE: Self =
        Self { keys: [0; MOST_NAMES], fates: [Fate::Completed; MOST_NAMES], next: 0 };

    pub(super) fn add(&mut self, key: u32, fate: Fate) {
        let is_named = match fate {
            Fate::InDoubt => true,
            Fate::Unrecorded | Fate::Abandoned => self.has_room(),
            Fate::Failed => self.fates[self.place(MOST_NAMES / 2)] == Fate::Completed,
            Fate::Completed | Fate::Persisted | Fate::HandedBack => false,
        };
        if is_named {
            let place = self.place(0);
            (self.keys[place], self.fates[place]) = (key, fate);
            self.next = self.next.wrapping_add(1);
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.fates[self.place(0)] == Fate::Completed
    }

    /// Oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, Fate)> {
        let places = (0..MOST_NAMES).map(|offset| self.place(offset));
        let names = places.map(|place| (self.keys[place], self.fates[place]));
        names.filter(|&(_, fate)| fate != Fate::Completed)
    }

    fn place(&self, offset: usize) -> usize {
        (usize::from(self.next) + offset) % MOST_NAMES
    }
}

impl fmt::Debug for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Names {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "[");
        for (index, name) in self.iter().enumerate() {
            defmt::write!(f, "{=str}{}", if index == 0 { "" } else { ", " }, name);
        }
        defmt::write!(f, "]");
    }
}
