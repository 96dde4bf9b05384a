//! Builds the tests as the caller, and runs only the black-box tests as root.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, lab};

/// Any other choice of targets changes some features, and rebuilds dependencies.
pub const BUILD: [&str; 3] = ["--workspace", "--bins", "--tests"];
pub const NEEDS_ROOT: &str = "blackbox";

pub fn run(filters: &[OsString]) -> Result<()> {
    let mut tests = cargo::build(cargo::command("build")?.args(BUILD))?;
    tests.retain(cargo::Artifact::is_test);
    tests.sort_by_key(|test| (test.name() == NEEDS_ROOT, test.executable.clone()));

    let mut failed = Vec::new();
    for test in &tests {
        let mut command = match test.name() {
            NEEDS_ROOT => lab::as_root(&test.executable)?,
            _ => Command::new(&test.executable),
        };
        command
            .args(filters)
            .current_dir(test.package_dir())
            .env("CARGO_MANIFEST_DIR", test.package_dir());
        if !passes(test.name(), &mut command)? {
            failed.push(test.name());
        }
    }
    let mut doctests = cargo::command("test")?;
    doctests.args(["--quiet", "--workspace", "--doc", "--"]);
    if !passes("doctests", doctests.args(filters))? {
        failed.push("doctests");
    }
    ensure!(failed.is_empty(), "tests failed in {}", failed.join(", "));
    Ok(())
}

fn passes(name: &str, tests: &mut Command) -> Result<bool> {
    eprintln!("     Running {name}");
    let status = tests.status();
    Ok(status
        .with_context(|| format!("cannot run {}", tests.get_program().display()))?
        .success())
}
