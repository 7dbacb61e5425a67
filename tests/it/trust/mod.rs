//! What Sayso must not take on trust: a provider's word and its ways, a token, a server's screen, a
//! store, a clock. Each test is judged by what the provider did.

mod arguments;
mod failures;
mod lookups;
mod restores;
mod shown;
mod signatures;
mod tenants;
mod till;
mod wear;

use sayso::model::incident::IncidentKind;
use sayso::model::listing::Listing;

use crate::support::{Home, Ran, Site};

/// Runs a command whose arguments hold no spaces.
async fn run(home: &Home, line: &str) -> Ran {
    home.sayso(&line.split(' ').collect::<Vec<_>>()).await
}

/// The kinds of the open incidents.
async fn incidents(site: &Site) -> Vec<IncidentKind> {
    let open = site.admin.client.incidents(&Listing::default()).await.unwrap().items;
    open.into_iter().map(|incident| incident.kind).collect()
}

/// The ledger's records of one kind.
async fn records(site: &Site, kind: &str) -> Vec<serde_json::Value> {
    let mut all = site.database.unbroken_ledger().await;
    all.retain(|record| record["kind"] == kind);
    all
}
