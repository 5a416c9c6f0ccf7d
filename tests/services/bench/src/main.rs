//! Items a second from send to finish, with an empty handler. Run `cargo xtask bench postgres`.

mod contenders;
mod load;

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use contenders::Contender::{self, Graphile, River, Sql, Winddown};
use load::{Load, Source};

const ROUNDS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(300);

/// One load, and those that take it. Each ratio is the first one's rate over another's.
struct Shape {
    name: &'static str,
    load: Load,
    contenders: &'static [Contender],
}

const ONE: Contender = Winddown { replicas: 1 };
const BUSY: Load = Load {
    source: Source::Senders { count: 64, batch: 1 },
    workers: 64,
    commit_wait: Duration::ZERO,
};
const WITH_STANDBY: Load = Load { commit_wait: Duration::from_millis(2), ..BUSY };

const SHAPES: &[Shape] = &[
    Shape {
        name: "sends",
        load: BUSY,
        contenders: &[ONE, Sql { batch: 64 }, Sql { batch: 1 }, Graphile, River],
    },
    Shape {
        name: "backlog",
        load: Load { source: Source::Backlog { items: 50_000 }, ..BUSY },
        contenders: &[ONE, Graphile, River],
    },
    Shape {
        name: "batches",
        load: Load { source: Source::Senders { count: 2, batch: 500 }, ..BUSY },
        contenders: &[ONE, Graphile, River],
    },
    Shape {
        name: "replicas",
        load: Load { source: Source::Senders { count: 4, batch: 1 }, workers: 4, ..WITH_STANDBY },
        contenders: &[Winddown { replicas: 8 }, ONE],
    },
    Shape {
        name: "busy-replicas",
        load: WITH_STANDBY,
        contenders: &[Winddown { replicas: 8 }, ONE],
    },
];

fn main() -> Result<()> {
    let url = env::var("WINDDOWN_TEST_POSTGRES").context("no server is named")?;
    let (names, all) = (Vec::from_iter(env::args().skip(1)), SHAPES.iter().map(|it| it.name));
    let all = Vec::from_iter(all);
    ensure!(names.iter().all(|name| all.contains(&&**name)), "the shapes are {}", all.join(", "));
    println!("items a second: the median (least to most) of {ROUNDS} rounds");
    let is_chosen = |it: &&Shape| names.is_empty() || names.iter().any(|name| name == it.name);
    SHAPES.iter().filter(is_chosen).try_for_each(|shape| compare(shape, &url))
}

fn compare(Shape { name, load, contenders }: &Shape, url: &str) -> Result<()> {
    println!("\n{name}: {load}");
    let mut rates = vec![Vec::new(); contenders.len()];
    // The order rotates, so that a noisy moment costs every contender alike.
    for round in 0..ROUNDS {
        for index in (round..).take(contenders.len()).map(|turn| turn % contenders.len()) {
            let run = async { timeout(PATIENCE, contenders[index].run(url, *load)).await };
            rates[index].push(Runtime::new()?.block_on(run)??);
        }
    }
    for (index, contender) in contenders.iter().enumerate() {
        let [least, median, most] = spread(rates[index].clone());
        print!(
            "  {:30} {median:6.0} {:18}",
            contender.name(),
            format!("({least:.0} to {most:.0})")
        );
        if index > 0 {
            let ratios = rates[0].iter().zip(&rates[index]).map(|(ours, theirs)| ours / theirs);
            let [least, median, most] = spread(ratios.collect());
            print!(" ratio {median:.2} ({least:.2} to {most:.2})");
        }
        println!();
    }
    Ok(())
}

fn spread(mut samples: Vec<f64>) -> [f64; 3] {
    samples.sort_by(f64::total_cmp);
    [0, samples.len() / 2, samples.len() - 1].map(|index| samples[index])
}
