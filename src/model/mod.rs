//! Types and pure rules. Nothing here does I/O.

#[macro_use]
pub(crate) mod macros;

pub mod alert;
pub mod approval;
pub mod call;
pub mod capability;
pub mod contract;
pub mod delegation;
pub mod digest;
pub mod drift;
pub mod effect;
pub mod fold;
pub mod ids;
pub mod incident;
pub mod instance;
pub mod json;
pub mod limits;
pub mod listing;
pub mod money;
pub mod policy;
pub mod problem;
pub mod reason;
pub mod repeat;
pub mod retention;
pub mod review;
pub mod secret;
pub mod server_key;
pub mod signature;
pub mod skill;
pub mod source;
pub mod stop;
pub mod sync;
pub mod text;
pub mod time;
pub mod user;

/// This program's version, with the commit that it was built from.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("SAYSO_BUILT_FROM"), ")");
