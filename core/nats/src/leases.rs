//! How long each unanswered message is sure to be this consumer's.
//!
//! JetStream never says that it has taken a message back, and confirms a renewal even then. So:
//!
//! 1. A lease counts from before the pull or the renewal was sent, so it ends before the server's.
//! 2. A renewal counts only if it is confirmed before the lease has ended.
//! 3. A lease does not outlive the server's process, which may have lost its latest deliveries.
//! 4. A message has one lease here. If it is delivered again meanwhile, that only renews it.
//! 5. The lease of a last delivery never ends, since the server will give that message to no one else.
//! 6. With lanes, the end of one lease ends those of all that have not started, and of all that are on
//!    their way, since any of them could overtake it. That begins a new era.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_nats::Subject;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A message's sequence number and its time of publication, since a stream can be made anew.
pub(crate) type MessageId = (u64, String);

/// How many messages may wait for another attempt without counting toward the prefetch.
pub(crate) const MOST_ASIDE: usize = 1000;

/// One delivery of a message.
#[derive(Clone)]
pub(crate) struct Lease {
    pub(crate) reply: Subject,
    /// Whether the server will make no further delivery.
    pub(crate) is_last: bool,
    /// The id of the server's process.
    pub(crate) server: Arc<str>,
    pub(crate) since: Instant,
    pub(crate) ack_wait: Duration,
    /// The era in which it was pulled.
    pub(crate) era: u64,
}

impl Lease {
    /// How often leases are looked over, and the age at which one is renewed.
    pub(crate) fn renewal_period(ack_wait: Duration) -> Duration {
        ack_wait / 5
    }

    fn is_live(&self, server: &str, now: Instant) -> bool {
        self.is_last || (*self.server == *server && now.duration_since(self.since) < self.ack_wait)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// There is time to renew it before it ends.
    Firm,
    /// A renewal is overdue.
    Ending,
    Ended,
}

struct Entry {
    lease: Lease,
    /// Tells its claim from an earlier one to the same message.
    serial: u64,
    has_started: bool,
    /// Whether it waits for another attempt.
    is_aside: bool,
}

#[derive(Default)]
struct Table {
    entries: HashMap<MessageId, Entry>,
    issued: u64,
    /// How many entries are aside.
    aside: usize,
    has_lanes: bool,
    era: u64,
}

impl Table {
    fn begin_era(&mut self) {
        self.era += 1;
        self.entries.retain(|_, entry| entry.has_started || entry.lease.is_last);
    }
}

#[derive(Default)]
pub(crate) struct Leases {
    table: Mutex<Table>,
    freed: Notify,
}

impl Leases {
    pub(crate) fn note_lanes(&self) {
        self.lock().has_lanes = true;
    }

    pub(crate) fn has_lanes(&self) -> bool {
        self.lock().has_lanes
    }

    pub(crate) fn era(&self) -> u64 {
        self.lock().era
    }

    /// How many of the messages here the server is sure to count as unanswered.
    pub(crate) fn waiting(&self) -> usize {
        let is_sure = |entry: &&Entry| !entry.has_started && !entry.lease.is_last;
        self.lock().entries.values().filter(is_sure).count()
    }

    /// Ends the lease of each message that has not started.
    pub(crate) fn begin_era(&self) {
        self.lock().begin_era();
    }

    /// Begins an era now, if a message that waits would begin one when its turn came.
    pub(crate) fn review(&self, server: &str, now: Instant) {
        let mut table = self.lock();
        let has_ended = |entry: &Entry| !entry.has_started && !entry.lease.is_live(server, now);
        if table.entries.values().any(has_ended) {
            table.begin_era();
        }
    }

    /// Gives a claim to the message, unless it is here already or was pulled in an earlier era.
    pub(crate) fn admit(self: &Arc<Self>, id: MessageId, lease: Lease) -> Option<Claim> {
        let mut table = self.lock();
        if let Some(entry) = table.entries.get_mut(&id) {
            entry.lease = lease;
            return None;
        } else if lease.era != table.era && !lease.is_last {
            return None;
        }
        table.issued += 1;
        let (serial, reply) = (table.issued, lease.reply.clone());
        let entry = Entry { lease, serial, has_started: false, is_aside: false };
        table.entries.insert(id.clone(), entry);
        Some(Claim { leases: self.clone(), id, serial, reply })
    }

    /// Waits until fewer than `prefetch` messages are here, and says how many more may come.
    pub(crate) async fn room(&self, prefetch: usize) -> usize {
        loop {
            let room = {
                let table = self.lock();
                (prefetch + table.aside.min(MOST_ASIDE)).saturating_sub(table.entries.len())
            };
            if room > 0 {
                return room;
            }
            self.freed.notified().await;
        }
    }

    /// The messages to renew. One that has started is worth trying even after its lease has ended.
    pub(crate) fn due(&self, server: &str, now: Instant) -> Vec<(MessageId, Subject)> {
        let is_due = |Entry { lease, has_started, .. }: &Entry| {
            now.duration_since(lease.since) >= Lease::renewal_period(lease.ack_wait)
                && (*has_started || lease.is_live(server, now))
        };
        let table = self.lock();
        let due = table.entries.iter().filter(|(_, entry)| is_due(entry));
        due.map(|(id, entry)| (id.clone(), entry.lease.reply.clone())).collect()
    }

    /// Notes that a renewal that was `sent` then is confirmed `now`.
    pub(crate) fn renewed(&self, id: &MessageId, sent: Instant, now: Instant) {
        if let Some(Entry { lease, .. }) = self.lock().entries.get_mut(id)
            && now.duration_since(lease.since) < lease.ack_wait
        {
            lease.since = lease.since.max(sent);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A message's place in the table, which keeps it alive until this is released or dropped.
pub(crate) struct Claim {
    leases: Arc<Leases>,
    id: MessageId,
    serial: u64,
    /// The first delivery's, which can acknowledge any later one too.
    pub(crate) reply: Subject,
}

impl Claim {
    pub(crate) fn id(&self) -> &MessageId {
        &self.id
    }

    /// A lease that has ended is released in the same step, so that no redelivery renews it.
    pub(crate) fn standing(&self, server: &str, now: Instant) -> Standing {
        let mut table = self.leases.lock();
        match self.entry(&mut table).map(|entry| &entry.lease) {
            Some(lease) if lease.is_live(server, now) => {
                let is_recent = now - lease.since < 3 * Lease::renewal_period(lease.ack_wait);
                if is_recent || lease.is_last { Standing::Firm } else { Standing::Ending }
            }
            Some(_) => {
                self.release_from(&mut table);
                if table.has_lanes {
                    table.begin_era();
                }
                Standing::Ended
            }
            None => Standing::Ended,
        }
    }

    pub(crate) fn note_start(&self) {
        let mut table = self.leases.lock();
        if let Some(entry) = self.entry(&mut table) {
            entry.has_started = true;
            table.aside -= usize::from(mem::take(&mut entry.is_aside));
        }
    }

    pub(crate) fn set_aside(&self) {
        let mut table = self.leases.lock();
        if let Some(entry) = self.entry(&mut table) {
            table.aside += usize::from(!mem::replace(&mut entry.is_aside, true));
            self.leases.freed.notify_one();
        }
    }

    /// The latest delivery, unless the claim has been released.
    pub(crate) fn lease(&self) -> Option<Lease> {
        Some(self.entry(&mut self.leases.lock())?.lease.clone())
    }

    pub(crate) fn release(&self) {
        self.release_from(&mut self.leases.lock());
    }

    fn release_from(&self, table: &mut Table) {
        if let Some(entry) = self.entry(table) {
            table.aside -= usize::from(entry.is_aside);
            table.entries.remove(&self.id);
            self.leases.freed.notify_one();
        }
    }

    fn entry<'a>(&self, table: &'a mut Table) -> Option<&'a mut Entry> {
        table.entries.get_mut(&self.id).filter(|entry| entry.serial == self.serial)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests;
