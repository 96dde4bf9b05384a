//! What the kernel programs and user space must agree on.

#![no_std]

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use zerocopy::{FromBytes, Immutable, KnownLayout};

// 192.0.0.0/29 is reserved for links that never leave a host (RFC 7335), so it hides no real server.
pub const GATEWAY_V4: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 1);
pub const SESSION_V4: Ipv4Addr = Ipv4Addr::new(192, 0, 0, 2);
pub const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfd65, 0x6e66, 0x6f72, 0, 0, 0, 0, 1);
pub const SESSION_V6: Ipv6Addr = Ipv6Addr::new(0xfd65, 0x6e66, 0x6f72, 0, 0, 0, 0, 2);

pub const PROXY_PORT: u16 = 1;
pub const DNS_PORT: u16 = 53;

/// An IPv6 or IPv4-mapped address and a port.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, Immutable, KnownLayout)]
pub struct Address {
    /// In network byte order.
    pub ip: [u32; 4],
    /// In host byte order.
    pub port: u32,
}

impl From<Address> for SocketAddr {
    fn from(address: Address) -> Self {
        let octets: [u8; 16] = zerocopy::transmute!(address.ip);
        Self::new(Ipv6Addr::from(octets).to_canonical(), address.port as u16)
    }
}

/// One record in either ring buffer.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, Immutable, KnownLayout)]
pub struct Event {
    /// The socket's cookie, which the monitor ties to a process.
    pub cookie: u64,
    /// The destination that the program asked for, or the address that it listens on.
    pub address: Address,
    pub kind: u16,
    pub source_port: u16,
}

/// The values of [`Event::kind`].
pub mod kind {
    /// A TCP connection is on its way to the gateway's IPv4 address.
    pub const STREAM_V4: u16 = 1;
    /// A TCP connection is on its way to the gateway's IPv6 address.
    pub const STREAM_V6: u16 = 2;
    /// A DNS query over UDP is on its way to the gateway.
    pub const QUERY: u16 = 3;
    /// UDP for somewhere outside was refused.
    pub const DATAGRAM_REFUSED: u16 = 4;
    /// A socket that is neither TCP nor UDP was refused.
    pub const SOCKET_REFUSED: u16 = 5;
    /// A loopback port has no listener in the session and is not a granted host port.
    pub const LOOPBACK_MISSED: u16 = 6;
    pub const LISTENER_OPENED: u16 = 7;
    pub const LISTENER_CLOSED: u16 = 8;
    /// A socket was refused, because the kernel had no memory for its original destination.
    pub const NO_MEMORY: u16 = 9;
}

/// The one value of the `SHARED` array. The gateway maps it into memory, because before
/// Linux 5.19 most distributions refuse every `bpf` call of a process without capabilities.
#[repr(C)]
pub struct Shared<Word> {
    /// Events that did not fit into a ring buffer.
    pub lost_events: Word,
    /// One bit a port: the host's loopback ports that lead to the gateway.
    pub host_ports: [Word; 1024],
}
