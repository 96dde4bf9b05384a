//! The walls of a session: namespaces, the veth, the cgroup, eBPF, mounts, the terminal and the monitor.

mod agent;
pub mod bpf;
pub mod cgroup;
pub mod channel;
pub mod environment;
pub mod files;
pub mod identity;
pub mod init;
pub mod monitor;
pub mod network;
pub mod privileges;
pub mod stdio;
pub mod terminal;
pub mod trials;
