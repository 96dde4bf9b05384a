//! A lab whose workstation is a whole machine: the one that `cargo xtask vm` boots with systemd.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use parking_lot::{Mutex, MutexGuard};

use crate::address::RESOLVER_V4;
use crate::{ENFORCER, Lab, Output, UID, User, files, network};

const SOURCES: &str = "passwd: files systemd\ngroup: files systemd\nshadow: files\n\
                       hosts: files resolve [!UNAVAIL=return] dns\n";

impl Lab {
    /// There is one a boot, and tests take turns with it. It looks names up through
    /// systemd-resolved, and `dev`'s own systemd is running.
    pub fn under_systemd() -> MutexGuard<'static, Self> {
        static LAB: LazyLock<Mutex<Lab>> = LazyLock::new(|| {
            let lab = take_over_the_machine();
            Mutex::new(lab.unwrap_or_else(|error| panic!("cannot start the lab: {error:#}")))
        });
        LAB.lock()
    }

    /// Runs a script as `dev` after a login, outside any session.
    pub fn login_sh(&self, script: &str) -> Output {
        self.command(User::LoggedIn, &["sh", "-c", script]).output()
    }
}

/// No namespace stands between this and the machine's accounts and network.
fn take_over_the_machine() -> Result<Lab> {
    let options = fs::read_to_string("/proc/cmdline")?;
    let is_ours = options.split_whitespace().any(|it| it == "enforcer.lab");
    ensure!(
        is_ours && fs::read_to_string("/proc/1/comm")? == "systemd\n",
        "this test runs only under `cargo xtask vm`"
    );
    network::check_unplugged()?;

    files::replace(ENFORCER, "")?;
    fs::copy(files::built_binary()?, ENFORCER)?;
    let lab = Lab::furnish()?;
    files::replace("/etc/nsswitch.conf", SOURCES)?;
    fs::remove_file("/etc/resolv.conf")?;
    symlink(
        "../run/systemd/resolve/stub-resolv.conf",
        "/etc/resolv.conf",
    )?;
    // Multicast look-ups would only be noise on the tap.
    let script = format!(
        "resolvectl llmnr eth0 no && resolvectl mdns eth0 no && resolvectl dns eth0 {RESOLVER_V4} &&
         loginctl enable-linger dev && systemctl start user@{UID}"
    );
    lab.root_sh(&script).success();
    Ok(lab)
}
