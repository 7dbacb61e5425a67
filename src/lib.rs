//! Sayso's public surface is its CLI, files, HTTP API and MCP endpoint. The modules below are
//! visible only to its own tests and benchmarks, and may change in any release.

// First, since the others use its macros.
#[doc(hidden)]
#[macro_use]
pub mod model;

#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod broker;
#[doc(hidden)]
pub mod cards;
mod cli;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod console;
#[doc(hidden)]
pub mod demo;
#[doc(hidden)]
pub mod ledger;
#[doc(hidden)]
pub mod mcp;
#[doc(hidden)]
pub mod net;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod registry;
#[doc(hidden)]
pub mod review;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod store;

/// Runs the `sayso` command with this process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
