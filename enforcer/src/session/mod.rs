//! One run: its three processes, the state that decides its calls, and its control socket.

pub mod approval;
mod containment;
pub mod control;
mod flows;
mod gateway_process;
mod held_calls;
mod host_sockets;
mod kernel_reports;
mod launch;
mod live;
mod log_file;
mod messages;
mod monitor_link;
mod registry;
mod secrets;
mod supervise;
mod terminal_prompt;
mod view;

pub use launch::{Request, run};
