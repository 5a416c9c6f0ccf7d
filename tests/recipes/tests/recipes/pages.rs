//! The manual shows each recipe as its file has it.

use std::fs;
use std::path::{Path, PathBuf};

fn in_docs(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(path)
}

/// A file under `docs`.
pub fn read(path: &str) -> String {
    fs::read_to_string(in_docs(path)).unwrap()
}

/// The text of each fenced block on a page.
fn blocks(page: &str) -> Vec<String> {
    let text = read(page);
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap().1.to_owned()).collect()
}

#[test]
fn the_page_on_servers_links_to_every_recipe() {
    let page = read("servers.md");
    for file in fs::read_dir(in_docs("frameworks")).unwrap() {
        let link = format!("(frameworks/{})", file.unwrap().file_name().display());
        assert!(page.contains(&link), "docs/servers.md lacks {link}");
    }
}

#[test]
fn the_readme_shows_the_quick_start_that_is_deployed() {
    assert!(blocks("../README.md").contains(&read("quick_start.rs")));
}
