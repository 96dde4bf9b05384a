//! How a session ends, and that it leaves nothing behind.

use lab::Lab;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{assert_nothing_is_left, find_process, runtime_files};

#[test]
fn at_10_killing_the_command_ends_everything() {
    let lab = Lab::start();
    let mut shell = lab.session().shell();
    shell.run("setsid sleep 600 >/dev/null 2>&1 &");
    shell.run("curl -s https://api.anthropic.com/hang >/dev/null 2>&1 &");
    lab::wait_until("the request arrives", || !lab.origin.requests().is_empty());
    find_process(&lab, &["sleep", "600"]);
    let session = shell.audit().records[0]["session"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(lab.cgroups()[0].ends_with(format!("enforcer-{session}")));
    assert!(!runtime_files().is_empty());

    let command = find_process(&lab, &["sh"]);
    kill(Pid::from_raw(command as i32), Signal::SIGKILL).unwrap();
    let run = shell.ended();
    assert_eq!(run.status.code(), Some(137), "{run:?}");
    assert_eq!(run.audit.events("session_end")[0]["exit_code"], 137);
    assert_nothing_is_left(&lab);
}

#[test]
fn a_caller_that_ignores_its_children_still_gets_the_status() {
    let run = Lab::start().root_sh("env --ignore-signal=CHLD enforcer run -- sh -c 'exit 7'");
    assert_eq!(run.code(), 7, "{run:?}");
}

#[test]
fn the_exit_status_is_the_one_a_shell_would_give() {
    let lab = Lab::start();
    lab.write("not-executable", "");
    let cases: [(&[&str], i32); 5] = [
        (&["true"], 0),
        (&["sh", "-c", "exit 7"], 7),
        (&["sh", "-c", "kill -TERM $$"], 143),
        (&["./not-executable"], 126),
        (&["no-such-command"], 127),
    ];
    for (command, status) in cases {
        let run = lab.session().run(command);
        assert_eq!(run.status.code(), Some(status), "{command:?}\n{run:?}");
        assert_nothing_is_left(&lab);
    }
}

#[test]
fn the_command_keeps_its_flags_and_streams() {
    let lab = Lab::start();
    let run = lab
        .session()
        .run(&["printf", "%s,", "--allow", "--", "a b", "--help"]);
    assert_eq!(run.success(), "--allow,--,a b,--help,");
    let piped = lab.sh("echo in | sudo enforcer run -- sh -c 'cat; echo complaint >&2'");
    assert_eq!(piped.success(), "in\n");
    assert!(piped.stderr.contains("complaint\n"), "{piped:?}");
}

#[test]
fn nothing_runs_if_enforcement_cannot_be_set_up() {
    let lab = Lab::start();
    let without_bpf = "setpriv --bounding-set -bpf,-sys_admin enforcer run -- echo started";
    let output = lab.root_sh(without_bpf);
    assert_eq!((output.code(), &*output.stdout), (2, ""), "{output:?}");
    assert_nothing_is_left(&lab);
}
