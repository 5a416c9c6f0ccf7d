//! The manual's recipes, built and tested on the lowest version of each framework that it names.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{origin, packages};
use crate::shell;

const LOWEST: [(&str, &str); 4] =
    [("actix-web", "4.0.0"), ("axum", "0.7.3"), ("tonic", "0.13.0"), ("tonic-health", "0.13.0")];

pub(super) fn check(scratch: &Path) -> Result<()> {
    let members = packages::members()?;
    let recipes = members.iter().find(|package| package["name"] == "recipes");
    fs::write(scratch.join("Cargo.toml"), manifest(recipes.context("no recipes")?)?)?;
    // Every other crate stays at the version that the workspace is tested with.
    fs::copy(shell::root().join("Cargo.lock"), scratch.join("Cargo.lock"))?;
    // This builds the quick start too.
    shell::run(origin::cargo("test", scratch).args(["--test=recipes", "frameworks::"]))?;
    for (name, version) in LOWEST {
        println!("{name} {version}: the recipes build, and pass their tests");
    }
    Ok(())
}

/// The manifest of a package with the same files as `recipes`, and its frameworks pinned.
///
/// JSON's strings, lists and booleans are TOML's too.
fn manifest(recipes: &Value) -> Result<String> {
    let list = |field: &str| recipes[field].as_array().into_iter().flatten();
    let mut manifest = String::from("[package]\nname = \"lowest\"\nedition = \"2024\"\n");
    for target in list("targets") {
        let kind = target["kind"][0].as_str().context("a target has no kind")?;
        writeln!(manifest, "[[{kind}]]\nname = {}\npath = {}", target["name"], target["src_path"])?;
    }
    for dependency in list("dependencies") {
        let name = &dependency["name"];
        let table = if dependency["kind"] == "dev" { "dev-dependencies" } else { "dependencies" };
        writeln!(manifest, "[{table}.{name}]")?;
        match (LOWEST.iter().find(|(pinned, _)| name == pinned), &dependency["path"]) {
            (Some((_, version)), _) => writeln!(manifest, "version = \"={version}\"")?,
            (None, Value::Null) => writeln!(manifest, "version = {}", dependency["req"])?,
            (None, path) => writeln!(manifest, "path = {path}")?,
        }
        writeln!(manifest, "features = {}", dependency["features"])?;
        writeln!(manifest, "default-features = {}", dependency["uses_default_features"])?;
    }
    Ok(manifest)
}
