//! Calls, rules, scores and the engine that decides. Pure: no I/O, and the time is passed in.

#![deny(clippy::disallowed_methods)]

mod address;
mod broker;
mod call;
mod command;
mod credentials;
mod decision;
mod engine;
mod example;
mod exec;
mod file;
mod host;
mod host_pattern;
mod host_rules;
mod invocation;
mod local;
mod masking;
mod model_gateway;
mod movers;
mod network;
mod open;
mod path;
mod permit;
#[cfg(test)]
mod properties;
mod refresh;
mod remedy;
mod rule;
mod rule_set;
mod ruling;
mod score;
mod secrets;
mod sensitivity;
mod settings;
pub mod shell;
mod sieve;
mod socket;
mod state;
#[cfg(test)]
mod tests;
mod text;
mod trace;

pub use address::Reach;
pub use broker::Brokered;
pub use call::{Call, Process, Request};
pub use command::CommandPattern;
pub use credentials::{FOREIGN_CREDENTIAL, Fingerprint, Fingerprints};
pub use decision::{Decision, Reason, Verdict};
pub use engine::Engine;
pub use example::{Example, Examples};
pub use file::FilePattern;
pub use host::{Endpoint, Host, HostError};
pub use host_pattern::HostPattern;
pub use local::{Access, Exec, Open, quoted, quoted_path};
pub use masking::MOST_MASKED;
pub use model_gateway::ModelGateway;
pub use network::Treatment;
pub use path::PathPatterns;
pub use permit::{Permit, Vetted};
pub use refresh::issued;
pub use rule::{Effect, HostRule, Inspect, ModelApi, Origin, Rule, Subject};
pub use ruling::{Answer, Ruling};
pub use score::Score;
pub use secrets::{AtModels, Knowledge, SecretSettings};
pub use sensitivity::Sensitivity;
pub use settings::{ApprovalSettings, ContainmentSettings, Mode, Policy};
pub use state::{Containment, Extent, Situation, State};
pub use text::{is_unprintable, is_unseen, printable, toml_string};
pub use trace::Fit;
