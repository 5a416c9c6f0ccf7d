//! Senders of webhooks. Each repeats a request until it is acknowledged, and notes every failure.

use std::collections::BTreeSet;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use ureq::Agent;

use crate::support::wait_until;

/// Half of them keep their connections alive, and half open one for each request.
const SENDERS: usize = 4;
/// One webhook in this many is sent again after it was acknowledged, as real ones are.
const REPEAT_EVERY: u64 = 5;

pub struct Load {
    shared: Arc<Shared>,
    senders: Vec<JoinHandle<Result<()>>>,
}

struct Shared {
    url: String,
    pause: Duration,
    is_over: AtomicBool,
    acknowledged: Mutex<BTreeSet<String>>,
    failures: Mutex<Vec<String>>,
}

impl Load {
    /// Each sender waits for `pause` between its webhooks.
    pub fn start(port: u16, pause: Duration) -> Self {
        let shared = Arc::new(Shared {
            url: format!("http://127.0.0.1:{port}/webhooks"),
            pause,
            is_over: AtomicBool::new(false),
            acknowledged: Mutex::default(),
            failures: Mutex::default(),
        });
        let start = |sender| {
            let shared = shared.clone();
            thread::spawn(move || shared.send_all(sender))
        };
        Self { senders: (0..SENDERS).map(start).collect(), shared }
    }

    /// Waits until `more` webhooks have been acknowledged.
    pub fn await_more(&self, more: usize) -> Result<()> {
        let count = || self.shared.acknowledged.lock().unwrap().len();
        let goal = count() + more;
        wait_until("webhooks are acknowledged", || Ok(count() >= goal))
    }

    /// Why each request failed, of those that have since the last call.
    pub fn take_failures(&self) -> Vec<String> {
        mem::take(&mut self.shared.failures.lock().unwrap())
    }

    /// Lets each webhook that has begun be acknowledged, and gives the ids of them all.
    pub fn finish(&mut self) -> Result<BTreeSet<String>> {
        self.shared.is_over.store(true, Relaxed);
        self.senders.drain(..).try_for_each(|sender| sender.join().unwrap())?;
        Ok(mem::take(&mut self.shared.acknowledged.lock().unwrap()))
    }
}

impl Shared {
    fn send_all(&self, sender: usize) -> Result<()> {
        let config = Agent::config_builder().proxy(None).max_idle_connections(sender % 2);
        let agent = config.timeout_global(Some(Duration::from_secs(60))).build().new_agent();
        for number in (0..).take_while(|_| !self.is_over.load(Relaxed)) {
            let id = format!("wh_{sender}_{number}");
            self.send(&agent, &id)?;
            if number % REPEAT_EVERY == 0 {
                self.send(&agent, &id)?;
            }
            self.acknowledged.lock().unwrap().insert(id);
            thread::sleep(self.pause);
        }
        Ok(())
    }

    fn send(&self, agent: &Agent, id: &str) -> Result<()> {
        wait_until(&format!("{id} is acknowledged"), || {
            let request = agent.post(&self.url).content_type("application/json");
            let answer = request.send(format!(r#"{{"id": "{id}"}}"#));
            if let Err(error) = &answer {
                self.failures.lock().unwrap().push(format!("{id}: {error}"));
                thread::sleep(self.pause);
            }
            Ok(answer.is_ok())
        })
    }
}
