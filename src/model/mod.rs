//! Types and pure rules. Nothing here does I/O.

#[macro_use]
pub(crate) mod macros;

pub mod address;
pub mod alert;
pub mod approval;
pub mod call;
pub(crate) mod capability;
pub(crate) mod contract;
pub mod delegation;
pub mod digest;
pub mod drift;
pub mod edit;
pub mod effect;
pub(crate) mod fold;
pub mod ids;
pub mod incident;
pub(crate) mod instance;
pub(crate) mod json;
pub(crate) mod keyring;
pub(crate) mod limits;
pub mod listing;
pub(crate) mod money;
pub(crate) mod numerals;
pub(crate) mod offering;
pub mod policy;
pub mod problem;
pub mod reason;
pub(crate) mod repeat;
pub(crate) mod retention;
pub mod review;
pub mod secret;
pub mod server_key;
pub mod signature;
pub(crate) mod skill;
pub mod source;
pub(crate) mod stop;
pub mod succession;
pub(crate) mod sync;
pub mod text;
pub mod time;
pub mod user;

/// This program's version, with the commit that it was built from.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("SAYSO_BUILT_FROM"), ")");
