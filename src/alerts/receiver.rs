//! A `[[notify]]` entry as it is written, and its checking.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::model::alert::{PageFormat, Topic};
use crate::model::digest::Digest;
use crate::model::ids::{GroupName, ReceiverName};
use crate::model::secret::Secret;
use crate::model::source::{FileError, Source};
use crate::model::time::Span;
use crate::net::{http_client, is_loopback};
use crate::providers::settings::{Template, parse_http_url};

/// The least that Standard Webhooks allows.
const SHORTEST_SECRET: usize = 24;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotifyTable {
    url: Template,
    name: Option<ReceiverName>,
    format: Option<PageFormat>,
    #[serde(default)]
    pub groups: BTreeSet<GroupName>,
    topics: Option<BTreeSet<Topic>>,
    #[serde(default)]
    after: Span,
    secret: Option<Template>,
    routing_key: Option<Template>,
}

/// Where pages go. It has no `Debug`, since its URL may be a secret.
pub struct Receiver {
    /// What its deliveries are stored under.
    pub name: String,
    pub(super) url: Url,
    pub(super) dialect: Dialect,
    pub(super) groups: BTreeSet<GroupName>,
    pub(super) topics: BTreeSet<Topic>,
    pub(super) after: Span,
    pub(super) http: reqwest::Client,
}

pub(super) enum Dialect {
    /// Without a shared secret, the registry's own key signs.
    Json {
        secret: Option<Vec<u8>>,
    },
    Slack,
    PagerDuty {
        routing_key: Secret,
    },
}

/// A key, and what is wrong with it.
type Mistake = (&'static str, String);

pub fn receivers(tables: &[NotifyTable], source: &Source) -> Result<Vec<Receiver>, FileError> {
    let mut all: Vec<Receiver> = Vec::new();
    for (index, table) in tables.iter().enumerate() {
        let locate =
            |(key, cause): Mistake| source.error_in(&format!("notify.{index}.{key}"), cause);
        let receiver = table.resolve().map_err(locate)?;
        if all.iter().any(|earlier| earlier.name == receiver.name) {
            let key = if table.name.is_some() { "name" } else { "url" };
            return Err(locate((key, "repeats an earlier entry".into())));
        }
        all.push(receiver);
    }
    Ok(all)
}

impl NotifyTable {
    fn resolve(&self) -> Result<Receiver, Mistake> {
        let format = self.format.unwrap_or(PageFormat::Json);
        let url = self.url.fill().and_then(|url| parse_http_url(url.expose().trim()));
        let url = url.map_err(|cause| ("url", cause))?;
        if format != PageFormat::Json && url.scheme() == "http" && !is_loopback(&url) {
            return Err(("url", format!("must be https://, since {format} is sent a credential")));
        }
        let has_secret = url.authority().contains('@') || url.query().is_some();
        if has_secret && url.scheme() == "http" && !is_loopback(&url) {
            return Err(("url", "must be https://, since it may hold a credential".into()));
        }
        let topics = self.topics.clone().unwrap_or_else(|| Topic::ALL.iter().copied().collect());
        if topics.is_empty() {
            return Err(("topics", "is empty; leave it out for all of them".into()));
        }
        Ok(Receiver {
            name: self.name.as_ref().map_or_else(|| self.own_name(format), ToString::to_string),
            dialect: self.dialect(format)?,
            http: http_client(&url).map_err(|error| ("url", error.to_string()))?,
            url,
            groups: self.groups.clone(),
            topics,
            after: self.after,
        })
    }

    fn dialect(&self, format: PageFormat) -> Result<Dialect, Mistake> {
        let fill = |key, template: &Option<Template>, taken_by| match template {
            Some(_) if format != taken_by => Err((key, format!("is for format = \"{taken_by}\""))),
            _ => template.as_ref().map(Template::fill).transpose().map_err(|cause| (key, cause)),
        };
        let secret = fill("secret", &self.secret, PageFormat::Json)?;
        let routing_key = fill("routing_key", &self.routing_key, PageFormat::PagerDuty)?;
        Ok(match format {
            PageFormat::Json => Dialect::Json { secret: secret.map(decode_secret).transpose()? },
            PageFormat::Slack => Dialect::Slack,
            PageFormat::PagerDuty => match routing_key.as_ref().map(|key| key.expose().trim()) {
                None | Some("") => {
                    return Err(("routing_key", "is needed: the service's integration key".into()));
                }
                Some(key) => Dialect::PagerDuty { routing_key: Secret::new(key.into()) },
            },
        })
    }

    /// From the entry as written, so that it survives reordering and the rotation of secrets.
    fn own_name(&self, format: PageFormat) -> String {
        let key = self.routing_key.as_ref().map(Template::written);
        let parts = json!([self.url.written(), key, self.groups, self.topics, self.after]);
        format!("{format}-{}", Digest::of_bytes(parts.to_string().as_bytes()).short())
    }
}

fn decode_secret(secret: Secret) -> Result<Vec<u8>, Mistake> {
    let text = secret.expose().trim();
    let bytes = BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text));
    bytes.ok().filter(|bytes| bytes.len() >= SHORTEST_SECRET).ok_or_else(|| {
        let cause = format!(
            "must be whsec_ and at least {SHORTEST_SECRET} bytes in base64, \
            as from: echo whsec_$(openssl rand -base64 32)"
        );
        ("secret", cause)
    })
}
