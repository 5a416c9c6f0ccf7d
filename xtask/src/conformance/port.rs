//! A user's own port, in a crate outside the checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use winddown_conformance::{CASES, Case, fixed};

use super::Suite;
use crate::shell;

/// The suites that the crate in `folder` declares, for the pool with a heap and for the fixed pool.
pub(super) fn suites(folder: &Path) -> Result<[Suite; 2]> {
    ensure!(folder.join("Cargo.toml").is_file(), "{} has no Cargo.toml", folder.display());
    let suite = |runtimes| Suite {
        name: folder.display().to_string(),
        folder: PathBuf::from(folder),
        arguments: Vec::new(),
        runtimes,
    };
    let list = shell::output(suite(Vec::new()).test().args(["--", "--list"]))
        .with_context(|| format!("tests/conformance.rs did not build in {}", folder.display()))?;
    let runtimes = [modules(&list, CASES, fixed::CASES), modules(&list, fixed::CASES, CASES)];
    ensure!(
        runtimes.iter().any(|modules| !modules.is_empty()),
        "tests/conformance.rs in {} does not call `conformance!`",
        folder.display()
    );
    Ok(runtimes.map(suite))
}

/// The modules in a list of tests that have a case which is among `cases` and not among `others`.
fn modules(list: &str, cases: &[Case], others: &[Case]) -> Vec<String> {
    let has = |cases: &[Case], name| cases.iter().any(|case| case.name() == name);
    let tests = list.lines().filter_map(|line| line.strip_suffix(": test")?.split_once("::"));
    let tests = tests.filter(|&(_, name)| has(cases, name) && !has(others, name));
    BTreeSet::from_iter(tests.map(|(module, _)| module.to_owned())).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::{CASES, fixed, modules};

    #[test]
    fn each_module_goes_to_the_table_of_its_own_pool() {
        let list = "\
helpers::is_not_a_case: test
mine::a_sleep_never_ends_early: test
mine::tasks_wake_each_other: test
small::a_sleep_never_ends_early: test
small::a_dropped_run_is_taken_up_by_the_next: test

5 tests, 0 benchmarks
";
        assert_eq!(modules(list, CASES, fixed::CASES), ["mine"]);
        assert_eq!(modules(list, fixed::CASES, CASES), ["small"]);
    }
}
