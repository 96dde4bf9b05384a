//! Debian's packages, unpacked under `target/` and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::stdout;

/// Installing systemd-resolved would take over this machine's `resolv.conf`. It runs only with the
/// very same version of the rest, which may not be the installed one.
const SYSTEMD: [&str; 6] = [
    "dbus-user-session",
    "libnss-resolve",
    "libpam-systemd",
    "libsystemd-shared",
    "systemd",
    "systemd-resolved",
];

/// Returns a folder with the layers to put over `/etc`, `/usr` and `/var`.
pub fn fetch_systemd(folder: &Path) -> Result<PathBuf> {
    let root = folder.join("systemd");
    unpack(&SYSTEMD, "cp --archive --link bin lib usr", &root)?;
    Ok(root)
}

/// Downloads the packages into `root` and runs the script `finish` there, unless that was done.
pub fn unpack(packages: &[&str], finish: &str, root: &Path) -> Result<()> {
    if root.exists() {
        return Ok(());
    }
    let partial = root.with_file_name("partial");
    crate::folder::make_empty(&partial)?;
    let script = format!(
        r#"apt-get download "$@"
        for package in *.deb; do dpkg-deb --extract "$package" .; rm "$package"; done
        {finish}"#
    );
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script, "sh"]).args(packages);
    stdout(shell.current_dir(&partial))
        .with_context(|| format!("cannot fetch {}; try `apt-get update`", packages.join(", ")))?;
    Ok(fs::rename(partial, root)?)
}
