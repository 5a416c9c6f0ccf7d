//! A relay on loopback between a client and its server, which can fail as a network does.

use std::net::{Ipv4Addr, Shutdown, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use futures_lite::{AsyncReadExt, AsyncWriteExt, FutureExt, future, io};
use smol::net::{TcpListener, TcpStream};
use smol::{Task, Timer};

const CHUNK: usize = 64 << 10;
/// How often a connection that is held up looks again.
const POLL: Duration = Duration::from_millis(10);

/// Dropping it closes its connections.
pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    wire: Wire,
    _accepting: Task<io::Result<()>>,
}

#[derive(Clone, Default)]
struct Wire(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    holds_requests: bool,
    holds_replies: bool,
    bytes_a_second: Option<usize>,
    /// Connections are numbered from 0, and those below this carry nothing any more.
    first_alive: usize,
    /// Those below this are closed toward their clients.
    first_whole: usize,
    accepted: usize,
    carriers: Vec<Task<io::Result<()>>>,
}

#[derive(Clone, Copy)]
enum Direction {
    Requests,
    Replies,
}

impl Relay {
    pub(crate) fn start(server: SocketAddr) -> Result<Self> {
        Self::listen(server, None)
    }

    /// From the first `marker` that a client sends, nothing more of that client's gets through.
    pub(crate) fn until(marker: &'static [u8], server: SocketAddr) -> Result<Self> {
        Self::listen(server, Some(marker))
    }

    fn listen(server: SocketAddr, marker: Option<&'static [u8]>) -> Result<Self> {
        let listener = smol::block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let (address, wire) = (listener.local_addr()?, Wire::default());
        let shared = wire.clone();
        let _accepting = smol::spawn(async move {
            loop {
                let (client, _) = listener.accept().await?;
                let mut state = shared.state();
                let connection = Connection { wire: shared.clone(), number: state.accepted };
                state.accepted += 1;
                state.carriers.retain(|carrier| !carrier.is_finished());
                state.carriers.push(smol::spawn(connection.carry(client, server, marker)));
            }
        });
        Ok(Self { address, wire, _accepting })
    }

    /// How many connections there have been.
    pub(crate) fn connections(&self) -> usize {
        self.wire.state().accepted
    }

    /// Closes the connections that there are, and loses whatever they held.
    pub(crate) fn cut(&self) {
        let carriers = std::mem::take(&mut self.wire.state().carriers);
        carriers.into_iter().for_each(|carrier| drop(smol::block_on(carrier.cancel())));
    }

    /// Accepts connections, and carries nothing until it is healed.
    pub(crate) fn silence(&self) {
        let mut state = self.wire.state();
        (state.holds_requests, state.holds_replies) = (true, true);
    }

    pub(crate) fn hold_replies(&self) {
        self.wire.state().holds_replies = true;
    }

    /// Limits each direction of each connection.
    pub(crate) fn slow(&self, bytes_a_second: usize) {
        self.wire.state().bytes_a_second = Some(bytes_a_second);
    }

    /// The connections that there are stay open and silent for good, as when a firewall has
    /// forgotten them. New ones work.
    pub(crate) fn strand(&self) {
        let mut state = self.wire.state();
        state.first_alive = state.accepted;
    }

    /// As `strand`, but the clients are told, so only the server still believes in them.
    pub(crate) fn cut_clients(&self) {
        let mut state = self.wire.state();
        (state.first_alive, state.first_whole) = (state.accepted, state.accepted);
    }

    /// Ends silence and slowness. What was held up then arrives.
    pub(crate) fn heal(&self) {
        let mut state = self.wire.state();
        (state.holds_requests, state.holds_replies, state.bytes_a_second) = (false, false, None);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.wire.state().carriers.clear();
    }
}

impl Wire {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

struct Connection {
    wire: Wire,
    number: usize,
}

impl Connection {
    async fn carry(
        self,
        client: TcpStream,
        server: SocketAddr,
        marker: Option<&[u8]>,
    ) -> io::Result<()> {
        self.await_passage(Direction::Requests).await;
        let server = TcpStream::connect(server).await?;
        [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let requests = self.copy(Direction::Requests, client.clone(), server.clone(), marker);
        let replies = self.copy(Direction::Replies, server, client.clone(), None);
        requests.or(replies).or(self.close_when_cut(client)).await
    }

    async fn close_when_cut(&self, client: TcpStream) -> io::Result<()> {
        while self.number >= self.wire.state().first_whole {
            Timer::after(10 * POLL).await;
        }
        client.shutdown(Shutdown::Both)?;
        future::pending().await
    }

    async fn copy(
        &self,
        direction: Direction,
        mut from: TcpStream,
        mut to: TcpStream,
        marker: Option<&[u8]>,
    ) -> io::Result<()> {
        let (mut seen, mut chunk) = (Vec::<u8>::new(), vec![0; CHUNK]);
        loop {
            // A silent network does not tell of a close or a reset either.
            let length = from.read(&mut chunk).await.unwrap_or(0);
            self.await_passage(direction).await;
            if length == 0 {
                return Ok(());
            }
            if let Some(marker) = marker {
                seen.extend(&chunk[..length]);
                if seen.windows(marker.len()).any(|part| part == marker) {
                    return io::copy(from, io::sink()).await.map(drop);
                }
            }
            self.write(&mut to, &chunk[..length]).await?;
        }
    }

    async fn write(&self, to: &mut TcpStream, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let Some(rate) = self.wire.state().bytes_a_second else { break };
            // A slow link trickles, so no piece takes longer than a twentieth of a second.
            let (piece, rest) = bytes.split_at(bytes.len().min(rate.div_ceil(20)));
            Timer::after(Duration::from_secs_f64(piece.len() as f64 / rate as f64)).await;
            to.write_all(piece).await?;
            bytes = rest;
        }
        to.write_all(bytes).await
    }

    async fn await_passage(&self, direction: Direction) {
        while self.is_held(direction) {
            Timer::after(POLL).await;
        }
    }

    fn is_held(&self, direction: Direction) -> bool {
        let state = self.wire.state();
        self.number < state.first_alive
            || match direction {
                Direction::Requests => state.holds_requests,
                Direction::Replies => state.holds_replies,
            }
    }
}
