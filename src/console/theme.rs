//! What each kind of text looks like. Screens name a [`Tone`], never a colour.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::cards::Tone;
use crate::model::source::{FileError, Source};

pub const BUILT_IN: [(&str, &str); 6] = [
    ("terminal", include_str!("../../themes/terminal.toml")),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("colour-blind", include_str!("../../themes/colour-blind.toml")),
    ("no-colour", include_str!("../../themes/no-colour.toml")),
];

/// One tone in a theme file.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Look {
    fg: Option<Color>,
    bg: Option<Color>,
    bold: bool,
    dim: bool,
    italic: bool,
    underline: bool,
    reverse: bool,
}

impl Look {
    fn style(self) -> Style {
        let modifiers = [
            (self.bold, Modifier::BOLD),
            (self.dim, Modifier::DIM),
            (self.italic, Modifier::ITALIC),
            (self.underline, Modifier::UNDERLINED),
            (self.reverse, Modifier::REVERSED),
        ];
        let add_modifier = modifiers.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        Style { fg: self.fg, bg: self.bg, add_modifier, ..Style::new() }
    }
}

pub type Looks = BTreeMap<Tone, Look>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    extends: Option<String>,
    #[serde(default)]
    styles: Looks,
}

#[derive(Clone, Debug, Default)]
pub struct Theme(Looks);

impl Theme {
    pub fn built_in(name: &str) -> Option<Self> {
        let (name, text) = BUILT_IN.iter().find(|it| it.0.eq_ignore_ascii_case(name.trim()))?;
        Self::parse(&Source::new(name, text)).ok()
    }

    pub fn names() -> String {
        BUILT_IN.map(|it| it.0).join(", ")
    }

    /// A file that leaves tones out takes them from the theme that it extends, or from `terminal`.
    pub fn parse(source: &Source) -> Result<Self, FileError> {
        let file: File = source.toml()?;
        if source.text == BUILT_IN[0].1 {
            return Ok(Self(file.styles));
        }
        let base = Self::built_in(file.extends.as_deref().unwrap_or(BUILT_IN[0].0));
        let unknown = || source.error_in("extends", format!("must be one of: {}", Self::names()));
        Ok(base.ok_or_else(unknown)?.with(file.styles))
    }

    pub fn with(mut self, looks: Looks) -> Self {
        self.0.extend(looks);
        self
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.0.get(&tone).copied().unwrap_or_default().style()
    }
}
