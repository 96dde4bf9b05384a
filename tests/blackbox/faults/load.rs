//! Drives the `load` client in a session that allows `example.com`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use lab::{Lab, Run, Session, Shell, User, wait_until};

use super::{GATEWAY, assert_chain_is_whole};
use crate::support::process_named;

pub const GET: &str = "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n";
/// Gets status 100 once the gateway has taken it on, and then waits for its body.
pub const UNFINISHED_POST: &str =
    "POST / HTTP/1.1\r\nHost: example.com\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n";
/// The preface, and empty settings.
pub const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

const INSTALLED: &str = "/usr/local/bin/load";
const PATIENCE: Duration = Duration::from_secs(900);

pub fn lab_with_load() -> Lab {
    // The lab may hide the folder that it was built in.
    let program = fs::read(env!("CARGO_BIN_EXE_load")).unwrap();
    let lab = Lab::start();
    // Through a child: a file that this process has open for writing is open in other tests'
    // children too, until they exec, and cannot be run meanwhile.
    fs::write("/tmp/load", program).unwrap();
    fs::set_permissions("/tmp/load", fs::Permissions::from_mode(0o755)).unwrap();
    lab.root_sh(&format!("cp /tmp/load {INSTALLED}")).success();
    lab
}

/// A session whose caller has this `prlimit` option.
pub fn limited<'a>(lab: &'a Lab, limit: &'a str) -> Session<'a> {
    let launcher = ["prlimit", limit, "enforcer", "run", "--user", "dev"];
    lab.session()
        .caller(move |_| lab.command(User::Root, &launcher))
}

pub struct Load<'a> {
    lab: &'a Lab,
    pub shell: Shell,
    pub gateway: u32,
}

impl<'a> Load<'a> {
    pub fn start(lab: &'a Lab, session: Session<'a>) -> Self {
        let session = session.caller(|caller| caller.patience(PATIENCE));
        let mut shell = session.allow("example.com").shell();
        shell.send("exec load");
        shell.read_until("loaded\n");
        let gateway = process_named(lab, GATEWAY);
        Self {
            lab,
            shell,
            gateway,
        }
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str) -> String {
        self.shell.send(command);
        self.shell.read_line()
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> String {
        self.lab.write("bytes", bytes);
        self.ask("send bytes")
    }

    /// The outcome of one request on a new connection.
    #[track_caller]
    pub fn once(&mut self, request: impl AsRef<[u8]>) -> String {
        self.ask("open 1 example.com:80");
        self.send(request);
        let outcome = self.ask("read");
        self.ask("close");
        outcome
    }

    /// Closes every connection, shows that the session still works, and ends it.
    #[track_caller]
    pub fn finish_usable(mut self) -> Run {
        self.ask("close");
        self.ask("close-parked");
        wait_until("a request gets through", || self.once(GET) == "200=1");
        let run = self.shell.finish();
        run.success();
        assert_chain_is_whole(&run.audit);
        run
    }
}

/// One outcome's count in a tally.
pub fn count(tally: &str, outcome: &str) -> u64 {
    let mut parts = tally.split(' ').filter_map(|part| part.split_once('='));
    let found = parts.find(|(name, _)| *name == outcome);
    found.map_or(0, |(_, count)| count.parse().unwrap())
}
