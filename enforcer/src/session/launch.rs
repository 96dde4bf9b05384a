//! The launcher's set-up: one straight sequence as root, with no threads. If a step fails, what the
//! earlier ones made is undone and nothing runs.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use caps::Capability;
use nix::sched::{CloneFlags, unshare};
use rustix::event::epoll;

use super::containment::{FileWatch, guarded_files};
use super::gateway_process::{self, Parts};
use super::messages::FromGateway;
use super::monitor_link::MonitorLink;
use super::registry::{self, Registration};
use super::supervise::{self, Child};
use super::{log_file, view};
use crate::config::{Config, Variables};
use crate::gateway::OfficeProxy;
use crate::policy::Policy;
use crate::sandbox::cgroup::Cgroup;
use crate::sandbox::environment::umask_of_caller;
use crate::sandbox::files::trust_store::Roots;
use crate::sandbox::identity::Identity;
use crate::sandbox::init::{self, Command, Plan};
use crate::sandbox::monitor::FileScope;
use crate::sandbox::{bpf, channel, network, privileges, stdio, terminal};

/// To remove the cgroup, and to kill its two children.
const LAUNCHER_CAPABILITIES: [Capability; 2] = [Capability::CAP_DAC_OVERRIDE, Capability::CAP_KILL];

/// What `enforcer run` was asked to do.
pub struct Request {
    pub identity: Identity,
    pub config: Config,
    pub policy: Policy,
    pub command: Vec<OsString>,
    pub directory: PathBuf,
    pub audit_log: Option<PathBuf>,
    pub publish: Vec<u16>,
}

fn new_session_id() -> Result<String> {
    let mut id = [0; 6];
    rustix::rand::getrandom(&mut id, rustix::rand::GetRandomFlags::empty())?;
    Ok(const_hex::encode(id))
}

/// Returns the command's exit status. After an error, the command has not run.
pub fn run(request: &Request) -> Result<i32> {
    let (identity, environment) = (&request.identity, &request.config.variables.environment);
    stdio::check()?;
    let office_proxy = OfficeProxy::from_environment(|name| {
        Some(environment.get(OsStr::new(name))?.to_str()?.to_owned())
    })?;
    let roots = identity.acting(|| Ok(Roots::of_caller(environment)))?;
    let signals = supervise::hold_signals()?;

    let session = new_session_id()?;
    registry::sweep();
    let cgroup_path = Cgroup::path_for(&session).context("cannot find a place for the cgroup")?;
    let (_registration, control) = Registration::create(&session, identity, &cgroup_path)
        .context("cannot register the session")?;
    let cgroup = Cgroup::create(cgroup_path).context("cannot create the cgroup")?;
    let (network, sockets) = network::create().context("cannot create the network namespaces")?;
    let (_programs, events) = bpf::attach(&cgroup.open()?, network.session_cookie)
        .context("cannot attach the eBPF programs")?;
    let (log_path, log) = log_file::open(request.audit_log.as_deref(), &session, identity)
        .context("cannot open the audit log")?;

    let (to_gateway, launcher) = channel::pair()?;
    let (monitor, monitor_link) = channel::pair()?;
    let (file_requests, file_replies) = channel::pair()?;
    let bell = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    let parts = Parts {
        files: FileWatch {
            monitor: file_requests,
            bell: bell.try_clone()?,
            armed_by: None.into(),
        },
        has_terminal: terminal::is_present(),
        session: &session,
        log_path: &log_path,
        roots: &roots.all,
        log,
        office_proxy,
        sockets,
        events,
        control,
        monitor,
    };
    let keep = [parts.descriptors(), vec![launcher.as_raw_fd()]].concat();
    let gateway = Child::fork(to_gateway, &keep, move || {
        gateway_process::run(request, parts, launcher)
    })?;
    let ca_certificate = match gateway.channel.receive().context("the gateway died")?.0 {
        FromGateway::Ready { ca_certificate } => ca_certificate.into(),
        FromGateway::Failed(why) => return Err(anyhow!(why).context("cannot start the gateway")),
        _ => bail!("the gateway ended early"),
    };

    let plan = Plan {
        identity,
        cgroup: &cgroup,
        network: &network,
        layout: view::layout(request, &log_path, roots.files(&ca_certificate))?,
        granted_sockets: view::granted_sockets(request),
        command: Command {
            argv: view::argv(request),
            environment: view::environment(request, &session),
            directory: request.directory.clone(),
            umask: umask_of_caller(),
        },
    };
    let (to_init, launcher) = channel::pair()?;
    let keep = [
        launcher.as_raw_fd(),
        monitor_link.as_raw_fd(),
        file_replies.as_raw_fd(),
        bell.as_raw_fd(),
        network.session_namespace.as_raw_fd(),
    ];
    let Variables { home, project, .. } = &request.config.variables;
    let rules = guarded_files(&request.policy);
    let scope = FileScope {
        home: home.clone(),
        project: project.clone(),
        rules,
        bell,
    };
    unshare(CloneFlags::CLONE_NEWPID).context("cannot create the PID namespace")?;
    let init = Child::fork(to_init, &keep, move || {
        let link = Arc::new(MonitorLink::new(monitor_link, file_replies));
        init::run(&plan, scope, &launcher, link.clone(), link.gateway.as_fd())
    })?;

    privileges::narrow_to(&LAUNCHER_CAPABILITIES)
        .context("cannot drop the launcher's privileges")?;
    supervise::until_the_end(init, gateway, &signals)
}
