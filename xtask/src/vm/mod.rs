//! Runs the black-box tests on an older kernel, in a virtual machine with no network device.

mod kernel;
mod machine;
mod packages;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::kernel::Kernel;
use self::machine::Machine;
use crate::{cargo, lab, test};

/// What the lab needs of this machine, besides the checkout, the build and the toolchain.
const SYSTEM_FOLDERS: [&str; 4] = ["/etc", "/opt", "/usr", "/var"];
/// The acceptance tests, the ways out, and the tests that need systemd.
const USUAL_TESTS: [&str; 7] = [
    "::at_0",
    "::at_1",
    "::at_q_",
    "::at_s",
    "::w_0",
    "::w_1",
    "systemd::",
];

pub fn run(linux: &str, filters: &[String]) -> Result<()> {
    let built = cargo::build(cargo::command("build")?.args(test::BUILD))?;
    let tests = built.iter().find(|it| it.name() == test::NEEDS_ROOT);
    let tests = tests.context("cargo built no black-box tests")?;
    let target = tests.executable.ancestors().nth(3);
    let target = target.context("the tests are outside a target folder")?;
    let folder = target.join("vm");
    let machine = Machine {
        kernel: Kernel::fetch(linux, &folder)?,
        shares: shares(target)?,
        boot: folder.join("boot"),
    };

    let mut filters: Vec<_> = filters.iter().map(String::as_str).collect();
    if filters.is_empty() {
        filters.extend(USUAL_TESTS);
    }
    // The tests that need systemd are the ignored ones, since they can run nowhere else.
    let plain = [&filters, &["--skip", "systemd::"][..]].concat();
    let with_systemd = [&filters, &["--ignored"][..]].concat();
    let mut passes = Vec::new();
    if selects_any(tests, &plain)? {
        passes.push(machine.passes(&test_command(tests, &plain), None)?);
    }
    if selects_any(tests, &with_systemd)? {
        let systemd = packages::fetch_systemd(&folder)?;
        passes.push(machine.passes(&test_command(tests, &with_systemd), Some(&systemd))?);
    }
    ensure!(!passes.is_empty(), "no test has such a name");
    ensure!(
        !passes.contains(&false),
        "tests failed in the virtual machine"
    );
    Ok(())
}

fn shares(target: &Path) -> Result<Vec<PathBuf>> {
    let toolchain = Path::new(env!("CARGO")).ancestors().nth(2);
    let toolchain = toolchain.context("cargo is outside a toolchain")?;
    let mut shares = Vec::from(SYSTEM_FOLDERS.map(PathBuf::from));
    for folder in [&cargo::workspace()?, target, toolchain] {
        if !shares.iter().any(|share| folder.starts_with(share)) {
            shares.push(folder.to_owned());
        }
    }
    Ok(shares)
}

fn selects_any(tests: &cargo::Artifact, arguments: &[&str]) -> Result<bool> {
    let list = cargo::stdout(
        Command::new(&tests.executable)
            .arg("--list")
            .args(arguments),
    )?;
    Ok(list.lines().any(|line| line.ends_with(": test")))
}

/// As a shell script.
fn test_command(tests: &cargo::Artifact, arguments: &[&str]) -> String {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let [package, program] =
        [tests.package_dir(), &tests.executable].map(|path| quote(&path.to_string_lossy()));
    let variables = lab::kept_variables().map(|it| quote(&it));
    let variables = variables.collect::<Vec<_>>().join(" ");
    let arguments = arguments.iter().map(|it| quote(it));
    let arguments = arguments.collect::<Vec<_>>().join(" ");
    format!("cd {package} && env {variables} CARGO_MANIFEST_DIR={package} {program} {arguments}\n")
}
