//! Becoming root for the commands that need it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::sandbox::environment::{UMASK_VARIABLE, own_umask};

/// Returns only if this process is root already. Otherwise it becomes sudo running the same command.
///
/// The caller's environment is never put on a command line, where other users could read it. The
/// new process takes it from sudo's.
pub fn to_root() -> Result<()> {
    refuse_inside_a_session()?;
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    let error = Command::new("sudo")
        .arg("--")
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(UMASK_VARIABLE, own_umask().bits().to_string())
        .exec();
    Err(error).context("this needs root, and sudo could not be started")
}

/// Only for the message: a session has no way to root, with or without the variable.
pub fn refuse_inside_a_session() -> Result<()> {
    ensure!(
        std::env::var_os("ENFORCER_SESSION").is_none(),
        "this cannot be done from inside a session"
    );
    Ok(())
}
