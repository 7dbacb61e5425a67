//! What a reviewer admits about a provider, in a form that can be shown and stored.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::json;

use super::{ProviderSettings, Template};
use crate::mcp::provider::Unreachable;
use crate::model::capability::Identity;
use crate::model::digest::{Digest, Domain};
use crate::model::json;
use crate::model::text::Text;
use crate::net::Trust;

const SECRET_NAME: &str = r"(?:key|token|secret|pass|pwd|auth|credential|cookie)[\w-]*";

/// Each alternative's one group is what gets masked.
static SECRET_PART: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"://([^/\s]+)@",
        r"[?&][\w.-]+=([^&\s]+)",
        &format!(r#"{SECRET_NAME}["']?\s*[=:]\s*(?:(?:bearer|basic)\s+)?(\S+)"#),
        &format!(r"(?:\s-[\w-]*{SECRET_NAME}|bearer)\s+(\S+)"),
        r"\$\{\w+\}",
        r"([\w+-]*[a-z0-9]{20}[\w+=-]*|[\w-]*[0-9a-f]{8}(?:-[0-9a-f]{4}){3}[\w-]*)",
    ];
    pattern(&alternatives.join("|"))
});
static SECRET_FLAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"^-[\w-]*{SECRET_NAME}$")));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\$\{\w+\}$"));

#[expect(clippy::expect_used, reason = "the patterns are fixed")]
fn pattern(text: &str) -> Regex {
    // ASCII classes compile in a fraction of the time.
    Regex::new(&format!("(?i){}", text.replace(r"\w", "[a-z0-9_]"))).expect("a pattern")
}

impl ProviderSettings {
    /// Values count as written, so a secret behind `${…}` can rotate. Pinned files are read anew.
    pub async fn identity(&self, salt: &str, server_name: &str) -> Result<Identity, Unreachable> {
        let (table, redactor) = (&self.written, Redactor { salt });
        let mut parts = BTreeMap::<Text, Text>::new();
        let mut add = |key: &str, value: String| parts.insert(key.into(), value.into());
        add("name", server_name.to_owned());
        if let Some(command) = &table.command {
            add("command", redactor.secrets_in(command.written()));
            add("args", json::to_string(&redactor.arguments(&table.args)));
        }
        if let Some(cwd) = &table.cwd {
            add("cwd", redactor.secrets_in(cwd.written()));
        }
        if let Some((url, origin)) = table.url.as_ref().zip(self.origins.last()) {
            add("url", redactor.secrets_in(url.written()));
            if url.written().contains("${") {
                // A variable may rotate a secret, but not point somewhere else unnoticed.
                add("origin", redactor.whole(&origin.ascii_serialization()));
            }
        }
        if let Some(database) = &self.database {
            // Its password may rotate, but it may not point somewhere else unnoticed.
            add("sql", redactor.whole(&database.place()));
        }
        for (group, values) in [("env", &table.env), ("headers", &table.headers)] {
            for (name, value) in values {
                add(&format!("{group}.{name}"), redactor.whole(value.written()));
            }
        }
        if self.audience.is_some() {
            add("credential", "per-call".into());
        }
        if let Some(audience) = &table.audience {
            add("audience", redactor.secrets_in(audience));
        }
        if let Trust::Only(certificates) = &self.trust {
            add("ca", certificates.digest().to_string());
        }
        if let Some((written, oauth)) = table.oauth.as_ref().zip(self.oauth.as_ref()) {
            // Not the secret, even as written: these say whose authority the provider is sent.
            let origin = oauth.request.url.origin().ascii_serialization();
            add("oauth.token_url", redactor.secrets_in(written.token_url.written()));
            add("oauth.origin", redactor.whole(&origin));
            add("oauth.client_id", redactor.secrets_in(written.client_id.written()));
            if let Trust::Only(certificates) = &oauth.request.trust {
                add("oauth.ca", certificates.digest().to_string());
            }
            let asked = json!([written.scopes, written.resource, written.params]);
            add("oauth.asks", redactor.secrets_in(&asked.to_string()));
        }
        if !table.observer_origins.is_empty() {
            add("observer_origins", json::to_string(&table.observer_origins));
        }
        for file in &table.pin_files {
            let digest = digest_of(&self.home.join(file)).await.map_err(|error| {
                Unreachable(format!("its pinned file {} cannot be read: {error}", file.display()))
            })?;
            add(&format!("pin_files.{}", file.display()), digest.to_string());
        }
        Ok(Identity(parts))
    }
}

async fn digest_of(file: &Path) -> std::io::Result<Digest> {
    let file = file.to_owned();
    let read = move || {
        // Reading a pipe or a device might never end.
        if !file.metadata()?.is_file() {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        Ok(Digest::of_bytes(&std::fs::read(file)?))
    };
    tokio::task::spawn_blocking(read).await?
}

/// Such as `modelcontextprotocol`: as long as a token, but not random.
fn is_words(text: &str) -> bool {
    text.len() < 32 && text.chars().all(|c| c.is_ascii_lowercase() || c == '-')
}

/// Replaces secrets with salted digests, so that a change shows and the secret does not.
struct Redactor<'a> {
    salt: &'a str,
}

impl Redactor<'_> {
    fn whole(&self, secret: &str) -> String {
        if VARIABLE.is_match(secret) {
            return secret.to_owned();
        }
        let digest = Digest::of_json(Domain::Identity, &json!([self.salt, secret])).to_string();
        format!("<hidden {}>", digest.chars().skip("sha256:".len()).take(32).collect::<String>())
    }

    fn secrets_in(&self, text: &str) -> String {
        let mask = |found: &Captures| {
            let (all, start) = (&found[0], found.get(0).map_or(0, |all| all.start()));
            let Some(secret) = found.iter().skip(1).flatten().next().filter(|_| !is_words(all))
            else {
                return all.to_owned();
            };
            let before = all.get(..secret.start() - start).unwrap_or_default();
            let after = all.get(secret.end() - start..).unwrap_or_default();
            format!("{before}{}{after}", self.whole(secret.as_str()))
        };
        SECRET_PART.replace_all(text, mask).into_owned()
    }

    fn arguments(&self, args: &[Template]) -> Vec<String> {
        let before = std::iter::once("").chain(args.iter().map(Template::written));
        let shown = |(before, arg): (&str, &Template)| match SECRET_FLAG.is_match(before) {
            true => self.whole(arg.written()),
            false => self.secrets_in(arg.written()),
        };
        before.zip(args).map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::ProviderTable;
    use super::*;
    use crate::model::source::Source;

    async fn identity(table: &str, home: &Path) -> Result<String, Unreachable> {
        let source = Source::new("sayso.toml", table);
        let table: ProviderTable = source.toml().unwrap();
        let settings =
            table.resolve(&"p".parse().unwrap(), home, Default::default(), &source).unwrap();
        Ok(json::to_string(&settings.identity("salt", "server").await?))
    }

    #[tokio::test]
    async fn secrets_are_covered_but_not_shown() {
        let args = [
            "'--api-key', 'SWORD'",
            "'--token=SWORD'",
            "'--header', 'Authorization: Bearer SWORD'",
            "'-c', 'run --password SWORD now'",
            "'postgres://ana:SWORD@db/shop'",
            "'ghp_SWORD0123456789abcdefghij'",
            "'${UNSET_IN_TESTS:-sk-SWORD0123456789abcdefghij}'",
        ];
        let others = [
            "command = 'x'\nenv = { A = 'SWORD' }",
            "url = 'http://localhost/mcp'\nheaders = { X-Key = 'SWORD' }",
            "url = 'http://ana:SWORD@localhost/mcp'\ncredential = 'per-call'",
            "url = 'http://localhost/mcp?a=1&k=SWORD'",
            "url = 'http://localhost/s/SWORD0123456789abcdefghij/mcp'",
        ];
        let args = args.map(|args| format!("command = 'x'\nargs = [{args}]"));
        for table in args.iter().map(String::as_str).chain(others) {
            let shown = identity(table, Path::new(".")).await.unwrap();
            assert!(!shown.contains("SWORD"), "{shown}");
            let other = identity(&table.replace("SWORD", "OTHER"), Path::new(".")).await.unwrap();
            assert_ne!(shown, other);
        }
    }

    #[tokio::test]
    async fn ordinary_arguments_and_variables_show_as_written() {
        let args = r#"["-y","@modelcontextprotocol/server-filesystem","/srv/é","--key","${PATH}"]"#;
        let shown = identity(&format!("command = 'npx'\nargs = {args}"), Path::new(".")).await;
        assert!(shown.unwrap().contains(&json::to_string(args)));
    }

    #[tokio::test]
    async fn a_pinned_file_is_read_each_time() {
        let home = tempfile::tempdir().unwrap();
        let read = || identity("command = 'x'\npin_files = ['a.js']", home.path());
        assert!(read().await.unwrap_err().0.contains("a.js cannot be read"));
        std::fs::write(home.path().join("a.js"), "1").unwrap();
        let first = read().await.unwrap();
        std::fs::write(home.path().join("a.js"), "2").unwrap();
        assert_ne!(read().await.unwrap(), first);
    }
}
