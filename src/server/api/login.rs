//! Logging in, from an address that has not failed too often.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::Response;

use super::dispatch::Admitted;
use super::problem::Rejection;
use super::routes::json_reply;
use crate::api::SignOnProgress;
use crate::model::problem::{Problem, ProblemCode};
use crate::server::App;

pub fn address_of(app: &App, request: &Parts) -> IpAddr {
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0.ip());
    let forwarded = forwarded_for(&request.headers).filter(|_| app.config.behind_proxy);
    forwarded.or(peer).unwrap_or(IpAddr::from([0, 0, 0, 0]))
}

/// The last entry is the one that the proxy wrote; the client may have made up the others.
fn forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    let list = headers.get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?;
    let last = list.rsplit(',').next()?.trim();
    last.parse().ok().or_else(|| Some(last.parse::<SocketAddr>().ok()?.ip()))
}

pub fn check_throttle(app: &App, address: IpAddr) -> Result<(), Rejection> {
    let Some(wait) = app.throttle.wait_for(address, app.services.store.now()) else {
        return Ok(());
    };
    let seconds = wait.duration().as_secs() + 1;
    let problem = ProblemCode::TooMany.because(format!(
        "too many failed logins from this address; try again in {seconds}s \
         (limits.failed_logins_per_minute)"
    ));
    Err(Rejection { retry_after: Some(seconds), ..problem.into() })
}

pub async fn with_invite(mut request: Admitted) -> Result<Response, Rejection> {
    let enrolment = request.take_body()?;
    let session = request.app.services.people.login(enrolment).await;
    Ok(json_reply(&session.inspect_err(|problem| count_failure(&request, problem))?))
}

pub async fn begin_sign_on(Admitted { app, address, .. }: Admitted) -> Result<Response, Rejection> {
    // A sign-on costs the identity provider a request, so it counts as a failure until it succeeds.
    app.throttle.count(address, app.services.store.now());
    Ok(json_reply(&app.services.people.begin_sign_on().await?))
}

pub async fn poll_sign_on(mut request: Admitted) -> Result<Response, Rejection> {
    let poll = request.take_body()?;
    let progress = request.app.services.people.poll_sign_on(poll).await;
    if matches!(progress, Ok(SignOnProgress::Done { .. })) {
        request.app.throttle.forgive(request.address);
    }
    Ok(json_reply(&progress.inspect_err(|problem| count_failure(&request, problem))?))
}

fn count_failure(Admitted { app, address, .. }: &Admitted, problem: &Problem) {
    if problem.code != ProblemCode::Unavailable {
        tracing::info!(%address, "a login was refused");
        app.throttle.count(*address, app.services.store.now());
        app.services.people.note_refused_login();
    }
}
