//! Files that people write, and errors that point into them.

use std::fmt;

use serde::de::DeserializeOwned;

use super::text::{Text, is_hidden};

/// A mistake in a config, contract or policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileError {
    pub file: Text,
    pub line: Option<usize>,
    pub cause: Text,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for FileError {}

/// A file's name and text.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Source {
    /// Used only to say where a mistake is.
    pub file: Text,
    pub text: String,
}

impl Source {
    pub fn new(file: &str, text: &str) -> Self {
        Self { file: file.into(), text: text.to_owned() }
    }

    /// Reads UTF-8, or whatever a byte order mark announces.
    pub fn decode(file: &str, bytes: &[u8]) -> Result<Self, FileError> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let source = Self::new(file, &text.replace("\r\n", "\n"));
        if malformed {
            let at = source.text.find(char::REPLACEMENT_CHARACTER);
            return Err(source.error_at(at, "this is not UTF-8 text; save the file as UTF-8"));
        }
        Ok(source)
    }

    pub fn toml<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        toml::from_str(&self.text).map_err(|error| {
            let at = error.span().map(|span| span.start);
            self.with_stray(self.error_at(at, with_near_match(error.message())))
        })
    }

    /// Adds what a parser's message leaves out: a character on that line that is easily missed.
    pub fn with_stray(&self, error: FileError) -> FileError {
        if let Some(at) = self.text.lines().position(|line| line.trim_start().starts_with("```"))
            && error.line.is_none_or(|line| line == at + 1)
        {
            let cause =
                "this line is a Markdown fence; remove the lines that begin with ```".into();
            return FileError { line: Some(at + 1), cause, ..error };
        }
        let line = error.line.and_then(|line| self.text.lines().nth(line.checked_sub(1)?));
        let mut characters = line.unwrap_or_default().chars();
        let describe = |c: char| match c {
            '\u{a0}' => Some((c, "a no-break space")),
            '‘' | '’' | '“' | '”' => Some((c, "a curly quote")),
            '\t' | '\r' => None,
            _ => is_hidden(c).then_some((c, "an invisible character")),
        };
        let Some((stray, what)) = characters.find_map(describe) else { return error };
        let cause = format!("{}; this line has {what}, {stray}", error.cause.raw());
        FileError { cause: cause.into(), ..error }
    }

    pub fn error_at(&self, offset: Option<usize>, cause: impl Into<Text>) -> FileError {
        let line_at = |offset| self.text.bytes().take(offset).filter(|b| *b == b'\n').count() + 1;
        FileError { file: self.file.clone(), line: offset.map(line_at), cause: cause.into() }
    }

    /// An error at a dotted TOML key such as `require.0.that`, or at as much of it as is there.
    pub fn error_in(&self, key: &str, cause: impl fmt::Display) -> FileError {
        self.error_under(&key.split('.').collect::<Vec<_>>(), cause)
    }

    /// As [`Self::error_in`], for a key whose steps may themselves hold dots.
    pub fn error_under(&self, key: &[&str], cause: impl fmt::Display) -> FileError {
        let offset = toml_edit::Document::parse(self.text.as_str()).ok().and_then(|document| {
            let steps = key.iter().scan(document.as_item(), |item, &step| {
                *item = item.get(step).or_else(|| item.get(step.parse::<usize>().ok()?))?;
                Some(item.span())
            });
            steps.flatten().last().map(|span| span.start)
        });
        self.error_at(offset, format!("{}: {cause}", key.join(".")))
    }
}

/// The known name closest to a mistyped one, if any is close.
pub fn near_match<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Serde names Rust's types.
fn in_plain_words(message: &str) -> String {
    let wanted = match message.rsplit_once(", expected ") {
        Some((_, "usize" | "u8" | "u16" | "u32" | "u64")) => "a whole number, zero or more",
        Some((_, "i32" | "i64")) => "a whole number",
        Some((_, "a boolean")) => "true or false",
        Some((_, "a sequence")) => return "this must be a list, in [square brackets]".into(),
        _ => return message.replace("missing field", "missing key"),
    };
    let quotes = if message.starts_with("invalid type: string") { ", without quotes" } else { "" };
    format!("this must be {wanted}{quotes}")
}

/// Turns serde's "unknown field `x`, expected one of `a`, `b`" into a suggestion.
fn with_near_match(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(typed) = names.next().filter(|_| message.starts_with("unknown field")) else {
        return in_plain_words(message.trim());
    };
    let known: Vec<_> = names.collect();
    match near_match(typed, known.iter().copied()) {
        Some(near) => format!("unknown key `{typed}`; did you mean `{near}`?"),
        None => format!("unknown key `{typed}`; the keys here are: {}", known.join(", ")),
    }
}
