//! The fields of a dialog.

use std::str::FromStr;

use crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::backend::crossterm::to_input_request;
use tui_input::{Input, InputRequest};

use crate::cards::Line;
use crate::model::text::Text;

pub const LONGEST_ENTRY: usize = 2000;

pub struct Field {
    pub label: String,
    pub entry: Entry,
    pub hint: &'static str,
    /// Shown only while that choice has one of those values.
    only_if: Option<(&'static str, Vec<&'static str>)>,
    /// It means the same for every item of a batch.
    pub shared: bool,
}

pub enum Entry {
    Text(Input),
    /// It only tells, and never has the focus.
    Note(Line),
    Choice {
        options: Vec<&'static str>,
        chosen: Option<usize>,
    },
}

impl Field {
    pub fn text(label: &str, value: impl ToString, hint: &'static str) -> Self {
        let entry = Entry::Text(Input::new(value.to_string()));
        Self { label: label.into(), entry, hint, only_if: None, shared: false }
    }

    pub fn note(label: &str, note: impl Into<Line>) -> Self {
        Self { entry: Entry::Note(note.into()), ..Self::text(label, "", "") }
    }

    pub fn reason(hint: &'static str) -> Self {
        Self::text("Reason", "", hint).shared()
    }

    pub fn shared(self) -> Self {
        Self { shared: true, ..self }
    }

    pub fn starting_at(mut self, option: &str) -> Self {
        if let Entry::Choice { options, chosen } = &mut self.entry {
            *chosen = options.iter().position(|it| *it == option);
        }
        self
    }

    /// A choice that starts at its first option.
    pub fn choice(label: &'static str, options: &[&'static str]) -> Self {
        let entry = Entry::Choice { options: options.to_vec(), chosen: Some(0) };
        Self { entry, ..Self::text(label, "", "") }
    }

    /// A choice with no default.
    pub fn open_choice(label: &'static str, options: &[&'static str]) -> Self {
        let entry = Entry::Choice { options: options.to_vec(), chosen: None };
        Self { entry, ..Self::text(label, "", "choose with ← →") }
    }

    pub fn only_if(self, choice: &'static str, values: &[&'static str]) -> Self {
        Self { only_if: Some((choice, values.to_vec())), ..self }
    }

    fn value(&self) -> &str {
        match &self.entry {
            Entry::Text(input) => input.value().trim(),
            Entry::Note(_) => "",
            Entry::Choice { options, chosen } => chosen.map_or("", |at| options[at]),
        }
    }
}

#[derive(Default)]
pub struct Form {
    pub fields: Vec<Field>,
    focus: usize,
}

impl Form {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { fields, focus: 0 }
    }

    /// The fields that apply, each with whether it has the focus.
    pub fn shown(&self) -> impl Iterator<Item = (&Field, bool)> {
        let fields = self.fields.iter().enumerate().filter(|it| self.applies(it.1));
        fields.map(|(at, field)| (field, at == self.focus))
    }

    /// Empty for a field that is not there or does not apply.
    pub fn value(&self, label: &str) -> &str {
        let mut named = self.fields.iter().filter(|field| field.label == label);
        named.find(|field| self.applies(field)).map_or("", Field::value)
    }

    pub fn optional<T: FromStr<Err: ToString>>(&self, label: &str) -> Result<Option<T>, String> {
        let value = Some(self.value(label)).filter(|value| !value.is_empty());
        let parsed = value.map(str::parse::<T>).transpose();
        parsed.map_err(|cause| format!("{label}: {}", cause.to_string()))
    }

    pub fn required<T: FromStr<Err: ToString>>(&self, label: &str) -> Result<T, String> {
        self.optional(label)?.ok_or_else(|| format!("{label} is needed."))
    }

    /// Values between commas or spaces.
    pub fn list<T: FromStr<Err: ToString>>(&self, label: &str) -> Result<Vec<T>, String> {
        let words = self.value(label).split([',', ' ']).filter(|word| !word.is_empty());
        let parsed: Result<Vec<T>, _> = words.map(str::parse::<T>).collect();
        parsed.map_err(|cause| format!("{label}: {}", cause.to_string()))
    }

    pub fn reason(&self) -> Result<Text, String> {
        self.required::<String>("Reason").map(Text::from)
    }

    pub fn move_focus(&mut self, forward: bool) {
        let count = self.fields.len();
        let mut order = (1..=count).map(|by| self.focus + if forward { by } else { count - by });
        let next = order.find(|at| {
            let field = &self.fields[at % count];
            self.applies(field) && !matches!(field.entry, Entry::Note(_))
        });
        self.focus = next.map_or(0, |at| at % count);
    }

    pub fn press(&mut self, key: KeyEvent) {
        match self.fields.get_mut(self.focus).map(|field| &mut field.entry) {
            Some(Entry::Text(input)) => edit(input, key),
            Some(Entry::Choice { options, chosen }) => {
                let last = options.len() - 1;
                *chosen = match key.code {
                    KeyCode::Left => Some(chosen.map_or(0, |at| at.saturating_sub(1))),
                    KeyCode::Right => Some(chosen.map_or(0, |at| last.min(at + 1))),
                    _ => *chosen,
                };
            }
            Some(Entry::Note(_)) | None => {}
        }
    }

    pub fn paste(&mut self, text: &str) -> Result<(), String> {
        match self.fields.get_mut(self.focus).map(|field| &mut field.entry) {
            Some(Entry::Text(input)) => paste(input, text),
            _ => Err("Pasted text goes only into a text field.".into()),
        }
    }

    fn applies(&self, field: &Field) -> bool {
        field.only_if.as_ref().is_none_or(|(choice, values)| values.contains(&self.value(choice)))
    }
}

pub fn edit(input: &mut Input, key: KeyEvent) {
    match to_input_request(&Event::Key(key)) {
        Some(InputRequest::InsertChar(_)) if input.value().len() >= LONGEST_ENTRY => {}
        Some(request) => drop(input.handle(request)),
        None => {}
    }
}

/// Pasted lines become one line of text, and never keys.
pub fn paste(input: &mut Input, text: &str) -> Result<(), String> {
    if input.value().len() + text.len() > LONGEST_ENTRY {
        return Err(format!("Nothing was pasted: a field takes at most {LONGEST_ENTRY} bytes."));
    }
    let lines: Vec<_> = text.split(['\r', '\n']).filter(|line| !line.is_empty()).collect();
    for c in lines.join(" ").chars() {
        input.handle(InputRequest::InsertChar(c));
    }
    Ok(())
}
