//! The six gates between a provider's tool and its effect.
//!
//! | Gate | Question | Asked |
//! |---|---|---|
//! | [`discover`] | What does the provider serve? | On connecting, on a notice, and before each write |
//! | [`compare`] | Is that what a reviewer pinned? | With each listing |
//! | [`qualify`] | Does this version keep its contract? | Before a version is admitted |
//! | [`authorize`] | May this agent make this call now? | For each call |
//! | [`execute`] | What did the provider answer? | Once for each authorized call |
//! | [`verify`] | Did the write take effect? | After each write |
//!
//! The other modules here are what several gates share.

pub mod authorize;
pub mod compare;
pub mod discover;
pub mod execute;
pub mod qualify;
pub mod verify;
pub mod vouching;

pub mod denials;
pub mod doubts;
pub mod intent;
pub mod invocation;
pub mod lease;
pub mod lookup;
pub mod meters;
pub mod outcome;
pub mod presence;
pub mod quotas;
pub mod verdict;
