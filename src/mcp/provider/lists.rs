//! Listing what a provider offers, page by page and within the limits.

use serde_json::{Value, json};
use tokio::time::timeout;

use super::exchange::RpcMethod;
use super::handshake::{self, Greeting};
use super::{CallError, Connection, Relist, ToolList, Unreachable};
use crate::mcp::protocol::{code, listing_of};
use crate::model::offering::{KIND_KEY, Offering};
use crate::model::sync::lock;

const MOST_PAGES: usize = 1000;
/// A whole list may take as long as this many pages.
const PAGES_OF_TIME: u32 = 3;
/// Writes may be waiting for the listing.
const OTHERS_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

struct Pages {
    entries: Vec<Value>,
    last: Value,
}

impl Connection {
    /// What the provider offers now.
    pub async fn list_tools(&self, relist: Relist) -> Result<ToolList, Unreachable> {
        let announced = *self.0.context.changes.borrow();
        let Pages { entries: mut tools, last } = self.list(Offering::Tool).await?;
        for tool in tools.iter_mut().filter_map(Value::as_object_mut) {
            tool.shift_remove(KIND_KEY);
        }
        let greeting = self.greeting_now(&last, relist).await?;
        let known = lock(&self.0.others).clone();
        let others = match known.filter(|it| relist == Relist::Tools && it.0 == announced) {
            Some((_, others)) => others,
            None => self.list_others(&greeting).await,
        };
        tools.extend(others.iter().cloned());
        *lock(&self.0.others) = Some((announced, others));
        Ok(ToolList { server_name: greeting.server_name, tools })
    }

    /// A list that fails counts as empty, so that it takes no tool down with it.
    async fn list_others(&self, greeting: &Greeting) -> Vec<Value> {
        let list = async |offering: Offering, is_offered: bool| {
            let pages = match is_offered {
                true => {
                    timeout(OTHERS_TIMEOUT, self.list(offering)).await.ok().and_then(Result::ok)
                }
                false => None,
            };
            let entries = pages.into_iter().flat_map(|it| it.entries);
            entries.filter_map(move |entry| offering.define(entry))
        };
        let (resources, templates, prompts) = tokio::join!(
            list(Offering::Resource, greeting.has_resources),
            list(Offering::Template, greeting.has_resources),
            list(Offering::Prompt, greeting.has_prompts),
        );
        let instructions = greeting.instructions.as_ref().and_then(|text| {
            let mut entry = json!({"description": text});
            self.0.context.mask.credentials.mask_value(&mut entry, None);
            Offering::Instructions.define(entry)
        });
        resources.chain(templates).chain(prompts).chain(instructions).collect()
    }

    async fn list(&self, of: Offering) -> Result<Pages, Unreachable> {
        let longest = self.0.context.start_timeout.saturating_mul(PAGES_OF_TIME);
        let too_slow =
            |_| Unreachable(format!("listing its tools took more than {}s", longest.as_secs()));
        timeout(longest, Box::pin(self.list_pages(of))).await.map_err(too_slow)?
    }

    async fn list_pages(&self, of: Offering) -> Result<Pages, Unreachable> {
        let (context, (method, key)) = (&self.0.context, listing_of(of));
        let limits = &context.limits;
        let mut pages = Pages { entries: vec![], last: Value::Null };
        let (mut bytes, mut cursor) = (0, None::<String>);
        for _ in 0..MOST_PAGES {
            // Some servers end a list with an empty cursor, and take that for none or refuse it.
            let may_have_ended = cursor.as_deref() == Some("");
            let asked = RpcMethod::List { of, cursor: cursor.as_deref() };
            let mut page = match self.ask(asked, context.start_timeout).await {
                Err(CallError::Rejected { code: code::METHOD_NOT_FOUND, .. })
                    if !self.0.greeting.has_tools =>
                {
                    return Ok(pages);
                }
                Err(CallError::Rejected { .. }) if may_have_ended && self.is_open() => {
                    return Ok(pages);
                }
                page => page?,
            };
            let next = page["nextCursor"].as_str().map(str::to_owned);
            context.mask.credentials.mask_value(&mut page, None);
            // The transport has already bounded a lone page.
            if cursor.is_some() || next.is_some() {
                bytes += page.to_string().len();
            }
            let Some(Value::Array(listed)) = page.get_mut(key).map(Value::take) else {
                return Err(Unreachable(format!("its answer to {method} has no list of {key}")));
            };
            let is_known = |new: &Value| {
                pages
                    .entries
                    .iter()
                    .any(|old| (&old["name"], &old["uri"]) == (&new["name"], &new["uri"]))
            };
            if may_have_ended && listed.first().is_none_or(is_known) {
                return Ok(pages);
            }
            pages.entries.extend(listed);
            pages.last = page;
            if pages.entries.len() > limits.tools_per_provider && of != Offering::Tool {
                pages.entries.truncate(limits.tools_per_provider);
                return Ok(pages);
            }
            if pages.entries.len() > limits.tools_per_provider {
                return Err(Unreachable(format!(
                    "it lists more than the limit of {} tools (limits.tools_per_provider)",
                    limits.tools_per_provider
                )));
            }
            if bytes > limits.result_bytes {
                return Err(Unreachable(format!(
                    "its list of tools is larger than the limit of {} bytes (limits.result_bytes)",
                    limits.result_bytes
                )));
            }
            match next {
                None => return Ok(pages),
                next if next == cursor && !may_have_ended => {
                    return Err(Unreachable("its list of tools repeats a page".to_owned()));
                }
                next => cursor = next,
            }
        }
        Err(Unreachable(format!("its list of tools has more than {MOST_PAGES} pages")))
    }

    /// A stateless server can be replaced between two requests, so it is asked anew who it is.
    async fn greeting_now(&self, page: &Value, relist: Relist) -> Result<Greeting, Unreachable> {
        let (link, first) = (&self.0.link, self.0.greeting.clone());
        if self.has_session() {
            return Ok(first);
        }
        if !self.revision().is_modern() {
            return handshake::initialize(link).await.map_err(Unreachable);
        }
        let named = |name: &str, greeting| Greeting { server_name: name.to_owned(), ..greeting };
        let reported = handshake::reported_name(page);
        if let Some(name) = reported.filter(|_| relist == Relist::Tools) {
            return Ok(named(name, first));
        }
        let now = handshake::discover(link).await?.unwrap_or_else(|| named("", first));
        Ok(named(reported.unwrap_or(&now.server_name), now.clone()))
    }
}
