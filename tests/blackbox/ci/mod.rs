//! The GitHub action and the workflow, on a stand-in for a runner.

mod action;
pub mod runner;
