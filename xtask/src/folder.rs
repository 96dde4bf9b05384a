//! Work folders under `target/`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

pub fn make_empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}
