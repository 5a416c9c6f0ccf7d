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
    /// For each pod that is not being answered, the ids that it waits on and their connections.
    held: BTreeMap<String, Vec<(String, TcpStream)>>,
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
    pub fn hold(&self, pod: &str) {
        self.books().held.entry(pod.into()).or_default();
    }

    pub fn held(&self, pod: &str) -> BTreeSet<String> {
        self.books().held.get(pod).into_iter().flatten().map(|(id, _)| id.clone()).collect()
    }

    /// Whether `pod` has closed every connection that it was waiting on.
    pub fn has_hung_up(&self, pod: &str) -> bool {
        self.books().held[pod].iter().all(|(_, caller)| {
            let peeked = caller.set_nonblocking(true).and_then(|()| caller.peek(&mut [0]));
            !peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        })
    }

    pub fn release(&self, pod: &str) -> io::Result<()> {
        let held = self.books().held.remove(pod);
        held.into_iter().flatten().try_for_each(|(_, caller)| answer(caller))
    }

    fn charge(&self, caller: TcpStream, latency: Duration) -> io::Result<()> {
        let mut line = String::new();
        BufReader::new(&caller).read_line(&mut line)?;
        // A caller that was killed may not have finished its line.
        let request = line.strip_suffix('\n').and_then(|line| line.split_once(' '));
        let Some((pod, id)) = request else { return Ok(()) };
        let mut books = self.books();
        *books.charges.entry(id.into()).or_default() += 1;
        if let Some(held) = books.held.get_mut(pod) {
            held.push((id.into(), caller));
            return Ok(());
        }
        drop(books);
        thread::sleep(latency);
        answer(caller)
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }
}

fn answer(mut caller: TcpStream) -> io::Result<()> {
    caller.write_all(b"\n")
}
