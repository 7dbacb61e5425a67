//! Binding a typed handler to a row of the table. A signed row's handler runs only once its
//! signature has been accepted.

use std::ops::Deref;
use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dispatch::{Admitted, Handler};
use super::problem::Rejection;
use crate::api::parameters::{PathId, Query};
use crate::api::route::{
    Get, Post, Route, Signatory, SignedPost, SometimesSignedPost, StatementOf,
};
use crate::model::json;
use crate::model::problem::Outcome;
use crate::model::secret::Secret;
use crate::model::signature::{Signed, StampedSignature, Statement};
use crate::model::user::User;
use crate::refuse;
use crate::server::App;
use crate::server::services::Services;

/// The person behind a request.
pub struct Caller {
    pub app: Arc<App>,
    pub me: User,
    pub token: Secret,
}

impl Deref for Caller {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.app.services
    }
}

/// What came with a request that is only sometimes signed. Its handler says when it must be.
pub struct Offered {
    pub statement: Statement,
    pub signature: Option<StampedSignature>,
}

pub fn json_reply(answer: &impl Serialize) -> Response {
    let body = axum::body::Body::from(json::to_string(answer));
    ([(header::CONTENT_TYPE, Route::JSON)], body).into_response()
}

pub type Pending = BoxFuture<'static, Result<Response, Rejection>>;

#[derive(Default)]
pub struct Routes(Vec<(&'static Route, Handler)>);

impl Routes {
    pub fn into_rows(self) -> Vec<(&'static Route, Handler)> {
        self.0
    }

    /// For a row that takes no token, or whose answer is not one JSON value.
    pub fn raw(&mut self, route: &'static Route, handler: fn(Admitted) -> Pending) {
        self.0.push((route, Arc::new(handler)));
    }

    pub fn get<
        Id: PathId,
        Q: Query,
        Out: Serialize + 'static,
        F: Future<Output = Outcome<Out>> + Send + 'static,
    >(
        &mut self,
        endpoint: &'static Get<Id, Q, Out>,
        handler: fn(Caller, Id, Q) -> F,
    ) {
        self.add(&endpoint.route, move |request| {
            let (id, query) = (request.id()?, request.query()?);
            Ok(reply_with(handler(request.into_caller()?, id, query)))
        });
    }

    pub fn post<
        Id: PathId,
        Body: DeserializeOwned + 'static,
        Out: Serialize + 'static,
        F: Future<Output = Outcome<Out>> + Send + 'static,
    >(
        &mut self,
        endpoint: &'static Post<Id, Body, Out>,
        handler: fn(Caller, Id, Body) -> F,
    ) {
        self.add(&endpoint.route, move |mut request| {
            let (id, body) = (request.id()?, request.take_body()?);
            Ok(reply_with(handler(request.into_caller()?, id, body)))
        });
    }

    pub fn signed<
        Id: PathId,
        Body: DeserializeOwned + Send + 'static,
        Out: Serialize + 'static,
        F: Future<Output = Outcome<Out>> + Send + 'static,
    >(
        &mut self,
        endpoint: &'static SignedPost<Id, Body, Out>,
        handler: fn(Caller, Id, Body, Signed) -> F,
    ) {
        self.add(&endpoint.route, move |request| {
            let (caller, id, body, offered) = request.unpack_signed(endpoint.signs.0)?;
            Ok(once_signed(
                caller,
                offered,
                Box::new(move |caller, signed| reply_with(handler(caller, id, body, signed))),
            ))
        });
    }

    pub fn sometimes_signed<
        Id: PathId,
        Body: DeserializeOwned + 'static,
        Out: Serialize + 'static,
        F: Future<Output = Outcome<Out>> + Send + 'static,
    >(
        &mut self,
        endpoint: &'static SometimesSignedPost<Id, Body, Out>,
        handler: fn(Caller, Id, Body, Offered) -> F,
    ) {
        self.add(&endpoint.route, move |request| {
            let (caller, id, body, offered) = request.unpack_signed(endpoint.signs.0)?;
            Ok(reply_with(handler(caller, id, body, offered)))
        });
    }

    fn add(
        &mut self,
        route: &'static Route,
        start: impl Fn(Admitted) -> Result<Pending, Rejection> + Send + Sync + 'static,
    ) {
        self.0.push((route, Arc::new(move |request| start(request).unwrap_or_else(rejected))));
    }
}

fn rejected(rejection: Rejection) -> Pending {
    Box::pin(std::future::ready(Err(rejection)))
}

fn reply_with<Out: Serialize>(
    outcome: impl Future<Output = Outcome<Out>> + Send + 'static,
) -> Pending {
    Box::pin(async move { Ok(json_reply(&outcome.await?)) })
}

fn once_signed(
    caller: Caller,
    offered: Offered,
    act: Box<dyn FnOnce(Caller, Signed) -> Pending + Send>,
) -> Pending {
    Box::pin(async move {
        let signed = caller
            .people
            .accept_signature(&caller.me, offered.statement, offered.signature.as_ref())
            .await?;
        act(caller, signed).await
    })
}

impl Admitted {
    fn id<Id: PathId>(&self) -> Result<Id, Rejection> {
        Id::parse(&self.id).map_err(|cause| Rejection::invalid(StatusCode::BAD_REQUEST, &cause))
    }

    fn query<Q: Query>(&self) -> Result<Q, Rejection> {
        Q::parse(&self.query).map_err(|cause| Rejection::invalid(StatusCode::BAD_REQUEST, &cause))
    }

    pub fn take_body<Body: DeserializeOwned>(&mut self) -> Result<Body, Rejection> {
        serde_path_to_error::deserialize(self.body.take())
            .map_err(|error| Rejection::unprocessable(&error.to_string()))
    }

    pub fn into_caller(self) -> Outcome<Caller> {
        let Some((me, token)) = self.person else {
            refuse!(Unauthorized, "this request needs a person's token")
        };
        Ok(Caller { app: self.app, me, token })
    }

    fn unpack_signed<Id: PathId, Body: DeserializeOwned>(
        mut self,
        statement: StatementOf<Id, Body>,
    ) -> Result<(Caller, Id, Body, Offered), Rejection> {
        let id = self.id()?;
        let body = self.take_body()?;
        let signature = self.signature.take();
        let caller = self.into_caller()?;
        let statement = statement(
            Signatory { registry: &caller.instance.registry, token: &caller.token },
            &id,
            &body,
        );
        Ok((caller, id, body, Offered { statement, signature }))
    }
}
