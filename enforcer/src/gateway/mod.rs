//! The proxy that every connection of a session is sent to: DNS, TLS, HTTP, WebSocket and tunnels.

mod accept;
mod body;
mod certificates;
mod clearance;
mod connection;
mod denial;
mod dial;
mod dns;
mod download;
mod exchange;
mod frames;
mod grpc;
mod headers;
pub mod limits;
mod memory;
mod office_proxy;
mod pool;
mod publish;
mod ragged_end;
mod screen;
mod stand_ins;
mod stream;
mod tunnel;
mod upload;
mod websocket;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpSocket, UdpSocket};
use tokio::sync::Semaphore;

pub use self::certificates::SessionCa;
pub use self::office_proxy::{OfficeProxy, PROXY_VARIABLES};
pub use self::stream::Io;
use crate::mask::Vault;
use crate::policy::{
    Call, Decision, Endpoint, Engine, Fingerprint, Process, Reason, Ruling, Treatment,
};
use crate::scan::{Learned, Syntax};
// What the fuzz targets drive.
pub use self::{
    body::Source, clearance::Clearance, connection::classify, upload::Upload,
    websocket::relay as relay_websocket,
};

/// The process behind a connection, if it is still known.
pub type Caller = Option<Arc<Process>>;

/// What the kernel recorded about a redirected socket.
#[derive(Clone)]
pub struct Flow {
    pub destination: SocketAddr,
    pub caller: Caller,
}

#[derive(Clone, Copy)]
pub enum Transport {
    Tcp,
    DnsTcp,
    DnsUdp,
}

/// What the gateway does beside deciding calls.
pub enum Note<'a> {
    Lookup(&'a str, &'a Caller),
    Dial(&'a Endpoint),
    Publish(u16, &'a Caller, Option<&'a io::Error>),
}

/// The session, as the gateway sees it.
pub trait Authority: Send + Sync {
    fn engine(&self) -> Arc<Engine>;
    /// Adds secrets to look for, and credentials that have become the session's own.
    fn remember(&self, values: Vec<Learned>, own: Vec<Fingerprint>);
    /// Takes in all that the session has done so far. The number changes when earlier rulings may
    /// no longer hold.
    fn epoch(&self) -> u64;
    fn treatment(&self, endpoint: &Endpoint) -> Treatment;
    fn rule(&self, call: &Call) -> Ruling;
    /// Waits for a person to settle a question.
    fn ask<'a>(
        &'a self,
        call: &'a Call,
        caller: &'a Caller,
        ruling: &'a mut Ruling,
    ) -> BoxFuture<'a, ()>;
    fn record(&self, call: &Call, caller: &Caller, decision: &Decision) -> io::Result<()>;
    fn note(&self, note: Note<'_>) -> io::Result<()>;
    /// `text` with its secrets taken out.
    fn redact(&self, text: &str) -> String;
    /// How much of its memory cap the gateway is using, from 0 to 1.
    fn memory_share(&self) -> f64;
    fn flow(&self, transport: Transport, peer: SocketAddr) -> Option<Flow>;
    /// A socket in the session's network namespace, for connecting to `address`.
    fn inner_socket(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpSocket>>;
}

/// The sockets at the far end of the session's veth.
pub struct Listeners {
    pub proxy: Vec<std::net::TcpListener>,
    pub dns_tcp: Vec<std::net::TcpListener>,
    pub dns_udp: Vec<std::net::UdpSocket>,
}

pub struct Gateway {
    authority: Arc<dyn Authority>,
    ca: SessionCa,
    dialler: dial::Dialler,
    pool: pool::Pool,
    stand_ins: Mutex<stand_ins::StandIns>,
    published: Mutex<publish::Published>,
    vault: Mutex<Vault>,
    connections: Arc<Semaphore>,
    requests: Arc<Semaphore>,
    /// One permit a byte that is held back for scanning.
    memory: Arc<Semaphore>,
}

impl Gateway {
    /// `roots` are the CAs that origins are verified against.
    pub fn new(
        authority: Arc<dyn Authority>,
        ca: SessionCa,
        roots: Vec<CertificateDer<'static>>,
        office_proxy: OfficeProxy,
    ) -> anyhow::Result<Arc<Self>> {
        let mut vault_key = [0; 32];
        aws_lc_rs::rand::fill(&mut vault_key).map_err(|_| anyhow::anyhow!("no random bytes"))?;
        Ok(Arc::new(Self {
            authority,
            ca,
            dialler: dial::Dialler::new(roots, office_proxy)?,
            pool: pool::Pool::default(),
            stand_ins: Mutex::default(),
            published: Mutex::default(),
            vault: Vault::new(&vault_key).into(),
            connections: Semaphore::new(limits::CONNECTIONS).into(),
            requests: Semaphore::new(limits::REQUESTS).into(),
            memory: Semaphore::new(limits::HELD_BYTES).into(),
        }))
    }

    /// Starts to serve on the current runtime.
    pub fn serve(self: &Arc<Self>, listeners: Listeners) -> io::Result<()> {
        for listener in listeners.proxy {
            tokio::spawn(accept::redirected(
                self.clone(),
                TcpListener::from_std(listener)?,
                Transport::Tcp,
                connection::serve,
            ));
        }
        for listener in listeners.dns_tcp {
            tokio::spawn(accept::redirected(
                self.clone(),
                TcpListener::from_std(listener)?,
                Transport::DnsTcp,
                dns::serve_tcp,
            ));
        }
        for socket in listeners.dns_udp {
            tokio::spawn(dns::serve_udp(self.clone(), UdpSocket::from_std(socket)?));
        }
        let gateway = self.clone();
        tokio::spawn(async move { gateway.pool.sweep_forever().await });
        Ok(())
    }

    /// Waits until no connection is open.
    pub async fn idle(&self) {
        // Lets the listeners take what is still in their queues.
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        while self.connections.available_permits() < limits::CONNECTIONS {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }

    /// The destination with its name, if the address stands for one.
    pub fn endpoint_of(&self, address: SocketAddr) -> Endpoint {
        let host = self.stand_ins.lock().host_of(address.ip());
        Endpoint {
            host: host.unwrap_or_else(|| address.ip().into()),
            port: address.port(),
        }
    }

    /// Lets `work` restore masked values. A tool call may use one without the name or the URL that
    /// gave it away, so from then on it is looked for by value.
    fn restoring<T>(&self, work: impl FnOnce(&mut Vault) -> T) -> T {
        let mut vault = self.vault.lock();
        let outcome = work(&mut vault);
        for value in vault.take_restored() {
            let engine = self.authority.engine();
            if engine
                .scanner()
                .find(value.as_bytes(), Syntax::Body)
                .is_empty()
            {
                self.authority
                    .remember(Learned::new(&value).into_iter().collect(), Vec::new());
            }
        }
        outcome
    }

    /// Records a refusal that needs no policy.
    fn refuse(&self, call: &Call, caller: &Caller, reason: Reason, detail: impl Into<String>) {
        let _ = self
            .authority
            .record(call, caller, &Decision::refusal(reason, detail));
    }
}
