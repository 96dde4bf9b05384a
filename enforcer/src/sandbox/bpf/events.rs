//! What the gateway shares with the kernel programs. All of it is mapped memory, and needs no privilege.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::{Map, MapData, RingBuf};
use enforcer_ebpf::Event;
use zerocopy::FromBytes;

use crate::sys::shared_memory::SharedMemory;

pub struct Events {
    /// The records of redirected sockets. It never signals: read it when a socket arrives.
    pub flows: Ring,
    pub notices: Ring,
    pub host_ports: HostPorts,
    shared: Arc<SharedMemory>,
}

pub struct Ring(RingBuf<MapData>);

impl Iterator for Ring {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        Event::read_from_bytes(&self.0.next()?).ok()
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct HostPorts(Arc<SharedMemory>);

impl HostPorts {
    /// Makes exactly these loopback ports lead to the gateway.
    pub fn set(&self, ports: impl Iterator<Item = u16>) {
        let mut words = [0_u64; 1024];
        ports.for_each(|port| words[usize::from(port / 64)] |= 1 << (port % 64));
        self.0
            .get()
            .host_ports
            .iter()
            .zip(words)
            .for_each(|(shared, word)| shared.store(word, Relaxed));
    }
}

impl Events {
    pub(super) fn take_from(ebpf: &mut Ebpf) -> Result<Self> {
        let Some(Map::Array(array)) = ebpf.map("SHARED") else {
            bail!("no SHARED map")
        };
        let shared = Arc::new(SharedMemory::map(array).context("map SHARED")?);
        let mut ring = |name| anyhow::Ok(Ring(ebpf.take_map(name).context(name)?.try_into()?));
        let (flows, notices) = (ring("FLOWS")?, ring("NOTICES")?);
        Ok(Self {
            flows,
            notices,
            host_ports: HostPorts(shared.clone()),
            shared,
        })
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.flows.as_fd(), self.notices.as_fd()].map(|fd| fd.as_raw_fd())
    }

    /// How many events found their ring full since the last call.
    pub fn take_lost(&self) -> u64 {
        self.shared.get().lost_events.swap(0, Relaxed)
    }
}
