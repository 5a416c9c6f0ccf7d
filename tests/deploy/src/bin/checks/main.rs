//! The checks of `cargo xtask deploy`, which starts them in an empty folder and a private network.
//!
//! Docker, systemd and the kubelet run in an emulated Debian, from the scripts in `guest`.

mod audit;
mod guest;
mod kubernetes;
mod load;
mod provider;
mod restarts;
mod support;

use std::env;
use std::path::Path;

use anyhow::{Result, bail};

use crate::guest::Disk;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [platform @ ("docker" | "systemd")] => Disk::new(platform)?.check(),
        ["kubernetes", installation] => kubernetes::check(Path::new(installation)),
        // The guest's script for systemd calls this one.
        ["restarts"] => restarts::check(),
        _ => bail!("run this through `cargo xtask deploy`"),
    }
}
