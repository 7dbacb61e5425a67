//! Each query, as requests to the HTTP API.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::acts::is_recorded;
use super::scan::scan;
use crate::api::CapabilityFilter;
use crate::api::ReportFilter;
use crate::cards::drift::DriftCard;
use crate::cards::text::Unchanged;
use crate::client::{Client, Result};
use crate::console::dialog::Dialog;
use crate::console::request::{Preview, Subject, Withdraw};
use crate::console::screens::effects::{IncidentCard, merge};
use crate::console::screens::timeline::Timeline;
use crate::console::screens::{Card, List, Row, delegate, drift_decisions, offers, withdrawal};
use crate::console::screens::{adoption, report};
use crate::console::state::{Fetched, Query};
use crate::ledger::LedgerFilter;
use crate::model::approval::Grant;
use crate::model::ids::{GrantId, StopId};
use crate::model::listing::{CallFilter, Listing, Page};
use crate::model::problem::Problem;
use crate::model::skill::SkillState;
use crate::model::stop::Stop;
use crate::model::time::Span;

const AT_ONCE: usize = 8;
const LONG_REPORT: Span = Span::days(30);

pub async fn read(client: &Client, query: Query) -> Fetched {
    match query {
        Query::Overview => Fetched::Overview(client.overview().await),
        Query::List(list, listing) => {
            Fetched::List(list, page(client, list, &listing, &CallFilter::default()).await)
        }
        Query::Scan(list, view, viewer) => {
            Fetched::List(list, scan(client, list, &view, &viewer).await)
        }
        Query::Verify => Fetched::Verified(client.verify_ledger(|_, _| {}).await),
        Query::Card(subject) => Fetched::Card(card(client, subject).await),
        Query::Batch(subjects) => {
            let cards = stream::iter(subjects).map(|subject| card(client, subject));
            Fetched::Batch(cards.buffered(AT_ONCE).try_collect().await)
        }
        Query::Preview(since, previews) => {
            let dialogs = stream::iter(previews).map(|it| preview(client, it));
            Fetched::Preview(since, dialogs.buffered(AT_ONCE).try_collect().await)
        }
        Query::LookUp(acts, me) => {
            let found = stream::iter(acts).then(|act| is_recorded(client, act, &me));
            Fetched::LookUp(found.try_collect().await)
        }
    }
}

pub(super) async fn page(
    client: &Client,
    list: List,
    listing: &Listing,
    scope: &CallFilter,
) -> Result<Page<Arc<dyn Row>>> {
    let only = |candidate| CapabilityFilter { candidate, ..CapabilityFilter::default() };
    Ok(match list {
        List::Approvals => rows(client.approvals(listing).await?),
        List::Admissions => {
            let mut page = rows(client.capabilities(listing, &only(Some(true))).await?);
            // The tab counts the skills that wait too, so its first list has to show them.
            if listing.cursor.is_none()
                && let Ok(mut skills) = client.skills(listing).await
            {
                skills.items.retain(|skill| skill.state == SkillState::Proposed);
                page.items.extend(rows(skills).items);
            }
            page
        }
        List::Tools => rows(client.tools(listing, &only(None)).await?),
        List::Skills => rows(client.skills(listing).await?),
        List::Drift => rows(client.drift_items(listing).await?),
        List::Incidents => rows(client.incidents(listing).await?),
        List::Effects => {
            let mut effects = client.effects(listing, scope).await?;
            let open = Listing { all: false, search: listing.search.clone(), ..Listing::largest() };
            let incidents = client.incidents(&open).await?.items;
            let is_top =
                if listing.reverse { effects.next.is_none() } else { listing.cursor.is_none() };
            let mut merged = merge(incidents, &mut effects.items);
            let mut page = rows(effects);
            match listing.reverse {
                _ if !is_top => {}
                true => page.items.extend(merged.drain(..).rev()),
                false => drop(page.items.splice(..0, merged)),
            }
            page
        }
        List::Report => {
            let since = listing.all.then_some(client.overview().await?.now - LONG_REPORT);
            let report = client.report(ReportFilter { since, ..ReportFilter::default() }).await?;
            let mut items = report::rows(report);
            if listing.reverse {
                items.reverse();
            }
            Page { items, next: None }
        }
        List::Capabilities => rows(client.capabilities(listing, &only(Some(false))).await?),
        List::Delegations => rows(client.delegations(listing).await?),
        List::Grants => rows(client.grants(listing).await?),
        List::Stops => rows(client.stops(listing).await?),
        List::Providers => rows(client.providers(listing).await?),
        List::Audit => rows(client.ledger(listing, &LedgerFilter::default()).await?),
        List::Calls => rows(client.calls(listing, scope).await?),
        List::Pages => rows(client.deliveries(listing).await?),
    })
}

fn rows<T: Row + 'static>(page: Page<T>) -> Page<Arc<dyn Row>> {
    page.map(|item| Arc::new(item) as _)
}

async fn card(client: &Client, subject: Subject) -> Result<Arc<dyn Card>> {
    Ok(match subject {
        Subject::Call(id) => Arc::new(client.call(&id).await?),
        Subject::Timeline(id) => Arc::new(Timeline(client.call(&id).await?)),
        Subject::Capability(id, version) => Arc::new(client.capability(&id, version).await?),
        Subject::Skill(id, version) => Arc::new(client.skill(&id, Some(version)).await?),
        Subject::Incident(id) => {
            let incident = client.incident(&id).await?;
            let call = match &incident.call {
                Some(call) => Some(client.call(call).await?),
                None => None,
            };
            Arc::new(IncidentCard { incident, call })
        }
        Subject::Delegation(id) => Arc::new(client.delegation(&id).await?),
        Subject::Drift(id) => {
            Arc::new(DriftCard::new(client.drift(&id).await?, Unchanged::NearChanges))
        }
        Subject::Delivery(id) => Arc::new(client.delivery(&id).await?),
        Subject::Grant(id) => Arc::new(grant(client, &id).await?),
        Subject::Stop(id) => Arc::new(stop(client, &id).await?),
    })
}

async fn preview(client: &Client, preview: Preview) -> Result<Dialog> {
    Ok(match preview {
        Preview::Withdraw(what) => {
            let holder = match &what {
                Withdraw::Delegation(id) => Some(client.delegation(id).await?.delegation.terms),
                _ => None,
            };
            withdrawal::confirm(client.impact(&what.target()).await?, what, holder)
        }
        Preview::Delegate(new) => delegate::sign_new(client.draft_delegation(&new).await?),
        Preview::Offer(held, arguments) => {
            let (draft, drafted) = client.draft_offer(&held, arguments).await?;
            offers::sign(held.id, draft, drafted)
        }
        Preview::Adopt(adopt) => adoption::sign(adopt.clone(), client.plan_adoption(&adopt).await?),
        Preview::LogIn(name) => {
            let pending = client.begin_provider_login(&name).await?;
            crate::console::screens::providers::log_in(name, pending)
        }
        Preview::Drift(selection) => {
            let batch = client.preview_drift_batch(&selection).await?;
            drift_decisions::accept_batch(selection, batch)
        }
        Preview::Amend(id, amendment) => {
            let before = client.delegation(&id).await?;
            delegate::sign_amended(before, client.draft_amendment(&id, &amendment).await?)
        }
    })
}

pub(super) async fn grant(client: &Client, id: &GrantId) -> Result<Grant> {
    let found = client.grants(&naming(id.as_str())).await?.items;
    Ok(found.into_iter().find(|it| it.id == *id).ok_or_else(|| Problem::not_found("grant", id))?)
}

pub(super) async fn stop(client: &Client, id: &StopId) -> Result<Stop> {
    let found = client.stops(&naming(id.as_str())).await?.items;
    Ok(found.into_iter().find(|it| it.id == *id).ok_or_else(|| Problem::not_found("stop", id))?)
}

fn naming(id: &str) -> Listing {
    Listing { all: true, search: Some(id.to_owned()), ..Listing::default() }
}
