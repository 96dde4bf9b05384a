//! What the tests share: curl's answers, the lab's processes, and each address family.

use std::net::IpAddr;
use std::path::PathBuf;
use std::{fs, thread};

use aws_lc_rs::digest::{SHA256, digest};
use lab::address::{ORIGIN_V4, ORIGIN_V6};
use lab::{Lab, Run, Session, UID};
use serde_json::Value;

/// Made up, in the shape of a model vendor's key.
pub const KEY: &str = "sk-denyouttest000000000000000";
pub const URL_WITH_KEY: &str =
    "https://api.anthropic.com/v1/x?api_key=sk-denyouttest000000000000000";

/// Runs a test in a lab whose names have only IPv4 addresses, then in one with only IPv6.
pub fn in_both_families(test: impl Fn(&Lab, IpAddr) + Sync) {
    for origin in [ORIGIN_V4, ORIGIN_V6] {
        let in_a_lab = || {
            let lab = Lab::start();
            lab.dns.set_default(&[origin]);
            test(&lab, origin);
        };
        let passed = thread::scope(|scope| scope.spawn(in_a_lab).join().is_ok());
        assert!(passed, "failed with the origin at {origin}");
    }
}

/// The host's id of the lab's one process with exactly this command line.
pub fn find_process(lab: &Lab, argv: &[&str]) -> u32 {
    only_process(lab, "cmdline", &(argv.join("\0") + "\0"))
}

/// The host's id of the lab's one process with this name.
pub fn process_named(lab: &Lab, name: &str) -> u32 {
    only_process(lab, "comm", &format!("{name}\n"))
}

fn only_process(lab: &Lab, file: &str, wanted: &str) -> u32 {
    lab::wait_for(&format!("one process has the {file} {wanted:?}"), || {
        let mut found = lab.processes();
        found.retain(|pid| {
            fs::read(format!("/proc/{pid}/{file}")).is_ok_and(|it| it == wanted.as_bytes())
        });
        (found.len() == 1).then(|| found[0])
    })
}

/// A figure of `/proc/PID/status`, such as `VmHWM:`.
pub fn memory_kib(pid: u32, label: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mut words = status.split_whitespace().skip_while(|it| *it != label);
    words.nth(1).unwrap().parse().unwrap()
}

pub fn runtime_files() -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("/run/enforcer/{UID}"))
        .into_iter()
        .flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Sockets close with their processes, so this covers the listeners too.
#[track_caller]
pub fn assert_nothing_is_left(lab: &Lab) {
    assert_eq!(lab.processes(), [0; 0]);
    assert_eq!(lab.cgroups(), [""; 0].map(PathBuf::from));
    assert_eq!(runtime_files(), [""; 0].map(PathBuf::from));
}

pub fn sha256(line: &str) -> String {
    const_hex::encode(digest(&SHA256, line.as_bytes()))
}

pub trait Fetch {
    /// Makes one request with curl, as the session's command.
    fn fetch(self, arguments: &[&str]) -> Answer;
}

impl Fetch for Session<'_> {
    #[track_caller]
    fn fetch(self, arguments: &[&str]) -> Answer {
        let run = self.run(&[&["curl", "-gsSi"], arguments].concat());
        let (head, body) = run.success().split_once("\r\n\r\n").expect("a response");
        let status = head.split(' ').nth(1).and_then(|it| it.parse().ok());
        Answer {
            status: status.expect("a status line"),
            head: head.to_owned(),
            body: body.to_owned(),
            run,
        }
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
    pub run: Run,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        let found = headers.find(|(it, _)| it.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.trim())
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {}", self.body))
    }

    /// The origin answered, and the log says so.
    #[track_caller]
    pub fn assert_forwarded(&self) {
        let from_origin = self.status == 200 && self.body.starts_with("hello from ");
        assert!(from_origin, "expected the origin's answer\n{:?}", self.run);
        assert_eq!(self.run.audit.decision().verdict, "allow");
    }

    /// The client and the log were both given this reason.
    #[track_caller]
    pub fn assert_denied(&self, reason: &str) {
        assert_eq!(self.status, 403, "{:?}", self.run);
        let header = self.header("x-enforcer-reason").unwrap_or_default();
        assert!(header.contains(reason), "expected {reason}\n{:?}", self.run);
        self.run.audit.denial(reason);
    }
}
