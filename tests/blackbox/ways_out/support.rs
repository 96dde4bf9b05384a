//! The probe, sockets outside a session, and what the log must say of a refusal.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::OnceLock;

use lab::{Audit, CHECKOUT, Decision, GID, Lab, PROJECT, Shell, UID};
use serde_json::Value;

pub const PROBE: &str = "/usr/local/bin/probe";
pub const CURL: &str = "/usr/bin/curl";
/// Bubblewrap with user, mount, PID and network namespaces, as Codex starts it.
pub const BWRAP: &str = "bwrap --unshare-user --unshare-pid --unshare-net --die-with-parent \
                         --ro-bind / / --bind /home /home --dev /dev --proc /proc";

/// A lab with `tests/probe` installed, statically linked.
pub fn lab_with_probe() -> Lab {
    static PROGRAM: OnceLock<Vec<u8>> = OnceLock::new();
    let lab = Lab::start();
    let program = PROGRAM.get_or_init(|| {
        let sources = format!("{CHECKOUT}/tests/probe/*.c");
        lab.sh(&format!("cc -static -pthread -o /tmp/built {sources}"))
            .success();
        fs::read("/tmp/built").unwrap()
    });
    // Another test's fork could hold our descriptor, and a file open for writing cannot be run.
    fs::write("/tmp/probe", program).unwrap();
    lab.root_sh(&format!("install /tmp/probe {PROBE}"))
        .success();
    lab
}

/// Runs a script that must fail, and returns its output and errors.
#[track_caller]
pub fn fails(shell: &mut Shell, script: &str) -> String {
    let (status, output) = shell.try_run(&format!("(exec 2>&1; {script})"));
    assert_ne!(status, 0, "`{script}` worked: {output}");
    assert_ne!(status, 127, "`{script}` did not start: {output}");
    output.trim_end().to_owned()
}

/// The denials for `reason` of a process running `exe`, whose call has all the fields of `call`.
pub fn denials(audit: &Audit, reason: &str, exe: &str, call: &Value) -> Vec<Decision> {
    let fields = call.as_object().expect("an object");
    let mut decisions = audit.decisions();
    decisions.retain(|it| {
        it.verdict == "deny"
            && it.has_reason(reason)
            && it.process["exe"] == exe
            && it.process["pid"].as_i64() > Some(1)
            && fields.iter().all(|(name, value)| it.call[name] == *value)
    });
    decisions
}

#[track_caller]
pub fn assert_recorded(audit: &Audit, reason: &str, exe: &str, call: Value) {
    let found = !denials(audit, reason, exe, &call).is_empty();
    assert!(found, "no {reason} of {call} by {exe} in\n{audit:?}");
}

/// Writes a request that makes the server close after its answer, to the file `request`.
pub fn write_request(lab: &Lab, target: &str, host: &str) {
    let head = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    lab.write("request", head);
}

/// A stream socket of `dev`'s, outside any session.
pub struct Outside(pub UnixListener);

impl Outside {
    /// A relative path is in the project.
    pub fn at(path: &str) -> Self {
        let path = Path::new(PROJECT).join(path);
        let missing: Vec<_> = path.ancestors().take_while(|it| !it.exists()).collect();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let listener = UnixListener::bind(&path).unwrap();
        for made in missing {
            chown(made, Some(UID), Some(GID)).unwrap();
        }
        fs::set_permissions(&path, Permissions::from_mode(0o777)).unwrap();
        Self(listener)
    }

    /// What each client since the last call sent before it closed.
    pub fn heard(&self) -> Vec<String> {
        self.0.set_nonblocking(true).unwrap();
        let read = |mut client: std::os::unix::net::UnixStream| {
            let mut text = String::new();
            client.read_to_string(&mut text).unwrap();
            text.trim_end().to_owned()
        };
        self.0.incoming().map_while(Result::ok).map(read).collect()
    }

    #[track_caller]
    pub fn assert_unreached(&self) {
        assert_eq!(self.heard(), [""; 0]);
    }
}

/// A script that sends `hello` to a stream socket.
pub fn greet(address: &str) -> String {
    format!("echo hello | probe send stream connect {address}")
}
