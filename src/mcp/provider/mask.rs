//! Keeps configured secrets out of what is repeated from a provider.
//!
//! Errors and stderr lose every configured value. Results lose only credentials, since a folder or
//! an account's name is configured too, and the agent needs to read it.

use std::cmp::Reverse;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::{BearerSource, Transport};
use crate::model::secret::Secret;

const MASKED: &str = "***";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Shorter values, such as `1`, `true` or `-y`, would blot out ordinary words.
const SHORTEST_SECRET: usize = 6;
/// A segment of a URL's path is taken for a secret from this length.
const SHORTEST_WORD: usize = 12;
const LONGEST_TEXT: usize = 2000;

/// What stands for a secret inside longer base64, such as that of `user:SECRET`: for each of the
/// three places at which it can begin, the characters that come from its bytes alone.
fn within_base64(secret: &str) -> Vec<String> {
    let shifted = (0..3_usize).filter_map(|shift| {
        let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(shift) + secret);
        Some(encoded.get((shift * 4).div_ceil(3)..(shift + secret.len()) * 4 / 3)?.to_owned())
    });
    shifted.flat_map(|form| [form.replace('+', "-").replace('/', "_"), form]).collect()
}

/// A provider's credentials, in each form in which it may echo them.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Longest first, so that a secret is masked before any part of it.
    forms: Vec<Secret>,
    bearer: Option<Arc<dyn BearerSource>>,
}

impl Credentials {
    pub fn new(secrets: Vec<Secret>, bearer: Option<Arc<dyn BearerSource>>) -> Self {
        let secrets = secrets.iter().map(Secret::expose).filter(|it| it.len() >= SHORTEST_SECRET);
        let in_each_form = |secret: &str| {
            let quoted = Value::from(secret).to_string();
            let plain = [
                secret.to_owned(),
                quoted.get(1..quoted.len() - 1).unwrap_or(secret).to_owned(),
                utf8_percent_encode(secret, ESCAPED).to_string(),
                BASE64_STANDARD_NO_PAD.encode(secret),
            ];
            plain.into_iter().chain(within_base64(secret))
        };
        let mut forms: Vec<_> = secrets.flat_map(in_each_form).collect();
        forms.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        forms.dedup();
        Self { forms: forms.into_iter().map(Secret::new).collect(), bearer }
    }

    /// With the tokens of this source too.
    pub fn with(self, source: Arc<dyn BearerSource>) -> Self {
        Self { bearer: Some(source), ..self }
    }

    /// Masks them in every string and key. `token` is the one that this call alone was sent with.
    pub fn mask_value(&self, value: &mut Value, token: Option<&Secret>) {
        let issued = self.issued();
        let secrets: Vec<_> = issued.iter().chain(token).chain(&self.forms).collect();
        if !secrets.is_empty() {
            mask_within(value, &secrets);
        }
    }

    pub fn mask_text(&self, text: &mut String, token: Option<&Secret>) {
        let issued = self.issued();
        mask_in(text, &issued.iter().chain(token).chain(&self.forms).collect::<Vec<_>>());
    }

    fn issued(&self) -> Vec<Secret> {
        self.bearer.as_ref().map(|source| source.secrets()).unwrap_or_default()
    }
}

fn mask_in(text: &mut String, secrets: &[&Secret]) {
    for secret in secrets.iter().map(|it| it.expose()).filter(|it| !it.is_empty()) {
        if text.contains(secret) {
            *text = text.replace(secret, MASKED);
        }
    }
}

fn mask_within(value: &mut Value, secrets: &[&Secret]) {
    match value {
        Value::String(text) => mask_in(text, secrets),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_within(item, secrets)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| mask_within(member, secrets));
            if members.keys().any(|key| secrets.iter().any(|it| key.contains(it.expose()))) {
                for (mut key, member) in std::mem::take(members) {
                    mask_in(&mut key, secrets);
                    members.insert(key, member);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

pub struct Mask {
    /// Longest first, so that a secret is masked before any part of it.
    secrets: Vec<String>,
    pub credentials: Credentials,
}

impl Mask {
    pub fn of(transport: &Transport, credentials: Credentials) -> Self {
        let mut mask = Self { secrets: Vec::new(), credentials };
        match transport {
            Transport::Stdio { args, env, .. } => {
                args.iter().for_each(|arg| mask.add(arg.expose()));
                env.iter().for_each(|(_, value)| mask.add(value.expose()));
            }
            Transport::Http { url, headers, .. } => {
                mask.add(url.expose());
                headers.iter().for_each(|(_, value)| mask.add(value.expose()));
            }
        }
        mask.secrets.sort_by_key(|secret| Reverse(secret.len()));
        mask
    }

    /// A value such as `Bearer X`, `--token=X` or a URL may be echoed whole or in part.
    fn add(&mut self, value: &str) {
        let mut parts: Vec<&str> = value.lines().map(str::trim).collect();
        parts.extend(value.split_once([' ', '=']).map(|(_, rest)| rest.trim()));
        let url = url::Url::parse(value).ok();
        if let Some(url) = &url {
            parts.extend([url.username(), url.password().unwrap_or_default()]);
            parts.extend(url.path().split('/').filter(|word| word.len() >= SHORTEST_WORD));
            let pairs = url.query().unwrap_or_default().split('&');
            parts.extend(pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value)));
        }
        for part in parts.into_iter().filter(|part| part.len() >= SHORTEST_SECRET) {
            self.secrets.push(part.to_owned());
            self.secrets.push(percent_decode_str(part).decode_utf8_lossy().into_owned());
        }
    }

    /// `text` without the secrets, cut to a length fit for a message.
    pub fn apply(&self, text: &str) -> String {
        let mut text =
            self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASKED));
        self.credentials.mask_text(&mut text, None);
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text
    }
}
