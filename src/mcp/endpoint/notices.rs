//! The streams on which agents hear that their tools changed.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::reply::Frame;
use super::{Endpoint, Gateway, Refusal};
use crate::mcp::protocol;
use crate::mcp::protocol::{META_SUBSCRIPTION, method};
use crate::mcp::quota::Share;

pub fn legacy<G: Gateway>(
    endpoint: &Endpoint<G>,
    bearer: Option<&str>,
    share: Arc<Share>,
) -> impl Stream<Item = String> + use<G> {
    changes(endpoint, bearer, share).map(|()| protocol::tools_changed(None))
}

/// The reply to `subscriptions/listen`: an acknowledgement, the notices, and a result at the end.
pub fn modern<G: Gateway>(
    endpoint: &Endpoint<G>,
    bearer: Option<&str>,
    share: Arc<Share>,
    id: Value,
    wants_tools: bool,
) -> BoxStream<'static, Frame> {
    let meta = json!({META_SUBSCRIPTION: id});
    let granted = if wants_tools { json!({"toolsListChanged": true}) } else { json!({}) };
    let first = protocol::notification(
        method::ACKNOWLEDGED,
        json!({"_meta": meta, "notifications": granted}),
    );
    let last = protocol::answer(&id, &json!({"resultType": "complete", "_meta": meta}));
    let notices = changes(endpoint, bearer, share)
        .filter(move |()| std::future::ready(wants_tools))
        .map(move |()| Frame::Notice(protocol::tools_changed(Some(&id))));
    stream::iter([Frame::Notice(first)])
        .chain(notices)
        .chain(stream::iter([Frame::CallReply(last)]))
        .boxed()
}

/// One item a change, until shutdown. A caller whose token has died hears of one last change.
fn changes<G: Gateway>(
    endpoint: &Endpoint<G>,
    bearer: Option<&str>,
    share: Arc<Share>,
) -> impl Stream<Item = ()> + use<G> {
    let mut bumps = endpoint.gateway.tool_changes();
    bumps.mark_unchanged();
    let listener = (bumps, Arc::clone(&endpoint.gateway), bearer.map(str::to_owned), share);
    stream::unfold(Some(listener), |listener| async move {
        let (mut bumps, gateway, bearer, share) = listener?;
        bumps.changed().await.ok()?;
        let refused =
            matches!(gateway.authenticate(bearer.as_deref()).await, Err(Refusal::Unauthorized(_)));
        Some(((), (!refused).then_some((bumps, gateway, bearer, share))))
    })
    .take_until(endpoint.shutdown.clone().cancelled_owned())
}
