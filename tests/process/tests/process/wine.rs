//! The fixture as a Windows program, under Wine, which makes SIGINT a Ctrl-C of the console.
//!
//! `cargo xtask deploy windows` builds it, names it in `WINDDOWN_TEST_WINDOWS_FIXTURE`, and runs these.

use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use winddown_conformance::process::{Diagnosis, Program, Running, Signal};
use winddown_core::report::Reason;
use winddown_core::{Fate, Status};
use winddown_process_tests::{Act, Main, Plan, Runtime, Times};

use crate::support::*;

fn under_wine(plan: &Plan) -> Result<Program> {
    let mut program = program_through("wine", plan)?;
    program.command().arg(env::var("WINDDOWN_TEST_WINDOWS_FIXTURE")?);
    Ok(program)
}

fn start_and_press_ctrl_c(program: &mut Program, plan: &Plan) -> Result<Running> {
    let mut running = start(program, plan)?;
    running.signal(Signal::Int)?;
    Ok(running)
}

#[test]
#[ignore = "`cargo xtask deploy windows` runs it"]
fn ctrl_c_drains_the_queue_and_writes_the_report() {
    on_each_runtime(|plan| {
        let plan = Plan { items: with_backlog(Act::AwaitTrigger), ..plan };
        let mut program = under_wine(&plan)?;
        let stopped = start_and_press_ctrl_c(&mut program, &plan)?.wait()?;
        let report = stopped.assert_status(Status::Clean);
        assert_eq!((report.exit_code, &report.reason), (0, &Reason::Signal("Ctrl-C".into())));
        assert_eq!(told(&stopped, "completed"), ["a", "b", "c", "first"]);
        let log = fs::read_to_string(program.folder().join(&plan.termination_log))?;
        assert!(log.contains("4 accepted, 4 completed"), "{log}");
        Ok(())
    });
}

#[test]
#[ignore = "`cargo xtask deploy windows` runs it"]
fn a_second_ctrl_c_skips_the_waiting_and_still_accounts_for_every_item() {
    on_each_runtime(|plan| {
        let plan = Plan { items: with_backlog(Act::Block), ..plan };
        let mut running = start_and_press_ctrl_c(&mut under_wine(&plan)?, &plan)?;
        running.await_line("event shutting down")?;
        running.signal(Signal::Int)?;

        let stopped = running.wait()?;
        assert_eq!(keys(stopped.assert_status(Status::InDoubt), Fate::InDoubt), ["first"]);
        assert_eq!(told(&stopped, "persisted"), BACKLOG);
        Ok(())
    });
}

#[test]
#[ignore = "`cargo xtask deploy windows` runs it"]
fn a_tool_exits_130_after_ctrl_c() {
    on_each_runtime(|plan| {
        let plan = Plan { items: with_backlog(Act::AwaitTrigger), main: Main::Finishes, ..plan };
        let stopped = start_and_press_ctrl_c(&mut under_wine(&plan)?, &plan)?.wait()?;
        assert_eq!(stopped.assert_status(Status::Clean).exit_code, 130);
        Ok(())
    });
}

#[test]
#[ignore = "`cargo xtask deploy windows` runs it"]
fn the_watchdog_ends_a_jammed_sequence() -> Result<()> {
    let times = Times { exit: Duration::from_secs(16), ..ONLY_EXIT };
    let plan = Plan { main: Main::JamsTheSequence, times, ..Plan::on(Runtime::Threads) };
    let stopped = start_and_press_ctrl_c(&mut under_wine(&plan)?, &plan)?.wait()?;
    assert_eq!(stopped.diagnosis, Diagnosis::Exited(124));
    Ok(())
}

#[test]
#[ignore = "`cargo xtask deploy windows` runs it"]
fn a_main_that_ignores_a_fault_does_not_exit_with_its_own_code() -> Result<()> {
    let plan = Plan { main: Main::WorksAfterReport, ..Plan::on(Runtime::Threads) };
    let plan = Plan { items: with_backlog(Act::PanicAtTrigger), ..plan };
    let stopped = start_and_press_ctrl_c(&mut under_wine(&plan)?, &plan)?.wait()?;
    assert_eq!(keys(stopped.assert_status(Status::InDoubt), Fate::InDoubt), ["first"]);
    Ok(())
}
