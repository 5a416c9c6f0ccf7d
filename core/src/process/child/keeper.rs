//! The thread that starts one child, reads its pipes and reaps it. It needs no executor.

use alloc::vec::Vec;
use core::time::Duration;
use std::io::{self, Read};
use std::process::{Command, ExitStatus, Output};
use std::thread::{self, JoinHandle};

use process_wrap::std::ChildWrapper;

use super::group::Group;
use super::record::{Ending, Reach, Record};
use super::status::suggests_a_stop;
use super::witness::Witness;
use crate::os::{OsClock, block_on};
use crate::sequence::control::Control;
use crate::sync::monitor::Monitor;
use crate::sync::unwind::catch;
use crate::{Clock, Deadline, Text};

/// How often to look for grandchildren that are still stopping. Their ends send no notice.
const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// How long after a child's end the signal that ended it may begin this process's shutdown.
const SIGNAL_LAG: Duration = Duration::from_millis(250);

pub(super) fn keep(command: Command, record: &Monitor<Record>, control: &Control) {
    // `Command::spawn` panics if something else reaps a child that it could not run.
    let ending = catch(|| run(command, record, control)).unwrap_or_else(Ending::Lost);
    record.with(|record, wake| record.ended(ending, wake));
}

fn run(command: Command, record: &Monitor<Record>, control: &Control) -> Ending {
    if !record.with(|record, _| record.is_wanted()) {
        return Ending::Stopped;
    }
    let witness = Witness::start();
    let (mut child, group) = match Group::spawn(command) {
        Ok(spawned) => spawned,
        Err(error) => return Ending::NotRun(error),
    };
    record.with(|record, _| record.started(group));

    let leader = await_leader(&mut *child);
    if let Ok((status, _)) = leader
        && record.with(|record, _| record.is_wanted())
        && let Some(reach) = stop_by_another(status, witness, control)
    {
        record.with(|record, _| record.stopped_by_another(reach));
    }
    // A script dies of SIGTERM at once, while the program that it ran may be cleaning up.
    while leader.is_ok() && record.with(|record, _| record.is_stopping()) {
        thread::sleep(LOOK_AGAIN);
    }
    record.with(Record::exited);
    // As PID 1 this process inherits the rest of the group, and this reaps those too.
    let output = child.wait().and(leader).and_then(|(status, readers)| {
        let [stdout, stderr] = readers.map(collect);
        Ok(Output { status, stdout: stdout?, stderr: stderr? })
    });
    output.map_or_else(|error| Ending::Lost(Text::describe(&error)), Ending::Exited)
}

/// Finds out whether whoever is stopping this process has signalled the child too.
fn stop_by_another(
    status: ExitStatus,
    witness: Option<Witness>,
    control: &Control,
) -> Option<Reach> {
    let is_witnessed = witness.is_some_and(|mut witness| witness.saw_signal());
    if !is_witnessed && !suggests_a_stop(status) {
        return None;
    }
    // Even if it is witnessed, so that a handler that gives its item back finds a shutdown.
    let clock = OsClock::new();
    let trigger = Deadline::after(clock.now(), SIGNAL_LAG).bound(&clock, control.triggered.stop());
    let is_triggered = block_on(trigger).is_some();
    if is_witnessed { Some(Reach::EveryProcess) } else { is_triggered.then_some(Reach::Child) }
}

type Reader = Option<JoinHandle<io::Result<Vec<u8>>>>;

/// Waits for the child itself, and gives its status and the readers of its stdout and its stderr.
fn await_leader(child: &mut dyn ChildWrapper) -> io::Result<(ExitStatus, [Reader; 2])> {
    drop(child.stdin().take());
    let readers = [read(child.stdout().take())?, read(child.stderr().take())?];
    Ok((child.inner_mut().wait()?, readers))
}

fn read(pipe: Option<impl Read + Send + 'static>) -> io::Result<Reader> {
    let start = |mut pipe: _| {
        thread::Builder::new().name("winddown-pipe".into()).spawn(move || {
            let mut bytes = Vec::new();
            Read::read_to_end(&mut pipe, &mut bytes).map(|_| bytes)
        })
    };
    pipe.map(start).transpose()
}

fn collect(reader: Reader) -> io::Result<Vec<u8>> {
    reader.map_or(Ok(Vec::new()), |reader| reader.join().expect("reading a pipe does not panic"))
}
