//! The gateway's process, from the fork to the log's last line.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustls::pki_types::CertificateDer;
use tokio::sync::oneshot;

use super::approval::Queue;
use super::containment::{self, FileWatch};
use super::kernel_reports::{self, Reports};
use super::live::Live;
use super::messages::{FromGateway, FromMonitor, Reply, ToGateway};
use super::{Request, control};
use crate::audit::{AuditLog, Event, Writer};
use crate::gateway::{Gateway, Listeners, OfficeProxy, SessionCa, limits};
use crate::sandbox::channel::Channel;
use crate::sandbox::network::GatewaySockets;
use crate::sandbox::{bpf, files, privileges};
use crate::sys;

/// Threads that may wait for the host's resolver.
const RESOLVER_THREADS: usize = 64;
/// How long bytes that the agent sent just before its end have to get through.
const LAST_BYTES_TIME: Duration = Duration::from_millis(500);

/// What the launcher made for the gateway.
pub struct Parts<'a> {
    pub session: &'a str,
    pub log_path: &'a Path,
    pub log: File,
    pub roots: &'a [CertificateDer<'static>],
    pub office_proxy: OfficeProxy,
    pub sockets: GatewaySockets,
    pub events: bpf::Events,
    pub control: UnixListener,
    pub monitor: Channel<(u64, Reply), FromMonitor>,
    pub files: FileWatch,
    pub has_terminal: bool,
}

impl Parts<'_> {
    pub fn descriptors(&self) -> Vec<i32> {
        let single = [
            self.log.as_raw_fd(),
            self.control.as_raw_fd(),
            self.monitor.as_raw_fd(),
            self.files.monitor.as_raw_fd(),
            self.files.bell.as_raw_fd(),
        ];
        self.sockets
            .descriptors()
            .chain(self.events.descriptors())
            .chain(single)
            .collect()
    }
}

type Launcher = Channel<FromGateway, ToGateway>;

pub fn run(request: &Request, parts: Parts<'_>, launcher: Launcher) -> i32 {
    let launcher = Arc::new(launcher);
    let outcome = confine(request).and_then(|()| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime
            .enable_all()
            .max_blocking_threads(RESOLVER_THREADS)
            .build()?;
        let outcome = runtime.block_on(serve(request, parts, &launcher));
        // Dropping it would wait for a resolver that may never answer.
        std::mem::forget(runtime);
        outcome
    });
    let last_word = outcome.map_or_else(
        |error| FromGateway::Failed(format!("{error:#}")),
        FromGateway::Summary,
    );
    let _ = launcher.send(&last_word);
    0
}

fn confine(request: &Request) -> Result<()> {
    nix::sys::prctl::set_name(c"enforcer-gate")?;
    // A gateway in an unknown state must not go on deciding.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        sys::process::exit_now(101)
    }));
    #[cfg(target_env = "gnu")]
    sys::heap::keep_large_blocks();
    nix::unistd::setsid()?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    files::make_all_read_only().context("make its mounts read-only")?;
    privileges::raise_descriptor_limit()?;
    let memory = getrlimit(Resource::RLIMIT_DATA)?
        .0
        .min(limits::MEMORY_BYTES);
    setrlimit(Resource::RLIMIT_DATA, memory, memory)?;
    privileges::drop_to(&request.identity, &[]).context("drop privileges")
}

/// Returns the summary for the user.
async fn serve(request: &Request, parts: Parts<'_>, launcher: &Arc<Launcher>) -> Result<String> {
    let log = AuditLog::new(Writer::new(parts.log, parts.session).context("read the audit log")?);
    let (reports, questions) = (
        Reports::new(parts.events, parts.monitor),
        Queue::new(parts.session, parts.has_terminal),
    );
    let live = Live::new(request, log, reports, parts.files, questions);
    let ca = SessionCa::generate(parts.session)?;
    let ca_certificate = ca.certificate().to_vec();
    let gateway = Gateway::new(live.clone(), ca, parts.roots.to_vec(), parts.office_proxy)?;
    for &port in &request.publish {
        gateway
            .reserve_port(port)
            .with_context(|| format!("publish port {port}"))?;
    }

    let start = session_start(request);
    live.log
        .lock()
        .write(&start)
        .context("write the audit log")?;
    let GatewaySockets {
        proxy,
        dns_tcp,
        dns_udp,
    } = parts.sockets;
    gateway.serve(Listeners {
        proxy,
        dns_tcp,
        dns_udp,
    })?;
    kernel_reports::follow(&live, &gateway)?;
    containment::follow(&live)?;
    control::serve(
        parts.control,
        live.clone(),
        (parts.session, parts.log_path),
        &start,
    )?;
    launcher.send(&FromGateway::Ready { ca_certificate })?;

    let exit_code = tokio::select! {
        exit_code = hear_launcher(&live, launcher) => exit_code,
        never = show_questions(&live, launcher) => never,
    };
    if exit_code.is_some() {
        let _ = tokio::time::timeout(LAST_BYTES_TIME, gateway.idle()).await;
    }
    kernel_reports::catch_up(&live, &gateway);
    let contained = live.armed_by().is_some();
    Ok(live
        .log
        .lock()
        .finish(exit_code, contained, &parts.log_path.to_string_lossy()))
}

fn session_start(request: &Request) -> Event {
    let lossy = |argument: &OsString| argument.to_string_lossy().into_owned();
    let (scanner, project) = (&request.policy.scanner, &request.config.variables.project);
    Event::SessionStart {
        command: scanner.redact_argv(&request.command.iter().map(lossy).collect::<Vec<_>>()),
        project: scanner.redact(&project.to_string_lossy()).into_owned(),
        user: request.identity.name(),
        uid: request.identity.uid.as_raw(),
        mode: request.policy.mode,
        policy_hash: request.policy.hash.clone(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
    }
}

/// Returns the command's exit status, or `None` if the launcher has died.
async fn hear_launcher(live: &Live, launcher: &Launcher) -> Option<i32> {
    loop {
        match launcher.next().await.ok()?.0 {
            ToGateway::Answer(id, answer) => drop(live.answer(&id, answer, "terminal")),
            ToGateway::Finish { exit_code } => return Some(exit_code),
        }
    }
}

async fn show_questions<Never>(live: &Live, launcher: &Arc<Launcher>) -> Never {
    let (mut changes, mut shown) = (live.questions.changed.subscribe(), None);
    loop {
        let question = live.questions.for_terminal().map(Box::new);
        let id = question.as_ref().map(|question| question.id.clone());
        if std::mem::replace(&mut shown, id) != shown {
            // The launcher may be stopped, or stuck on a terminal that takes no output.
            // The runtime's own threads may all be stuck in a dead resolver.
            let (launcher, (done, sent)) = (launcher.clone(), oneshot::channel());
            let send = move || done.send(launcher.send(&FromGateway::Prompt(question)));
            let _ = std::thread::Builder::new().spawn(send);
            let _ = sent.await;
        }
        let _ = changes.changed().await;
    }
}
