//! A person who is logged in.

use std::ops::Deref;

use sayso::api::{Approve, CallDetail, Deny};
use sayso::client;
use sayso::client::Client;
use sayso::model::approval::Scope;
use sayso::model::ids::CallId;
use sayso::model::time::Span;

use super::Home;

/// Acts through the API with `client`, or through the real binary as a [`Home`].
pub struct Person {
    pub home: Home,
    pub client: Client,
}

impl Person {
    pub fn new(home: Home) -> Self {
        Self { client: Client::open(home.path()).unwrap(), home }
    }

    /// Approves once, for as long as the contract says.
    pub async fn approve(&self, id: &CallId) -> client::Result<CallDetail> {
        self.approve_with(id, Scope::Once).await
    }

    pub async fn approve_with(&self, id: &CallId, scope: Scope) -> client::Result<CallDetail> {
        let call = self.client.approval(id).await?.call;
        let valid_for = call.hold.map_or(Span::ZERO, |hold| hold.valid_for);
        let expires_at = self.client.overview().await?.now + valid_for;
        let terms = Approve { digest: call.digest, scope, expires_at, reason: None };
        self.client.approve(id, terms).await
    }

    pub async fn deny(&self, id: &CallId, reason: &str) -> client::Result<CallDetail> {
        let digest = self.client.approval(id).await?.call.digest;
        self.client.deny(id, Deny { digest, reason: reason.into() }).await
    }
}

impl Deref for Person {
    type Target = Home;
    fn deref(&self) -> &Home {
        &self.home
    }
}
