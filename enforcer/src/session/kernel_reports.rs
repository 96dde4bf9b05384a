//! Takes in what the eBPF programs and the monitor report, and joins the two by socket cookie.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use enforcer_ebpf::{Event, kind};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::net::TcpSocket;

use super::flows::Flows;
use super::host_sockets;
use super::live::Live;
use super::messages::{Errand, FromMonitor, Reply};
use crate::gateway::{Authority, Caller, Flow, Gateway, Transport};
use crate::policy::{Call, Decision, Endpoint, Process, Reason, Verdict};
use crate::sandbox::bpf::{Events, Ring, Shared};
use crate::sandbox::channel::{self, Channel};
use crate::sandbox::monitor::Refusal;
use crate::sys::readiness::watch;

/// Sockets whose process is remembered: far more than can wait to be accepted.
const REMEMBERED_SOCKETS: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();
/// Reports taken in at one go, so that a flood of them does not hold up requests.
const BATCH: usize = 256;
const TICK: Duration = Duration::from_secs(1);

pub struct Reports {
    notices: Mutex<Ring>,
    shared: Shared,
    monitor: Channel<(u64, Reply), FromMonitor>,
    owners: Mutex<LruCache<u64, Arc<Process>>>,
    flows: Mutex<Flows>,
}

impl Reports {
    pub fn new(
        Events {
            flows,
            notices,
            shared,
        }: Events,
        monitor: Channel<(u64, Reply), FromMonitor>,
    ) -> Self {
        let owners = LruCache::new(REMEMBERED_SOCKETS).into();
        Self {
            notices: notices.into(),
            shared,
            monitor,
            owners,
            flows: Flows::new(flows).into(),
        }
    }

    pub fn set_host_ports(&self, ports: impl Iterator<Item = u16>) {
        self.shared.set_host_ports(ports);
    }

    pub fn reply(&self, id: u64, reply: Reply) {
        let _ = self.monitor.send(&(id, reply));
    }
}

/// Follows both sources on the current runtime.
pub fn follow(live: &Arc<Live>, gateway: &Arc<Gateway>) -> io::Result<()> {
    let (monitor, notices) = (
        watch(&live.reports.monitor)?,
        watch(&*live.reports.notices.lock())?,
    );
    let (live, gateway) = (live.clone(), gateway.clone());
    let mut tick = tokio::time::interval(TICK);
    let mut monitor_lives = true;
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Ok(mut ready) = monitor.readable(), if monitor_lives => match live.hear_monitor() {
                    Ok(()) => tokio::task::yield_now().await,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => ready.clear_ready(),
                    Err(_) => monitor_lives = false,
                },
                Ok(mut ready) = notices.readable() => if live.hear_kernel(&gateway) {
                    tokio::task::yield_now().await;
                } else {
                    ready.clear_ready();
                },
                _ = tick.tick() => live.count_losses(),
            }
        }
    });
    Ok(())
}

/// Takes in all that is left, once the session has ended.
pub fn catch_up(live: &Live, gateway: &Arc<Gateway>) {
    while live.hear_monitor().is_ok() {}
    while live.hear_kernel(gateway) {}
    live.count_losses();
}

impl Live {
    pub(super) async fn socket_from_monitor(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let (ours, theirs) = channel::pair::<(), ()>()?;
        self.files
            .monitor
            .send_with(&Errand::MakeSocket(address), Some(theirs.as_fd()))?;
        drop(theirs);
        let (_, socket) = ours.next().await?;
        Ok(TcpSocket::from_std_stream(
            socket.ok_or(io::ErrorKind::NotFound)?.into(),
        ))
    }

    pub(super) fn take_flow(&self, transport: Transport, peer: SocketAddr) -> Option<Flow> {
        let event = self.reports.flows.lock().take(transport, peer)?;
        Some(Flow {
            destination: event.address.into(),
            caller: self.owner_of(event.cookie),
        })
    }

    /// The monitor names a socket's owner before the socket is used, so its word is already on the way.
    fn owner_of(&self, cookie: u64) -> Caller {
        let known = || self.reports.owners.lock().get(&cookie).cloned();
        known().or_else(|| {
            while self.hear_monitor().is_ok() && known().is_none() {}
            known()
        })
    }

    /// `Ok` if there may be more.
    fn hear_monitor(&self) -> io::Result<()> {
        for _ in 0..BATCH {
            match self.reports.monitor.try_receive()? {
                (FromMonitor::Attribute(cookie, process), _) => {
                    drop(self.reports.owners.lock().put(cookie, process.into()))
                }
                (FromMonitor::Refused(refusal, process), _) => {
                    self.record_refusal(refusal, &Some(process.into()))
                }
                (FromMonitor::Ask(ask), _) => self.decide_held(ask),
                (FromMonitor::Withdraw(id), _) => self.withdraw(id),
                (FromMonitor::Learn(path), file) => self.learn_from(path.as_ref(), file),
            }
        }
        Ok(())
    }

    fn record_refusal(&self, refusal: Refusal, caller: &Caller) {
        let socket = |path: String, detail| {
            let _ = self.record(
                &Call::Socket(path.into()),
                caller,
                &Decision::refusal(Reason::SocketNotAllowed, detail),
            );
        };
        match refusal {
            Refusal::Syscall(name) => self.record_denial(&Call::Syscall(name), caller),
            Refusal::MovedSocket(path) => socket(
                path,
                "the socket was bound outside the session, under another name",
            ),
            Refusal::AbstractSocket(name) if host_sockets::has_abstract(&name) => {
                socket(
                    format!("@{name}"),
                    "the abstract socket belongs to the host",
                );
            }
            Refusal::AbstractSocket(_) => {}
        }
    }

    /// Records what the kernel has already refused, with the engine's reasons.
    fn record_denial(&self, call: &Call, caller: &Caller) {
        let ruling = self.rule(call);
        if ruling.verdict() == Verdict::Deny {
            let _ = self.record(call, caller, ruling.decision());
        }
    }

    /// True if there may be more.
    fn hear_kernel(&self, gateway: &Arc<Gateway>) -> bool {
        let notices: Vec<Event> = self.reports.notices.lock().by_ref().take(BATCH).collect();
        let listening = std::cell::LazyCell::new(host_sockets::listening_ports);
        for event in &notices {
            let (address, caller) = (SocketAddr::from(event.address), || {
                self.owner_of(event.cookie)
            });
            match event.kind {
                kind::DATAGRAM_REFUSED => {
                    self.record_denial(&Call::Datagram(gateway.endpoint_of(address)), &caller())
                }
                kind::SOCKET_REFUSED => {
                    self.record_denial(&Call::Syscall("socket".to_owned()), &caller())
                }
                // With nothing on the host's port either, we refused nothing: a program is waiting for a server.
                kind::LOOPBACK_MISSED
                    if !gateway.is_published(address.port())
                        && listening.contains(&address.port()) =>
                {
                    self.record_denial(&Call::Connect(Endpoint::from(address)), &caller());
                }
                kind::NO_MEMORY => {
                    let call = Call::Connect(gateway.endpoint_of(address));
                    let detail = "the kernel has no memory for this connection's record";
                    let refusal = Decision::refusal(Reason::LimitExceeded, detail);
                    let _ = self.record(&call, &caller(), &refusal);
                }
                kind::LISTENER_OPENED => gateway.listener_opened(event.cookie, address, caller()),
                kind::LISTENER_CLOSED => gateway.listener_closed(event.cookie),
                _ => {}
            }
        }
        notices.len() == BATCH
    }

    fn count_losses(&self) {
        self.reports.flows.lock().empty_ring();
        let mut log = self.log.lock();
        if let lost @ 1.. = self.reports.shared.take_lost() {
            log.lost(lost, "the kernel's ring buffer was full");
        }
        log.flush();
    }
}
