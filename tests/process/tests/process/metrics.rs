//! Every metric has its final value by the time that a cleanup hook runs.

use std::collections::BTreeMap;
use std::process::Command;

use winddown_tokio::{Phase, Status};

const EXACT: [(&str, f64); 12] = [
    (r#"winddown_accepted_total{pool="jobs"}"#, 5.0),
    (r#"winddown_duplicates_total{pool="jobs"}"#, 1.0),
    (r#"winddown_items_total{pool="jobs",fate="completed"}"#, 1.0),
    (r#"winddown_items_total{pool="jobs",fate="failed"}"#, 1.0),
    (r#"winddown_items_total{pool="jobs",fate="persisted"}"#, 2.0),
    (r#"winddown_items_total{pool="jobs",fate="handed_back"}"#, 0.0),
    (r#"winddown_items_total{pool="jobs",fate="abandoned"}"#, 0.0),
    (r#"winddown_items_total{pool="jobs",fate="in_doubt"}"#, 1.0),
    (r#"winddown_items_total{pool="jobs",fate="unrecorded"}"#, 0.0),
    (r#"winddown_queue_depth{pool="jobs"}"#, 0.0),
    (r#"winddown_items_in_flight{pool="jobs"}"#, 1.0),
    (r#"winddown_live_workers{pool="jobs"}"#, 1.0),
];

fn check(flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let mut program = Command::new(env!("CARGO_BIN_EXE_metered"));
    let output = program.arg(folder.path().join("journal.db")).args(flags).output().unwrap();
    assert_eq!(output.status.code(), Some(70), "{output:?}");
    let page = String::from_utf8(output.stdout).unwrap();
    let mut samples: BTreeMap<&str, f64> = page
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.rsplit_once(' '))
        .map(|(name, value)| (name, value.parse().unwrap()))
        .collect();

    let manual = include_str!("../../../../docs/operating.md");
    for name in samples.keys().filter_map(|sample| sample.split('{').next()) {
        assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
    }
    let mut take =
        |name: &str| samples.remove(name).unwrap_or_else(|| panic!("no {name}:\n{page}"));
    for (name, value) in EXACT {
        assert_eq!(take(name), value, "{name}");
    }
    for &status in Status::ALL {
        let value = take(&format!(r#"winddown_status{{status="{status}"}}"#));
        assert_eq!(value, f64::from(status == Status::InDoubt), "{status}");
    }
    let ended = Phase::ALL.into_iter().filter(|&phase| phase < Phase::Cleanup);
    let phases: f64 =
        ended.map(|phase| take(&format!(r#"winddown_phase_seconds{{phase="{phase}"}}"#))).sum();
    let total = take("winddown_shutdown_seconds");
    assert!(total >= 0.07, "{total} s is less than the readiness delay and stuck_after");
    assert!((phases - total).abs() < 1e-6, "the phases add up to {phases}, not {total}");
    assert!(samples.is_empty(), "these were not checked: {samples:?}");
}

#[test]
fn a_hook_sees_every_metric_under_build() {
    check(&[]);
}

#[test]
fn a_hook_sees_every_metric_under_install() {
    check(&["--install"]);
}

#[test]
fn a_blocked_log_does_not_keep_the_metrics_from_a_hook() {
    check(&["--install", "--block-log"]);
}

#[test]
fn the_manual_names_the_version_of_the_facade() {
    let manifest = include_str!("../../../../core/Cargo.toml");
    let version = manifest.split_once("metrics = { version = \"").unwrap().1.split('"').next();
    let manual = include_str!("../../../../docs/operating.md");
    assert!(manual.contains(&format!("`metrics` **{}**", version.unwrap())));
}
