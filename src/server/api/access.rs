//! Logging in, and replacing keys and tokens.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Json;
use axum::extract::{ConnectInfo, FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::{Answer, App, Person, Routes, bearer};
use crate::api::*;
use crate::model::ids::{DelegationId, UserName};
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::secret::Secret;
use crate::model::user::User;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(login))
        .routes(routes!(begin_sign_on))
        .routes(routes!(poll_sign_on))
        .routes(routes!(replace_key))
        .routes(routes!(next_token))
        .routes(routes!(end_other_tokens))
        .routes(routes!(replace_delegation_token))
        .routes(routes!(reset_user))
}

/// Trades an invite for a token.
#[utoipa::path(post, path = "/login", request_body = Enrolment, security(()),
    responses((status = OK, body = Session)))]
async fn login(visitor: Visitor, Json(enrolment): Json<Enrolment>) -> Answer<Session> {
    visitor.counting_failure(visitor.app.registry.login(enrolment).await)
}

/// Begins a single sign-on, and says where to send the person.
#[utoipa::path(post, path = "/login/sso", security(()),
    responses((status = OK, body = SignOnPrompt)))]
async fn begin_sign_on(Visitor { app, address }: Visitor) -> Answer<SignOnPrompt> {
    // It costs the identity provider a request, so it counts as a failure until it succeeds.
    app.throttle.count(address, app.registry.now());
    app.registry.begin_sign_on().await.map(Json)
}

/// Asks whether the person has answered the identity provider, and if so gives a token.
#[utoipa::path(post, path = "/login/sso/poll", request_body = SignOnPoll, security(()),
    responses((status = OK, body = SignOnProgress)))]
async fn poll_sign_on(visitor: Visitor, Json(poll): Json<SignOnPoll>) -> Answer<SignOnProgress> {
    let progress = visitor.app.registry.poll_sign_on(poll).await;
    if matches!(progress, Ok(SignOnProgress::Done { .. })) {
        visitor.app.throttle.forgive(visitor.address);
    }
    visitor.counting_failure(progress)
}

/// Replaces my signing key.
#[utoipa::path(post, path = "/me/key", request_body = NewKey, responses((status = OK, body = User)))]
async fn replace_key(
    Person { app, .. }: Person,
    headers: HeaderMap,
    Json(new): Json<NewKey>,
) -> Answer<User> {
    app.registry.replace_key(&presented(&headers), new).await.map(Json)
}

/// Gives me a new token, which lapses when this one would. This one works until that is confirmed.
#[utoipa::path(post, path = "/me/token", request_body = NewToken,
    responses((status = OK, body = Session)))]
async fn next_token(
    Person { app, .. }: Person,
    headers: HeaderMap,
    Json(new): Json<NewToken>,
) -> Answer<Session> {
    app.registry.next_token(&presented(&headers), new).await.map(Json)
}

/// Ends every token of mine but this one.
#[utoipa::path(post, path = "/me/token/confirm", responses((status = OK, body = User)))]
async fn end_other_tokens(Person { app, .. }: Person, headers: HeaderMap) -> Answer<User> {
    app.registry.end_other_tokens(&presented(&headers)).await.map(Json)
}

/// Replaces a delegation's token. The new one is shown only here.
#[utoipa::path(post, path = "/delegations/{id}/token", request_body = NewToken,
    responses((status = OK, body = DelegationDetail)))]
async fn replace_delegation_token(
    Person { app, me }: Person,
    headers: HeaderMap,
    Path(id): Path<DelegationId>,
    Json(new): Json<NewToken>,
) -> Answer<DelegationDetail> {
    app.registry.replace_delegation_token(&me, &presented(&headers), &id, new).await.map(Json)
}

/// Forgets a user's key and tokens, so that they can log in afresh.
#[utoipa::path(post, path = "/users/{id}/reset", request_body = WithSignature<Empty>,
    responses((status = OK, body = Reset)))]
async fn reset_user(
    Person { app, me }: Person,
    Path(id): Path<UserName>,
    Json(signed): Json<WithSignature<Empty>>,
) -> Answer<Reset> {
    app.registry.reset_user(&me, &id, signed).await.map(Json)
}

fn presented(headers: &HeaderMap) -> Secret {
    Secret::new(bearer(headers).unwrap_or_default().to_owned())
}

/// Somebody who is logging in, from an address that has not failed too often.
struct Visitor {
    app: Arc<App>,
    address: IpAddr,
}

impl Visitor {
    fn counting_failure<T>(&self, outcome: Outcome<T>) -> Answer<T> {
        if outcome.as_ref().is_err_and(|problem| problem.code != ProblemCode::Unavailable) {
            tracing::info!(address = %self.address, "a login was refused");
            self.app.throttle.count(self.address, self.app.registry.now());
            self.app.registry.note_refused_login();
        }
        outcome.map(Json)
    }
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0.ip());
        let forwarded = forwarded_for(&parts.headers).filter(|_| app.config.behind_proxy);
        let address = forwarded.or(peer).unwrap_or(IpAddr::from([0, 0, 0, 0]));
        let Some(wait) = app.throttle.wait_for(address, app.registry.now()) else {
            return Ok(Self { app: app.clone(), address });
        };
        let seconds = wait.duration().as_secs() + 1;
        let problem = ProblemCode::TooMany.because(format!(
            "too many failed logins from this address; try again in {seconds}s \
             (limits.failed_logins_per_minute)"
        ));
        Err(([(header::RETRY_AFTER, seconds.to_string())], problem).into_response())
    }
}

/// The last entry is the one that the proxy wrote; the client may have made up the others.
fn forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    let list = headers.get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?;
    let last = list.rsplit(',').next()?.trim();
    last.parse().ok().or_else(|| Some(last.parse::<SocketAddr>().ok()?.ip()))
}
