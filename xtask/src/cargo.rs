//! Runs cargo, and finds what it built.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// A program that cargo built.
#[derive(Deserialize)]
pub struct Artifact {
    pub executable: PathBuf,
    manifest_path: PathBuf,
    target: Target,
    profile: Profile,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

impl Artifact {
    pub fn name(&self) -> &str {
        &self.target.name
    }

    pub fn is_test(&self) -> bool {
        self.profile.test
    }

    pub fn package_dir(&self) -> &Path {
        self.manifest_path.parent().expect("a manifest is a file")
    }
}

pub fn workspace() -> Result<PathBuf> {
    let xtask = env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
    let workspace = Path::new(&xtask).parent();
    Ok(workspace.context("xtask has no workspace")?.to_owned())
}

pub fn command(subcommand: &str) -> Result<Command> {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(workspace()?).arg(subcommand);
    // Build scripts watch the variables that `cargo run` gave us, and would all run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    Ok(cargo)
}

/// Runs a `cargo build` command, and returns its executables.
pub fn build(cargo: &mut Command) -> Result<Vec<Artifact>> {
    let messages = stdout(cargo.arg("--message-format=json-render-diagnostics"))?;
    let artifacts = messages.lines().map(serde_json::from_str);
    Ok(artifacts.filter_map(Result::ok).collect())
}

/// Runs a `cargo build` command, and returns the path of one binary.
pub fn build_binary(cargo: &mut Command, name: &str) -> Result<PathBuf> {
    let binary = build(cargo)?
        .into_iter()
        .find(|it| it.name() == name && !it.is_test());
    let binary = binary.with_context(|| format!("cargo built no binary named {name}"))?;
    Ok(binary.executable)
}

/// Runs a command that must succeed, and returns what it printed.
pub fn stdout(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
