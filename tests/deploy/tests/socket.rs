//! The systemd recipe as a real process, with this test in systemd's place.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

struct Unit {
    folder: TempDir,
    socket: TcpListener,
    notices: UnixDatagram,
}

/// A run of the program, which a failed test does not leave behind.
struct Run(Child);

impl Unit {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let notices = UnixDatagram::bind(folder.path().join("notices"))?;
        notices.set_read_timeout(PATIENCE)?;
        Ok(Self { folder, socket: TcpListener::bind("127.0.0.1:0")?, notices })
    }

    fn start(&self) -> Result<Run> {
        let mut program = Command::new(env!("CARGO_BIN_EXE_on-systemd"));
        program.current_dir(&self.folder).stdin(OwnedFd::from(self.socket.try_clone()?));
        program.env_clear().envs([("LISTEN_FDS", "1"), ("LISTEN_FDS_FIRST_FD", "0")]);
        let run =
            Run(program.envs([("NOTIFY_SOCKET", "notices"), ("GRACE_SECONDS", "45")]).spawn()?);
        self.await_notice("READY=1")?;
        Ok(run)
    }

    fn await_notice(&self, change: &str) -> Result<()> {
        let mut notice = [0; 64];
        while !notice.starts_with(change.as_bytes()) {
            self.notices.recv(&mut notice)?;
        }
        Ok(())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_connection_that_is_made_during_a_stop_is_served_by_the_next_run() -> Result<()> {
    let unit = Unit::new()?;
    let mut first = unit.start()?;
    kill_process(Pid::from_child(&first.0), Signal::TERM)?;
    unit.await_notice("STOPPING=1")?;
    let mut client = TcpStream::connect(unit.socket.local_addr()?)?;
    assert!(first.0.wait()?.success());

    let _second = unit.start()?;
    let request = "POST /webhooks HTTP/1.0\r\nContent-Type: application/json\r\n\
        Content-Length: 14\r\n\r\n{\"id\": \"wh_1\"}";
    client.write_all(request.as_bytes())?;
    client.set_read_timeout(PATIENCE)?;
    let mut response = String::new();
    client.read_to_string(&mut response)?;
    assert!(response.starts_with("HTTP/1.0 202 "), "{response:?}");
    Ok(())
}
