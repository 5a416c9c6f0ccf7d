//! A RabbitMQ server or cluster, on loopback.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};

use super::consumer::connect;
use super::server::{Broker, Census, DeadLetter, Habits, SILENCE, dead_letters_of};
use crate::card::Order;
use crate::process::{Process, Signal, free_addresses, subfolder, wait_until};

const PERSISTENT: u8 = 2;
/// The class and the method of `basic.ack`, after the size of its frame.
const BASIC_ACK: &[u8] = &[0, 0, 0, 13, 0, 60, 0, 80];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum QueueType {
    Quorum,
    Classic,
}

pub(super) struct RabbitMq {
    /// Where it is installed, with Erlang in `bin`.
    prefix: PathBuf,
    queue_type: QueueType,
    folder: PathBuf,
    nodes: Vec<Node>,
    client: Mutex<Option<Client>>,
    port_mapper: (String, Process),
}

struct Node {
    name: String,
    folder: PathBuf,
    clients: SocketAddr,
    peers: SocketAddr,
    server: Mutex<Option<Process>>,
}

/// One of a queue's arguments.
pub(super) type Setting = Option<(&'static str, AMQPValue)>;

pub(super) struct Client {
    pub(super) channel: Channel,
    connection: Connection,
}

impl Client {
    pub(super) async fn connect(address: SocketAddr) -> Result<Self> {
        let connection = connect(format!("amqp://{address}/%2f?heartbeat=600")).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(Self { channel, connection })
    }

    /// Makes a queue that has no dead-letter exchange.
    pub(super) async fn declare(&self, queue: &str, kind: &str, setting: Setting) -> Result<()> {
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        if let Some((name, value)) = setting {
            arguments.insert(name.into(), value);
        }
        self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await?;
        Ok(())
    }
}

impl RabbitMq {
    pub(super) fn start(
        prefix: &Path,
        (queue_type, nodes): (QueueType, usize),
        folder: &Path,
    ) -> Result<Self> {
        let port = free_addresses::<1>()?[0].port().to_string();
        // Left to itself, Erlang starts a port mapper that listens everywhere and never exits.
        let mut command = Command::new(prefix.join("bin/epmd"));
        command.args(["-d", "-address", "127.0.0.1", "-port", &port]);
        let mut port_mapper = Process::start(&mut command, folder.join("epmd.log"))?;
        port_mapper.await_output("epmd running")?;
        // Nodes that start together would each write their own.
        let cookie = folder.join(".erlang.cookie");
        fs::write(&cookie, String::from_iter((0..32).map(|_| fastrand::alphabetic())))?;
        fs::set_permissions(cookie, fs::Permissions::from_mode(0o400))?;

        let node = |number| {
            let (name, [clients, peers]) = (format!("node{number}@localhost"), free_addresses()?);
            let folder = subfolder(folder, &format!("node-{number}"))?;
            Ok(Node { name, folder, clients, peers, server: Mutex::default() })
        };
        let nodes: Vec<_> = (0..nodes).map(node).collect::<Result<_>>()?;
        let mut config = String::new();
        for (number, Node { name, .. }) in nodes.iter().enumerate().filter(|_| nodes.len() > 1) {
            config += &format!("cluster_formation.classic_config.nodes.{number} = {name}\n");
        }
        for Node { folder, .. } in &nodes {
            fs::write(folder.join("rabbitmq.conf"), &config)?;
            // It would look for consumers that have timed out only once a minute.
            fs::write(
                folder.join("advanced.config"),
                "[{rabbit, [{channel_tick_interval, 1000}]}].",
            )?;
        }
        let (prefix, folder, client) = (prefix.into(), folder.into(), Mutex::default());
        let rabbitmq =
            Self { prefix, queue_type, folder, nodes, client, port_mapper: (port, port_mapper) };
        rabbitmq.revive().map(|()| rabbitmq)
    }

    fn command(&self, node: &Node) -> Result<Command> {
        // The script of this name in `bin` switches to the system's user and folders.
        let scripts = ["bin", "sbin"].map(|folder| self.prefix.join("lib/rabbitmq").join(folder));
        let mut scripts = scripts.iter().map(|folder| folder.join("rabbitmq-server"));
        let mut command = Command::new(scripts.find(|it| it.exists()).context("it has no script")?);
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.prefix.display()));
        command.current_dir(&node.folder).env("HOME", &self.folder).envs([
            ("ERL_EPMD_PORT", self.port_mapper.0.as_str()),
            ("ERL_FLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"),
            ("RABBITMQ_NODENAME", &node.name),
            ("RABBITMQ_NODE_IP_ADDRESS", "127.0.0.1"),
            ("RABBITMQ_NODE_PORT", &node.clients.port().to_string()),
            ("RABBITMQ_DIST_PORT", &node.peers.port().to_string()),
            ("RABBITMQ_LOGS", "-"),
            // The script then becomes the server, so that signals to this child reach it.
            ("RABBITMQ_ALLOW_INPUT", "true"),
            // No shell, no break menu at Ctrl-C, and no spinning while idle. Schedulers that wait for
            // each other take minutes to start on a busy machine, so there is one.
            (
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                "-noinput +Bd +S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
            ),
        ]);
        for (variable, name) in [
            ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_CONFIG_FILES", "conf.d"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "log"),
        ] {
            command.env(variable, node.folder.join(name));
        }
        Ok(command)
    }

    fn ask<T>(&self, ask: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        smol::block_on(ask(self.client.lock().unwrap().as_ref().context("it is down")?))
    }
}

impl Broker for RabbitMq {
    fn habits(&self) -> Habits {
        Habits { requeues_on_disconnect: true, acknowledgement: BASIC_ACK }
    }

    fn address(&self) -> SocketAddr {
        self.nodes[0].clients
    }

    /// The server closes a connection at the third look that finds it silent.
    fn url(&self, address: SocketAddr, is_impatient: bool) -> String {
        let heartbeat = if is_impatient { SILENCE.as_secs() / 3 } else { 600 };
        let all = [address].into_iter().chain(self.nodes[1..].iter().map(|node| node.clients));
        Vec::from_iter(all.map(|at| format!("amqp://{at}/%2f?heartbeat={heartbeat}"))).join(",")
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        self.nodes[0].server.lock().unwrap().as_ref().context("it is down")?.signal(signal)
    }

    fn end(&self, node: usize, signal: Signal) -> Result<()> {
        *self.client.lock().unwrap() = None;
        let server = self.nodes[node].server.lock().unwrap().take().context("it is down")?;
        server.signal(signal)?;
        server.wait().map(drop)
    }

    fn revive(&self) -> Result<()> {
        let mut servers = Vec::from_iter(self.nodes.iter().map(|node| node.server.lock().unwrap()));
        for (node, server) in self.nodes.iter().zip(&mut servers).filter(|(_, it)| it.is_none()) {
            let log = node.folder.join("server.log");
            **server = Some(Process::start(&mut self.command(node)?, log)?);
        }
        for server in servers.iter_mut().filter_map(|server| server.as_mut()) {
            server.await_output("Server startup complete")?;
        }
        *self.client.lock().unwrap() = Some(smol::block_on(Client::connect(self.address()))?);
        Ok(())
    }

    fn declare(&self, queue: &str) -> Result<()> {
        let dead = dead_letters_of(queue);
        self.ask(async |client| {
            if self.queue_type == QueueType::Quorum {
                return Ok(winddown_rabbitmq::declare(&client.connection, queue, &dead).await?);
            }
            client.declare(queue, "classic", None).await?;
            client.declare(&dead, "classic", None).await
        })
    }

    /// The server saves its list of quorum queues lazily, and one that is not on it never gets a leader.
    fn await_saved(&self, queue: &str) -> Result<()> {
        if self.queue_type == QueueType::Classic {
            return Ok(());
        }
        let Node { name, folder, .. } = &self.nodes[0];
        let list = folder.join(format!("data/{name}/quorum/{name}/names.dets"));
        let name = format!("%2F_{queue}");
        let atom = [&[u8::try_from(name.len())?], name.as_bytes()].concat();
        wait_until("the queue to be saved", || {
            Ok(fs::read(&list)?.windows(atom.len()).any(|part| part == atom))
        })
    }

    fn allow_one_consumer(&self, queue: &str) -> Result<()> {
        self.ask(async |client| {
            client.channel.queue_delete(queue.into(), Default::default()).await?;
            client.declare(queue, "quorum", Some(("x-single-active-consumer", true.into()))).await
        })
    }

    /// It is the connection's heartbeat that decides.
    fn make_impatient(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn delete_dead_letters(&self, queue: &str) -> Result<()> {
        self.ask(async |Client { channel, .. }| {
            channel.queue_delete(dead_letters_of(queue).into(), Default::default()).await?;
            Ok(())
        })
    }

    fn subscribe(&self, queue: &str, dead: &str) -> Result<()> {
        let url = self.url(self.address(), false);
        let connect = move || connect(url.clone());
        Ok(smol::block_on(winddown_rabbitmq::subscribe(connect, queue, dead)).map(drop)?)
    }

    fn publish(&self, queue: &str, orders: &[Order]) -> Result<()> {
        self.ask(async |Client { channel, .. }| {
            let mut confirmations = Vec::new();
            for order in orders {
                let (body, options) = (order.payload()?, Default::default());
                let id = BasicProperties::default().with_message_id(order.id.as_str().into());
                let id = id.with_delivery_mode(PERSISTENT);
                let sent = channel.basic_publish("".into(), queue.into(), options, &body, id);
                confirmations.push(sent.await?);
            }
            for confirmation in confirmations {
                ensure!(confirmation.await?.is_ack(), "the broker refused an order");
            }
            Ok(())
        })
    }

    fn census(&self, queue: &str) -> Result<Census> {
        self.ask(async |Client { channel, .. }| {
            let passive = QueueDeclareOptions::durable().passive();
            let inspect = |name| channel.queue_declare(name, passive, Default::default());
            let live = inspect(queue.into()).await?;
            let dead = inspect(dead_letters_of(queue).into()).await?;
            Ok(Census {
                waiting: live.message_count().into(),
                // AMQP does not count unacknowledged messages, but they return as a consumer goes.
                lent: live.consumer_count() > 0,
                dead: dead.message_count().into(),
            })
        })
    }

    fn first_dead_letter(&self, queue: &str) -> Result<DeadLetter> {
        self.ask(async |Client { channel, .. }| {
            let get = BasicGetOptions { no_ack: true };
            let letter = channel.basic_get(dead_letters_of(queue).into(), get).await?;
            let letter = letter.context("there is no dead letter")?.delivery;
            let headers = letter.properties.headers().clone().unwrap_or_default();
            let header = |name| {
                let text = headers.inner().get(name).and_then(|value| value.as_long_string());
                text.map(ToString::to_string).context(name)
            };
            let (fate, cause) = (header("winddown-fate")?, header("winddown-cause")?);
            Ok(DeadLetter { payload: letter.data, fate, cause })
        })
    }
}
