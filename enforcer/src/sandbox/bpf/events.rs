//! What the gateway shares with the kernel programs. All of it is mapped memory, and needs no privilege.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use aya::Ebpf;
use aya::maps::{Map, MapData, RingBuf};
use enforcer_ebpf::Event;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use zerocopy::FromBytes;

use crate::sys::shared_memory::SharedMemory;

pub struct Events {
    /// The records of redirected sockets. It never signals: read it when a socket arrives.
    pub flows: Ring,
    pub notices: Ring,
    pub shared: Shared,
}

pub struct Ring(RingBuf<MapData>);

impl Ring {
    /// A record that is still being written counts, though `next` does not give it yet.
    pub fn is_empty(&self) -> bool {
        let mut ring = [PollFd::new(self, PollFlags::IN)];
        poll(&mut ring, Some(&Timespec::default())) == Ok(0)
    }
}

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

pub struct Shared(SharedMemory);

impl Shared {
    /// Makes exactly these loopback ports lead to the gateway.
    pub fn set_host_ports(&self, ports: impl Iterator<Item = u16>) {
        let mut words = [0_u64; 1024];
        ports.for_each(|port| words[usize::from(port / 64)] |= 1 << (port % 64));
        for (shared, word) in self.0.get().host_ports.iter().zip(words) {
            shared.store(word, Relaxed);
        }
    }

    /// How many events found their ring full since the last call.
    pub fn take_lost(&self) -> u64 {
        self.0.get().lost_events.swap(0, Relaxed)
    }
}

impl Events {
    pub(super) fn take_from(ebpf: &mut Ebpf) -> Result<Self> {
        let Some(Map::Array(array)) = ebpf.map("SHARED") else {
            bail!("no SHARED map")
        };
        let shared = Shared(SharedMemory::map(array).context("map SHARED")?);
        let mut ring = |name| anyhow::Ok(Ring(ebpf.take_map(name).context(name)?.try_into()?));
        Ok(Self {
            flows: ring("FLOWS")?,
            notices: ring("NOTICES")?,
            shared,
        })
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        [&self.flows, &self.notices].map(|ring| ring.as_fd().as_raw_fd())
    }
}
