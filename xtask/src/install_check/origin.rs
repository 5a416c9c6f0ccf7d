//! Where a user gets winddown, and projects outside the checkout that get it there.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::Result;

use super::packages::{Packages, VERSION};
use crate::shell;

pub(super) struct Origin {
    /// It holds this origin's projects.
    folder: PathBuf,
    kind: Kind,
}

enum Kind {
    Packages(Packages),
    Git(String),
}

impl Origin {
    /// The packages stand in for the registry, for every call of cargo in this origin's folder.
    pub(super) fn packages(scratch: &Path, packages: &Packages) -> Result<Self> {
        let folder = scratch.join("from-packages");
        let patches = packages.iter().map(|(name, path)| format!("{name}.path = {path:?}\n"));
        let config = format!("[patch.crates-io]\n{}", String::from_iter(patches));
        fs::create_dir_all(folder.join(".cargo"))?;
        fs::write(folder.join(".cargo/config.toml"), config)?;
        Ok(Self { folder, kind: Kind::Packages(packages.clone()) })
    }

    /// Cargo clones the repository, so this sees the last commit and not the working tree.
    pub(super) fn git(scratch: &Path) -> Self {
        let url = format!("file://{}", shell::root().display());
        Self { folder: scratch.join("from-git"), kind: Kind::Git(url) }
    }

    /// Installs `package`, and gives its `executable`.
    pub(super) fn install(&self, package: &str, executable: &str) -> Result<PathBuf> {
        fs::create_dir_all(&self.folder)?;
        let mut install = cargo("install", &self.folder);
        match &self.kind {
            Kind::Packages(packages) => {
                install.args(["--config", ".cargo/config.toml", "--path"]).arg(&packages[package])
            }
            Kind::Git(url) => install.args(["--git", url, package]),
        };
        shell::run(install.args(["--debug", "--root"]).arg(&self.folder))?;
        Ok(self.folder.join("bin").join(executable))
    }

    /// A program that depends on `package`, and on `others`, which are lines of a manifest.
    pub(super) fn project(&self, package: &str, others: &str, source: &str) -> Result<Project> {
        let name = format!("uses-{package}");
        let origin = match &self.kind {
            Kind::Packages(_) => format!("version = {VERSION:?}"),
            Kind::Git(url) => format!("git = {url:?}"),
        };
        let manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2024\"\n\
             [dependencies]\n{package}.{origin}\n{others}\n"
        );
        let folder = self.folder.join(&name);
        fs::create_dir_all(folder.join("src"))?;
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::write(folder.join("src/main.rs"), source)?;
        Ok(Project { name, folder })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            Kind::Packages(_) => "packages",
            Kind::Git(_) => "git",
        })
    }
}

pub(super) struct Project {
    name: String,
    folder: PathBuf,
}

impl Project {
    pub(super) fn cargo(&self, verb: &str) -> Command {
        cargo(verb, &self.folder)
    }

    /// Whether building it for this system compiles `package`.
    pub(super) fn compiles(&self, package: &str) -> Result<bool> {
        let mut tree = shell::cargo(["tree", "--quiet", "--prefix=none"]);
        let tree = shell::output(tree.current_dir(&self.folder))?;
        Ok(tree.lines().any(|line| line.split(' ').next() == Some(package)))
    }

    /// Gives the executable.
    pub(super) fn build(&self) -> Result<PathBuf> {
        shell::run(&mut self.cargo("build"))?;
        Ok(target().join("debug").join(&self.name))
    }
}

pub(super) fn cargo(verb: &str, folder: &Path) -> Command {
    let mut cargo = shell::cargo([verb, "--quiet", "--target-dir"]);
    cargo.arg(target()).current_dir(folder);
    cargo.envs([("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_INCREMENTAL", "0")]);
    cargo
}

/// Other people's crates are built once. Ours have a new path or commit, so none is stale.
fn target() -> PathBuf {
    shell::root().join("target/install-check")
}
