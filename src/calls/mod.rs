//! A call's life around the gates: the broker that takes it through them, its wait for people,
//! their decisions, its recovery after a crash, and its record.

pub mod broker;
pub mod decisions;
pub mod hold;
pub mod incidents;
mod offers;
mod origins;
mod recent;
pub mod records;
pub mod recovery;
mod remember;
pub mod tasks;
