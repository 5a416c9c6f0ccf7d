//! What the waiter, the keeper and the driver know of one child.
//!
//! 1. Its group is signalled only while it is here, and the keeper takes it out once it is dead.
//! 2. A child that was told to stop, by us or by whoever is stopping us, has that ending, however it exits.
//! 3. One that has ended by itself is never told to stop, even if its waiter has yet to look.

use std::io;
use std::process::Output;

use super::group::Group;
use crate::sync::monitor::{On, Wake};
use crate::{Instant, Text};

pub(super) struct Record {
    life: Life,
    stopped_at: Option<Instant>,
    is_stopped_by_another: bool,
    is_killed: bool,
}

enum Life {
    Starting,
    Alive(Group),
    /// A process that has left the group may still hold its pipes.
    Reading,
    Over(Option<Ending>),
}

pub(super) enum Ending {
    NotRun(io::Error),
    Exited(Output),
    /// It may have run, and this is why its end is not known.
    Lost(Text),
    Stopped,
}

/// Who is known to have had a signal that another process sent.
pub(super) enum Reach {
    Child,
    EveryProcess,
}

impl Record {
    pub(super) fn new() -> Self {
        Self {
            life: Life::Starting,
            stopped_at: None,
            is_stopped_by_another: false,
            is_killed: false,
        }
    }

    pub(super) fn stopped_at(&self) -> Option<Instant> {
        self.stopped_at
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.stopped_at.is_none() && !self.is_killed
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.life, Life::Reading | Life::Over(_))
    }

    fn was_told_to_stop(&self) -> bool {
        self.stopped_at.is_some() || self.is_stopped_by_another
    }

    /// Whether it was told to stop, has time left to do so, and still has a process.
    pub(super) fn is_stopping(&self) -> bool {
        self.was_told_to_stop()
            && !self.is_killed
            && matches!(&self.life, Life::Alive(group) if group.has_members())
    }

    /// Says whether this is the call that told it.
    pub(super) fn stop(&mut self, now: Instant, wake: &mut Wake) -> bool {
        let is_news = self.is_wanted() && !matches!(self.life, Life::Over(_));
        if is_news {
            self.stopped_at = Some(now);
            if let Life::Alive(group) = &self.life {
                group.terminate();
            }
            wake.all(On::Change);
        }
        is_news
    }

    pub(super) fn stopped_by_another(&mut self, reach: Reach) {
        self.is_stopped_by_another = true;
        // Many programs give up their tidying at a second signal.
        if let (Reach::Child, Life::Alive(group)) = (reach, &self.life) {
            group.terminate();
        }
    }

    /// Says whether this is the call that killed it.
    pub(super) fn kill(&mut self, wake: &mut Wake) -> bool {
        let is_news = !core::mem::replace(&mut self.is_killed, true);
        wake.all(On::Change);
        let Life::Alive(group) = &self.life else { return false };
        group.kill();
        is_news
    }

    pub(super) fn started(&mut self, group: Group) {
        if !self.is_wanted() {
            group.kill();
        }
        self.life = Life::Alive(group);
    }

    /// Kills what is left of the group, and lets go of it.
    pub(super) fn exited(&mut self, wake: &mut Wake) {
        self.advance(Life::Reading, wake);
    }

    pub(super) fn ended(&mut self, ending: Ending, wake: &mut Wake) {
        self.advance(Life::Over(Some(ending)), wake);
    }

    pub(super) fn take_ending(&mut self) -> Option<Ending> {
        let was_told_to_stop = self.was_told_to_stop();
        match &mut self.life {
            Life::Reading | Life::Over(_) if was_told_to_stop => Some(Ending::Stopped),
            Life::Over(ending) => ending.take(),
            _ => None,
        }
    }

    fn advance(&mut self, life: Life, wake: &mut Wake) {
        if let Life::Alive(group) = core::mem::replace(&mut self.life, life) {
            group.kill();
        }
        wake.all(On::Change);
        if self.stopped_at.is_some() {
            wake.driver();
        }
    }
}
