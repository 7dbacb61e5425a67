//! What a person is shown of one item. Each card is written once, as a [`Doc`], which the console
//! draws and the CLI prints.

pub(crate) mod adoption;
pub(crate) mod call;
pub(crate) mod checks;
pub(crate) mod definition;
pub(crate) mod delegation;
pub(crate) mod drift;
pub(crate) mod effect;
mod evidence;
pub(crate) mod findings;
mod grounds;
pub(crate) mod incident;
pub(crate) mod meaning;
mod preview;
pub(crate) mod reader;
pub(crate) mod report;
pub(crate) mod skill;
pub(crate) mod text;
mod tone;
pub(crate) mod version;

pub use self::text::{Doc, Line};
pub use self::tone::Tone;
