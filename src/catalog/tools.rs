//! The tools that providers list, for a reviewer to choose from.

use super::Capabilities;
use super::drafting::Template;
use super::naming::Naming;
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
            .filter_map(|it| Some((it.settings.clone(), it.last_listing()?)))
            .collect();
        let mut templates = std::collections::BTreeMap::new();
        for (settings, listing) in &listings {
            let naming = Naming::of(&listing.inventory, &settings.prefix);
            templates.insert(
                &settings.name,
                Template::empty(&settings.name).fitted(naming, settings.timeout),
            );
        }
        let all = listings.iter().flat_map(|(settings, listing)| {
            listing.inventory.tools.iter().map(move |(name, listed)| (&settings.name, name, listed))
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
                draft: templates[provider].draft(name, &listed.definition),
            }
        }))
    }
}
