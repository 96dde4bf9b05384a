//! The policy's layers, and trust in their content.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use lab::{GID, Lab, Session, User};

use super::support::fails;
use crate::support::KEY;

const USER_FILE: &str = "/home/dev/.config/enforcer/policy.toml";
const RECORD_V1: &str = include_str!("trust-record-v1.json");
const RECORD_PATH: &str =
    "/var/lib/enforcer/4242-6dbc445aaf12e9e22d92b03e8b58e100f22f9aed7527024f9d608a684ee11aeb.json";

fn allow(host: &str) -> String {
    format!("[[allow]]\nhost = '{host}'\n")
}

/// Those of `hosts` that the session can fetch from.
fn reached(session: Session, hosts: &str) -> String {
    let script = format!(
        "for it in {hosts}; do curl -sfo /dev/null http://$it.example.com && printf $it; done; true"
    );
    session.sh(&script).success().to_owned()
}

/// Returns what the user was shown.
#[track_caller]
fn assert_stops(lab: &Lab) -> String {
    let run = lab.session().run(&["echo", "started"]);
    assert_eq!((run.code(), &*run.stdout), (2, ""), "{run:?}");
    run.stderr.clone()
}

fn trust(lab: &Lab) -> String {
    lab.sh("enforcer policy trust").success().to_owned()
}

#[test]
fn rules_add_up_and_a_given_file_stands_in_for_the_users_and_the_projects() {
    let lab = Lab::start();
    let files = [
        ("/etc/enforcer/policy.toml", "a"),
        ("/etc/enforcer/policy.d/more.toml", "b"),
        (USER_FILE, "c"),
        ("/home/dev/.config/enforcer/policy.d/more.toml", "d"),
        ("enforcer.toml", "e"),
        ("/etc/enforcer/policy.d/.hidden.toml", "x"),
        ("/etc/enforcer/policy.d/more.toml.bak", "y"),
    ];
    for (file, host) in files {
        lab.write(file, allow(&format!("{host}.example.com")));
    }
    let hosts = "a b c d e f x y";
    assert_eq!(
        reached(lab.session().policy(&allow("f.example.com")), hosts),
        "abf"
    );
    trust(&lab);
    lab.write("src/main.rs", "");
    let session = lab.session().allow("f.example.com");
    assert_eq!(reached(session.caller(|it| it.dir("src")), hosts), "abcdef");
}

#[test]
fn a_later_setting_wins_and_an_earlier_deny_rule_stays() {
    let lab = Lab::start();
    let deny = "mode = 'enforce'\n[[deny]]\nhost = 'a.example.com'\n";
    lab.write("/etc/enforcer/policy.toml", deny);
    lab.write(
        "enforcer.toml",
        format!("mode = 'audit'\n{}", allow("a.example.com")),
    );
    trust(&lab);
    assert_eq!(reached(lab.session(), "a b"), "b");
    assert_eq!(reached(lab.session().mode("enforce"), "a b"), "");
}

#[test]
fn a_new_changed_or_gone_file_stops_a_run_until_it_is_trusted() {
    let lab = Lab::start();
    for file in ["enforcer.toml", USER_FILE] {
        let steps = [
            (Some("a"), "is new", "+host = 'a."),
            (Some("b"), "has changed", "+host = 'b."),
            (None, "is gone", "-host = 'b."),
        ];
        for (host, state, line) in steps {
            match host {
                Some(host) => drop(lab.write(file, allow(&format!("{host}.example.com")))),
                None => fs::remove_file(file).unwrap(),
            }
            let shown = assert_stops(&lab);
            for expected in [&format!("{file} {state}"), line, "enforcer policy trust"] {
                assert!(shown.contains(expected), "{shown}");
            }
            assert!(trust(&lab).contains(line));
            assert_eq!(reached(lab.session(), "a b"), host.unwrap_or_default());
        }
    }
    assert_eq!(trust(&lab), "Nothing new to trust.\n");
}

#[test]
fn trust_is_for_one_user_one_place_and_a_valid_policy() {
    let lab = Lab::start();
    lab.write("enforcer.toml", "mode = 'open'\n");
    assert_eq!(lab.sh("enforcer policy trust").code(), 2);
    assert!(!Path::new(RECORD_PATH).exists());

    lab.write("enforcer.toml", allow("example.com"));
    trust(&lab);
    assert_eq!(
        lab.session().without_sudo(User::Root).run(&["true"]).code(),
        2
    );
    lab.write("copy/enforcer.toml", allow("example.com"));
    assert_eq!(
        lab.session()
            .caller(|it| it.dir("copy"))
            .run(&["true"])
            .code(),
        2
    );
    // Saving the same text again changes nothing.
    lab.sh("cp enforcer.toml new && mv new enforcer.toml")
        .success();
    lab.session().run(&["true"]).success();
}

#[test]
fn a_live_session_takes_a_change_only_when_it_is_trusted() {
    let lab = Lab::start();
    lab.write("enforcer.toml", "");
    trust(&lab);
    let mut shell = lab.session().shell();
    lab.write("enforcer.toml", allow("example.com"));
    fails(&mut shell, "curl -sf https://example.com/");
    assert!(trust(&lab).contains("Applied to session"));
    shell.run("curl -sf https://example.com/");
}

#[test]
fn at_a_terminal_run_shows_the_change_and_asks() {
    if !lab::require("tmux") {
        return;
    }
    let lab = Lab::start();
    lab.write("enforcer.toml", allow("example.com"));
    let terminal = lab::Terminal::open(&lab, "default");
    for (round, answer, status) in [(1, "", 2), (2, "y", 0)] {
        terminal.enter("clear");
        let run = "sudo enforcer run -- curl -sf https://example.com/";
        terminal.enter(&format!(
            "echo round-$(({round})); {run}; echo ended-{round}-$?"
        ));
        terminal.wait_for(&format!("round-{round}"));
        let screen = terminal.wait_for("[y/N]");
        assert!(screen.contains("+host = 'example.com'"), "{screen}");
        lab.origin.assert_no_requests();
        terminal.enter(answer);
        terminal.wait_for(&format!("ended-{round}-{status}"));
    }
    assert_eq!(lab.origin.request().host, "example.com");
    lab.session().run(&["true"]).success();
}

#[test]
fn a_pipe_cannot_answer_the_question() {
    let lab = Lab::start();
    lab.write("enforcer.toml", allow("example.com"));
    let output = lab.sh("yes | sudo enforcer run -- echo started");
    assert_eq!((output.code(), &*output.stdout), (2, ""), "{output:?}");
}

#[test]
fn a_hostile_file_cannot_hide_from_the_question_or_hang_it() {
    let lab = Lab::start();
    lab.write("enforcer.toml", "# \u{9b}2J \u{202e}\nmode = 'audit'\n");
    let shown = assert_stops(&lab);
    assert!(shown.contains("+mode = 'audit'"), "{shown}");
    assert!(!shown.contains(['\u{9b}', '\u{202e}']), "{shown:?}");
    lab.sh("rm enforcer.toml && mkfifo enforcer.toml").success();
    assert!(assert_stops(&lab).contains("not a regular file"));
    fs::remove_file("enforcer.toml").unwrap();

    // Shown as text, these two names are the same.
    let folder = lab.write("/home/dev/.config/enforcer/policy.d/plain.toml", "");
    for (name, text) in [(b"\xfe.toml", ""), (b"\xff.toml", "mode = 'audit'\n")] {
        fs::write(folder.with_file_name(OsStr::from_bytes(name)), text).unwrap();
    }
    assert!(assert_stops(&lab).contains("not UTF-8"));
}

#[test]
fn a_rule_cannot_hide_from_the_question_as_a_secret() {
    let lab = Lab::start();
    for (line, hidden) in [
        (
            r#"allow = [{ host = 'a.example', reason = 'token="' }, { host = 'b.example' }] #""#,
            "b.example",
        ),
        (
            "allow = [{host='a.example',reason='token=',inspect=false}]",
            "inspect=false",
        ),
        (
            "allow = [{host='a.example',paths=['/a'],reason='?password='},{host='b.example'}]",
            "b.example",
        ),
    ] {
        lab.write(
            "enforcer.toml",
            format!("{line}\n# password = {KEY}\n# token=\"hunter2\"\n"),
        );
        let shown = assert_stops(&lab);
        assert!(
            shown.contains("is new") && shown.contains(hidden),
            "{shown}"
        );
        assert!(
            !shown.contains(KEY) && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[test]
fn format_1_of_the_trust_record_is_written_and_read() {
    let lab = Lab::start();
    lab.write("enforcer.toml", allow("example.com"));
    trust(&lab);
    assert_eq!(lab.read(RECORD_PATH), RECORD_V1.trim_end());
    let record = fs::metadata(RECORD_PATH).unwrap();
    assert_eq!(
        (record.uid(), record.gid(), record.mode() & 0o777),
        (0, GID, 0o640)
    );

    fs::write(RECORD_PATH, RECORD_V1).unwrap();
    lab.session().sh("curl -sf https://example.com/").success();
    fs::write(RECORD_PATH, r#"{"v":2,"layers":[]}"#).unwrap();
    assert!(assert_stops(&lab).contains("from a newer enforcer"));
}
