//! The one path that every request takes: Host and Origin, then token, role, id and body.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::login;
use super::problem::Rejection;
use crate::api::route::{Access, Route, Signing, Verb};
use crate::mcp::endpoint::bearer;
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::secret::Secret;
use crate::model::signature::StampedSignature;
use crate::model::user::User;
use crate::refuse;
use crate::server::App;

/// A request that has been let in. Its id, query and body have yet to be given their types.
pub struct Admitted {
    pub app: Arc<App>,
    /// Absent where the route takes no token.
    pub person: Option<(User, Secret)>,
    pub address: IpAddr,
    pub id: String,
    pub query: String,
    pub body: Value,
    pub signature: Option<StampedSignature>,
}

pub type Handler =
    Arc<dyn Fn(Admitted) -> BoxFuture<'static, Result<Response, Rejection>> + Send + Sync>;

pub async fn serve(
    app: Arc<App>,
    route: &'static Route,
    handler: Handler,
    request: Request,
) -> Result<Response, Rejection> {
    if let Some(cause) =
        app.config.allowed.refusal(&request).filter(|_| route.access != Access::Probe)
    {
        return Err(ProblemCode::Forbidden.because(cause).into());
    }
    let tasks = app.tasks.clone();
    let handled = async move { handler(admit(app, route, request).await?).await };
    if route.method == Verb::Get {
        return handled.await;
    }
    // An action runs to its end even if its client hangs up: a transaction must not be dropped halfway.
    let ended = tasks.spawn(handled).await;
    ended.map_err(|_| {
        ProblemCode::Unavailable
            .because("the server failed while handling the request; see the server's log")
    })?
}

/// Nothing else of a stranger's request is read.
async fn admit(app: Arc<App>, route: &Route, request: Request) -> Result<Admitted, Rejection> {
    let (mut parts, body) = request.into_parts();
    let address = login::address_of(&app, &parts);
    let person = match route.access {
        Access::Probe | Access::Public => None,
        Access::Login => login::check_throttle(&app, address).map(|()| None)?,
        Access::Person | Access::Roles(_) => Some(authenticate(&app, &parts.headers).await?),
    };
    if let (Access::Roles(roles), Some((me, _))) = (route.access, &person) {
        me.require(roles)?;
    }
    let id = match &person {
        Some((me, _)) if route.path.starts_with("/v1/me/") => me.id.as_str().to_owned(),
        _ if route.path.contains("{id}") => {
            let id = axum::extract::Path::from_request_parts(&mut parts, &()).await;
            id.map_err(|error: PathRejection| {
                Rejection::invalid(error.status(), &error.body_text())
            })?
            .0
        }
        _ => String::new(),
    };
    let query = parts.uri.query().unwrap_or_default().to_owned();
    let mut body = match route.method {
        Verb::Get | Verb::BarePost => json!({}),
        Verb::Post => read_json(&app, Request::from_parts(parts, body)).await?,
    };
    let signed_part = route.signed_part(&mut body).filter(|_| route.signing != Signing::None);
    let signature = signed_part.and_then(|part| part.remove("signature")).unwrap_or_default();
    let signature = serde_json::from_value(signature)
        .map_err(|error| Rejection::unprocessable(&format!("signature: {error}")))?;
    Ok(Admitted { app, person, address, id, query, body, signature })
}

async fn authenticate(app: &App, headers: &HeaderMap) -> Outcome<(User, Secret)> {
    let Some(token) = bearer(headers) else {
        refuse!(
            Unauthorized,
            "this request needs a person's token, in the header Authorization: Bearer TOKEN"
        );
    };
    Ok((app.services.people.authenticate(token).await?, Secret::new(token.to_owned())))
}

async fn read_json(app: &App, request: Request) -> Result<Value, Rejection> {
    match Json::from_request(request, &()).await {
        Ok(Json(body)) => Ok(body),
        Err(error) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            let limit = app.config.limits.request_bytes;
            Err(Rejection::invalid(
                error.status(),
                &format!("the request is too large; `request_bytes` is {limit}"),
            ))
        }
        Err(error) => Err(Rejection::invalid(error.status(), &error.body_text())),
    }
}
