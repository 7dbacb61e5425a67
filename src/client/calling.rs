//! Calling a row of the table of endpoints. A signed row is signed here, over a statement that the
//! client builds itself and never over bytes that the server suggests.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::transport::decode;
use super::{Client, Error, Result};
use crate::api::parameters::{PathId, Query};
use crate::api::route::{
    Get, List, Post, Route, Signatory, SignedPost, SometimesSignedPost, StatementOf,
};
use crate::model::json;
use crate::model::listing::{Listing, Page};
use crate::model::signature::{StampedSignature, Statement};

impl Client {
    pub(super) async fn get<Id: PathId, Q: Query, Out: DeserializeOwned>(
        &self,
        endpoint: &Get<Id, Q, Out>,
        id: &Id,
        query: Q,
    ) -> Result<Out> {
        decode(self.0.transport.exchange(&endpoint.route, id.text(), query.encode(), None).await)
    }

    pub(super) async fn list<Item: DeserializeOwned>(
        &self,
        endpoint: &List<Item>,
        listing: &Listing,
    ) -> Result<Page<Item>> {
        self.get(endpoint, &(), (listing.clone(), ())).await
    }

    pub(super) async fn post<Id: PathId, Body: Serialize, Out: DeserializeOwned>(
        &self,
        endpoint: &Post<Id, Body, Out>,
        id: &Id,
        body: &Body,
    ) -> Result<Out> {
        self.0.transport.post(endpoint, id, body).await
    }

    pub(super) async fn post_signed<Id: PathId, Body: Serialize, Out: DeserializeOwned>(
        &self,
        endpoint: &SignedPost<Id, Body, Out>,
        id: &Id,
        body: &Body,
    ) -> Result<Out> {
        let signature = self.sign_request(endpoint.signs.0, id, body).await?;
        decode(
            self.send_with(&endpoint.route, id.text(), json::to_value(body), Some(&signature))
                .await,
        )
    }

    pub(super) async fn post_sometimes_signed<
        Id: PathId,
        Body: Serialize,
        Out: DeserializeOwned,
    >(
        &self,
        endpoint: &SometimesSignedPost<Id, Body, Out>,
        id: &Id,
        body: &Body,
        signature: Option<&StampedSignature>,
    ) -> Result<Out> {
        decode(self.send_with(&endpoint.route, id.text(), json::to_value(body), signature).await)
    }

    pub(super) fn sign_request<Id, Body>(
        &self,
        statement: StatementOf<Id, Body>,
        id: &Id,
        body: &Body,
    ) -> BoxFuture<'_, Result<StampedSignature>> {
        let token = self.0.transport.token();
        self.sign_boxed(token.map(|token| {
            statement(Signatory { registry: &self.about().registry, token: &token }, id, body)
        }))
    }

    fn sign_boxed(&self, statement: Option<Statement>) -> BoxFuture<'_, Result<StampedSignature>> {
        Box::pin(async move {
            self.sign(statement.ok_or_else(|| Error::not_sent("this client has no token".into()))?)
                .await
        })
    }

    fn send_with<'a>(
        &'a self,
        route: &'a Route,
        id: &'a str,
        mut body: Value,
        signature: Option<&StampedSignature>,
    ) -> BoxFuture<'a, Result<Bytes>> {
        if let Some((part, signature)) = route.signed_part(&mut body).zip(signature) {
            part.insert("signature".into(), json::to_value(signature));
        }
        self.0.transport.exchange(route, id, String::new(), Some(body))
    }
}
