//! A NATS server or cluster, on loopback.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use async_nats::jetstream::{self, consumer, stream};
use tokio::runtime::Runtime;

use super::server::{Broker, Census, DeadLetter, Habits, SILENCE, dead_letters_of};
use crate::card::Order;
use crate::process::{PATIENCE, Process, Signal, free_addresses, subfolder, wait_until};

pub(super) struct Nats {
    program: PathBuf,
    nodes: Vec<Node>,
    jetstream: Mutex<Option<jetstream::Context>>,
    runtime: Runtime,
}

struct Node {
    folder: PathBuf,
    clients: SocketAddr,
    peers: SocketAddr,
    monitor: SocketAddr,
    server: Mutex<Option<Process>>,
}

impl Nats {
    pub(super) fn start(program: &Path, nodes: usize, folder: &Path) -> Result<Self> {
        let node = |number| {
            let ([clients, peers, monitor], server) = (free_addresses()?, Mutex::default());
            let folder = subfolder(folder, &format!("node-{number}"))?;
            Ok(Node { folder, clients, peers, monitor, server })
        };
        let (nodes, runtime) = ((0..nodes).map(node).collect::<Result<_>>()?, Runtime::new()?);
        let nats = Self { program: program.into(), nodes, jetstream: Mutex::default(), runtime };
        nats.revive().map(|()| nats)
    }

    fn command(&self, node: &Node) -> Command {
        let (mut command, port) = (Command::new(&self.program), node.clients.port().to_string());
        command.args(["--addr", "127.0.0.1", "--port", &port, "--name", &port]);
        command.args(["--http_port", &node.monitor.port().to_string()]);
        command.args(["--jetstream", "--store_dir"]).arg(&node.folder);
        if self.nodes.len() > 1 {
            let route = |node: &Node| format!("nats://{}", node.peers);
            let routes = Vec::from_iter(self.nodes.iter().map(route)).join(",");
            command.args(["--cluster_name=checks", "--cluster", &route(node), "--routes", &routes]);
        }
        command
    }

    fn ask<T>(&self, ask: impl AsyncFnOnce(jetstream::Context) -> Result<T>) -> Result<T> {
        let jetstream = self.jetstream.lock().unwrap().clone().context("it is down")?;
        self.runtime.block_on(ask(jetstream))
    }
}

pub(super) async fn connect(address: SocketAddr) -> Result<jetstream::Context> {
    let builder = jetstream::ContextBuilder::new().timeout(PATIENCE).ack_timeout(PATIENCE);
    Ok(builder.build(async_nats::connect(format!("nats://{address}")).await?))
}

impl Broker for Nats {
    fn habits(&self) -> Habits {
        Habits { requeues_on_disconnect: false, acknowledgement: b"+ACK" }
    }

    fn address(&self) -> SocketAddr {
        self.nodes[0].clients
    }

    fn url(&self, address: SocketAddr, _: bool) -> String {
        let all = [address].into_iter().chain(self.nodes[1..].iter().map(|node| node.clients));
        Vec::from_iter(all.map(|address| format!("nats://{address}"))).join(",")
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        self.nodes[0].server.lock().unwrap().as_ref().context("it is down")?.signal(signal)
    }

    fn end(&self, node: usize, signal: Signal) -> Result<()> {
        *self.jetstream.lock().unwrap() = None;
        let server = self.nodes[node].server.lock().unwrap().take().context("it is down")?;
        server.signal(signal)?;
        server.wait().map(drop)
    }

    fn revive(&self) -> Result<()> {
        for node in &self.nodes {
            if let slot @ None = &mut *node.server.lock().unwrap() {
                let server =
                    Process::start(&mut self.command(node), node.folder.join("server.log"));
                slot.insert(server?).await_output("Server is ready")?;
            }
        }
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        for node in &self.nodes {
            let health = format!("http://{}/healthz", node.monitor);
            wait_until("a healthy node", || Ok(agent.get(&health).call().is_ok()))?;
        }
        *self.jetstream.lock().unwrap() = Some(self.runtime.block_on(connect(self.address()))?);
        Ok(())
    }

    fn declare(&self, queue: &str) -> Result<()> {
        let dead = dead_letters_of(queue);
        self.ask(async |nats| {
            if let num_replicas @ 2.. = self.nodes.len() {
                let config =
                    stream::Config { name: queue.into(), num_replicas, ..Default::default() };
                nats.create_stream(config).await?;
            }
            Ok(winddown_nats::declare(&nats, queue, queue, &dead).await?)
        })
    }

    fn make_impatient(&self, queue: &str) -> Result<()> {
        self.ask(async |nats| {
            let stream = nats.get_stream(queue).await?;
            let config = stream.consumer_info(queue).await?.config;
            stream.create_consumer(consumer::Config { ack_wait: SILENCE, ..config }).await?;
            Ok(())
        })
    }

    fn delete_dead_letters(&self, queue: &str) -> Result<()> {
        self.ask(async |nats| Ok(nats.delete_stream(dead_letters_of(queue)).await.map(drop)?))
    }

    fn subscribe(&self, queue: &str, dead: &str) -> Result<()> {
        self.ask(async |nats| {
            Ok(winddown_nats::subscribe(&nats, queue, queue, dead).await.map(drop)?)
        })
    }

    fn publish(&self, queue: &str, orders: &[Order]) -> Result<()> {
        self.ask(async |nats| {
            let mut confirmations = Vec::new();
            for order in orders {
                confirmations.push(nats.publish(queue.to_owned(), order.payload()?.into()).await?);
            }
            for confirmation in confirmations {
                confirmation.await?;
            }
            Ok(())
        })
    }

    fn census(&self, queue: &str) -> Result<Census> {
        self.ask(async |nats| {
            let live = nats.get_stream(queue).await?.consumer_info(queue).await?;
            let dead = nats.get_stream(dead_letters_of(queue)).await?;
            Ok(Census {
                waiting: live.num_pending,
                lent: live.num_ack_pending > 0,
                dead: dead.cached_info().state.messages,
            })
        })
    }

    fn first_dead_letter(&self, queue: &str) -> Result<DeadLetter> {
        self.ask(async |nats| {
            let letter = nats.get_stream(dead_letters_of(queue)).await?.get_raw_message(1).await?;
            let header = |name| letter.headers.get(name).map(ToString::to_string).context(name);
            let (fate, cause) = (header("Winddown-Fate")?, header("Winddown-Cause")?);
            Ok(DeadLetter { payload: letter.payload.into(), fate, cause })
        })
    }
}
