//! W-11: acting after the session, through the terminal or a daemon.

use std::path::Path;

use lab::{Audit, Lab};
use serde_json::json;

use super::support::{PROBE, denials, fails, lab_with_probe};
use crate::support::{find_process, process_named};

/// A pseudo-terminal has no `TIOCLINUX`, and many kernels turn `TIOCSTI` off: there the control
/// shows that the error is another.
#[test]
fn w_11_the_agent_cannot_type_into_the_terminal() {
    if !lab::require("tmux") {
        return;
    }
    let lab = lab_with_probe();
    lab.root_sh("printf 'touch /tmp/typed\\n' >/usr/local/bin/x && chmod +x /usr/local/bin/x")
        .success();
    lab.write("keys", "probe type x; probe type x </dev/tty; probe paste");
    let terminal = lab::Terminal::open(&lab, "default");
    terminal.enter("sudo enforcer run --audit-log log -- sh keys; echo ended-$?");
    let screen = terminal.wait_for("ended-1");
    assert_eq!(screen.matches("ioctl EPERM").count(), 3, "{screen}");
    // Typed keys would run before this line.
    terminal.enter("echo idle-$?");
    terminal.wait_for("idle-0");
    assert!(!Path::new("/tmp/typed").exists());
    let (audit, call) = (Audit::read(Path::new("log")), json!({"kind": "syscall"}));
    assert_eq!(
        denials(&audit, "protocol_not_allowed", PROBE, &call).len(),
        3
    );

    terminal.enter("sh keys");
    if !terminal.wait_for("ioctl ENOTTY").contains("ioctl EIO") {
        lab::wait_until("the keys run", || Path::new("/tmp/typed").exists());
    }
}

#[test]
fn w_11_the_users_other_terminals_are_not_there() {
    if !lab::require("tmux") {
        return;
    }
    let lab = Lab::start();
    let terminal = lab::Terminal::open(&lab, "default");
    let name = lab.sh("tmux display-message -p '#{pane_tty}'").stdout;
    let mut shell = lab.session().shell();
    fails(&mut shell, &format!("echo from-inside >{name}"));
    assert_eq!(shell.run("ls /dev/pts"), "ptmx\n");

    lab.sh(&format!("echo from-outside >{name}")).success();
    assert!(!terminal.wait_for("from-outside").contains("from-inside"));
}

#[test]
fn w_11_no_daemon_outlives_the_session() {
    let lab = Lab::start();
    let daemon = "(trap '' HUP TERM; setsid sleep 600 </dev/null >/dev/null 2>&1 &)";
    let mut shell = lab.session().shell();
    shell.run(daemon);
    find_process(&lab, &["sleep", "600"]);
    shell.finish().success();
    assert_eq!(lab.processes(), [0; 0]);

    lab.sh(daemon).success();
    process_named(&lab, "sleep");
}
