//! The payment provider, whose own books say what was charged.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Provider(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    /// How many times each id was charged.
    charges: BTreeMap<String, u32>,
    /// The pods that are not being answered.
    held: BTreeMap<String, Held>,
}

/// When a charge that is not answered ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// Once its pod has been stopping for longer than the readiness delay.
    Stop,
    Never,
}

struct Held {
    until: Until,
    /// Each id that the pod waits on, with its connection.
    callers: Vec<(String, TcpStream)>,
}

impl Provider {
    /// Takes `latency` to answer, so that a stop finds charges in flight.
    pub fn start(latency: Duration) -> io::Result<Self> {
        let (provider, listener) = (Self::default(), TcpListener::bind("127.0.0.1:9000")?);
        let shared = provider.clone();
        thread::spawn(move || {
            for caller in listener.incoming() {
                let provider = shared.clone();
                thread::spawn(move || provider.charge(caller?, latency));
            }
        });
        Ok(provider)
    }

    pub fn charges(&self) -> BTreeMap<String, u32> {
        self.books().charges.clone()
    }

    /// From now on, makes the charges that `pod` asks for and does not tell it so.
    pub fn hold(&self, pod: &str, until: Until) {
        self.books().held.insert(pod.into(), Held { until, callers: Vec::new() });
    }

    pub fn held(&self, pod: &str) -> BTreeSet<String> {
        self.books().held[pod].callers.iter().map(|(id, _)| id.clone()).collect()
    }

    /// Whether `pod` has closed every connection that it was waiting on.
    pub fn has_hung_up(&self, pod: &str) -> bool {
        self.books().held[pod].callers.iter().all(|(_, caller)| {
            let peeked = caller.set_nonblocking(true).and_then(|()| caller.peek(&mut [0]));
            !peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        })
    }

    pub fn release(&self, pod: &str) {
        let held = self.books().held.remove(pod);
        for (_, mut caller) in held.into_iter().flat_map(|held| held.callers) {
            // The pod may have ended.
            let _ = caller.write_all(&[shop::DONE]);
        }
    }

    fn charge(&self, mut caller: TcpStream, latency: Duration) -> io::Result<()> {
        let mut line = String::new();
        BufReader::new(&caller).read_line(&mut line)?;
        // A caller that was killed may not have finished its line.
        let request = line.strip_suffix('\n').and_then(|line| line.split_once(' '));
        let Some((pod, id)) = request else { return Ok(()) };
        let mut books = self.books();
        *books.charges.entry(id.into()).or_default() += 1;
        if let Some(held) = books.held.get_mut(pod) {
            if held.until == Until::Stop {
                caller.write_all(&[shop::UNTIL_STOP])?;
            }
            held.callers.push((id.into(), caller));
            return Ok(());
        }
        drop(books);
        thread::sleep(latency);
        caller.write_all(&[shop::DONE])
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }
}
