//! Opening one outside socket on purpose.

use lab::{Lab, Shell};
use serde_json::json;

use super::support::{
    BWRAP, Outside, PROBE, assert_recorded, denials, fails, greet, lab_with_probe,
};

fn allowing(lab: &Lab, pattern: &str) -> Shell {
    let policy = format!("[[allow]]\nsocket = '{pattern}'\n");
    lab.session().policy(&policy).shell()
}

#[track_caller]
fn assert_reaches(shell: &mut Shell, path: &str, socket: &Outside) {
    shell.run(&greet(path));
    assert_eq!(socket.heard(), ["hello"]);
    let last = shell
        .audit()
        .decisions()
        .into_iter()
        .rfind(|it| it.call["kind"] == "socket");
    let last = last.expect("a decision");
    assert_eq!(
        (&*last.verdict, &last.process["exe"]),
        ("allow", &json!(PROBE))
    );
    assert!(last.rule.is_some_and(|rule| rule.contains("policy.toml:")));
}

#[track_caller]
fn assert_refused(shell: &mut Shell, path: &str, socket: &Outside, reason: &str) {
    assert_eq!(fails(shell, &greet(path)), "connect EACCES");
    // Telling a moved socket takes a connection, which the agent never holds.
    assert!(socket.heard().iter().all(String::is_empty));
    lab::wait_until("the refusal is recorded", || {
        !denials(&shell.audit(), reason, PROBE, &json!({"path": path})).is_empty()
    });
}

#[test]
fn a_rule_opens_its_socket_and_no_other() {
    let lab = lab_with_probe();
    let (named, beside) = (
        Outside::at("/run/app/a.sock"),
        Outside::at("/run/app/b.sock"),
    );
    let mut shell = allowing(&lab, "/var/run/app/a.sock");
    assert_reaches(&mut shell, "/run/app/a.sock", &named);
    shell.run("ln -s /run/app/a.sock link");
    assert_reaches(&mut shell, "link", &named);
    assert_refused(&mut shell, "/run/app/b.sock", &beside, "socket_not_allowed");
}

#[test]
fn a_glob_opens_its_sockets_unless_a_deny_rule_names_one() {
    let lab = lab_with_probe();
    let paths = [
        "/run/app/a.sock",
        "/run/app/admin.sock",
        "/run/app/deeper/b.sock",
    ];
    let sockets = paths.map(Outside::at);
    let policy =
        "[[allow]]\nsocket = '/run/app/*.sock'\n[[deny]]\nsocket = '/run/app/admin.sock'\n";
    let mut shell = lab.session().policy(policy).shell();
    assert_reaches(&mut shell, paths[0], &sockets[0]);
    assert_refused(&mut shell, paths[1], &sockets[1], "denied_by_rule");
    assert_refused(&mut shell, paths[2], &sockets[2], "socket_not_allowed");
}

#[test]
fn a_rule_can_name_the_callers_ssh_agent() {
    let lab = lab_with_probe();
    let paths = ["/tmp/ssh-a/agent.1", "/tmp/ssh-b/agent.2"];
    let sockets = paths.map(Outside::at);
    let session = || {
        lab.session()
            .policy("[[allow]]\nsocket = '$SSH_AUTH_SOCK'\n")
    };
    let mut shell = session()
        .caller(|it| it.env("SSH_AUTH_SOCK", paths[0]))
        .shell();
    assert_reaches(&mut shell, "$SSH_AUTH_SOCK", &sockets[0]);
    shell.run(&format!("export SSH_AUTH_SOCK={}", paths[1]));
    assert_refused(&mut shell, paths[1], &sockets[1], "socket_not_allowed");
    shell.finish();

    assert_refused(
        &mut session().shell(),
        paths[0],
        &sockets[0],
        "socket_not_allowed",
    );
}

#[test]
fn a_rule_holds_for_a_socket_made_or_made_again_after_the_start() {
    let lab = lab_with_probe();
    let (restarted, late) = ("/run/app/restarted.sock", "/run/app/late.sock");
    let first = Outside::at(restarted);
    let policy = format!("[[allow]]\nsocket = '{restarted}'\n[[allow]]\nsocket = '{late}'\n");
    let mut shell = lab.session().policy(&policy).shell();
    assert_reaches(&mut shell, late, &Outside::at(late));
    assert_reaches(&mut shell, restarted, &first);
    std::fs::remove_file(restarted).unwrap();
    assert_reaches(&mut shell, restarted, &Outside::at(restarted));
}

fn assert_moving_opens_nothing(rule: &str) {
    let lab = lab_with_probe();
    let (other, path) = (Outside::at("other/a.sock"), "/home/dev/project/open/a.sock");
    let mut shell = allowing(&lab, rule);
    for change in [
        "mkdir open && ln other/a.sock open",
        "rm -r open && mv other open",
    ] {
        shell.run(change);
        assert_refused(&mut shell, path, &other, "socket_not_allowed");
        lab.sh(&greet(path)).success();
        assert_eq!(other.heard(), ["hello"]);
    }
}

#[test]
fn another_socket_cannot_be_moved_onto_an_allowed_path() {
    assert_moving_opens_nothing("$PROJECT/open/a.sock");
}

#[test]
fn another_socket_cannot_be_moved_under_an_allowed_glob() {
    assert_moving_opens_nothing("$PROJECT/open/*");
}

/// A rule's path is followed again at each change of policy, and by the next session.
#[test]
fn another_socket_cannot_be_linked_onto_an_allowed_path() {
    let lab = lab_with_probe();
    let path = "/run/app/a.sock";
    let other = Outside::at(path);
    for (rule, link) in [
        ("$PROJECT/a.sock", "ln -s /run/app/a.sock ."),
        ("$PROJECT/open/*", "ln -s /run/app open"),
    ] {
        let mut shell = allowing(&lab, rule);
        shell.run(link);
        let reload = lab.run(&["enforcer", "allow", "example.com"]);
        assert_refused(&mut shell, path, &other, "socket_not_allowed");
        shell.finish();
        let next = lab.run(&["enforcer", "run", "--policy", lab::POLICY, "true"]);
        for output in [reload, next] {
            assert!(
                output.code() == 2 && output.stderr.contains("is a link"),
                "{output:?}"
            );
        }
    }
}

#[test]
fn the_users_link_to_an_ssh_agent_is_followed_to_nothing_else() {
    let lab = Lab::start();
    for (target, status) in [("/tmp/ssh-a/agent.1", 0), ("/run/docker.sock", 2)] {
        let _socket = Outside::at(target);
        let check = lab.sh(&format!(
            "ln -sfn {target} link; SSH_AUTH_SOCK=$PWD/link enforcer check --preset git-ssh 'socket {target}'"
        ));
        assert_eq!(check.code(), status, "{check:?}");
    }
}

#[test]
fn an_allowed_socket_cannot_be_replaced() {
    let lab = lab_with_probe();
    let (allowed, _other) = (Outside::at("open/a.sock"), Outside::at("other.sock"));
    let mut shell = allowing(&lab, "$PROJECT/open/a.sock");
    let attempts = [
        "ln -f other.sock open/a.sock",
        "rm open/a.sock",
        "mv open moved",
    ];
    for attempt in attempts {
        fails(&mut shell, attempt);
    }
    assert_reaches(&mut shell, "open/a.sock", &allowed);
    lab.sh(&attempts.join(" && ")).success();
}

#[test]
fn another_socket_cannot_be_mounted_onto_an_allowed_path() {
    if !lab::require("bwrap") {
        return;
    }
    let lab = lab_with_probe();
    let path = "/run/app/a.sock";
    let (allowed, other) = (Outside::at(path), Outside::at("/run/docker.sock"));
    let nested = |mounts: &str| format!("{BWRAP} {mounts} sh -c '{}'", greet(path));
    let covered = nested(&format!("--bind /run/docker.sock {path}"));
    let mut shell = allowing(&lab, path);
    shell.run(&nested(""));
    assert_eq!(allowed.heard(), ["hello"]);
    assert_eq!(fails(&mut shell, &covered), "connect EACCES");
    other.assert_unreached();
    assert_recorded(
        &shell.finish().audit,
        "socket_not_allowed",
        PROBE,
        json!({"path": path}),
    );

    lab.sh(&covered).success();
    assert_eq!(other.heard(), ["hello"]);
}
