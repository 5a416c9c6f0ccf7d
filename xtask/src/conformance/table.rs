//! A table of cases against runtimes.

use std::collections::HashMap;
use std::fmt;
use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use winddown_conformance::{CASES, Case, fixed};

/// How one case went on one runtime.
pub(crate) enum Cell {
    Passed,
    /// With the reason.
    Skipped(String),
    /// With the message.
    Failed(String),
}

/// The rows and columns are fixed first, so that a case which never reports is missed.
pub(crate) struct Table {
    runtimes: Vec<String>,
    cases: Vec<&'static str>,
    cells: HashMap<(String, String), Cell>,
}

impl Table {
    pub(crate) fn new(
        runtimes: impl IntoIterator<Item: Into<String>>,
        cases: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        let runtimes = runtimes.into_iter().map(Into::into).collect();
        Self { runtimes, cases: cases.into_iter().collect(), cells: HashMap::new() }
    }

    /// Columns for the fixed pool, with the reason for each case that cannot run on it.
    pub(crate) fn of_fixed_pool(
        runtimes: impl IntoIterator<Item: Into<String>>,
        filter: &str,
    ) -> Self {
        let mut cases: Vec<_> = CASES.iter().map(Case::name).collect();
        let own = fixed::CASES.iter().map(Case::name).filter(|name| !cases.contains(name));
        cases.extend(own.collect::<Vec<_>>());
        let mut table = Self::new(runtimes, cases.into_iter().filter(|it| it.contains(filter)));
        for (case, reason) in CASES.iter().filter_map(|it| Some((it.name(), fixed::why_not(it)?))) {
            for runtime in &table.runtimes {
                table.cells.insert((runtime.clone(), case.into()), Cell::Skipped(reason.into()));
            }
        }
        table
    }

    pub(crate) fn record(&mut self, runtime: &str, case: &str, cell: Cell) {
        self.cells.insert((runtime.into(), case.into()), cell);
    }

    /// Prints the table, and fails unless every case passed or was skipped.
    pub(crate) fn print(&self) -> Result<()> {
        write!(stdout(), "{self}")?;
        self.check()
    }

    pub(super) fn has(&self, runtime: &str, case: &str) -> bool {
        self.cell(runtime, case).is_some()
    }

    pub(super) fn check(&self) -> Result<()> {
        let bad = |(.., cell): &(_, _, Option<&Cell>)| matches!(cell, None | Some(Cell::Failed(_)));
        let bad = self.entries().filter(bad).count();
        ensure!(bad == 0, "{bad} of {} did not pass", self.entries().count());
        Ok(())
    }

    fn cell(&self, runtime: &str, case: &str) -> Option<&Cell> {
        self.cells.get(&(runtime.into(), case.into()))
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str, Option<&Cell>)> {
        self.cases.iter().flat_map(move |&case| {
            self.runtimes.iter().map(move |runtime| (case, &**runtime, self.cell(runtime, case)))
        })
    }

    fn write_row<'a>(
        &'a self,
        f: &mut fmt::Formatter<'_>,
        title: &str,
        text: impl Fn(&'a str) -> &'a str,
    ) -> fmt::Result {
        let width = self.cases.iter().map(|case| case.len()).max().unwrap_or_default();
        let cell = |runtime: &'a String| {
            format!("  {:1$}", text(runtime), runtime.len().max("FAIL".len()))
        };
        let cells: String = self.runtimes.iter().map(cell).collect();
        writeln!(f, "{title:width$}{}", cells.trim_end())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_row(f, "case", |runtime| runtime)?;
        for case in &self.cases {
            self.write_row(f, case, |runtime| match self.cell(runtime, case) {
                Some(Cell::Passed) => "ok",
                Some(Cell::Skipped(_)) => "skip",
                Some(Cell::Failed(_)) => "FAIL",
                None => "none",
            })?;
        }
        writeln!(f)?;

        let [mut passed, mut skipped, mut failed, mut missing] = [0; 4];
        for (case, runtime, cell) in self.entries() {
            match cell {
                Some(Cell::Passed) => passed += 1,
                Some(Cell::Skipped(reason)) => {
                    skipped += 1;
                    writeln!(f, "skipped {case} on {runtime}: {reason}")?;
                }
                Some(Cell::Failed(message)) => {
                    failed += 1;
                    writeln!(f, "FAILED {case} on {runtime}: {message}")?;
                }
                None => missing += 1,
            }
        }
        write!(f, "{passed} passed, {skipped} skipped, {failed} failed")?;
        if missing > 0 {
            write!(f, ", {missing} without a result")?;
        }
        writeln!(f)
    }
}
