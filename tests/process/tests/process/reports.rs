//! The report is this run's, and is there however little time was left.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Result;
use winddown_conformance::process::{Diagnosis, Signal};
use winddown_core::{Fate, Report, Status};
use winddown_process_tests::{Act, Item, Leftovers, Main, Plan, Runtime, Times};
use winddown_std::{Policy, Shutdown, Verdict};

use crate::support::*;

/// The harness removes the report that it reads before each run, so these tests name another.
fn with_own_report(plan: Plan) -> Plan {
    Plan { report_file: "own.json".into(), ..plan }
}

#[test]
fn the_last_runs_files_are_kept_aside_and_never_taken_for_this_runs() {
    on_each([(Main::Exits, Signal::Kill), (Main::JamsTheSequence, Signal::Term)], |(main, end)| {
        let plan = with_own_report(Plan { main, times: ONLY_EXIT, ..Plan::on(Runtime::Tokio) });
        let mut program = program(&plan)?;
        let paths = [&plan.report_file, &plan.termination_log].map(|p| program.folder().join(p));
        paths.iter().try_for_each(|path| fs::write(path, "the last run's"))?;

        // The second run follows one that left no report.
        for _ in 0..2 {
            let mut running = start(&mut program, &plan)?;
            running.signal(end)?;
            assert_ne!(running.wait()?.diagnosis, Diagnosis::Exited(0));
            for path in &paths {
                assert!(!path.exists(), "{path:?}");
                let kept = fs::read_to_string(format!("{}.previous", path.display()))?;
                assert_eq!(kept, "the last run's");
            }
        }
        Ok(())
    });
}

#[test]
fn what_needs_a_person_is_first_in_a_summary_however_many_pools_came_before() -> Result<()> {
    let shutdown = Shutdown::builder(PROMPTLY).build()?;
    let pool = |name: String, verdict: fn() -> Result<(), Verdict>| -> Result<()> {
        let pool = shutdown.pool(name, Policy::<&str>::abandon("a test")).key(|key| *key);
        pool.spawn(move |_| verdict())?.send("ch_7")?;
        Ok(())
    };
    for tenant in 0..30 {
        pool(format!("tenant-{tenant}"), || Ok(()))?;
        pool(format!("emails-{tenant}"), || Err(Verdict::failed("it bounced")))?;
    }
    pool("charges".into(), || Err(Verdict::in_doubt("it timed out")))?;

    let summary = shutdown.finish().summary(1024);
    let lines = Vec::from_iter(summary.lines());
    assert_eq!(lines[1], "  pool charges: 1 accepted, 1 in_doubt", "{summary}");
    assert_eq!(lines[2], "  pool emails-0: 1 accepted, 1 failed", "{summary}");
    assert!(lines[4].starts_with(r#"  charges: item "ch_7" in_doubt"#), "{summary}");
    assert!(summary.ends_with("(cut short)") && !summary.contains("tenant"), "{summary}");
    Ok(())
}

#[test]
fn a_link_to_a_file_is_emptied_at_the_start_and_written_through() -> Result<()> {
    let plan = with_own_report(Plan::on(Runtime::Tokio));
    let mut program = program(&plan)?;
    let target = program.folder().join("target");
    fs::write(&target, "the last run's".repeat(1000))?;
    symlink(&target, program.folder().join(&plan.report_file))?;

    let running = start(&mut program, &plan)?;
    assert_eq!(fs::read_to_string(&target)?, "");
    assert_eq!(running.stop()?.diagnosis, Diagnosis::Exited(0));
    assert_eq!(serde_json::from_slice::<Report>(&fs::read(&target)?)?.status, Status::Clean);
    Ok(())
}

#[test]
fn a_report_has_the_permissions_of_the_last_and_leaves_no_draft() -> Result<()> {
    let plan = Plan { items: with_backlog(Act::Hang), ..Plan::on(Runtime::Tokio) };
    let plan = with_own_report(Plan { flood: 3000, leftovers: Leftovers::Abandon, ..plan });
    let plan = Plan { stuck_after: BRIEF, ..plan };
    let mut program = program(&plan)?;
    let path = program.folder().join(&plan.report_file);
    fs::write(&path, "")?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;

    assert_eq!(start(&mut program, &plan)?.stop()?.diagnosis, Diagnosis::Exited(70));
    assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o600);
    assert!(!path.with_extension("json.tmp").exists());
    Ok(())
}

#[test]
fn a_folder_that_is_made_after_install_gets_the_report() -> Result<()> {
    let plan = Plan { report_file: "later/report.json".into(), ..Plan::on(Runtime::Tokio) };
    let mut program = program(&plan)?;
    let running = start(&mut program, &plan)?;
    fs::create_dir(program.folder().join("later"))?;
    assert_eq!(running.stop()?.diagnosis, Diagnosis::Exited(0));
    let _: Report = serde_json::from_slice(&fs::read(program.folder().join(&plan.report_file))?)?;
    Ok(())
}

#[test]
fn a_report_on_a_pipe_is_written_once_and_whole() -> Result<()> {
    let plan = Plan { report_file: "/dev/stdout".into(), ..flooded(20_000) };
    let stopped = run_and_stop(&Plan { leftovers: Leftovers::Abandon, ..plan })?;
    let mut reports = stopped.stdout.iter().filter(|line| line.contains(r#"{"version":1"#));
    assert!(reports.next().is_some_and(|report| !report.contains("lists_cut")), "{stopped}");
    assert_eq!(reports.next(), None);
    Ok(())
}

/// One item that hangs, and `flood` behind it that a sink will not take.
fn flooded(flood: usize) -> Plan {
    let (items, leftovers) = (vec![Item::new("first", Act::Hang)], Leftovers::FailToPersist);
    Plan { items, flood, leftovers, stuck_after: BRIEF, ..Plan::on(Runtime::Tokio) }
}

#[test]
fn with_more_keys_than_time_the_counts_the_status_and_the_item_in_doubt_are_written() -> Result<()>
{
    const FLOOD: usize = 1_000_000;
    let times = Times { exit: Duration::from_secs(6), ..ONLY_EXIT };
    let plan = Plan { times, ..flooded(FLOOD) };
    let mut program = program(&plan)?;
    let stopped = start(&mut program, &plan)?.stop()?;

    let report = stopped.assert_status(Status::Unrecorded);
    let pool = &report.pools[0];
    assert_eq!((pool.ledger.unrecorded, pool.ledger.in_doubt), (FLOOD as u64, 1));
    assert_eq!(keys(report, Fate::InDoubt), ["first"]);
    assert!(!keys(report, Fate::Unrecorded).is_empty());
    assert_eq!(report.lists_cut, pool.items.len() <= FLOOD);
    let summary = fs::read_to_string(program.folder().join(&plan.termination_log))?;
    for text in [&summary, &stopped.stderr] {
        assert!(text.contains("shutdown unrecorded (exit 74)"), "{text}");
    }
    Ok(())
}

#[test]
fn a_sequence_that_is_cut_off_after_the_seal_leaves_its_counts_and_their_status() {
    const FLOOD: usize = 20_000;
    let second = Duration::from_secs(1);
    let times = Times { work: 2 * second, cleanup: second, ..ONLY_EXIT };
    let failing = Plan { main: Main::JamsTheCleanup, times, ..flooded(FLOOD) };
    // It would have been clean, if its hook had run.
    let abandoning = Plan {
        items: vec![Item::new("first", Act::AwaitTrigger)],
        leftovers: Leftovers::Abandon,
        stuck_after: Duration::MAX,
        ..failing.clone()
    };
    let cases = [
        (&failing, Status::Unrecorded, Fate::Unrecorded),
        (&abandoning, Status::OverBudget, Fate::Abandoned),
    ];
    on_each(0..cases.len(), |case| {
        let (plan, status, fate) = cases[case];
        let mut program = program(plan)?;
        let stopped = start(&mut program, plan)?.stop()?;
        let report = stopped.assert_status(status);
        assert!(report.lists_cut);
        assert_eq!(report.pools[0].ledger.count(fate), FLOOD as u64);
        let summary = fs::read_to_string(program.folder().join(&plan.termination_log))?;
        assert!(summary.starts_with(&format!("shutdown {status}")), "{summary}");
        Ok(())
    });
}

#[test]
fn the_whole_report_takes_the_place_of_the_counts_and_the_summary_is_printed_once() -> Result<()> {
    let stopped = run_and_stop(&Plan { leftovers: Leftovers::Abandon, ..flooded(20_000) })?;
    let report = stopped.assert_status(Status::InDoubt);
    assert_eq!((report.lists_cut, report.pools[0].items.len()), (false, 20_001));
    assert_eq!(stopped.stderr.matches("shutdown in_doubt (exit 70)").count(), 1);
    Ok(())
}

#[test]
fn no_time_that_comes_during_a_shutdown_leaves_as_long_for_the_report_as_at_its_start() -> Result<()>
{
    const LEAST_TIME: Duration = Duration::from_millis(50);
    let (main, items) = (Main::HastensOnRelease, vec![Item::new("first", Act::Hang)]);
    let plan = Plan { main, items, ..Plan::on(Runtime::Tokio) };
    let mut program = program(&plan)?;
    let mut reports = 0;
    for _ in 0..12 {
        let hold = hold_stdin(&mut program)?;
        let mut running = start(&mut program, &plan)?;
        running.signal(Signal::Term)?;
        running.await_line("event finish_in_flight")?;
        thread::sleep(2 * LEAST_TIME);
        let hastened = Instant::now();
        drop(hold);
        let stopped = running.wait()?;
        if stopped.report.is_some() {
            assert_eq!(keys(stopped.assert_status(Status::InDoubt), Fate::InDoubt), ["first"]);
            reports += 1;
        } else {
            // Only a machine that is too busy to run it at all in that time is an excuse.
            assert!(hastened.elapsed() >= LEAST_TIME, "{stopped}");
        }
    }
    assert!(reports > 0);
    Ok(())
}
