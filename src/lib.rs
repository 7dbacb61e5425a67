//! Sayso's public surface is its CLI, files, HTTP API and MCP endpoint. The modules that are public
//! here are so only for its own tests and benchmarks, and may change in any release.
//!
//! Each module uses only those above it. `docs/architecture.md` says what each is for.

#[doc(hidden)]
#[macro_use]
pub mod model;

#[doc(hidden)]
pub mod ledger;

#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod net;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod review;

mod mcp;
#[doc(hidden)]
pub mod store;

mod providers;

mod identity;

mod authority;

mod gates;

mod alerts;
mod audit;
mod calls;
mod catalog;

#[doc(hidden)]
pub mod server;

#[doc(hidden)]
pub mod cards;
#[doc(hidden)]
pub mod client;

#[doc(hidden)]
pub mod console;
#[doc(hidden)]
pub mod demo;

mod cli;

/// Runs the `sayso` command with this process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
