//! Text on its way to a person. A [`Line`] can hold only what a terminal shows as itself.

mod charts;
mod diff;
mod doc;
mod line;
mod values;

pub use charts::{bar, gauge, sparkline};
pub use diff::{Diff, Unchanged};
pub use doc::{Doc, Medium};
pub use line::Line;
pub use values::{compact, is_small, key_of};

/// "1 call", "2 calls".
pub fn counted(count: usize, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ies"),
        None => format!("{count} {noun}s"),
    }
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, between: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(between)
}

/// A message from the model or the server, begun as a sentence. Ids keep their letter case.
pub fn sentence(message: impl ToString) -> String {
    let message = message.to_string();
    let starts_plainly = ["this ", "the ", "there ", "no ", "cannot ", "a ", "while "];
    let mut chars = message.chars();
    match chars.next().filter(|_| starts_plainly.iter().any(|it| message.starts_with(it))) {
        Some(first) => first.to_uppercase().chain(chars).collect(),
        None => message,
    }
}
