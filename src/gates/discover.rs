//! Discover: ask a provider who it is and which tools it serves. Being listed authorizes nothing.

use std::sync::Arc;

use crate::mcp::provider::{Relist, Unreachable};
use crate::model::instance::Instance;
use crate::providers::{Channel, Inventory, Upstream};

/// What one connection served.
pub struct Discovered {
    pub channel: Channel,
    /// [`Upstream::generation`] when the listing began.
    pub generation: u64,
    pub inventory: Arc<Inventory>,
    /// Whether the provider's last listing showed the same.
    pub is_unchanged: bool,
}

/// Lists the provider's tools, and tries once more if its session or its token had expired.
pub async fn list_tools(
    upstream: &Upstream,
    instance: &Instance,
    relist: Relist,
) -> Result<Discovered, Unreachable> {
    let mut channel = upstream.channel().await?;
    let mut generation = upstream.generation();
    let mut list = channel.list_tools(relist).await;
    if list.is_err() && (!channel.is_open() || upstream.is_login_refused()) {
        channel = upstream.channel().await?;
        generation = upstream.generation();
        list = channel.list_tools(relist).await;
    }
    let mut list = list?;
    list.tools.retain(|definition| upstream.settings.lists(definition));
    let mut identity =
        upstream.settings.identity(instance.salt.expose(), &list.server_name).await?;
    identity.0.extend(upstream.account().map(|account| ("account".into(), account)));
    let same = upstream.last_listing().filter(|last| last.inventory.is(&identity, &list.tools));
    let inventory = match &same {
        Some(last) => last.inventory.clone(),
        None => Arc::new(Inventory::new(identity, list.tools)),
    };
    Ok(Discovered { channel, generation, inventory, is_unchanged: same.is_some() })
}

/// The provider's identity alone, for an observer that is a URL and need not speak MCP.
pub async fn identify(upstream: &Upstream, instance: &Instance) -> Result<Inventory, Unreachable> {
    Ok(Inventory::unlisted(upstream.settings.identity(instance.salt.expose(), "").await?))
}
