//! The streams on which agents hear that their tools, resources or prompts changed.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::offerings::only;
use super::reply::Frame;
use super::{Endpoint, Gateway, Refusal};
use crate::mcp::protocol;
use crate::mcp::protocol::{META_SUBSCRIPTION, method};
use crate::mcp::quota::Share;
use crate::model::offering::Offering;
use crate::model::time::Timestamp;

/// What a modern client subscribes with, and the notice that it then gets.
const NOTICES: [(&str, &str); 3] = [
    ("toolsListChanged", method::TOOLS_CHANGED),
    ("resourcesListChanged", method::RESOURCES_CHANGED),
    ("promptsListChanged", method::PROMPTS_CHANGED),
];

pub fn legacy<G: Gateway>(
    endpoint: &Endpoint<G>,
    bearer: Option<&str>,
    share: Arc<Share>,
) -> impl Stream<Item = String> + use<G> {
    changes(endpoint, bearer, share).map(|notice| protocol::list_changed(notice, None))
}

/// The reply to `subscriptions/listen`: an acknowledgement, the notices, and a result at the end.
pub fn modern<G: Gateway>(
    endpoint: &Endpoint<G>,
    bearer: Option<&str>,
    share: Arc<Share>,
    id: Value,
    wanted: &Value,
) -> BoxStream<'static, Frame> {
    let meta = json!({META_SUBSCRIPTION: id});
    let wanted: Vec<_> = NOTICES.into_iter().filter(|(key, _)| wanted[key] == true).collect();
    let granted = Value::from_iter(wanted.iter().map(|(key, _)| (*key, true)));
    let first = protocol::notification(
        method::ACKNOWLEDGED,
        json!({"_meta": meta, "notifications": granted}),
    );
    let last = protocol::answer(&id, &json!({"resultType": "complete", "_meta": meta}));
    let notices = changes(endpoint, bearer, share)
        .filter(move |notice| std::future::ready(wanted.iter().any(|it| it.1 == *notice)))
        .map(move |notice| Frame::Notice(protocol::list_changed(notice, Some(&id))));
    stream::iter([Frame::Notice(first)])
        .chain(notices)
        .chain(stream::iter([Frame::CallReply(last)]))
        .boxed()
}

/// A notice for each of the caller's own lists that changes, until shutdown. A caller whose token has
/// died hears of one last change.
fn changes<G: Gateway>(
    endpoint: &Endpoint<G>,
    bearer: Option<&str>,
    share: Arc<Share>,
) -> impl Stream<Item = &'static str> + use<G> {
    let mut bumps = endpoint.gateway.tool_changes();
    bumps.mark_unchanged();
    let listener = (bumps, Arc::clone(&endpoint.gateway), bearer.map(str::to_owned), share);
    stream::unfold(Some((listener, None)), |state| async move {
        let ((mut bumps, gateway, bearer, share), mut known) = state?;
        if known.is_none() {
            known = offered(&*gateway, bearer.as_deref()).await;
            // A list that was read after a change cannot show that change.
            known.take_if(|_| bumps.has_changed().unwrap_or(true));
        }
        bumps.changed().await.ok()?;
        let now = offered(&*gateway, bearer.as_deref()).await;
        let has_changed = |at: usize| match (&known, &now) {
            (Some(known), Some(now)) => {
                known.lists[at] != now.lists[at]
                    || at == 0 && known.usable_until != now.usable_until
            }
            (None, Some(now)) => at == 0 || !now.lists[at].is_empty(),
            (_, None) => at == 0,
        };
        let notices = NOTICES.into_iter().enumerate().filter(|(at, _)| has_changed(*at));
        let notices: Vec<_> = notices.map(|(_, (_, notice))| notice).collect();
        Some((stream::iter(notices), now.map(|now| ((bumps, gateway, bearer, share), Some(now)))))
    })
    .flatten()
    .take_until(endpoint.shutdown.clone().cancelled_owned())
}

struct Offered {
    /// The caller's tools, its resources and its prompts.
    lists: [Vec<Arc<Value>>; 3],
    /// `None` while it gets an error in place of its lists. A renewal changes this, and the caller
    /// may have dropped its tools at an expiry that nothing announced.
    usable_until: Option<Timestamp>,
}

/// `None` if the caller's token is not known.
async fn offered<G: Gateway>(gateway: &G, bearer: Option<&str>) -> Option<Offered> {
    let (listed, expiry) = match gateway.authenticate(bearer).await {
        Ok(caller) => (gateway.list_tools(&caller).await.ok(), gateway.expiry(&caller).await),
        Err(Refusal::Unauthorized(_)) => return None,
        Err(_) => (None, None),
    };
    let all = listed.as_deref().unwrap_or_default();
    let resources = only(all, Offering::Resource).chain(only(all, Offering::Template));
    let each = |offering| only(all, offering).cloned().collect();
    let lists = [each(Offering::Tool), resources.cloned().collect(), each(Offering::Prompt)];
    Some(Offered { lists, usable_until: listed.and(expiry) })
}
