//! The Model Context Protocol, toward agents and toward providers.
//!
//! Definitions, arguments and results stay JSON values from end to end, so that fields which
//! Sayso does not know arrive whole.

pub mod bridge;
pub mod endpoint;
pub(crate) mod framing;
pub mod guard;
pub(crate) mod headers;
pub mod progress;
pub mod protocol;
pub mod provider;
pub mod quota;
#[cfg(test)]
mod tests;
