//! `enforcer man-pages`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Cli;

#[derive(clap::Args)]
pub struct ManPages {
    /// Where to write them, such as /usr/local/share/man/man1
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<u8> {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .with_context(|| self.folder.display().to_string())?;
        Ok(0)
    }
}
