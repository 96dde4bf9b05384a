//! What the log holds, who can touch it, and how its lines are chained.

use std::fs;

use lab::{Lab, UID, wait_until};

use crate::support::{Fetch, sha256};

const ONE_OF_EACH: &str = "curl -s https://api.anthropic.com/ https://example.com/; exit 3";

#[test]
fn a_session_is_recorded_from_start_to_end() {
    let lab = Lab::start();
    let audit = lab.session().sh(ONE_OF_EACH).audit;
    let [start, .., end] = &audit.records[..] else {
        panic!("too few records: {audit:?}");
    };
    assert_eq!(start["event"], "session_start");
    assert_eq!(start["mode"], "enforce");
    assert!(
        start["policy_hash"].is_string() && start["session"].is_string(),
        "{start}"
    );
    assert_eq!(end["event"], "session_end");
    assert_eq!(end["exit_code"], 3);
    for record in &audit.records {
        assert_eq!(record["v"], 1);
        assert_eq!(record["session"], start["session"]);
        assert!(
            record["ts"].as_str().is_some_and(|ts| ts.contains('T')),
            "{record}"
        );
    }
    let verdicts: Vec<_> = audit.requests().into_iter().map(|it| it.verdict).collect();
    assert_eq!(verdicts, ["allow", "deny"]);
}

#[test]
fn each_line_holds_the_hash_of_the_last_and_the_summary_ends_the_chain() {
    let lab = Lab::start();
    let run = lab.session().sh(ONE_OF_EACH);
    let lines: Vec<_> = run.audit.text.lines().collect();
    assert!(lines.len() >= 4, "{run:?}");
    for (pair, line) in run.audit.records.windows(2).zip(&lines) {
        assert_eq!(pair[1]["prev"], sha256(line));
        assert_eq!(pair[1]["seq"], pair[0]["seq"].as_u64().unwrap() + 1);
    }
    assert!(
        run.stderr.contains(&sha256(lines[lines.len() - 1])),
        "{run:?}"
    );
}

#[test]
fn a_decision_describes_the_call_but_not_its_body() {
    let lab = Lab::start();
    lab.write("body", "private words");
    let session = lab
        .session()
        .policy("\n[[allow]]\nhost = \"example.com\"\n");
    let audit = session
        .fetch(&["-d", "@body", "https://example.com/a?b=c"])
        .run
        .audit;
    let decision = audit.decision();
    assert_eq!(decision.call["host"], "example.com");
    assert_eq!(decision.call["port"], 443);
    assert_eq!(decision.call["method"], "POST");
    assert_eq!(decision.call["url"], "https://example.com/a?b=c");
    assert_eq!(decision.score, Some(-1.0));
    assert_eq!(decision.inspected, Some(true));
    assert!(
        decision
            .rule
            .is_some_and(|rule| rule.contains("policy.toml:")),
        "{audit:?}"
    );
    assert!(!audit.text.contains("private words"));
}

#[test]
fn a_decision_names_the_process_that_asked() {
    let lab = Lab::start();
    let curl = fs::canonicalize(lab.sh("command -v curl").success().trim()).unwrap();
    let copy = format!("{}/other-client", lab::PROJECT);
    fs::copy(&curl, &copy).unwrap();
    let run = lab.session().sh(r#"
        sh -c 'echo $$; exec curl -s -o /dev/null https://api.anthropic.com/'
        sh -c 'echo $$; exec ./other-client -s -o /dev/null https://example.com/'
    "#);
    let pids = run.success().lines();
    let requests = run.audit.requests();
    assert_eq!(requests.len(), 2, "{run:?}");
    for ((request, pid), exe) in requests
        .iter()
        .zip(pids)
        .zip([curl.to_str().unwrap(), &copy])
    {
        assert_eq!(request.process["pid"], pid.parse::<u32>().unwrap());
        assert_eq!(request.process["exe"], exe);
    }
}

#[test]
fn a_request_is_in_the_log_by_the_time_the_origin_has_it() {
    let lab = Lab::start();
    let mut shell = lab.session().shell();
    shell.send("curl -s https://api.anthropic.com/hang");
    wait_until("the request arrives", || !lab.origin.requests().is_empty());
    assert_eq!(shell.audit().decision().verdict, "allow");
}

#[test]
fn only_its_user_reads_the_default_log_and_no_session_writes_it() {
    let lab = Lab::start();
    let mut shell = lab.session().shell();
    let log = shell.audit().path;
    assert!(
        log.starts_with(format!("/var/log/enforcer/{UID}")),
        "{log:?}"
    );
    let log = log.display();
    assert_ne!(shell.try_run(&format!("echo forged | tee -a {log}")).0, 0);
    assert!(!shell.finish().audit.text.contains("\nforged"));

    assert!(
        lab.sh(&format!("cat {log}"))
            .success()
            .contains("session_end")
    );
    let stranger = lab.root_sh(&format!(
        "setpriv --reuid 5000 --regid 5000 --clear-groups cat {log}"
    ));
    assert!(
        stranger.stderr.contains("Permission denied"),
        "{stranger:?}"
    );
}

#[test]
fn a_flag_moves_the_log() {
    let lab = Lab::start();
    let answer = lab
        .session()
        .audit_log("mine.jsonl")
        .fetch(&["https://example.com/"]);
    answer.assert_denied("host_not_allowed");
    assert_eq!(lab.sh("cat mine.jsonl").success(), answer.run.audit.text);
}
