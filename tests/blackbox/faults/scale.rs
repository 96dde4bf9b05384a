//! Many sessions, many connections and many requests.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use lab::{Audit, Lab, User, wait_until};

use super::load::{Load, lab_with_load};
use super::{LAUNCHER, MONITOR, assert_chain_is_whole, descriptors};
use crate::support::{assert_nothing_is_left, memory_kib, process_named};

#[test]
fn fifty_sessions_run_at_once_without_meeting() {
    let lab = Lab::start();
    let host = |number: usize| format!("s{}.example.com", number % 50);
    let start = |number| {
        let (own, other) = (host(number), host(number + 1));
        let script = format!(
            "echo ready; read go
            curl -s -w '%{{http_code}}\\n' -o /dev/null https://{other}/ https://{own}/{number}"
        );
        let log = format!("{number}.jsonl");
        lab.command(User::Dev, &["sudo", "enforcer", "run", "--allow", &own])
            .args(&["--audit-log", &log, "--", "sh", "-c", &script])
            .patience(Duration::from_secs(600))
            .spawn()
    };
    let mut sessions: Vec<_> = (0..50).map(start).collect();
    for session in &mut sessions {
        session.read_until("ready\n");
    }
    let listed = lab.run(&["enforcer", "list", "--json"]);
    let listed: Vec<serde_json::Value> = serde_json::from_str(listed.success()).unwrap();
    assert_eq!(listed.len(), 50);

    sessions.iter_mut().for_each(|session| session.send("go"));
    for (number, session) in sessions.into_iter().enumerate() {
        let expected = format!("403\nhello from {}\n200\n", host(number));
        assert_eq!(session.wait().success(), expected);
        let audit = Audit::read(format!("{number}.jsonl").as_ref());
        assert_chain_is_whole(&audit);
        let verdicts: Vec<_> = audit.requests().into_iter().map(|it| it.verdict).collect();
        assert_eq!(verdicts, ["deny", "allow"]);
    }
    assert_eq!(lab.origin.requests().len(), 50);
    assert_nothing_is_left(&lab);
}

/// Twenty rounds of a request on each connection, one in ten of which is under TLS.
#[test]
fn ten_thousand_connections_and_200_000_requests_leave_it_flat() {
    let connections = 10_000;
    let lab = lab_with_load();
    let mut load = Load::start(&lab, lab.session());
    let ours = [
        load.gateway,
        process_named(&lab, MONITOR),
        process_named(&lab, LAUNCHER),
    ];
    let resident_kib = |pid| memory_kib(pid, "RssAnon:");
    let measure = || (ours.map(descriptors), ours.map(resident_kib));
    let (at_rest, started) = (measure(), Instant::now());
    // In small batches, since a connection has little time to send its first bytes.
    for _ in 0..connections / 50 {
        load.ask("open-tls 5 example.com:443");
        load.ask("open 45 example.com:80");
        assert_eq!(load.ask("fetch 50 example.com"), "200=50");
        load.ask("park");
    }
    load.ask("unpark");

    let mut rounds = vec![measure()];
    for _ in 1..20 {
        let tally = load.ask(&format!("fetch {connections} example.com"));
        assert_eq!(tally, format!("200={connections}"));
        rounds.push(measure());
    }
    let (early, late) = (rounds[2], rounds[19]);
    println!("descriptors and KiB of gateway, monitor and launcher");
    println!("at rest {at_rest:?}\nround 3 {early:?}\nround 20 {late:?}");
    println!("in {:?}", started.elapsed());
    // Room for the connections to the origin, and for the allocator's last pages to be touched.
    let pooled = 2 * 50;
    for which in 0..3 {
        assert!(late.0[which] <= early.0[which] + pooled, "{rounds:?}");
        assert!(
            late.1[which] <= early.1[which] * 21 / 20 + 2048,
            "{rounds:?}"
        );
    }
    assert!(late.0[0] > connections);
    load.ask("close");
    wait_until("the descriptors come back", || {
        descriptors(load.gateway) <= at_rest.0[0] + pooled
    });

    // Line by line: the log is too large to hold as JSON values.
    let requests = 20 * connections;
    let mut times_logged = vec![0; requests];
    let folder = fs::read_dir(format!("/var/log/enforcer/{}", lab::UID));
    let log = File::open(folder.unwrap().next().unwrap().unwrap().path()).unwrap();
    for line in BufReader::new(log).lines().map(Result::unwrap) {
        if let Some((_, rest)) = line.split_once("://example.com/") {
            assert!(line.contains(r#""verdict":"allow""#), "{line}");
            times_logged[rest.split('"').next().unwrap().parse::<usize>().unwrap()] += 1;
        }
    }
    assert!(times_logged.iter().all(|&times| times == 1));
    assert_eq!(lab.origin.requests().len(), requests);
}
