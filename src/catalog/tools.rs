//! The tools that providers list, for a reviewer to choose from.

use super::Capabilities;
use super::drafting::Template;
use crate::api::{CapabilityFilter, DiscoveredTool};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::ids::ProviderName;
use crate::model::listing::{Listing, Page};
use crate::model::problem::Outcome;
use crate::model::text::Text;
use crate::providers::Listed;

impl Capabilities {
    pub async fn tools(
        &self,
        listing: &Listing,
        filter: &CapabilityFilter,
    ) -> Outcome<Page<DiscoveredTool>> {
        let mut versions = self.store.read().await?.versions().await?;
        versions.retain(|version| version.state != Lifecycle::Retired);
        let listings: Vec<_> = (self.providers.upstreams().iter())
            .filter(|it| filter.provider.as_ref().is_none_or(|only| *only == it.settings.name))
            .filter_map(|it| Some((it.settings.name.clone(), it.last_listing()?)))
            .collect();
        let all = listings.iter().flat_map(|(provider, listing)| {
            listing.inventory.tools.iter().map(move |(name, listed)| (provider, name, listed))
        });
        let key = |(provider, name, _): &(&ProviderName, &Text, &Listed)| {
            format!("{provider} {}", name.raw())
        };
        Ok(Page::of(all, listing, key, key).map(|(provider, name, listed)| {
            let names_it =
                |it: &&Capability| it.contract.provider == *provider && it.contract.tool == *name;
            let mut capabilities: Vec<_> =
                versions.iter().filter(names_it).map(|it| it.id.clone()).collect();
            capabilities.dedup();
            DiscoveredTool {
                provider: provider.clone(),
                name: name.clone(),
                digest: listed.digest,
                definition: listed.definition.clone(),
                invalid: listed.flaw().cloned(),
                capabilities,
                draft: Template::empty(provider).draft(name, &listed.definition),
            }
        }))
    }
}
