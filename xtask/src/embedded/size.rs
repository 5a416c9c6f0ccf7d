//! What winddown adds to the same firmware without it, and how long it masks interrupts.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::boot;
use super::toolchain::Toolchain;

const COLUMNS: [&str; 4] = ["flash", "statics", "heap", "stack"];
const FLASH: usize = 0;
const STATICS: usize = 1;

/// Bytes, for each of [`COLUMNS`].
type Sizes = [i64; 4];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Pool {
    /// The pool with no heap
    Fixed,
    /// The pool with no heap and a store in flash
    Stored,
    /// The pool with a heap
    Heap,
}

struct Costs {
    added: Sizes,
    second_type: Sizes,
    /// Instructions, with 32 items queued and with 1,024.
    masked: [i64; 2],
    /// The same with 4,096. Only the pool with a heap is tried with so many.
    masked_at_4096: Option<i64>,
}

/// Prints what `pool` costs, and fails if that is past one of its limits.
pub(super) fn check(toolchain: &Toolchain, pool: Pool) -> Result<()> {
    match pool {
        Pool::Fixed => {
            let (costs, whole) = measure(toolchain, "the pool with no heap", "fixed", "")?;
            hold(&fixed_limits(&costs))?;
            let line = sizes(toolchain, "fixed", "report-line")?[FLASH] - whole[FLASH];
            hold(&[("bytes of flash for the report as text", line, 1500)])
        }
        Pool::Stored => hold(&stored_limits(toolchain)?),
        Pool::Heap => {
            hold(&heap_limits(&measure(toolchain, "the pool with a heap", "pool", "heap")?.0)?)
        }
    }
}

/// Each figure's name, its value, and the most that it may be.
type Limit = (&'static str, i64, i64);

fn fixed_limits(costs: &Costs) -> [Limit; 5] {
    let [short, long] = costs.masked;
    [
        ("bytes of flash", costs.added[FLASH], 6000),
        ("bytes of flash for a second item type", costs.second_type[FLASH], 2500),
        // The firmware without winddown has a queue of the same items.
        ("bytes of RAM beyond the items", costs.added[STATICS], 1000),
        ("instructions with interrupts masked", short.max(long), 1000),
        ("more of those at 1,024 queued than at 32", long - short, 0),
    ]
}

/// Its longest section is the last call with leftovers still to settle, which 32 items never reach.
fn heap_limits(costs: &Costs) -> Result<[Limit; 1]> {
    let ([_, long], longer) = (costs.masked, costs.masked_at_4096.context("4,096 were not tried")?);
    // This is less than one instruction for each further item.
    Ok([("more instructions masked at 4,096 queued than at 1,024", longer - long, 3000)])
}

fn hold(limits: &[Limit]) -> Result<()> {
    for (name, value, most) in limits {
        println!("{value:>8} {name}, of at most {most}");
    }
    let past: Vec<_> = limits.iter().filter(|(_, value, most)| value > most).collect();
    ensure!(past.is_empty(), "past the limit: {past:?}");
    Ok(())
}

/// The firmware without winddown has the same chip's driver.
fn stored_limits(toolchain: &Toolchain) -> Result<[Limit; 3]> {
    let baseline = sizes(toolchain, "baseline", "chip")?;
    print_head("the pool with a store", baseline);
    let added = difference("  winddown adds", sizes(toolchain, "stored", "")?, baseline);
    let log = boot(toolchain, "masked-stored", "masked-time")?;
    Ok([
        ("bytes of flash", added[FLASH], 14_000),
        ("bytes of RAM beyond the items", added[STATICS], 1600),
        ("instructions with interrupts masked", figure(&log, "instructions masked at 32: ")?, 1000),
    ])
}

/// Gives the sizes of the whole image too.
fn measure(
    toolchain: &Toolchain,
    name: &str,
    image: &str,
    features: &str,
) -> Result<(Costs, Sizes)> {
    let sizes = |image, feature| sizes(toolchain, image, &format!("{feature},{features}"));
    let (baseline, quiet) = (sizes("baseline", "")?, sizes(image, "")?);
    print_head(name, baseline);
    let added = difference("  winddown adds", quiet, baseline);
    difference("  its defmt log adds", sizes(image, "log")?, quiet);
    let second_type = difference("  a second item type adds", sizes(image, "second-type")?, quiet);

    let log = boot(toolchain, &format!("masked-{image}"), &format!("masked-time,{features}"))?;
    let masked = |queued: u32| figure(&log, &format!("instructions masked at {queued}: "));
    let (short, long) = (masked(32)?, masked(1024)?);
    println!("  masks interrupts for {short} instructions at 32 queued, and {long} at 1,024");
    let masked_at_4096 = masked(4096).ok();
    Ok((Costs { added, second_type, masked: [short, long], masked_at_4096 }, quiet))
}

fn sizes(toolchain: &Toolchain, image: &str, features: &str) -> Result<Sizes> {
    let log = boot(toolchain, &format!("size-{image}"), features)?;
    let mut sizes = [0; 4];
    for (size, column) in sizes.iter_mut().zip(COLUMNS) {
        *size = figure(&log, &format!("bytes of {column}: "))?;
    }
    Ok(sizes)
}

fn print_head(name: &str, baseline: Sizes) {
    print_row(name, COLUMNS.map(String::from));
    print_row("  without winddown", baseline.map(|bytes| bytes.to_string()));
}

/// Prints it too.
fn difference(name: &str, with: Sizes, without: Sizes) -> Sizes {
    let added: Sizes = std::array::from_fn(|column| with[column] - without[column]);
    print_row(name, added.map(|bytes| format!("{bytes:+}")));
    added
}

fn print_row(name: &str, cells: [String; 4]) {
    println!("{name:<32}{}", cells.map(|cell| format!("{cell:>9}")).concat());
}

fn figure(log: &str, label: &str) -> Result<i64> {
    let figure = log.lines().find_map(|line| line.strip_prefix(label));
    Ok(figure.with_context(|| format!("no line begins with {label:?} in:\n{log}"))?.parse()?)
}

#[cfg(test)]
mod tests {
    use super::{Costs, fixed_limits, heap_limits, hold};

    #[test]
    fn one_past_any_limit_fails() {
        let check = |flash, second, ram, masked| {
            let (added, second_type) = ([flash, ram, 0, 0], [second, 0, 0, 0]);
            let costs = Costs { added, second_type, masked, masked_at_4096: None };
            hold(&fixed_limits(&costs)).is_ok()
        };
        assert!(check(6000, 2500, 1000, [1000, 1000]));
        assert!(!check(6001, 2500, 1000, [1000, 1000]));
        assert!(!check(6000, 2501, 1000, [1000, 1000]));
        assert!(!check(6000, 2500, 1001, [1000, 1000]));
        assert!(!check(6000, 2500, 1000, [1001, 1001]));
        assert!(!check(6000, 2500, 1000, [400, 401]));
    }

    #[test]
    fn a_section_that_grows_with_the_heap_pools_queue_fails() {
        let check = |masked_at_4096| {
            let (added, second_type) = Default::default();
            let costs = Costs { added, second_type, masked: [100, 200], masked_at_4096 };
            heap_limits(&costs).and_then(|limits| hold(&limits)).is_ok()
        };
        assert_eq!([check(Some(200)), check(Some(200 + 3072)), check(None)], [true, false, false]);
    }
}
