//! What the service that gets killed and the test that kills it agree on.

use std::ops::ControlFlow;
use std::path::Path;

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use winddown_core::BoxError;
use winddown_journal::Inspector;
use winddown_journal::admin::{Admin, Filter, Item, Resolution};

/// The service's workers. One kill may leave what each was running in doubt.
pub const WORKERS: usize = 4;
/// Each delivers the ids that leave one remainder.
pub const SENDERS: u64 = 8;
/// The size of a batch, in a run that has them.
pub const BATCH: usize = 3;
/// The exit code of the scripted service when an item kills it.
pub const POISONED: i32 = 99;

/// Half of the ids are in a lane, and one sender delivers each lane's ids in order.
pub fn lane(id: u64) -> Option<u64> {
    Some(id % SENDERS).filter(|lane| lane.is_multiple_of(2))
}

/// The attempt at which an id is charged. Each one before it asks for a retry.
pub fn attempts_needed(id: u64) -> u32 {
    match id % 7 {
        0 => 3,
        1 => 2,
        _ => 1,
    }
}

/// One line of the service's output. A line is one write to a pipe, so it outlives a kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    /// It is about to open the journal, and each worker will run this many items at once.
    Opening(u64),
    /// It has recovered, and this many items are in doubt.
    Opened(u64),
    /// A send of this id returned `Accepted`.
    Accepted(u64),
    /// A send of this id returned `Duplicate`.
    Duplicate(u64),
    /// A handler began this attempt at this id.
    Started(u64, u64),
    /// The card was charged for this id.
    Charged(u64),
    /// It is about to begin a graceful shutdown.
    Stopping,
    /// It has its report.
    Stopped,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Line {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let (name, numbers) = line.trim_end_matches(')').split_once('(').unwrap_or((line, ""));
        let mut numbers = numbers.split(", ");
        let mut number = || {
            let number = numbers.next().unwrap_or_default().parse();
            number.map_err(|error: ParseIntError| format!("{line:?}: {error}"))
        };
        Ok(match name {
            "Opening" => Self::Opening(number()?),
            "Opened" => Self::Opened(number()?),
            "Accepted" => Self::Accepted(number()?),
            "Duplicate" => Self::Duplicate(number()?),
            "Started" => Self::Started(number()?, number()?),
            "Charged" => Self::Charged(number()?),
            "Stopping" => Self::Stopping,
            "Stopped" => Self::Stopped,
            _ => return Err(format!("{line:?} is not a line of the service's")),
        })
    }
}

/// The items of a journal that wait for a person.
pub fn unresolved(journal: &Path) -> Result<Vec<Item>, BoxError> {
    let mut items = Vec::new();
    Inspector::open(journal)?.items(
        &Filter::default().for_resolution(Resolution::Done),
        &mut |item| {
            items.push(item);
            ControlFlow::Continue(())
        },
    )?;
    Ok(items)
}
