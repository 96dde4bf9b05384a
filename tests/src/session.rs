//! Runs the real `enforcer run`, as a user would type it.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use crate::audit::{Audit, default_logs};
use crate::command::{Cmd, User};
use crate::process::{Output, Process};
use crate::{Lab, PROJECT};

/// Where [`Session::policy`] puts its text.
pub const POLICY: &str = "/home/dev/project/policy.toml";

const END_OF_REPLY: &str = "<<end of reply>>";

/// By default, `sudo enforcer run` typed by `dev` in the project.
#[must_use]
pub struct Session<'a> {
    lab: &'a Lab,
    user: User,
    launcher: &'a [&'a str],
    flags: Vec<String>,
    adjustments: Vec<Box<dyn FnOnce(Cmd) -> Cmd + 'a>>,
    log: Log,
}

impl<'a> Session<'a> {
    pub(crate) fn new(lab: &'a Lab) -> Self {
        Self {
            lab,
            user: User::Dev,
            launcher: &["sudo", "enforcer", "run"],
            flags: Vec::new(),
            adjustments: Vec::new(),
            log: Log::NewBeside(default_logs()),
        }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    pub fn allow(self, host: &str) -> Self {
        self.flags(&["--allow", host])
    }

    pub fn mode(self, mode: &str) -> Self {
        self.flags(&["--mode", mode])
    }

    pub fn policy(self, toml: &str) -> Self {
        self.lab.write(POLICY, toml);
        self.flags(&["--policy", POLICY])
    }

    /// Names the log. Sessions that start at the same moment need this to be told apart.
    pub fn audit_log(mut self, path: &str) -> Self {
        self.log = Log::At(Path::new(PROJECT).join(path));
        self.flags(&["--audit-log", path])
    }

    /// Plain `enforcer run`, typed by this user.
    pub fn without_sudo(mut self, user: User) -> Self {
        self.user = user;
        self.launcher = &["enforcer", "run"];
        self
    }

    /// Typed by a logged-in `dev`. The words end with `enforcer run`.
    pub fn after_login(mut self, launcher: &'a [&'a str]) -> Self {
        self.user = User::LoggedIn;
        self.launcher = launcher;
        self
    }

    /// Changes the caller's environment, folder or patience.
    pub fn caller(mut self, adjust: impl FnOnce(Cmd) -> Cmd + 'a) -> Self {
        self.adjustments.push(Box::new(adjust));
        self
    }

    /// Runs a command in the session, to its end.
    #[track_caller]
    pub fn run(self, argv: &[&str]) -> Run {
        let (process, log) = self.spawn(argv);
        Run::new(process.wait(), &log)
    }

    #[track_caller]
    pub fn sh(self, script: &str) -> Run {
        self.run(&["sh", "-c", script])
    }

    /// Starts a session whose command is `sh`, and returns once that is reading.
    #[track_caller]
    pub fn shell(self) -> Shell {
        let (mut process, log) = self.spawn(&["sh"]);
        process.send("echo ready");
        process.read_until("ready\n");
        let log = Log::At(log.find().expect("a live session has a log"));
        Shell { process, log }
    }

    fn spawn(self, argv: &[&str]) -> (Process, Log) {
        let mut command = self.lab.command(self.user, self.launcher);
        for adjust in self.adjustments {
            command = adjust(command);
        }
        let command = command.args(&self.flags).args(&["--"]).args(argv);
        (command.spawn(), self.log)
    }
}

enum Log {
    At(PathBuf),
    /// Whichever default log is not one of these.
    NewBeside(BTreeSet<PathBuf>),
}

impl Log {
    fn find(&self) -> Option<PathBuf> {
        match self {
            Self::At(path) => path.exists().then(|| path.clone()),
            Self::NewBeside(old) => {
                let mut new = &default_logs() - old;
                assert!(new.len() <= 1, "use `audit_log` to tell {new:?} apart");
                new.pop_first()
            }
        }
    }

    fn read(&self) -> Audit {
        self.find().map(|it| Audit::read(&it)).unwrap_or_default()
    }
}

/// A finished session: its [`Output`] and its log.
pub struct Run {
    output: Output,
    pub audit: Audit,
}

impl Run {
    fn new(output: Output, log: &Log) -> Self {
        let audit = log.read();
        Self { output, audit }
    }
}

impl Deref for Run {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.output
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}\n--- audit log\n{:?}", self.output, self.audit)
    }
}

/// A live session. Its [`Process`] sends and reads single lines.
pub struct Shell {
    process: Process,
    log: Log,
}

impl Shell {
    /// Runs a script in the session's shell, and returns its status and standard output.
    #[track_caller]
    pub fn try_run(&mut self, script: &str) -> (i32, String) {
        self.send(&format!(
            "{{ {script}\n}} </dev/null; echo \"{END_OF_REPLY}$?\""
        ));
        let stdout = self.read_until(END_OF_REPLY);
        (self.read_line().parse().expect("a status"), stdout)
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        let (status, stdout) = self.try_run(script);
        assert_eq!(status, 0, "`{script}` failed\n{stdout}\n{}", self.stderr());
        stdout
    }

    /// The log so far.
    pub fn audit(&self) -> Audit {
        self.log.read()
    }

    /// Ends the shell's input, and waits for the session to end.
    #[track_caller]
    pub fn finish(self) -> Run {
        Run::new(self.process.wait(), &self.log)
    }

    /// Waits for the session to end by other means, such as a signal.
    #[track_caller]
    pub fn ended(self) -> Run {
        Run::new(self.process.wait_with_input_open(), &self.log)
    }
}

impl Deref for Shell {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Shell {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
