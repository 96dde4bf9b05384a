//! Every way out of a session. Each probe also runs without enforcer, where it must get through.

mod addresses;
mod as_root;
mod datagrams;
mod dns;
mod inside_sockets;
mod least_privilege;
mod loopback;
mod names;
mod nesting;
mod outside_sockets;
mod policy_files;
mod privileges;
mod processes;
mod socket_rules;
mod spellings;
pub mod support;
mod terminal;
mod trust;
