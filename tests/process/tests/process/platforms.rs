//! Children, where the platform signals every process or leaves SIGCHLD ignored.

use std::fs;
use std::io::PipeWriter;

use anyhow::Result;
use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;
use winddown_conformance::process::{Running, Signal};
use winddown_core::{Fate, Status};
use winddown_process_tests::{Act, Item, Plan, Runtime, SCRIPT_FILE};

use crate::support::*;

/// The fixture, whose one item runs a script.
struct Service {
    running: Running,
    stdin: PipeWriter,
    script: Pid,
}

impl Service {
    /// Returns once `script` has said `running as ID`.
    fn start(plan: Plan, act: Act, script: &str) -> Result<Self> {
        let plan = Plan { items: vec![Item::new("first", act)], ..plan };
        let mut program = program(&plan)?;
        let stdin = hold_stdin(&mut program)?;
        fs::write(program.folder().join(SCRIPT_FILE), script)?;
        let mut running = start(&mut program, &plan)?;
        let script = Pid::from_raw(running.await_line("running as ")?.parse()?);
        Ok(Self { running, stdin, script })
    }

    /// Sends SIGTERM to every process that the fixture has started, from the oldest down.
    fn signal_descendants(&self) -> Result<()> {
        for id in descendants(self.running.id().try_into()?)? {
            // One may have ended with its parent.
            let _ = kill(Pid::from_raw(id), SIGTERM);
        }
        Ok(())
    }
}

fn descendants(parent: i32) -> Result<Vec<i32>> {
    let mut family = Vec::new();
    for thread in fs::read_dir(format!("/proc/{parent}/task"))? {
        // A thread may have ended since it was listed.
        let children = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace() {
            family.push(child.parse()?);
            family.extend(descendants(child.parse()?)?);
        }
    }
    Ok(family)
}

/// It says its id once its program is running too.
fn exits_at_sigterm(code: u8) -> String {
    format!("trap 'exit {code}' TERM; sh -c 'echo running as $PPID; exec sleep 90' & wait")
}

#[test]
fn a_child_that_gets_the_platform_s_sigterm_is_stopped_whatever_code_it_gives() {
    on_each([0, 1, 255], |code| {
        on_each_runtime(|plan| {
            let mut service = Service::start(plan, Act::RunChildOrUndo, &exits_at_sigterm(code))?;
            service.running.signal(Signal::Term)?;
            service.running.await_line("event shutting down")?;
            service.signal_descendants()?;

            let stopped = service.running.wait()?;
            assert!(stopped.assert_status(Status::Clean).problems.is_empty());
            assert_eq!(told(&stopped, "persisted"), ["first"]);
            Ok(())
        });
        Ok(())
    });
}

#[test]
fn a_child_that_has_its_verdict_before_our_own_sigterm_comes_is_stopped_too() {
    on_each([0, 1, 255], |code| {
        let plan = Plan::on(Runtime::Tokio);
        let mut service = Service::start(plan, Act::RunChild, &exits_at_sigterm(code))?;
        service.signal_descendants()?;
        let fate = service.running.await_line(r#"event pool jobs: item "first" "#)?;
        assert!(
            fate.starts_with("in_doubt") && fate.ends_with("stopped by the shutdown"),
            "{fate}"
        );
        assert_eq!(service.running.stop()?.report.unwrap().pools[0].ledger.in_doubt, 1);
        Ok(())
    });
}

#[test]
fn an_item_that_is_given_back_before_our_own_sigterm_comes_is_kept() -> Result<()> {
    let plan = Plan::on(Runtime::Tokio);
    let mut service = Service::start(plan, Act::RunChildOrUndo, &exits_at_sigterm(255))?;
    service.signal_descendants()?;
    service.running.await_line("persisted first")?;
    assert_eq!(service.running.stop()?.assert_status(Status::Clean).pools[0].ledger.persisted, 1);
    Ok(())
}

#[test]
fn the_program_of_a_script_that_the_platform_stopped_has_time_to_tidy() -> Result<()> {
    let script = r#"sh -c 'trap "sleep 0.5; echo child tidied; exit" TERM
        sh -c "echo running as 0; exec sleep 90" & wait'; true"#;
    let mut service = Service::start(Plan::on(Runtime::Threads), Act::RunChild, script)?;
    service.running.signal(Signal::Term)?;
    service.signal_descendants()?;

    let stopped = service.running.wait()?;
    assert_eq!(keys(stopped.assert_status(Status::InDoubt), Fate::InDoubt), ["first"]);
    assert_eq!(told(&stopped, "child"), ["tidied"]);
    Ok(())
}

#[test]
fn a_child_that_is_signalled_by_name_with_us_is_known_by_its_code() {
    on_each([143, 255], |code| {
        let plan = Plan::on(Runtime::Smol);
        let mut service = Service::start(plan, Act::RunChildOrUndo, &exits_at_sigterm(code))?;
        service.running.signal(Signal::Term)?;
        service.running.await_line("event shutting down")?;
        kill(service.script, SIGTERM)?;
        assert_eq!(told(&service.running.wait()?, "persisted"), ["first"]);
        Ok(())
    });
}

#[test]
fn a_child_that_fails_by_itself_during_the_drain_has_failed() -> Result<()> {
    let script = "echo running as $$; cat; exit 3";
    let mut service = Service::start(Plan::on(Runtime::Tokio), Act::RunChildOrUndo, script)?;
    service.running.signal(Signal::Term)?;
    service.running.await_line("event finish_in_flight")?;
    drop(service.stdin);
    assert_eq!(keys(service.running.wait()?.assert_status(Status::Clean), Fate::Failed), ["first"]);
    Ok(())
}

#[test]
fn a_child_that_has_ended_leaves_no_process_beside_it() -> Result<()> {
    let script = "echo running as $$";
    let mut service = Service::start(Plan::on(Runtime::Tokio), Act::RunChild, script)?;
    service.running.await_line("completed first")?;
    assert_eq!(descendants(service.running.id().try_into()?)?, [0; 0]);
    Ok(())
}

#[test]
fn a_child_has_its_true_result_though_the_launcher_ignored_sigchld() {
    on_each([(0, Fate::Completed), (3, Fate::Failed)], |(code, fate)| {
        let items = vec![Item::new("first", Act::RunChild)];
        let plan = Plan { items, ..Plan::on(Runtime::Tokio) };
        let mut program = program_through("env", &plan)?;
        program.command().args(["--ignore-signal=CHLD", FIXTURE]);
        fs::write(program.folder().join(SCRIPT_FILE), format!("exit {code}"))?;
        let stopped = start(&mut program, &plan)?.stop()?;
        assert_eq!(stopped.assert_status(Status::Clean).pools[0].ledger.count(fate), 1);
        Ok(())
    });
}
