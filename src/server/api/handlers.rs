//! The handler of each row of the table, in the table's order.

use std::future::ready;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;

use super::dispatch::Admitted;
use super::problem::Rejection;
use super::routes::{Caller, Offered, Routes, json_reply};
use super::{events, login, metrics};
use crate::api::endpoints::*;
use crate::api::{About, CallDetail, RECORDS_HEADER, Welcome};
use crate::catalog::Planner;
use crate::identity::sso::Sso;
use crate::model::ids::CallId;
use crate::model::listing::Listing;
use crate::model::problem::{Outcome, Problem};
use crate::refuse;
use crate::server::App;
use crate::server::services::Services;

pub fn all() -> Routes {
    let mut routes = Routes::default();
    for add in [server, people, capabilities, drift, skills, delegations, policy, calls, ledger] {
        add(&mut routes);
    }
    routes
}

fn server(routes: &mut Routes) {
    routes.raw(&ABOUT.route, |request| ready(Ok(json_reply(&welcome(&request.app)))).boxed());
    routes.raw(&JWKS.route, |request| {
        ready(Ok(json_reply(&request.app.services.instance.key.jwks()))).boxed()
    });
    routes.raw(&HEALTH.route, |_| ready(Ok("ok\n".into_response())).boxed());
    routes.raw(&READINESS.route, |request| readiness(request).boxed());
    routes.raw(&METRICS.route, |request| metrics::scrape(request).boxed());
    routes.get(&OVERVIEW, |cx, (), ()| async move {
        cx.overview(&cx.me, &cx.app.config.paged_groups()).await
    });
    routes.raw(&EVENTS.route, |request| events::stream(request).boxed());
}

fn welcome(app: &App) -> Welcome {
    let Services { store, instance, people, .. } = &*app.services;
    Welcome {
        about: About::of(instance),
        public_url: app.config.public_url.clone(),
        sso_issuer: people.sso().and_then(Sso::issuer_for_people).map(Into::into),
        now: store.now(),
        successions: instance.key.successions(),
    }
}

async fn readiness(request: Admitted) -> Result<Response, Rejection> {
    let Services { store, providers, keeper, .. } = &*request.app.services;
    if store.catch_up().await.is_err() {
        refuse!(Unavailable, "the store cannot be read");
    }
    store.check_writable().await.map_err(Problem::from)?;
    keeper.catch_up().await?;
    if !providers.is_ready() {
        refuse!(Unavailable, "providers are still starting");
    }
    Ok("ready\n".into_response())
}

fn people(routes: &mut Routes) {
    routes.raw(&LOGIN.route, |request| login::with_invite(request).boxed());
    routes.raw(&BEGIN_SIGN_ON.route, |request| login::begin_sign_on(request).boxed());
    routes.raw(&POLL_SIGN_ON.route, |request| login::poll_sign_on(request).boxed());
    routes.signed(&REPLACE_KEY, |cx, _, new, signed| async move {
        cx.people.replace_key(&cx.me, &cx.token, new.key, signed).await
    });
    routes.signed(&NEXT_TOKEN, |cx, _, _, _| async move { cx.people.next_token(&cx.token).await });
    routes.post(&END_OTHER_TOKENS, |cx, (), _| async move {
        cx.people.end_other_tokens(&cx.token).await
    });
    routes.get(&USERS, |cx, (), (listing, ())| async move { cx.people.users(&listing).await });
    routes.signed(
        &ADD_USER,
        |cx, (), new, signed| async move { cx.people.add_user(new, signed).await },
    );
    routes.sometimes_signed(
        &EDIT_USER,
        |cx, id, edit, Offered { statement, signature }| async move {
            let signed = match &signature {
                Some(signature) => {
                    Some(cx.people.accept_signature(&cx.me, statement, Some(signature)).await?)
                }
                None => None,
            };
            cx.people.edit_user(&cx.me, &id, edit, signed).await
        },
    );
    routes.signed(&RESET_USER, |cx, id, _, signed| async move {
        cx.people.reset_user(&id, signed).await
    });
    routes.post(&REVOKE_USER, |cx, id, why| async move {
        cx.authority.revoke_user(&cx.me, &id, why).await
    });
}

fn capabilities(routes: &mut Routes) {
    routes.get(&PROVIDERS, |cx, (), (listing, ())| async move { Ok(cx.providers.page(&listing)) });
    routes.post(&REFRESH_PROVIDERS, |cx, (), _| async move {
        cx.app.reload().await?;
        cx.comparer.refresh_all().await;
        Ok(cx.providers.page(&Listing { limit: Some(usize::MAX), ..Listing::default() }))
    });
    routes.post(&BEGIN_PROVIDER_LOGIN, |cx, id, begin| async move {
        cx.providers.begin_login(&cx.me, &id, begin).await
    });
    routes.signed(&PROVIDER_LOGIN, |cx, id, finish, signed| async move {
        cx.providers.finish_login(&cx.me, &id, finish, signed).await?;
        cx.comparer.refresh(&id).await
    });
    routes.post(&PROVIDER_LOGOUT, |cx, id, _| async move {
        cx.providers.log_out(&cx.me, &id).await?;
        cx.comparer.refresh(&id).await
    });
    routes.get(&TOOLS, |cx, (), (listing, filter)| async move {
        cx.capabilities.tools(&listing, &filter).await
    });
    routes.get(&CAPABILITIES, |cx, (), (listing, filter)| async move {
        cx.capabilities.capabilities(&listing, &filter).await
    });
    routes.get(&CAPABILITY, |cx, id, which| async move {
        cx.capabilities.capability(&id, which.version).await
    });
    routes.post(&PROPOSE, |cx, (), contract| async move {
        cx.capabilities.propose(&cx.me, contract).await
    });
    routes.post(&QUALIFY, |cx, id, _| async move { cx.capabilities.qualify(&cx.me, &id).await });
    routes.signed(&WAIVE, |cx, id, waive, signed| async move {
        cx.capabilities.waive(&cx.me, &id, waive, signed).await
    });
    routes.signed(&ADMIT, |cx, id, admit, signed| async move {
        cx.capabilities.admit(&cx.me, &id, admit, signed).await
    });
    routes.post(&REJECT_CANDIDATE, |cx, id, seen| async move {
        cx.capabilities.reject_candidate(&cx.me, &id, seen).await
    });
    routes.post(&SUSPEND_CAPABILITY, |cx, id, seen| async move {
        cx.authority.suspend_capability(&cx.me, &id, seen).await
    });
    routes.signed(&RESUME_CAPABILITY, |cx, id, seen, signed| async move {
        cx.capabilities.resume_capability(&cx.me, &id, seen, signed).await
    });
    routes.post(&REVOKE_CAPABILITY, |cx, id, seen| async move {
        cx.authority.revoke_capability(&cx.me, &id, seen).await
    });
    routes.post(&PLAN_ADOPTION, |cx, (), adopt| async move {
        cx.capabilities.plan_adoption(&cx.me, &adopt).await
    });
    routes.signed(&ADOPT, |cx, (), plan, signed| async move {
        cx.capabilities.adopt(&cx.me, plan, signed).await
    });
    routes.post(&PLAN, |cx, (), folder| async move {
        Planner { catalog: &cx.capabilities, me: &cx.me, folder: &folder }.plan().await
    });
    routes.signed(&APPLY_PLAN, |cx, (), request, signed| async move {
        let planner = Planner { catalog: &cx.capabilities, me: &cx.me, folder: &request.folder };
        planner.apply(&request, signed).await
    });
}

fn drift(routes: &mut Routes) {
    routes.get(&DRIFT_ITEMS, |cx, (), (listing, ())| async move {
        cx.capabilities.drift_items(&listing).await
    });
    routes.get(&DRIFT, |cx, id, ()| async move { cx.capabilities.drift(&cx.me, &id).await });
    routes.signed(&ACCEPT_DRIFT, |cx, id, accept, signed| async move {
        cx.capabilities.accept_drift(&cx.me, &id, accept, signed).await
    });
    routes.post(&REJECT_DRIFT, |cx, id, seen| async move {
        cx.capabilities.reject_drift(&cx.me, &id, seen).await
    });
    routes.post(&PREVIEW_DRIFT_BATCH, |cx, (), selection| async move {
        cx.capabilities.preview_drift_batch(&cx.me, &selection).await
    });
    routes.signed(&ACCEPT_DRIFT_BATCH, |cx, (), accept, signed| async move {
        cx.capabilities.accept_drift_batch(&cx.me, accept, signed).await
    });
}

fn skills(routes: &mut Routes) {
    routes.get(&SKILLS, |cx, (), (listing, ())| async move { cx.skills.skills(&listing).await });
    routes.get(&SKILL, |cx, id, which| async move { cx.skills.skill(&id, which.version).await });
    routes.get(&ADMITTED_SKILL, |cx, id, ()| async move { cx.skills.admitted_skill(&id).await });
    routes.post(
        &PROPOSE_SKILL,
        |cx, (), new| async move { cx.skills.propose_skill(&cx.me, new).await },
    );
    routes.signed(&ADMIT_SKILL, |cx, id, admit, signed| async move {
        cx.skills.admit_skill(&cx.me, &id, admit, signed).await
    });
    routes.post(&REJECT_SKILL, |cx, id, seen| async move {
        cx.skills.reject_skill(&cx.me, &id, seen).await
    });
    routes.post(&REVOKE_SKILL, |cx, id, seen| async move {
        cx.skills.revoke_skill(&cx.me, &id, seen).await
    });
}

fn delegations(routes: &mut Routes) {
    routes.get(&DELEGATIONS, |cx, (), (listing, ())| async move {
        cx.authority.delegations(&cx.me, &listing).await
    });
    routes.get(&DELEGATION, |cx, id, ()| async move { cx.authority.delegation(&cx.me, &id).await });
    routes.post(&DRAFT_DELEGATION, |cx, (), new| async move {
        cx.authority.draft_delegation(&cx.me, new).await
    });
    routes.signed(&ISSUE_DELEGATION, |cx, (), named, signed| async move {
        cx.authority.issue_delegation(&cx.me, named, signed).await
    });
    routes.post(&DRAFT_AMENDMENT, |cx, id, amendment| async move {
        cx.authority.draft_amendment(&cx.me, &id, amendment).await
    });
    routes.signed(&AMEND_DELEGATION, |cx, id, named, signed| async move {
        cx.authority.amend_delegation(&cx.me, &id, named.terms, signed).await
    });
    routes.signed(&REPLACE_DELEGATION_TOKEN, |cx, id, _, _| async move {
        cx.authority.replace_delegation_token(&cx.me, &id).await
    });
    routes.post(&REVOKE_DELEGATION, |cx, id, why| async move {
        cx.authority.revoke_delegation(&cx.me, &id, why).await
    });
    routes.get(&GRANTS, |cx, (), (listing, ())| async move { cx.authority.grants(&listing).await });
    routes.post(&REVOKE_GRANT, |cx, id, why| async move {
        cx.authority.revoke_grant(&cx.me, &id, why).await
    });
}

fn policy(routes: &mut Routes) {
    routes.get(&POLICY, |cx, (), ()| async move { cx.authority.policy().await });
    routes.signed(&APPLY_POLICY, |cx, (), source, signed| async move {
        cx.authority.apply_policy(&cx.me, source, signed).await
    });
    routes.post(&TEST_POLICY, |cx, (), trial| async move {
        cx.capabilities.test_policy(&cx.me, trial).await
    });
    routes.get(&STOPS, |cx, (), (listing, ())| async move { cx.authority.stops(&listing).await });
    routes.post(&STOP, |cx, (), stop| async move { cx.authority.place_stop(&cx.me, stop).await });
    routes.signed(&LIFT_STOP, |cx, id, why, signed| async move {
        cx.authority.lift_stop(&cx.me, &id, why, signed).await
    });
    routes.post(&IMPACT, |cx, (), target| async move { cx.authority.impact(&cx.me, target).await });
}

fn calls(routes: &mut Routes) {
    routes.get(&APPROVALS, |cx, (), (listing, ())| async move {
        cx.records.approvals(&cx.me, &listing).await
    });
    routes.get(&APPROVAL, show_call);
    routes.signed(&APPROVE, |cx, id, terms, signed| async move {
        cx.decisions.approve(&cx.me, &id, terms, signed).await?;
        show_call(cx, id, ()).await
    });
    routes.signed(&DENY, |cx, id, terms, signed| async move {
        cx.decisions.deny(&cx.me, &id, terms, signed).await?;
        show_call(cx, id, ()).await
    });
    routes.post(&DRAFT_OFFER, |cx, id, draft| async move {
        cx.decisions.draft_offer(&cx.me, &id, draft).await
    });
    routes.signed(&OFFER, |cx, id, offer, signed| async move {
        let offered = offer.call.clone();
        cx.decisions.offer(&cx.me, &id, offer, signed).await?;
        show_call(cx, offered, ()).await
    });
    routes.get(&CALLS, |cx, (), (listing, filter)| async move {
        cx.records.calls(&cx.me, &listing, &filter).await
    });
    routes.get(&CALL, show_call);
    routes.signed(&SETTLE, |cx, id, settle, signed| async move {
        cx.decisions.settle(&cx.me, &id, settle, signed).await?;
        show_call(cx, id, ()).await
    });
    routes.get(&EFFECTS, |cx, (), (listing, filter)| async move {
        cx.records.effects(&cx.me, &listing, &filter).await
    });
    routes.get(&INCIDENTS, |cx, (), (listing, ())| async move {
        cx.incidents.incidents(&listing).await
    });
    routes.get(&INCIDENT, |cx, id, ()| async move { cx.incidents.incident(&id).await });
    routes.signed(&RESOLVE_INCIDENT, |cx, id, why, signed| async move {
        cx.incidents.resolve_incident(&cx.me, &id, why, signed).await
    });
}

async fn show_call(cx: Caller, id: CallId, (): ()) -> Outcome<CallDetail> {
    cx.records.call(&cx.me, &id).await
}

fn ledger(routes: &mut Routes) {
    routes.get(&REPORT, |cx, (), filter| async move { cx.reports.report(filter).await });
    routes.signed(&REPLACE_REGISTRY_KEY, |cx, (), request, signed| async move {
        cx.keeper.replace(&cx.me, &request.replaces, signed).await
    });
    routes.get(&LEDGER, |cx, (), (listing, filter)| async move {
        cx.audit.ledger(&listing, &filter).await
    });
    routes.get(
        &LEDGER_CHECKPOINT,
        |cx, (), earlier| async move { cx.audit.ledger_head(earlier).await },
    );
    routes.raw(&EXPORT_LEDGER.route, |request| export(request).boxed());
    routes.sometimes_signed(
        &PRUNE_PAYLOADS,
        |cx, (), prune, Offered { statement, signature }| async move {
            let signature = signature.as_ref();
            let signed = match (prune.dry_run, &prune.cursor) {
                (true, _) => None,
                (false, None) => {
                    Some(cx.people.accept_signature(&cx.me, statement, signature).await?)
                }
                (false, Some(_)) => {
                    Some(cx.people.accept_signature_again(&cx.me, statement, signature).await?)
                }
            };
            cx.audit.prune(prune, signed.zip(signature.map(|it| it.stamp.at))).await
        },
    );
    routes.post(&BUNDLE_CALL, |cx, id, export| async move {
        cx.audit.bundle(&cx.me, &id, export).await
    });
    routes.get(&DELIVERIES, |cx, (), (listing, ())| async move {
        cx.deliveries.deliveries(&listing).await
    });
    routes.get(&DELIVERY, |cx, id, ()| async move { cx.deliveries.delivery(&id).await });
    routes.post(&RETRY_DELIVERY, |cx, id, _| async move {
        cx.deliveries.retry_delivery(&cx.me, &id).await
    });
}

async fn export(mut request: Admitted) -> Result<Response, Rejection> {
    let export = request.take_body()?;
    let cx = request.into_caller()?;
    let (records, pages) = cx.audit.export(&cx.me, export).await?;
    let kind = [(header::CONTENT_TYPE, EXPORT_LEDGER.route.content_type)];
    Ok((kind, [(RECORDS_HEADER, records.to_string())], axum::body::Body::from_stream(pages))
        .into_response())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_of_the_table_has_one_handler() {
        let handled: Vec<_> =
            super::all().into_rows().iter().map(|(route, _)| route.name).collect();
        let rows: Vec<_> = super::ALL.iter().map(|route| route.name).collect();
        assert_eq!(handled, rows);
    }
}
