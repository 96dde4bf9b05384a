//! The namespace at the far end of the workstation's only link, and the thread that serves it.

use std::fs::File;
use std::{panic, thread};

use anyhow::Result;
use nix::sched::{CloneFlags, setns, unshare};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use crate::command::Cmd;
use crate::network;
use crate::process::Process;

/// It shares the workstation's files, and has a network of its own.
pub struct Internet {
    namespace: File,
    runtime: Handle,
    _running: oneshot::Sender<()>,
}

impl Internet {
    /// Makes the internet, and joins the calling thread's new namespace to it.
    pub(crate) fn start() -> Result<Self> {
        network::prepare()?;
        let namespace = on_new_thread(|| -> Result<File> {
            unshare(CloneFlags::CLONE_NEWNET)?;
            network::check_isolated()?;
            network::prepare()?;
            Ok(File::open("/proc/thread-self/ns/net")?)
        })?;
        network::lay_cable(&namespace)?;

        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (running, stopped) = oneshot::channel();
        let internet = Self {
            namespace,
            runtime: runtime.handle().clone(),
            _running: running,
        };
        internet.enter(|| {
            thread::spawn(move || runtime.block_on(stopped));
            network::configure_internet()
        })?;
        network::configure_workstation()?;
        internet.enter(network::await_internet)?;
        Ok(internet)
    }

    /// Runs a closure in the internet. The sockets, threads and children it makes stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_new_thread(|| {
            setns(&self.namespace, CloneFlags::CLONE_NEWNET).expect("the internet's namespace");
            work()
        })
    }

    /// Starts a server of the test's own. It ends with the lab.
    pub fn spawn(&self, command: Cmd) -> Process {
        self.enter(|| command.spawn())
    }

    /// Tasks spawned here run in the internet until the lab ends.
    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }
}

fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|it| panic::resume_unwind(it))
}
