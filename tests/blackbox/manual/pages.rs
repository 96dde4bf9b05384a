//! The manual's pages, and their fenced blocks.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Page {
    /// From the top of the checkout.
    pub name: String,
    pub text: String,
}

pub struct Block<'a> {
    pub language: &'a str,
    pub text: String,
}

/// Call this outside a lab, which may hide the checkout.
pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

pub fn all() -> Vec<Page> {
    let mut pages = Vec::new();
    // What lies in docs/examples is input for `check`, with tests of its own.
    for folder in ["", "docs/", "docs/agents/"] {
        for entry in fs::read_dir(checkout().join(folder)).unwrap().flatten() {
            let name = format!("{folder}{}", entry.file_name().display());
            if name.ends_with(".md") {
                let text = fs::read_to_string(entry.path()).unwrap();
                pages.push(Page { name, text });
            }
        }
    }
    assert!(pages.iter().any(|page| page.name == "docs/policy.md"));
    pages
}

impl Page {
    pub fn blocks(&self) -> Vec<Block<'_>> {
        let is_fence = |line: &str| line.trim_start().starts_with("```");
        let mut lines = self.text.lines();
        let mut blocks = Vec::new();
        while let Some(fence) = lines.find(|line| is_fence(line)) {
            let inside = lines.by_ref().take_while(|line| !is_fence(line));
            blocks.push(Block {
                language: fence.trim().trim_start_matches('`'),
                text: inside.flat_map(|line| [line, "\n"]).collect(),
            });
        }
        blocks
    }

    /// The anchors that GitHub gives its headings.
    pub fn anchors(&self) -> Vec<String> {
        let headings = self.text.lines().filter(|line| line.starts_with('#'));
        let anchor = |heading: &str| {
            let words = heading.trim_start_matches('#').trim().to_lowercase();
            let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
            words.replace(' ', "-").chars().filter(is_kept).collect()
        };
        headings.map(anchor).collect()
    }
}
