//! Which of a provider's configured values are credentials, to be masked in all that it says.
//!
//! A value is one if its name, its flag or its `${VARIABLE}` says so, or if it looks like a token.
//! Other values stay: masking a folder or an account id would spoil every result that names it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use url::Url;

use super::{ProviderTable, Reach, Template};
use crate::model::secret::Secret;

/// A word of a name that ends so marks a credential.
const SECRET_ENDINGS: &str =
    "key keys token tokens secret secrets password passwd passphrase credential credentials cookie";
const SECRET_WORDS: &str = "auth authorization bearer pass pat pw sig signature";
/// A name that ends in one of these words says what its value is, whatever else it holds.
const PLAIN_ENDINGS: &str = "id ids name user username email host region path dir file version \
    project account org tenant workspace database db bucket model type mode method scopes";
/// An unnamed value is taken for a token from this length, if it mixes letters and digits.
const SHORTEST_TOKEN: usize = 12;

pub(super) fn credentials_of(
    table: &ProviderTable,
    reach: &Reach,
    headers: &[(String, Secret)],
) -> Vec<Secret> {
    let mut found = Found::default();
    let mut templates: Vec<&Template> = table.headers.values().collect();
    headers.iter().for_each(|(name, value)| found.value(name, value.expose()));
    match reach {
        Reach::Url(url) => {
            templates.extend(&table.url);
            found.value("", url.expose());
        }
        Reach::Sql(_) | Reach::Origins => {}
        Reach::Command { args, env, .. } => {
            templates.extend(table.args.iter().chain(table.env.values()));
            env.iter().for_each(|(name, value)| found.value(name, value.expose()));
            found.arguments(args.iter().map(Secret::expose));
        }
    }
    for (name, value) in templates.into_iter().flat_map(Template::variables) {
        found.value(&name, value.expose());
    }
    found.0.into_iter().map(Secret::new).collect()
}

#[derive(Default)]
struct Found(Vec<String>);

impl Found {
    fn arguments<'a>(&mut self, args: impl Iterator<Item = &'a str>) {
        let mut flag = "";
        for arg in args {
            let named = arg.split_once(['=', ':']).filter(|(name, rest)| {
                !rest.starts_with("//") && !name.contains(char::is_whitespace)
            });
            match named {
                Some((name, value)) => self.value(name, value),
                // A shell's command line.
                None if arg.contains(' ') && !is_secret(flag) => self.arguments(arg.split(' ')),
                None if arg.starts_with('-') => {}
                None => self.value(flag, arg),
            }
            flag =
                if arg.starts_with('-') && named.is_none() || arg == "Bearer" { arg } else { "" };
        }
    }

    fn value(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if let Some(url) = Url::parse(value).ok().filter(Url::has_host) {
            return self.url(&url);
        }
        if let Ok(serde_json::Value::Object(members)) = serde_json::from_str(value) {
            let texts = members.iter().filter_map(|(name, it)| Some((name, it.as_str()?)));
            return texts.for_each(|(name, text)| self.value(name, text));
        }
        let last_word = words(name).pop().unwrap_or_default();
        if PLAIN_ENDINGS.split(' ').any(|plain| plain == last_word) || is_path(value) {
            return;
        }
        let scheme = value.split_once(' ').filter(|(scheme, _)| {
            last_word == "authorization" || ["bearer", "basic"].contains(&&*scheme.to_lowercase())
        });
        if let Some((_, token)) = scheme {
            let decoded =
                BASE64_STANDARD.decode(token).ok().and_then(|it| String::from_utf8(it).ok());
            self.0.extend(decoded.and_then(|pair| Some(pair.split_once(':')?.1.to_owned())));
            self.0.push(token.trim().to_owned());
        } else if last_word == "cookie" {
            let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
            self.0.extend(cookies.map(|(_, value)| value.to_owned()).chain([value.to_owned()]));
        } else if is_secret(name) || looks_random(value) {
            self.0.extend(value.lines().chain([value]).map(str::to_owned));
        } else {
            // A connection string, such as `Server=db;Password=…`.
            let pairs = value.split([';', ' ']).filter_map(|pair| pair.split_once('='));
            self.0.extend(pairs.filter(|(name, _)| is_secret(name)).map(|(_, it)| it.to_owned()));
        }
    }

    fn url(&mut self, url: &Url) {
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        self.0.extend(url.password().map(decoded));
        let parts = url.path().split('/').chain([url.username()]);
        self.0.extend(parts.map(decoded).filter(|part| looks_random(part)));
        url.query_pairs().for_each(|(name, value)| self.value(&name, &value));
    }
}

/// The lower-case words of `GITHUB_TOKEN`, `--api-key` or `apiKey`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

fn is_secret(name: &str) -> bool {
    let words = words(name);
    words.iter().any(|word| {
        SECRET_ENDINGS.split(' ').any(|ending| word.ends_with(ending))
            || SECRET_WORDS.split(' ').any(|secret| secret == word)
            || word == "pwd" && name != "PWD"
    })
}

/// A base64 key may begin with a slash too, but names nothing on the disk.
fn is_path(value: &str) -> bool {
    let folder = value.split('/').nth(1).map(|first| format!("/{first}"));
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || value.get(1..3) == Some(":\\")
        || value.starts_with('/') && folder.is_some_and(|it| std::path::Path::new(&it).exists())
}

/// Such as `sk_live_4eC39HqLyj`, and not `mcp-server-git` or `python3.11-slim`.
fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| {
        run.len() >= SHORTEST_TOKEN / 2
            && run
                .trim_end_matches(|c: char| c.is_ascii_digit())
                .contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    value.len() >= SHORTEST_TOKEN
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "_-.+=".contains(c))
        && value.split(['_', '-', '.']).any(is_mixed)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::Value;

    use super::*;
    use crate::model::source::Source;

    fn masked(table: &str, text: &str) -> Value {
        let source = Source::new("sayso.toml", table);
        let table: ProviderTable = source.toml().unwrap();
        let settings =
            table.resolve(&"p".parse().unwrap(), Path::new("."), Default::default(), &source);
        let mut value = Value::from(text);
        settings.unwrap().credentials.mask_value(&mut value, None);
        value
    }

    #[test]
    fn a_credential_is_masked_wherever_it_is_configured() {
        let args = [
            "'--api-key', 'swordfish'",
            "'--token=swordfish'",
            "'--header', 'Authorization: Bearer swordfish'",
            "'-c', 'run --password swordfish now'",
            "'postgres://ana:swordfish@db/shop'",
            "'-e', 'GITHUB_PAT=swordfish'",
            "'${UNSET_TOKEN:-swordfish}'",
        ];
        let others = [
            "command = 'x'\nenv.PGPASSWORD = 'swordfish'",
            "command = 'x'\nenv.DB = 'x'\nenv.CONNECTION = 'Server=db;Password=swordfish'",
            r#"command = 'x'
            env.HEADERS = '{"Authorization": "Bearer swordfish"}'"#,
            "url = 'http://localhost/mcp'\nheaders.X-Api-Key = 'swordfish'",
            "url = 'http://localhost/mcp'\nheaders.Authorization = 'Basic YW5hOnN3b3JkZmlzaA=='",
            "url = 'http://localhost/mcp'\nheaders.Cookie = 'a=1; session=swordfish'",
            "url = 'http://localhost/mcp?apiKey=swordfish'",
        ];
        let args = args.map(|args| format!("command = 'x'\nargs = [{args}]"));
        for table in args.iter().map(String::as_str).chain(others) {
            assert_eq!(masked(table, "is swordfish, c3dvcmRmaXNo"), "is ***, ***", "{table}");
        }
        assert_eq!(
            masked("command = 'x'\nenv.SHOP = 'sk_live_4eC39HqLyj'", "sk_live_4eC39HqLyj"),
            "***"
        );
    }

    #[test]
    fn a_credential_is_masked_inside_longer_base64() {
        let key = "dummy_k3y/Zq8+Wv71xTT";
        for pair in
            [format!("{key}:"), format!("u:{key}"), format!("api:{key}"), format!("me:{key}x")]
        {
            let left = masked(
                &format!("command = 'x'\nenv.PAY_KEY = '{key}'"),
                &BASE64_STANDARD.encode(pair),
            );
            assert!(left.as_str().is_some_and(|it| it.contains("***") && it.len() < 14), "{left}");
        }
    }

    #[test]
    fn other_settings_stay_in_results() {
        let table = "command = 'npx'\nargs = ['-y', 'server-filesystem', '/srv/share', 'python3.11-slim']\n\
            env = { GIT_AUTHOR_NAME = 'Ana Lopez', WORKSPACE_ID = 'a1b2c3d4e5f6a7b8', \
            GOOGLE_APPLICATION_CREDENTIALS = '/etc/key.json', TOOLSETS = 'repos,issues' }";
        let text = "server-filesystem /srv/share python3.11-slim Ana Lopez a1b2c3d4e5f6a7b8 \
            /etc/key.json repos,issues";
        assert_eq!(masked(table, text), text);
    }
}
