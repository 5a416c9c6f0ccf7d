//! Handlers' child processes, which are shell scripts here.

use std::fs;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SIGINT, killpg};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use winddown_conformance::process::{Diagnosis, Running, Signal};
use winddown_core::{Event, Fate, Phase, Report, Status};
use winddown_process_tests::{Act, Item, Leftovers, Main, Plan, Runtime, SCRIPT_FILE, Times};
use winddown_std::{Handle, Job, Policy, Shutdown, Verdict};

use crate::support::*;

/// A grandchild that outlasts any test, and says `child running`.
const LINGER: &str = "sh -c 'echo child running; exec sleep 90'; true";
/// Work that is given up on at once, and reserves that no test sleeps out.
const NO_TIME_FOR_WORK: Times = Times { work: BRIEF, ..Times::AMPLE };

/// The script and all that it starts. Each holds a FIFO open, whose end tells that all have gone.
struct Family {
    gone: mpsc::Receiver<()>,
    stdin: PipeWriter,
}

impl Family {
    /// Starts the fixture in a group of its own, and waits for `script` to say `child running`.
    fn start(plan: &Plan, script: &str) -> Result<(Running, Self)> {
        let mut program = program(plan)?;
        program.command().process_group(0);
        let stdin = hold_stdin(&mut program)?;
        let fifo = program.folder().join("alive");
        mkfifo(&fifo, Mode::S_IRWXU)?;
        fs::write(program.folder().join(SCRIPT_FILE), format!("exec 3>alive\n{script}"))?;
        let (going, gone) = mpsc::channel();
        thread::spawn(move || fs::read(fifo).map(|_| going.send(())));
        let mut running = start(&mut program, plan)?;
        running.await_line("child running")?;
        Ok((running, Self { gone, stdin }))
    }

    #[track_caller]
    fn assert_gone(&self) {
        self.gone.recv_timeout(PROMPTLY).expect("a child or a grandchild was left running");
    }
}

fn one_child(act: Act, plan: Plan) -> Plan {
    Plan { items: vec![Item::new("first", act)], ..plan }
}

fn causes(report: &Report) -> Vec<&str> {
    report.problems.iter().map(|problem| problem.cause.as_str()).collect()
}

#[test]
fn ctrl_c_does_not_reach_a_child_which_finishes_during_the_drain() {
    on_each_runtime(|plan| {
        let plan = one_child(Act::RunChild, plan);
        // The fixture reads stdin too, so the script waits for its end, and not for a line.
        let (mut running, family) = Family::start(&plan, "echo child running; cat")?;
        killpg(Pid::from_raw(running.id().try_into()?), SIGINT)?;
        running.await_line("event finish_in_flight")?;
        drop(family.stdin);

        let stopped = running.wait()?;
        assert!(stopped.assert_status(Status::Clean).problems.is_empty());
        assert_eq!(told(&stopped, "completed"), ["first"]);
        Ok(())
    });
}

#[test]
fn at_the_work_deadline_a_child_and_its_own_are_told_to_stop_and_the_item_is_in_doubt() {
    // The script dies at once. The grandchild needs time, and even exits with 0.
    let script = r#"sh -c 'trap "sleep 0.1; echo child tidied; exit 0" TERM
        sh -c "echo child running; exec sleep 90" & wait'; true"#;
    on_each_runtime(|plan| {
        let plan = one_child(Act::RunChild, Plan { times: NO_TIME_FOR_WORK, ..plan });
        let (running, family) = Family::start(&plan, script)?;
        let stopped = running.stop()?;
        let report = stopped.assert_status(Status::InDoubt);
        assert_eq!(keys(report, Fate::InDoubt), ["first"]);
        assert_eq!(told(&stopped, "child"), ["running", "tidied"]);
        assert_eq!(blamed(report), ["child sh"]);
        family.assert_gone();
        Ok(())
    });
}

#[test]
fn a_child_that_ignores_sigterm_is_killed_with_its_own_in_time_for_a_verdict() {
    on_each_runtime(|plan| {
        let times = Times { settle: Duration::from_secs(9), ..NO_TIME_FOR_WORK };
        let plan = one_child(Act::RunChildOrUndo, Plan { times, ..plan });
        let (running, family) = Family::start(&plan, &format!("trap '' TERM; {LINGER}"))?;
        let stopped = running.stop()?;
        let report = stopped.assert_status(Status::OverBudget);
        assert_eq!(told(&stopped, "persisted"), ["first"]);
        assert!(causes(report).contains(&"did not stop in time, and was killed"), "{report}");
        family.assert_gone();
        Ok(())
    });
}

#[test]
fn a_second_interrupt_stops_a_child_whose_handler_can_leave_the_item_to_the_policy() {
    on_each_runtime(|plan| {
        let items = with_backlog(Act::RunChildOrUndo);
        let (mut running, family) = Family::start(&Plan { items, ..plan }, LINGER)?;
        running.signal(Signal::Int)?;
        running.await_line("event shutting down")?;
        running.signal(Signal::Int)?;

        let stopped = running.wait()?;
        assert_eq!(stopped.assert_status(Status::Forced).pools[0].ledger.persisted, 4);
        assert_eq!(told(&stopped, "persisted"), ["a", "b", "c", "first"]);
        family.assert_gone();
        Ok(())
    });
}

#[test]
fn a_child_is_stopped_even_if_the_executor_is_blocked() -> Result<()> {
    let items = vec![Item::new("first", Act::RunChild), Item::new("blocker", Act::BlockAtTrigger)];
    let times = Times { settle: Duration::from_secs(3), ..NO_TIME_FOR_WORK };
    let plan = Plan { items, workers: 2, times, ..Plan::on(Runtime::TokioCurrentThread) };
    let (running, family) = Family::start(&plan, LINGER)?;
    let stopped = running.stop()?;
    assert_eq!(keys(stopped.assert_status(Status::InDoubt), Fate::InDoubt), ["blocker", "first"]);
    family.assert_gone();
    Ok(())
}

#[test]
fn the_watchdog_takes_the_children_with_it() -> Result<()> {
    let plan = Plan { main: Main::JamsTheSequence, times: ONLY_EXIT, ..Plan::on(Runtime::Threads) };
    let (running, family) = Family::start(&one_child(Act::RunChild, plan), LINGER)?;
    assert_eq!(running.stop()?.diagnosis, Diagnosis::Exited(124));
    family.assert_gone();
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn sigkill_takes_the_child_itself_with_it() -> Result<()> {
    let plan = one_child(Act::RunChild, Plan::on(Runtime::Tokio));
    let (mut running, family) = Family::start(&plan, "echo child running; exec sleep 90")?;
    running.signal(Signal::Kill)?;
    family.assert_gone();
    Ok(())
}

#[test]
fn what_a_child_leaves_running_is_killed_when_it_exits() -> Result<()> {
    let plan = Plan { leftovers: Leftovers::Abandon, ..Plan::on(Runtime::Smol) };
    let script = "sleep 90 & echo child running";
    let (mut running, family) = Family::start(&one_child(Act::RunChild, plan), script)?;
    running.await_line("completed first")?;
    family.assert_gone();
    assert!(running.stop()?.assert_status(Status::Clean).problems.is_empty());
    Ok(())
}

fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

#[test]
fn how_a_child_ends_by_itself_gives_its_item_s_fate_and_cause() -> Result<()> {
    let shutdown = Shutdown::builder(PROMPTLY).build()?;
    let handle = shutdown.handle();
    let pool = shutdown.pool("scripts", Policy::<&str>::abandon("a test")).spawn(move |job| {
        let command = if *job == "missing" { Command::new("/no/such") } else { shell(*job) };
        handle.run_child(command).map(drop).map_err(Verdict::from)
    })?;
    for script in [
        "true",
        "printf 'a\\nbad \\033[2J\\n' >&2; exit 3",
        "exit 255",
        "kill -9 $$",
        "exec 2>&-; sh -c 'kill -9 $$'; exit",
        "missing",
    ] {
        pool.send(script)?;
    }

    let report = shutdown.finish();
    let items = report.pools[0].items.iter();
    let ends =
        Vec::from_iter(items.map(|it| format!("{} {}", it.fate, it.cause.as_ref().unwrap())));
    assert_eq!(report.pools[0].ledger.completed, 1);
    for end in [
        r"failed sh ended with exit status: 3: bad \u{1b}[2J",
        "failed sh ended with exit status: 255",
        "in_doubt sh ended with signal: 9 (SIGKILL)",
        "in_doubt sh ended with exit status: 137",
        "failed /no/such could not be run: No such file or directory (os error 2)",
    ] {
        assert!(ends.iter().any(|actual| actual == end), "{end} is not in {ends:#?}");
    }
    Ok(())
}

#[test]
fn output_that_overfills_both_pipes_is_all_read() -> Result<()> {
    let shutdown = Shutdown::builder(PROMPTLY).build()?;
    let script = "head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero";
    let output = shutdown.run_child(shell(script)).unwrap();
    assert_eq!((output.stdout.len(), output.stderr.len()), (200_000, 300_000));
    assert_eq!(shutdown.finish().status, Status::Clean);
    Ok(())
}

#[test]
fn a_child_that_comes_after_the_shutdown_is_never_started() -> Result<()> {
    let (shutdown, folder) = (Shutdown::builder(PROMPTLY).build()?, tempfile::tempdir()?);
    let handle = shutdown.handle();
    let _ = shutdown.finish();
    let mut command = shell("touch started");
    command.current_dir(&folder);
    assert!(handle.run_child(command).unwrap_err().is_stopped());
    assert!(!folder.path().join("started").exists());
    Ok(())
}

#[tokio::test]
async fn cancelling_the_wait_kills_the_child_and_its_own() -> Result<()> {
    let shutdown = winddown_tokio::Shutdown::builder(PROMPTLY).build()?;
    let (mut reader, writer) = io::pipe()?;
    let mut command = shell(LINGER);
    command.stdout(writer);
    let handle = shutdown.handle();
    let waiting = tokio::spawn(async move { handle.run_child(command).await });

    let (going, gone) = mpsc::channel();
    let stopper = waiting.abort_handle();
    thread::spawn(move || {
        reader.read_exact(&mut [0])?;
        stopper.abort();
        io::copy(&mut reader, &mut io::sink()).map(|_| going.send(()))
    });
    assert!(waiting.await.unwrap_err().is_cancelled());
    gone.recv_timeout(PROMPTLY)?;
    assert!(shutdown.finish().await.problems.is_empty());
    Ok(())
}

/// A pool whose one item runs a script, and the other ends of the script's stdin and stdout.
struct Scripted {
    stdin: PipeWriter,
    stdout: PipeReader,
}

impl Scripted {
    /// Returns once `script` has said a line. With `undoes`, a stopped child's item is interrupted.
    fn start(owner: &Handle, script: &str, undoes: bool) -> Result<Self> {
        let ((reads, stdin), (stdout, writes)) = (io::pipe()?, io::pipe()?);
        let mut command = shell(script);
        command.stdin(reads).stdout(writes);
        let handle = owner.clone();
        let handler = move |job: Job<Mutex<Option<Command>>>| {
            let command = job.lock().unwrap().take().expect("it runs once");
            match handle.run_child(command) {
                Err(error) if undoes && error.is_stopped() => Err(Verdict::interrupted()),
                ended => Ok(ended.map(drop)?),
            }
        };
        let pool = owner.pool("scripts", Policy::abandon("a test")).spawn(handler)?;
        pool.send(Mutex::new(Some(command)))?;
        BufReader::new(&stdout).read_line(&mut String::new())?;
        Ok(Self { stdin, stdout })
    }

    /// Closes its stdin, and gives what else it said, once it and all that it started have gone.
    fn rest(self) -> Result<String> {
        drop(self.stdin);
        let (telling, told) = mpsc::channel();
        thread::spawn(move || telling.send(io::read_to_string(self.stdout)));
        Ok(told.recv_timeout(PROMPTLY)??)
    }
}

const AWAITS_STDIN: &str = "echo child running; cat; echo child done";

#[test]
fn a_scope_that_stops_alone_stops_its_own_children_and_no_others() {
    on_each([(false, Fate::InDoubt), (true, Fate::Abandoned)], |(undoes, fate)| {
        let shutdown = Shutdown::builder(PROMPTLY).stuck_after(BRIEF).build()?;
        let (leaving, staying) =
            (shutdown.scope("a", 3 * PROMPTLY)?, shutdown.scope("b", PROMPTLY)?);
        let stopped = Scripted::start(&leaving, LINGER, undoes)?;
        let others = [&*staying, &*shutdown].map(|it| Scripted::start(it, AWAITS_STDIN, undoes));

        leaving.trigger("the tenant left");
        let report = leaving.wait();
        assert_eq!(report.pools[0].keys(fate).count(), 1, "{report}");
        assert_eq!(report.status, if undoes { Status::OverBudget } else { Status::InDoubt });
        assert!(blamed(&report).contains(&"a/child sh"), "{report}");
        assert_eq!(stopped.rest()?, "");

        assert!(!shutdown.is_triggered());
        for other in others {
            assert_eq!(other?.rest()?, "child done\n");
        }
        let report = shutdown.finish();
        let completed = |name| report.pool(name).map(|pool| pool.ledger.completed);
        assert_eq!(["a/scripts", "b/scripts", "scripts"].map(completed), [0, 1, 1].map(Some));
        Ok(())
    });
}

#[test]
fn a_scope_s_child_may_finish_during_the_scope_s_drain() -> Result<()> {
    let shutdown = Shutdown::builder(PROMPTLY).build()?;
    let scope = shutdown.scope("a", 3 * PROMPTLY)?;
    let (script, events) = (Scripted::start(&scope, AWAITS_STDIN, false)?, scope.events());
    scope.trigger("the tenant left");
    while !matches!(events.recv().unwrap(), Event::Phase { phase: Phase::FinishInFlight, .. }) {}
    assert_eq!(script.rest()?, "child done\n");

    let report = scope.wait();
    assert_eq!((report.status, report.pools[0].ledger.completed), (Status::Clean, 1));
    assert!(shutdown.finish().problems.is_empty());
    Ok(())
}
