//! The kinds of text. A card names a tone, and a theme says what it looks like.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    /// Every other tone is laid over this one.
    Plain,
    Strong,
    Muted,
    Border,
    Heading,
    /// Keys, and whatever has the focus.
    Accent,
    Selected,
    /// The cursor of a text field, and the chosen one of several options.
    Cursor,
    Good,
    Warning,
    Danger,
    /// What must not be missed: a stop in force, stale data.
    Alarm,
    /// The agent's word.
    Claim,
    /// What the broker read for itself.
    Fact,
    /// A character that would otherwise be invisible.
    Escape,
    Added,
    Removed,
    AddedWord,
    RemovedWord,
    /// The span that a scan finding is about.
    Finding,
}
