//! The result of one run.

use core::fmt;
use core::time::Duration;

use super::names::Names;
use crate::pure::ledger::{Fate, Ledger};
use crate::pure::status::Status;
use crate::pure::time::divide;

/// How a run of a [`Pool`](super::Pool) ended. Its size is fixed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "the report is the only record of what is in doubt or unrecorded"]
pub struct Report {
    /// How the stop went, in one word.
    pub status: Status,
    /// What the first trigger gave as its reason.
    pub reason: &'static str,
    /// What became of every item that this run accepted.
    pub ledger: Ledger,
    /// The policy's reason, if it abandons.
    pub why_abandoned: Option<&'static str>,
    pub(super) elapsed_nanos: u64,
    pub(super) names: Names,
}

impl Report {
    /// The time from the trigger to the seal.
    pub const fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.elapsed_nanos)
    }

    /// The keys of the items that are in doubt, unrecorded, abandoned or failed, as `fate` says.
    ///
    /// There is room for 16 in all. The latest in doubt come before any other, so every item that
    /// was running at the seal is among them. Failed items take at most 8. The ledger's
    /// counts are always exact.
    pub fn keys(&self, fate: Fate) -> impl Iterator<Item = u32> {
        self.names.iter().filter(move |&(_, named)| named == fate).map(|(key, _)| key)
    }

    /// Writes the line that `Display` gives, with none of `core::fmt`'s formatting code.
    ///
    /// For example: `stopped in 37.5ms after low battery: in_doubt; 9 accepted, 8 completed,
    /// 1 in_doubt; in_doubt: 4`. A control character in a reason is written as `?`.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_to(&self, out: &mut impl fmt::Write) -> fmt::Result {
        let mut line = Line { out, result: Ok(()) };
        line.text("stopped in ").time(self.elapsed_nanos).text(" after ").users_text(self.reason);
        line.text(": ").text(self.status.name()).text("; ");
        line.number(self.ledger.accepted).text(" accepted");
        for &fate in &Fate::ALL {
            if let count @ 1.. = self.count(fate) {
                line.text(", ").number(count).text(" ").text(fate.name());
            }
        }
        for &fate in &[Fate::InDoubt, Fate::Unrecorded, Fate::Failed, Fate::Abandoned] {
            let mut named = 0_u32;
            for key in self.keys(fate) {
                match named {
                    0 => line.text("; ").text(fate.name()).text(": "),
                    _ => line.text(", "),
                }
                .number(key.into());
                named += 1;
            }
            if let (1.., unnamed @ 1..) = (named, self.count(fate).saturating_sub(named.into())) {
                line.text(" and ").number(unnamed).text(" more");
            }
        }
        if let Some(why) = self.why_abandoned.filter(|_| self.ledger.abandoned > 0) {
            line.text(" (").users_text(why).text(")");
        }
        line.result
    }

    /// It is apart so that the ledger is copied in one place.
    #[inline(never)]
    fn count(&self, fate: Fate) -> u64 {
        self.ledger.count(fate)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_to(f)
    }
}

/// Writes until the first error, and keeps that.
struct Line<'a, W> {
    out: &'a mut W,
    result: fmt::Result,
}

impl<W: fmt::Write> Line<'_, W> {
    fn text(&mut self, text: &str) -> &mut Self {
        self.result = self.result.and_then(|()| self.out.write_str(text));
        self
    }

    fn character(&mut self, character: char) -> &mut Self {
        self.text(character.encode_utf8(&mut [0; 4]))
    }

    fn users_text(&mut self, text: &str) -> &mut Self {
        text.chars().fold(self, |line, it| line.character(if it.is_control() { '?' } else { it }))
    }

    fn number(&mut self, number: u64) -> &mut Self {
        let tens = divide(number, 10);
        if tens > 0 {
            self.number(tens);
        }
        self.character(char::from(b'0' + (number - 10 * tens) as u8))
    }

    /// To one decimal place, in the largest unit that it fills.
    fn time(&mut self, nanos: u64) -> &mut Self {
        let (mut hundredths, mut unit) = (nanos.saturating_mul(100), "ns");
        for &larger in &["µs", "ms", "s"] {
            if hundredths >= 100_000 {
                (hundredths, unit) = (divide(hundredths, 1000), larger);
            }
        }
        let tenths = divide(hundredths + 5, 10);
        let whole = divide(tenths, 10);
        self.number(whole).text(".").number(tenths - 10 * whole).text(unit)
    }
}

#[cfg(test)]
mod tests;
