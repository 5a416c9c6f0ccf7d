//! The packages that a registry would get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell;

/// They share the workspace's.
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What a registry shows. The project has no address to give.
const METADATA: [&str; 6] =
    ["description", "license", "readme", "rust_version", "keywords", "categories"];

/// Each package's name, and where it is unpacked.
pub(super) type Packages = BTreeMap<String, PathBuf>;

pub(super) fn unpack(scratch: &Path) -> Result<Packages> {
    let (names, target) = (published()?, scratch.join("target"));
    // The caller compiles each, in less time than cargo would take to verify it.
    let mut package = shell::cargo(["package", "--quiet", "--allow-dirty", "--no-verify"]);
    package.args(names.iter().flat_map(|name| ["--package", name]));
    shell::run(package.arg("--target-dir").arg(&target))?;

    let unpack = |name: String| {
        let archive = target.join(format!("package/{name}-{VERSION}.crate"));
        shell::run(Command::new("tar").arg("-xzf").arg(archive).current_dir(scratch))?;
        let folder = scratch.join(format!("{name}-{VERSION}"));
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(folder.join(file).is_file(), "the package {name} lacks {file}");
        }
        Ok((name, folder))
    };
    names.into_iter().map(unpack).collect()
}

/// What cargo says of each package in the workspace.
pub(super) fn members() -> Result<Vec<Value>> {
    let metadata =
        shell::output(&mut shell::cargo(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    metadata["packages"].as_array().cloned().context("cargo listed no packages")
}

/// Cargo is asked, so that a new crate cannot be left out.
fn published() -> Result<Vec<String>> {
    let name = |package: &Value| {
        let name = package["name"].as_str().context("a package has no name")?;
        for field in METADATA {
            let is_given = package[field].is_string() || package[field][0].is_string();
            ensure!(is_given, "the package {name} lacks `{field}`");
        }
        Ok(name.to_owned())
    };
    members()?.iter().filter(|package| package["publish"].is_null()).map(name).collect()
}
