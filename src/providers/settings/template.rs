//! Config values that take parts from the environment.

use std::env::VarError;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::model::secret::Secret;

#[expect(clippy::expect_used, reason = "the pattern is fixed")]
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\})?").expect("a pattern")
});

/// Text with `${NAME}` or `${NAME:-default}` in it; `$${` is a plain `${`. It may hold a secret
/// even as written.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Template(Secret);

impl Template {
    pub fn new(written: String) -> Self {
        Self(Secret::new(written))
    }

    pub fn written(&self) -> &str {
        self.0.expose()
    }

    pub fn fill(&self) -> Result<Secret, String> {
        self.fill_from(|name| std::env::var(name))
    }

    /// Each variable that it names, with the value that it gets.
    pub fn variables(&self) -> Vec<(String, Secret)> {
        let variable = |found: regex::Captures<'_>| {
            let value = Self::new(found[0].to_owned()).fill().ok()?;
            Some((found.get(1)?.as_str().to_owned(), value))
        };
        PLACEHOLDER.captures_iter(self.written()).filter_map(variable).collect()
    }

    fn fill_from(
        &self,
        variable: impl Fn(&str) -> Result<String, VarError>,
    ) -> Result<Secret, String> {
        let mut plain = PLACEHOLDER.split(self.written());
        let mut filled = plain.next().unwrap_or_default().to_owned();
        for (found, after) in PLACEHOLDER.captures_iter(self.written()).zip(plain) {
            match found.get(1).map(|name| name.as_str()) {
                None if &found[0] == "$${" => filled.push_str("${"),
                None => return Err("write ${NAME}, ${NAME:-default}, or $${ for a plain ${".into()),
                Some(name) => match (variable(name), found.get(2)) {
                    (Ok(value), default) if !value.is_empty() || default.is_none() => {
                        filled.push_str(&value);
                    }
                    (Err(VarError::NotUnicode(_)), _) => {
                        return Err(format!("the environment variable {name} is not UTF-8 text"));
                    }
                    (_, Some(default)) => filled.push_str(default.as_str()),
                    (_, None) => return Err(format!("the environment variable {name} is not set")),
                },
            }
            filled.push_str(after);
        }
        Ok(Secret::new(filled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str) -> Result<String, String> {
        let variable = |name: &str| match name {
            "KEY" => Ok("s3${KEY}".to_owned()),
            "EMPTY" => Ok(String::new()),
            _ => Err(VarError::NotPresent),
        };
        Template(Secret::new(text.into())).fill_from(variable).map(|text| text.expose().into())
    }

    #[test]
    fn variables_are_filled_once() {
        assert_eq!(fill("${KEY}").unwrap(), "s3${KEY}");
        assert_eq!(
            fill("a ${EMPTY}${GONE:-b}${EMPTY:-c} $KEY $${KEY}").unwrap(),
            "a bc $KEY ${KEY}"
        );
    }

    #[test]
    fn a_mistake_names_the_variable_and_never_the_value() {
        assert_eq!(
            fill("hunter2 ${GONE}").unwrap_err(),
            "the environment variable GONE is not set"
        );
        for text in ["hunter2${KEY", "hunter2${}", "${hunter2 x}"] {
            assert!(!fill(text).unwrap_err().contains("hunter2"));
        }
    }
}
