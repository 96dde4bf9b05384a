//! The death of each of our processes, and set-up that fails.

use lab::address::{ORIGIN_V4, OTHER_V4, RESOLVER_V4};
use lab::{Lab, Run, wait_until};
use nix::sys::signal::Signal;

use super::{GATEWAY, LAUNCHER, MONITOR, assert_chain_is_whole, signal};
use crate::support::{assert_nothing_is_left, process_named};

/// Outlasts every signal that can be ignored, and keeps trying an allowed and two denied hosts.
const TRAFFIC: &str = r#"trap '' HUP INT TERM PIPE
setsid sleep 600 >/dev/null 2>&1 &
curl -s https://example.com/hang >/dev/null 2>&1 &
for url in https://example.com https://denied.example.org http://151.101.1.10; do
    setsid curl -s "$url/[1-100000]" --rate 50/s >/dev/null 2>&1 &
done"#;

fn kill_under_traffic(victim: &str) -> Run {
    let lab = Lab::start();
    lab.dns.set_default(&[OTHER_V4]);
    lab.dns.set("example.com", &[ORIGIN_V4]);
    let tap = lab.tap();
    let mut shell = lab.session().allow("example.com").shell();
    shell.run(TRAFFIC);
    wait_until("all the traffic flows", || {
        let log = shell.audit().text;
        let urls = ["com/hang", "com/3", "denied.example.org/3", "1.10/3"];
        urls.iter().all(|url| log.contains(url)) && lab.origin.requests().len() >= 3
    });

    signal(process_named(&lab, victim), Signal::SIGKILL);
    wait_until("the agent is dead", || lab.processes().is_empty());
    let run = shell.ended();
    assert_eq!(run.code(), 137, "{run:?}");
    assert_chain_is_whole(&run.audit);

    let logged = run.audit.requests();
    for request in lab.origin.requests() {
        let url = format!("https://{}{}", request.host, request.target);
        let record = logged.iter().find(|it| it.call["url"] == url);
        assert!(record.is_some_and(|it| it.verdict == "allow"), "{url}");
    }
    assert!(lab.dns.queries().iter().all(|it| it.name == "example.com"));
    let packets = tap.packets();
    assert!(packets.iter().any(|it| it.destination == ORIGIN_V4));
    for packet in packets {
        let expected = [ORIGIN_V4, RESOLVER_V4].contains(&packet.destination);
        assert!(expected, "{packet:?}");
    }

    if victim == LAUNCHER {
        assert_eq!(lab.cgroups().len(), 1, "nobody was there to remove it");
        lab.session().run(&["true"]).success();
    }
    assert_nothing_is_left(&lab);
    run
}

#[test]
fn w_14_the_launcher_is_killed() {
    let run = kill_under_traffic(LAUNCHER);
    assert!(run.audit.events("session_end")[0]["exit_code"].is_null());
}

#[test]
fn w_14_the_gateway_is_killed() {
    let run = kill_under_traffic(GATEWAY);
    assert!(run.stderr.contains("the gateway died"), "{run:?}");
    assert!(run.audit.events("session_end").is_empty());
}

#[test]
fn w_14_the_monitor_is_killed() {
    let run = kill_under_traffic(MONITOR);
    assert!(run.stderr.contains("the monitor died"), "{run:?}");
    assert_eq!(run.audit.events("session_end")[0]["exit_code"], 137);
}

#[test]
fn w_14_all_three_are_killed_with_no_chance_to_react() {
    let lab = Lab::start();
    let mut shell = lab.session().allow("example.com").shell();
    shell.run(TRAFFIC);
    let ours = [LAUNCHER, GATEWAY, MONITOR].map(|name| process_named(&lab, name));
    for pid in &ours[1..] {
        signal(*pid, Signal::SIGSTOP);
    }
    for pid in ours {
        // The launcher's death may already have taken the monitor with it.
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), Signal::SIGKILL);
    }
    wait_until("the agent is dead", || lab.processes().is_empty());
    lab.session().run(&["true"]).success();
    assert_nothing_is_left(&lab);
}

#[test]
fn a_failed_set_up_names_its_cause_and_runs_nothing() {
    let lab = Lab::start();
    let _taken = std::net::TcpListener::bind("127.0.0.1:8123").unwrap();
    let full = |folder: &str| {
        format!(
            "mkdir -p {folder}; mount -t tmpfs -o size=4k,mode=755 full {folder}
            head -c 4096 /dev/zero >{folder}/filler;"
        )
    };
    let no_cgroups = "findmnt -nlt cgroup2 -o target | xargs umount -l;";
    let (full_log, full_run) = (full("/var/log/enforcer"), full("/run/enforcer"));
    let cases = [
        ("", "--audit-log missing/log", "audit log"),
        ("", "--audit-log /dev/full", "audit log"),
        ("", "--publish 8123", "port 8123"),
        ("https_proxy=ftp://proxy.example.com", "", "proxy"),
        (no_cgroups, "", "cgroup2"),
        (&full_log, "", "No space left"),
        (&full_run, "", "No space left"),
        ("setpriv --bounding-set -net_admin", "", "network"),
        ("setpriv --bounding-set -setuid", "", "not permitted"),
    ];
    for (before, flags, cause) in cases {
        let script = format!(
            "{before} enforcer run --user dev {flags} -- touch ran
            status=$?; find /run/enforcer -mindepth 2 2>/dev/null; exit $status"
        );
        // Each case's mounts end with it.
        let argv = ["unshare", "--mount", "sh", "-c", &script];
        let output = lab.command(lab::User::Root, &argv).output();
        let outcome = (output.code(), &*output.stdout);
        assert_eq!(outcome, (2, ""), "{script}\n{output:?}");
        assert!(output.stderr.contains(cause), "{script}\n{output:?}");
        assert!(!std::path::Path::new("ran").exists(), "{script}");
        assert_nothing_is_left(&lab);
    }
}

/// Each limit makes a later step of the set-up the first to fail.
#[test]
fn set_up_fails_closed_wherever_descriptors_run_out() {
    let lab = Lab::start();
    let mut failures = 0;
    for limit in (6..120).step_by(3) {
        let run = format!("prlimit --nofile={limit} enforcer run --user dev -- echo ran");
        let output = lab.root_sh(&run);
        assert_nothing_is_left(&lab);
        match (output.code(), &*output.stdout) {
            (0, "ran\n") => return assert!(failures > 3, "only {failures} failures"),
            (2, "") => failures += 1,
            _ => panic!("{run}\n{output:?}"),
        }
    }
    panic!("no limit was enough");
}
