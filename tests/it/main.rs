//! The integration tests: one binary, so that it is linked once, with one module a topic.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test may panic")]

#[allow(dead_code, unused_imports, reason = "no one test needs all of it")]
mod support;

mod access;
mod admission;
mod asking;
mod audit;
mod console;
mod crash;
mod demo;
mod governing;
mod guides;
mod holding;
mod installed;
mod layers;
mod matrix;
mod mcp;
mod operations;
mod paging;
mod payments;
mod postgres;
mod protocol;
mod real;
mod refunds;
mod review;
mod sdk;
mod server;
mod stored;
mod trust;
mod usage;
