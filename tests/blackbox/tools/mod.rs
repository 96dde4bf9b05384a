//! Everyday clients against real servers: what the policy allows behaves as it does without us.

mod bodies;
mod caller;
mod client_proxies;
mod control;
mod fidelity;
pub mod git;
mod grpc;
mod logins;
mod multiplexing;
mod names;
mod office_proxy;
mod ports;
mod servers;
mod streams;
mod trust;
mod tunnels;
mod websocket;
