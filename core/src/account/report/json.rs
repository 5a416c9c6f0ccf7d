//! The report as JSON.

use alloc::string::String;
use core::fmt;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{ItemReport, PoolReport, Report};
use crate::Fate;
use crate::value::key::{Key, Repr};
use crate::value::text::{Shortened, Text};

impl Report {
    /// The report as one line of JSON. Keys and texts past 300 bytes are shortened.
    ///
    /// `Report` also implements serde's traits, so `serde_json` reads this back.
    ///
    /// Times are whole milliseconds, and a key is a number or a string. Fields may be added without
    /// a new `version`.
    ///
    /// | field | holds |
    /// |---|---|
    /// | `version` | 1 |
    /// | `status`, `exit_code` | the gravest status that applies, and its code after any remapping |
    /// | `reason` | `kind` is `signal`, `requested`, `crashed` or `finished`; the first three have a `detail` |
    /// | `elapsed_ms` | from the trigger to the end of cleanup |
    /// | `phases[]` | all seven in order, each with `name` and `elapsed_ms` |
    /// | `pools[]` | `name`, `accepted`, `duplicates`, and a count for each fate: `completed`, `failed`, `persisted`, `handed_back`, `abandoned`, `in_doubt`, `unrecorded` |
    /// | `pools[].items[]` | `key` and `fate`, with `worker`, `cause`, `suspended` and `attempts` where they apply: each item that did not complete after the trigger, and the latest before it |
    /// | `pools[].stored` | what the pool's store still held when it closed: `waiting`, `failed`, `in_doubt` and `unreadable` |
    /// | `pools[].workers[]` | items `finished` after the trigger; `stuck_ms` and `ended_ms` from the trigger, or null; the first is `<pool>-0` |
    /// | `queues[]` | each sentinel queue's `name` and its counts of consumers and sentinels |
    /// | `problems[]` | `role`, `name`, `cause`, the `status` that it calls for, and a `key` if an item is concerned |
    /// | `lists_cut` | present and true if time ran out before every item was listed; the counts are still exact |
    #[must_use]
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a report holds only numbers, text and lists")
    }

    /// This report with at most `limit` items. Those in doubt are kept first, since a million
    /// unrecorded ones share one cause, and each of these needs a person.
    pub(crate) fn with_items(&self, limit: usize) -> Self {
        let rank = |item: &ItemReport| match item.fate {
            Fate::InDoubt => 0,
            Fate::Unrecorded => 1,
            Fate::Failed => 2,
            Fate::Abandoned | Fate::HandedBack | Fate::Persisted | Fate::Completed => 3,
        };
        let mut quotas = [0; 4];
        self.pools.iter().flat_map(|pool| &pool.items).for_each(|item| quotas[rank(item)] += 1);
        let lists_cut = self.lists_cut || quotas.iter().sum::<usize>() > limit;
        let mut room = limit;
        for quota in &mut quotas {
            *quota = room.min(*quota);
            room -= *quota;
        }
        let mut is_kept = |item: &&ItemReport| {
            let quota = &mut quotas[rank(item)];
            quota.checked_sub(1).map(|rest| *quota = rest).is_some()
        };
        let shorten = |pool: &PoolReport| PoolReport {
            name: pool.name.clone(),
            items: pool.items.iter().filter(&mut is_kept).cloned().collect(),
            workers: pool.workers.clone(),
            ..*pool
        };
        Self {
            reason: self.reason.clone(),
            phases: self.phases.clone(),
            pools: self.pools.iter().map(shorten).collect(),
            queues: self.queues.clone(),
            problems: self.problems.clone(),
            lists_cut,
            ..*self
        }
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&Shortened(self.as_str()))
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(Self::from)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Repr::Integer(integer) => out.serialize_u64(*integer),
            Repr::Text(text) => out.collect_str(&Shortened(text)),
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct IntegerOrText;

        impl Visitor<'_> for IntegerOrText {
            type Value = Key;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a key, which is a whole number or text")
            }

            fn visit_u64<E>(self, integer: u64) -> Result<Key, E> {
                Ok(integer.into())
            }

            fn visit_str<E>(self, text: &str) -> Result<Key, E> {
                Ok(text.into())
            }
        }

        input.deserialize_any(IntegerOrText)
    }
}
