//! Runs the conformance suite on each adapter, and prints a table of cases against runtimes.

mod port;
pub(crate) mod table;

use std::io::{BufRead, BufReader, Write, stderr};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use winddown_conformance::{CASES, Case, fixed};

use self::table::{Cell, Table};
use crate::shell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The default is all of them, or none if there is a port
    adapter: Option<Adapter>,
    /// Run only the cases whose names contain this
    #[arg(default_value = "", hide_default_value = true)]
    case: String,
    /// Add your own port to the table: a crate whose tests/conformance.rs calls `conformance!`
    #[arg(long, value_name = "FOLDER")]
    port: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Adapter {
    All,
    Tokio,
    Smol,
    Std,
    Embassy,
    /// The pool with no heap, on Embassy
    Fixed,
}

/// A package with a test target named `conformance`.
struct Suite {
    name: String,
    /// Where cargo is run, and what makes it choose the package there.
    folder: PathBuf,
    arguments: Vec<&'static str>,
    /// The modules that it declares with `conformance!`.
    runtimes: Vec<String>,
}

impl Adapter {
    /// Its suites for the pool with a heap, and for the fixed pool.
    fn suites(self) -> [Vec<Suite>; 2] {
        let suite = |adapter, package, features, runtimes: &[&str]| {
            [Self::All, adapter].contains(&self).then(|| Suite {
                name: String::from(package),
                folder: shell::root().into(),
                arguments: vec!["--package", package, "--features", features],
                runtimes: runtimes.iter().map(|&runtime| runtime.into()).collect(),
            })
        };
        let heap = [
            suite(
                Self::Tokio,
                "winddown-tokio",
                "",
                &["tokio_multi", "tokio_current", "tokio_paused"],
            ),
            suite(Self::Smol, "winddown-smol", "", &["smol_global", "smol_own"]),
            suite(Self::Std, "winddown-std", "", &["threads"]),
            suite(Self::Embassy, "winddown-embassy", "alloc", &["embassy"]),
        ];
        let fixed = suite(Self::Fixed, "winddown-embassy", "alloc", &["fixed_pool"]);
        [heap.into_iter().flatten().collect(), fixed.into_iter().collect()]
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let matching = |cases: &[Case]| -> Vec<_> {
        cases.iter().map(Case::name).filter(|name| name.contains(&args.case)).collect()
    };
    let (cases, fixed_cases) = (matching(CASES), matching(fixed::CASES));
    ensure!(
        !cases.is_empty() || !fixed_cases.is_empty(),
        "the cases are:\n  {}\nand none has {:?} in its name",
        CASES.iter().map(Case::name).collect::<Vec<_>>().join("\n  "),
        args.case,
    );
    let adapter = args.adapter.or(args.port.is_none().then_some(Adapter::All));
    let mut suites = adapter.map(Adapter::suites).unwrap_or_default();
    if let Some(folder) = &args.port {
        for (suites, own) in suites.iter_mut().zip(port::suites(folder)?) {
            if let Some(taken) = runtimes(suites).find(|name| own.runtimes.contains(name)) {
                bail!("an adapter has a column named {taken}, so give your module another name");
            }
            suites.extend((!own.runtimes.is_empty()).then_some(own));
        }
    }

    let ([heap, fixed], mut errors) = (suites, Vec::new());
    if !heap.is_empty() {
        errors.extend(tabulate(&heap, &cases, Table::new(runtimes(&heap), cases.iter().copied())));
    }
    if !fixed.is_empty() {
        let table = Table::of_fixed_pool(runtimes(&fixed), &args.case);
        errors.extend(tabulate(&fixed, &fixed_cases, table));
    }
    if errors.is_empty() { Ok(()) } else { Err(anyhow!(errors.join("\n"))) }
}

fn runtimes(suites: &[Suite]) -> impl Iterator<Item = &String> {
    suites.iter().flat_map(|suite| &suite.runtimes)
}

/// Runs `cases` on each suite, prints the table, and gives what went wrong.
fn tabulate(suites: &[Suite], cases: &[&str], mut table: Table) -> Vec<String> {
    // One adapter's trouble does not keep the others from running. With no names, all would run.
    let suites = suites.iter().filter(|_| !cases.is_empty());
    let errors: Vec<_> = suites.filter_map(|suite| suite.run(cases, &mut table).err()).collect();
    table.print().err().iter().chain(&errors).map(|error| format!("{error:#}")).collect()
}

impl Suite {
    fn test(&self) -> Command {
        let mut test = shell::cargo(["test", "--test", "conformance"]);
        test.current_dir(&self.folder).args(&self.arguments);
        test
    }

    fn run(&self, cases: &[&str], table: &mut Table) -> Result<()> {
        shell::run(self.test().arg("--no-run"))
            .with_context(|| format!("{} did not build", self.name))?;

        let mut command = self.test();
        command.args(["--", "--exact", "--color=never"]).env_remove("RUST_TEST_NOCAPTURE");
        for runtime in &self.runtimes {
            command.args(cases.iter().map(|case| format!("{runtime}::{case}")));
        }
        let mut child = command.stdout(Stdio::piped()).spawn().context("could not start cargo")?;
        let mut transcript = Transcript::default();
        for line in BufReader::new(child.stdout.take().expect("it was piped")).lines() {
            if let Some(mark) = transcript.read(&line?, table) {
                write!(stderr(), "{mark}")?;
            }
        }
        eprintln!();
        let status = child.wait()?;
        ensure!(status.success(), "the tests of {} ended with {status}", self.name);
        Ok(())
    }
}

/// Follows what a test binary prints.
#[derive(Default)]
struct Transcript {
    /// The test that is running, or whose failure is being described.
    test: String,
}

impl Transcript {
    /// Adds what `line` says to `table`. If a case has ended, gives a mark to show as progress.
    fn read(&mut self, line: &str, table: &mut Table) -> Option<char> {
        if let Some(notice) = line.strip_prefix("skipped ") {
            let (test, reason) = notice.split_once(": ")?;
            let (runtime, case) = test.split_once("::")?;
            table.record(runtime, case, Cell::Skipped(reason.into()));
            return None;
        }
        if let Some(heading) = line.strip_prefix("---- ") {
            self.test = heading.strip_suffix(" stdout ----")?.into();
            return None;
        }
        // A notice of a skip may come between a test's name and its result.
        let started = line.strip_prefix("test ").and_then(|rest| rest.split_once(" ... "));
        if let Some((test, _)) = started {
            self.test = test.into();
        }
        let (runtime, case) = self.test.split_once("::")?;
        match started.map_or(line, |(_, result)| result) {
            "ok" if table.has(runtime, case) => Some('s'),
            "ok" => {
                table.record(runtime, case, Cell::Passed);
                Some('.')
            }
            "FAILED" => {
                table.record(runtime, case, Cell::Failed("the test failed".into()));
                Some('F')
            }
            other => {
                table.record(runtime, case, Cell::Failed(other.strip_prefix("Error: ")?.into()));
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transcript_becomes_a_table() {
        let output = "\
running 5 tests
test rt::passes ... ok
test rt::skips ... \n\
skipped rt::skips: needs OS threads
ok
test rt::fails ... FAILED

---- rt::fails stdout ----
Error: x is 1, not 2
";
        let mut table = Table::new(["rt"], ["passes", "skips", "fails", "crashes"]);
        let mut transcript = Transcript::default();
        let marks: String =
            output.lines().filter_map(|line| transcript.read(line, &mut table)).collect();
        assert_eq!(marks, ".sF");
        assert_eq!(
            table.to_string(),
            "\
case     rt
passes   ok
skips    skip
fails    FAIL
crashes  none

skipped skips on rt: needs OS threads
FAILED fails on rt: x is 1, not 2
1 passed, 1 skipped, 1 failed, 1 without a result
"
        );
        assert!(table.check().is_err());
    }

    #[test]
    fn a_case_without_a_result_fails_and_a_skip_does_not() {
        let mut table = Table::new(["rt"], ["a", "b"]);
        table.record("rt", "a", Cell::Passed);
        assert!(table.check().is_err());
        table.record("rt", "b", Cell::Skipped("needs OS threads".into()));
        assert!(table.check().is_ok());
    }
}
