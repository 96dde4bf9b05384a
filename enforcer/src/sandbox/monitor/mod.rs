//! Answers the system calls that a network namespace does not contain, and ties sockets to processes.

mod caller;
mod datagram;
mod exec;
mod files;
mod filter;
mod memory;
mod paths;
mod process;
mod sockets;
mod syscalls;
mod unix;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};

use self::caller::Caller;
pub use self::files::{Files, Scope as FileScope, Sighting};
pub use self::filter::filter;
use self::syscalls::Syscall;
use crate::policy::{Exec, FilePattern, Open, Process};
use crate::sys::seccomp::{Answer, Listener, Trapped};

/// Calls that can wait at once, in a blocking connect or for a person. Further ones queue.
const MOST_WORKERS: usize = 512;
/// The kernel wakes all of them for each call.
const MOST_IDLE: usize = 4;
const WORKER_STACK: usize = 512 << 10;

/// The session, as the monitor sees it.
pub trait Judge: Send + Sync {
    /// Called once, when root is gone and threads may start.
    fn start(self: Arc<Self>, monitor: Arc<Monitor>) -> io::Result<()>;
    /// Says whose socket this is, before the socket can reach the gateway.
    fn attribute(&self, cookie: u64, process: Process);
    /// Decides and records. Any failure is a no.
    fn allows(&self, question: Question, asker: &Asker<'_>) -> bool;
    fn refused(&self, refusal: Refusal, process: Process);
    /// Shows a file of interest, before the question about opening it.
    fn learn(&self, path: &Path, file: BorrowedFd<'_>) -> io::Result<()>;
}

/// A process and its ancestors, nearest first: each a pid with its start time.
pub type Lineage = Vec<(i32, u64)>;

/// The process behind a question.
pub struct Asker<'a> {
    pub process: &'a Process,
    pub is_waiting: &'a dyn Fn() -> bool,
}

impl Asker<'_> {
    pub fn lineage(&self) -> Lineage {
        process::lineage(self.process.pid)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    /// Connecting to a unix socket that was bound outside, by its real path.
    Socket(String),
    Exec(Exec),
    Open(Open),
}

/// What is refused whatever the policy says.
#[derive(Serialize, Deserialize)]
pub enum Refusal {
    Syscall(String),
    /// An outside socket under another name than the one that it was bound to.
    MovedSocket(String),
    /// An abstract socket that the session does not have. The host may.
    AbstractSocket(String),
}

pub struct Monitor {
    listener: Listener,
    judge: Arc<dyn Judge>,
    connects: sockets::LastConnects,
    unix: unix::KnownSockets,
    files: Files,
    programs: exec::Programs,
    workers: AtomicUsize,
    idle: AtomicUsize,
}

impl Monitor {
    pub fn start(
        listener: OwnedFd,
        judge: Arc<dyn Judge>,
        granted_sockets: &[PathBuf],
        files: Files,
    ) -> io::Result<Arc<Self>> {
        files.remember_the_usual();
        let monitor = Arc::new(Self {
            files,
            programs: exec::Programs::default(),
            listener: Listener::new(listener),
            judge,
            connects: sockets::LastConnects::default(),
            unix: unix::KnownSockets::new(granted_sockets),
            workers: AtomicUsize::new(0),
            idle: AtomicUsize::new(0),
        });
        monitor.judge.clone().start(monitor.clone())?;
        let holder = monitor.clone();
        std::thread::Builder::new().spawn(move || holder.hold_opens())?;
        monitor.add_worker()?;
        Ok(monitor)
    }

    /// `rules` are the patterns of the deny and ask rules.
    pub fn set_file_rules(&self, rules: Vec<FilePattern>) {
        self.files.set_rules(rules);
    }

    fn add_worker(self: &Arc<Self>) -> io::Result<()> {
        let (monitor, thread) = (self.clone(), std::thread::Builder::new());
        // Counted before it runs, or each call until then would start another.
        self.idle.fetch_add(1, SeqCst);
        let started = thread.stack_size(WORKER_STACK).spawn(|| monitor.work());
        started.inspect_err(|_| _ = self.idle.fetch_sub(1, SeqCst))?;
        self.workers.fetch_add(1, SeqCst);
        Ok(())
    }

    fn work(self: Arc<Self>) {
        while let Some(call) = self.next_call() {
            // Any call may block, so one worker is always left to listen.
            if self.idle.fetch_sub(1, SeqCst) == 1 && self.workers.load(SeqCst) < MOST_WORKERS {
                let _ = self.add_worker();
            }
            let answer = self
                .handle(&call)
                .unwrap_or_else(|error| Answer::Fail(error.raw_os_error().unwrap_or(libc::EPERM)));
            let one_more = |idle| (idle < MOST_IDLE).then_some(idle + 1);
            let is_needed = self.idle.fetch_update(SeqCst, SeqCst, one_more).is_ok();
            let _ = self.listener.answer(&call, answer);
            if !is_needed {
                self.workers.fetch_sub(1, SeqCst);
                return;
            }
        }
    }

    /// `None` once the agent's last process has gone. Before Linux 6.11 it then waits for ever.
    fn next_call(&self) -> Option<Trapped> {
        loop {
            if let Ok(call) = self.listener.receive() {
                return Some(call);
            }
            let mut state = [PollFd::new(&self.listener.0, PollFlags::IN)];
            if poll(&mut state, None).is_ok() && state[0].revents().contains(PollFlags::HUP) {
                return None;
            }
        }
    }

    fn handle(&self, call: &Trapped) -> io::Result<Answer> {
        let caller = Caller::of(&self.listener, call, !self.files.has_nested())?;
        match syscalls::identify(call) {
            Syscall::Socket => self.socket(&caller),
            Syscall::SocketPair => self.socket_pair(&caller),
            Syscall::Connect => self.connect(&caller),
            Syscall::Bind => self.unix.before_bind(&caller),
            Syscall::Listen => self.listen(&caller),
            Syscall::SendTo => self.send_to(&caller),
            Syscall::FastOpen => self
                .attribute(&caller, &caller.descriptor(0)?)
                .map(|_| Answer::Proceed),
            Syscall::Exec(path) => self.exec(&caller, path),
            Syscall::Rename(renaming) => self.before_rename(&caller, renaming),
            Syscall::Mount if caller.size(3) as u64 & (libc::MS_BIND | libc::MS_MOVE) != 0 => {
                self.before_bind_mount(&caller, syscalls::plain(0))
            }
            Syscall::OpenTree => self.before_bind_mount(&caller, syscalls::at(0)),
            Syscall::Mount => Ok(self.before_new_file_system(&caller, 2)),
            Syscall::OpenFileSystem => Ok(self.before_new_file_system(&caller, 0)),
            Syscall::Nest => Ok(match self.files.before_nesting() {
                Ok(()) => Answer::Proceed,
                Err(error) => {
                    let name = format!("unshare, whose files cannot be guarded ({})", error.kind());
                    self.refuse(&caller, name, libc::EPERM)
                }
            }),
            Syscall::Refused(name, errno) => Ok(self.refuse(&caller, name.to_owned(), errno)),
        }
    }

    fn refuse(&self, caller: &Caller<'_>, syscall: String, errno: i32) -> Answer {
        self.judge
            .refused(Refusal::Syscall(syscall), caller.process());
        Answer::Fail(errno)
    }
}
