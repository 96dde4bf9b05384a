//! Swaps secrets for placeholders and back. Pure: no I/O and no clock.
//!
//! `request` masks a model call and fills the `vault`. `events` cuts the model's answer into JSON
//! documents, and `answer` restores the values in their tool calls. `echo` blanks a brokered
//! credential in whatever its host sends back.

#![deny(clippy::disallowed_methods)]

mod answer;
mod echo;
mod events;
mod json;
mod request;
#[cfg(test)]
mod tests;
mod vault;

pub use answer::Restorer;
pub use echo::{Echo, Spellings};
pub use events::Events;
pub use request::{Masked, mask};
pub use vault::Vault;
