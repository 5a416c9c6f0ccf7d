//! Servers that the checks install once, outside the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::shell;

/// Installs the newest versions of `packages` under `name`, and gives their folder.
pub(crate) fn from_conda_forge(name: &str, packages: &[&str]) -> Result<PathBuf> {
    cached(name, |folder| {
        let mut install = Command::new("micromamba");
        install.args(["create", "-q", "-y", "-c", "conda-forge", "-p"]).arg(folder).args(packages);
        shell::run(&mut install).with_context(|| format!("micromamba is needed, for {name}"))
    })
}

/// Gives the folder for `name`, which `fill` makes unless that has been done.
pub(crate) fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    // Root runs the server under another account, which may not enter root's home. The programs
    // know where they were installed, so a copy would not do.
    let cache = if shell::output(Command::new("id").arg("-u"))?.trim() == "0" {
        Some("/var/cache".into())
    } else {
        let usual = || Some(env::home_dir()?.join(".cache"));
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(usual)
    };
    let folder = cache.context("there is no home folder")?.join("winddown").join(name);
    let complete = folder.join("complete");
    if !complete.exists() {
        fill(&folder)?;
        fs::write(complete, "")?;
    }
    Ok(folder)
}
