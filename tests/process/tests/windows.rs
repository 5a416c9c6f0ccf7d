//! Handlers' child processes on Windows, which are commands of `cmd` here.

#![cfg(windows)]

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::windows::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use winddown_core::{Event, Phase, Status};
use winddown_std::{Handle, Job, Policy, Shutdown, Verdict};

/// Far more than anything here needs, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
/// Says a line, and then waits for one.
const AWAITS_STDIN: &str = "echo running& set /p line=";

fn cmd(script: &str) -> Command {
    let mut cmd = Command::new("cmd");
    cmd.arg("/c").raw_arg(script).stdout(Stdio::piped()).stderr(Stdio::piped());
    cmd
}

/// A pool whose one item runs a script, and the other ends of the script's stdin and stdout.
struct Scripted {
    stdin: PipeWriter,
    stdout: BufReader<PipeReader>,
}

impl Scripted {
    /// Returns once `script` has said a line.
    fn start(owner: &Handle, script: &str) -> Result<Self> {
        let ((reads, stdin), (stdout, writes)) = (io::pipe()?, io::pipe()?);
        let mut command = cmd(script);
        command.stdin(reads).stdout(writes);
        let handle = owner.clone();
        let handler = move |job: Job<Mutex<Option<Command>>>| {
            let command = job.lock().unwrap().take().expect("it runs once");
            handle.run_child(command).map(drop).map_err(Verdict::from)
        };
        let pool = owner.pool("scripts", Policy::abandon("a test")).spawn(handler)?;
        pool.send(Mutex::new(Some(command)))?;
        let (mut stdout, mut line) = (BufReader::new(stdout), String::new());
        stdout.read_line(&mut line)?;
        assert_eq!(line.trim(), "running");
        Ok(Self { stdin, stdout })
    }

    /// Its stdout ends once it and all that it started have gone. Its stdin stays open.
    fn assert_gone(self) {
        let (telling, told) = mpsc::channel();
        thread::spawn(move || telling.send(io::read_to_string(self.stdout)));
        assert!(told.recv_timeout(PATIENCE).is_ok(), "a child or a grandchild was left running");
    }
}

#[test]
fn a_child_s_output_is_read() -> Result<()> {
    let shutdown = Shutdown::builder(PATIENCE).build()?;
    let output = shutdown.run_child(cmd("echo out& echo err 1>&2")).unwrap();
    assert_eq!([output.stdout.trim_ascii(), output.stderr.trim_ascii()], [b"out", b"err"]);
    assert_eq!(shutdown.finish().status, Status::Clean);
    Ok(())
}

#[test]
fn how_a_child_ends_by_itself_gives_its_item_s_fate_and_cause() -> Result<()> {
    let shutdown = Shutdown::builder(PATIENCE).build()?;
    let handle = shutdown.handle();
    let pool = shutdown.pool("scripts", Policy::<&str>::abandon("a test")).spawn(move |job| {
        let command = if *job == "missing" { Command::new("no-such") } else { cmd(*job) };
        handle.run_child(command).map(drop).map_err(Verdict::from)
    })?;
    for script in ["exit 0", "echo bad 1>&2 & exit 3", "exit -1", "exit -1073741819", "missing"] {
        pool.send(script)?;
    }

    let report = shutdown.finish();
    let items = report.pools[0].items.iter();
    let ends =
        Vec::from_iter(items.map(|it| format!("{} {}", it.fate, it.cause.as_ref().unwrap())));
    assert_eq!(report.pools[0].ledger.completed, 1);
    for end in [
        "failed cmd ended with exit code: 3: bad",
        "failed cmd ended with exit code: 0xffffffff",
        "in_doubt cmd ended with exit code: 0xc0000005",
        "failed no-such could not be run: program not found",
    ] {
        assert!(ends.iter().any(|actual| actual == end), "{end} is not in {ends:#?}");
    }
    Ok(())
}

#[test]
fn a_child_may_finish_during_the_drain() -> Result<()> {
    let shutdown = Shutdown::builder(PATIENCE).build()?;
    let events = shutdown.events();
    let mut script = Scripted::start(&shutdown, &format!("{AWAITS_STDIN}& exit 0"))?;
    shutdown.trigger("a deploy");
    let stop = thread::spawn(|| shutdown.wait());
    while !matches!(events.recv().unwrap(), Event::Phase { phase: Phase::FinishInFlight, .. }) {}
    script.stdin.write_all(b"go on\r\n")?;

    let report = stop.join().unwrap();
    assert_eq!((report.status, report.pools[0].ledger.completed), (Status::Clean, 1));
    Ok(())
}

#[test]
fn a_child_that_is_given_up_on_is_ended_with_its_own_and_the_item_is_in_doubt() -> Result<()> {
    let shutdown = Shutdown::builder(PATIENCE).stuck_after(Duration::from_millis(50)).build()?;
    let script = Scripted::start(&shutdown, &format!("cmd /c \"{AWAITS_STDIN}\""))?;
    shutdown.trigger("a deploy");

    let report = shutdown.wait();
    assert_eq!((report.status, report.pools[0].ledger.in_doubt), (Status::InDoubt, 1));
    assert!(report.problems.iter().any(|problem| problem.name == "child cmd"), "{report}");
    script.assert_gone();
    Ok(())
}
