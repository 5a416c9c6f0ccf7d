//! What the pages point to exists.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Each file under `folder` that has `extension`, with its text.
fn files(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() && !path.ends_with("target") {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|actual| actual == extension) {
            let text = fs::read_to_string(&path).unwrap();
            found.push((path, text));
        }
    }
    found
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (page, text) in &files(&root(), "md") {
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            if !anchor.is_empty() {
                let heading = format!("# {}\n", anchor.replace('-', " "));
                let target = fs::read_to_string(target).unwrap().to_lowercase().replace('-', " ");
                assert!(target.contains(&heading), "{page:?} links to {link}");
            }
        }
    }
}

/// A crate's page and its rustdoc are read outside the checkout, so they name pages and do not link.
#[test]
fn every_page_that_is_named_exists() {
    for (file, text) in [files(&root(), "md"), files(&root(), "rs")].concat() {
        let quoted = text.split('`').map(|word| word.trim_start_matches("docs/"));
        let is_page = |word: &&str| {
            let name = word.strip_suffix(".md").unwrap_or("");
            !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        for page in quoted.filter(is_page) {
            assert!(root().join("docs").join(page).exists(), "{file:?} names {page}");
        }
    }
}

#[test]
fn every_test_that_is_said_to_hold_a_promise_exists() {
    let sources = files(&root().join("tests"), "rs");
    let page = fs::read_to_string(root().join("docs/internals.md")).unwrap();
    let rows: Vec<_> = page.split_once("| 1. Accounted").unwrap().1.lines().collect();
    assert_eq!(rows.len(), 7);
    for row in rows {
        let tests = row.rsplit_once(" | ").unwrap().1;
        for name in tests.split('`').skip(1).step_by(2) {
            let definition = format!("fn {name}(");
            assert!(sources.iter().any(|(_, text)| text.contains(&definition)), "{name}");
        }
    }
}
