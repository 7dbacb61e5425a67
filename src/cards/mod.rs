//! What a person is shown.

pub mod checks;
