//! The licences of the crates that are linked into the binary, which must travel with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::CRATES;
use crate::cargo;

const FILE_NAMES: [&str; 4] = ["COPYING", "COPYRIGHT", "LICEN", "NOTICE"];

#[derive(Deserialize)]
pub struct Package {
    name: String,
    version: String,
    license: Option<String>,
    manifest_path: PathBuf,
}

/// Each crate with its terms, then each distinct text under the crates that carry it.
pub fn of_dependencies(packages: &[Package]) -> Result<String> {
    let mut tree = cargo::command("tree")?;
    tree.args(["--locked", "--package=enforcer", "--prefix=none"]);
    let tree = cargo::stdout(tree.arg("--edges=normal,no-proc-macro"))?;
    let linked: BTreeSet<&str> = tree.lines().collect();

    let mut notices = String::from("enforcer is linked with these crates.\n\n");
    let mut texts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for package in packages {
        let title = format!("{} v{}", package.name, package.version);
        if !linked.contains(&*title) || CRATES.contains(&&*package.name) {
            continue;
        }
        let terms = package.license.as_deref().unwrap_or("see its text below");
        writeln!(notices, "{title}: {terms}")?;
        for text in package.licence_texts()? {
            texts.entry(text).or_default().push(title.clone());
        }
    }
    for (text, titles) in texts {
        writeln!(notices, "\n==== {}\n\n{text}", titles.join("\n==== "))?;
    }
    Ok(notices)
}

impl Package {
    fn licence_texts(&self) -> Result<BTreeSet<String>> {
        let mut texts = BTreeSet::new();
        for entry in fs::read_dir(self.manifest_path.with_file_name(""))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().to_uppercase();
            if entry.path().is_file() && FILE_NAMES.iter().any(|it| name.starts_with(it)) {
                let text = fs::read(entry.path())?;
                texts.insert(String::from_utf8_lossy(&text).trim_end().to_owned());
            }
        }
        Ok(texts)
    }
}
