//! The `main` of a consumer, on either broker and any hosted adapter.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use async_compat::CompatExt;
use lapin::Connection;
use winddown_core::broker::{Broker, Message, Subscription};
use winddown_core::{Backoff, Handle, Job, Policy, PoolBuilder, Report, Runtime, Shutdown};
use winddown_postgres::Postgres;

use super::server::dead_letters_of;
use crate::card::{self, Order};

pub(super) const RETRIES: u32 = 3;
pub(super) const BACKOFF: Duration = Duration::from_millis(200);
const LEASE: Duration = Duration::from_secs(2);
/// The exit is timed from outside, on a machine that may be slow to run either process.
const EXIT_RESERVE: Duration = Duration::from_secs(3);

type Decode<B> = fn(&Message<B>) -> serde_json::Result<Order>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Adapter {
    Tokio,
    Smol,
    Threads,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The `nats://` or `amqp://` address of each node
    #[arg(long, required = true, value_delimiter = ',')]
    url: Vec<String>,
    /// The default is tokio for NATS, and smol for RabbitMQ
    #[arg(long)]
    on: Option<Adapter>,
    #[arg(long)]
    queue: String,
    #[arg(long)]
    pool: String,
    /// Holds the card provider's statement
    #[arg(long)]
    folder: PathBuf,
    #[arg(long)]
    report: PathBuf,
    #[arg(long, default_value_t = 1)]
    workers: usize,
    #[arg(long, default_value_t = 64)]
    prefetch: u16,
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    grace: Duration,
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    stuck_after: Duration,
    #[arg(long, value_parser = humantime::parse_duration)]
    backoff: Option<Duration>,
    #[arg(long)]
    idempotent: bool,
    #[arg(long)]
    lanes: bool,
    #[arg(long)]
    batch: Option<usize>,
    /// Feeds a durable pool in the database at this URL
    #[arg(long)]
    postgres: Option<String>,
}

pub(crate) fn run(args: Args) -> Result<Report> {
    tracing_subscriber::fmt().init();
    let is_nats = args.url[0].starts_with("nats://");
    let adapter = args.on.unwrap_or(if is_nats { Adapter::Tokio } else { Adapter::Smol });
    let (queue, dead) = (args.queue.clone(), dead_letters_of(&args.queue));
    let consume = async {
        if is_nats {
            let client = async_nats::connect(args.url.clone());
            let jetstream = async { client.await.map(async_nats::jetstream::new) }.compat().await?;
            let orders = winddown_nats::subscribe(&jetstream, &queue, &queue, &dead).await?;
            serve(adapter, orders, |message| serde_json::from_slice(&message.payload), args).await
        } else {
            let urls = args.url.clone();
            let connect = move || connect_to_any(urls.clone(), adapter);
            let orders = winddown_rabbitmq::subscribe(connect, &queue, &dead).await?;
            serve(adapter, orders, decode_and_show_route, args).await
        }
    };
    match adapter {
        Adapter::Tokio => tokio::runtime::Runtime::new()?.block_on(consume),
        Adapter::Smol | Adapter::Threads => smol::block_on(consume),
    }
}

fn decode_and_show_route(message: &winddown_rabbitmq::Message) -> serde_json::Result<Order> {
    if !message.exchange.as_str().is_empty() {
        println!("routed by {} {}", message.exchange, message.routing_key);
    }
    serde_json::from_slice(&message.payload)
}

/// Tries each node once, beginning after the last that was tried.
async fn connect_to_any(urls: Vec<String>, adapter: Adapter) -> lapin::Result<Connection> {
    static TRIED: AtomicUsize = AtomicUsize::new(0);
    let mut left = urls.len();
    loop {
        let url = &urls[TRIED.fetch_add(1, Relaxed) % urls.len()];
        let connected = if adapter == Adapter::Tokio {
            let tokio = async_rs::Runtime::tokio_current();
            Connection::connect_with_runtime(url, Default::default(), tokio).await
        } else {
            connect(url.clone()).await
        };
        left -= 1;
        if connected.is_ok() || left == 0 {
            return connected;
        }
    }
}

pub(super) async fn connect(url: String) -> lapin::Result<Connection> {
    Connection::connect(&url, Default::default()).await
}

async fn serve<B: Broker>(
    adapter: Adapter,
    orders: Subscription<B>,
    decode: Decode<B>,
    args: Args,
) -> Result<Report> {
    match adapter {
        Adapter::Tokio => on_executor::<winddown_tokio::Tokio, B>(orders, decode, args).await,
        Adapter::Smol => on_executor::<winddown_smol::Smol, B>(orders, decode, args).await,
        Adapter::Threads => on_threads(orders, decode, args),
    }
}

async fn on_executor<R: Runtime + Default, B: Broker>(
    orders: Subscription<B>,
    decode: Decode<B>,
    args: Args,
) -> Result<Report> {
    let builder = Shutdown::<R>::builder(args.grace).exit_reserve(EXIT_RESERVE);
    let shutdown = builder.stuck_after(args.stuck_after).report_file(&args.report).install()?;
    attach(&shutdown, orders, decode, args)?;
    Ok(shutdown.wait().await)
}

/// With the blocking adapter's own types, and handlers that block.
fn on_threads<B: Broker>(orders: Subscription<B>, decode: Decode<B>, args: Args) -> Result<Report> {
    let builder = winddown_std::Shutdown::builder(args.grace).exit_reserve(EXIT_RESERVE);
    let shutdown = builder.report_file(&args.report).install()?;
    let charge = move |order: &Order| smol::block_on(card::charge(&args.folder, order, 1));
    if let Some(url) = &args.postgres {
        let store = Postgres::options().lease(LEASE).connect(url)?;
        let pool = shutdown.pool(&args.pool, Policy::persist(store));
        let pool = pool.key(|order: &Order| order.id.clone()).spawn(move |job| charge(&job))?;
        orders.feed(&pool, decode)?;
    } else {
        let pool = shutdown.pool(&args.pool, Policy::hand_back(orders.sink())).idempotent(true);
        orders.spawn(pool, move |job| async move { charge(&decode(&job)?) })?;
    }
    Ok(shutdown.wait())
}

fn attach<B: Broker>(
    shutdown: &Handle,
    orders: Subscription<B>,
    decode: Decode<B>,
    args: Args,
) -> Result<()> {
    let (orders, folder) = (orders.prefetch(args.prefetch), args.folder.clone());
    if let Some(url) = &args.postgres {
        let store = Postgres::options().lease(LEASE).connect(url)?;
        let pool = configure(shutdown, Policy::persist(store), &args)
            .key(|order: &Order| order.id.clone())
            .spawn(|job| async move { card::charge(&folder, &job, job.attempt()).await })?;
        return Ok(orders.feed(&pool, decode)?);
    }
    let orders = orders.accept_redelivery(true);
    let charge = move |job: Job<Message<B>>| async move {
        card::charge(&folder, &decode(&job)?, job.attempt()).await
    };
    let mut pool = configure(shutdown, Policy::hand_back(orders.sink()), &args);
    if args.lanes {
        pool = pool.lane(move |message| Some(decode(message).ok()?.lane));
    }
    let Some(size) = args.batch else { return Ok(orders.spawn(pool, charge).map(drop)?) };
    orders.spawn_batches(pool.batch(size, Duration::MAX), |jobs| async move {
        println!("a batch of {}", jobs.len());
        let mut verdicts = Vec::new();
        for job in jobs {
            verdicts.push(charge.clone()(job).await);
        }
        verdicts
    })?;
    Ok(())
}

fn configure<T: Send + Sync + 'static>(
    shutdown: &Handle,
    policy: Policy<T>,
    args: &Args,
) -> PoolBuilder<T> {
    let pool = shutdown.pool(&args.pool, policy).workers(args.workers);
    pool.idempotent(args.idempotent)
        .retries(RETRIES, Backoff::fixed(args.backoff.unwrap_or(BACKOFF)))
}
