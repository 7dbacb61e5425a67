//! Proof that a request to a provider is on record.
//!
//! The fields here are private, and each constructor commits the record or finds it committed. So
//! code that reaches a provider unrecorded does not compile.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::tokens::TokenSubject;
use crate::ledger::{Actor, Event};
use crate::mcp::provider::Unreachable;
use crate::model::call::Call;
use crate::model::capability::Capability;
use crate::model::contract::{Observer, Slot};
use crate::model::delegation::Terms;
use crate::model::digest::Digest;
use crate::model::ids::{CallId, ProviderName, UserName};
use crate::model::text::Text;
use crate::policy::rules::ResourceId;
use crate::store::{Commit, CommitError, Db, Prepared, Stored};

const MOST_IDS: usize = 5;
const LONGEST_ID: usize = 100;

/// The right to send one call, once, with these arguments.
pub struct Permit {
    pub(super) version: Arc<Capability>,
    pub(super) subject: TokenSubject,
    pub(super) resources: Vec<Text>,
    pub(super) arguments: Arc<Value>,
}

/// A decision to send a call, before it is committed.
pub struct Authorization<'a> {
    pub call: &'a Call,
    pub version: Arc<Capability>,
    pub terms: &'a Terms,
    pub arguments: Arc<Value>,
    pub quorum: u8,
    pub approvers: Vec<UserName>,
    /// The digest of the policy set that decided.
    pub policy: Digest,
    pub before_digest: Option<Digest>,
}

impl Permit {
    /// Commits `rows` together with the call and its `call.authorized` record.
    pub async fn issue(
        commit: Commit<'_>,
        mut rows: Prepared,
        authorization: Authorization<'_>,
    ) -> Result<Self, CommitError> {
        let Authorization {
            call,
            version,
            terms,
            arguments,
            quorum,
            approvers,
            policy,
            before_digest,
        } = authorization;
        let event = Event::CallAuthorized {
            request: call.request.clone(),
            quorum,
            approvers,
            grant: call.grant.clone(),
            policy,
            before_digest,
        };
        rows.record(Actor::Agent(terms.agent.clone()), &call.id, event);
        rows.put_call(call);
        commit.write(rows).await?;
        Ok(Self {
            version,
            subject: terms.into(),
            resources: call.request.resources.clone(),
            arguments,
        })
    }

    /// The decision to send a call also covers the readings that verify it.
    pub fn for_verifying(&self) -> LookupPermit {
        LookupPermit { version: self.version.clone(), subject: self.subject.clone() }
    }
}

/// The right to read resources through one contract's observers, and through nothing else.
pub struct LookupPermit {
    version: Arc<Capability>,
    pub(super) subject: TokenSubject,
}

impl LookupPermit {
    /// Commits a `lookup.authorized` record for each observer. A contract without one needs none, and its
    /// permit reaches nothing. `call` is absent in a dry run, which is a person's act.
    pub async fn issue(
        commit: Commit<'_>,
        version: Arc<Capability>,
        terms: &Terms,
        ids: &[ResourceId],
        call: Option<&CallId>,
    ) -> Result<Self, CommitError> {
        let mut rows = None;
        for (_, observer) in version.contract.observers() {
            let actor = match call {
                Some(_) => Actor::Agent(terms.agent.clone()),
                None => Actor::User(terms.user.clone()),
            };
            let event = Event::LookupAuthorized {
                capability: version.id.clone(),
                through: observer.through(),
                count: ids.len(),
                resources: abridged(ids.iter().map(|id| &id.text)),
                call: call.cloned(),
            };
            let subject = format!("providers/{}", observer.provider);
            rows.get_or_insert_with(Prepared::default).record(actor, subject, event);
        }
        if rows.is_some() || matches!(commit, Commit::With(_)) {
            let mut rows = rows.unwrap_or_default();
            rows.mark_routine();
            commit.write(rows).await?;
        }
        Ok(Self { version, subject: terms.into() })
    }

    /// For verifying a call later. `None` unless the store says that it was sent as this version.
    pub async fn for_sent_call(
        db: &mut Db,
        call: &CallId,
        version: Arc<Capability>,
        terms: &Terms,
    ) -> Stored<Option<Self>> {
        let is_covered =
            |call: Call| call.was_sent() && call.request.version == Some(version.digest);
        Ok(db
            .call(call)
            .await?
            .is_some_and(is_covered)
            .then_some(Self { version, subject: terms.into() }))
    }

    pub(super) fn timeout(&self) -> Duration {
        self.version.contract.timeout.duration()
    }

    /// An observer's tool and its pinned definition, if `provider` is the one that serves it.
    pub(super) fn tool_at(
        &self,
        provider: &ProviderName,
        slot: Slot<'_>,
    ) -> Result<(&str, &Value), Unreachable> {
        let pinned = self.observer_at(provider, slot)?.tool.as_ref().zip(self.version.pin_of(slot));
        pinned
            .map(|(tool, pin)| (tool.raw(), &pin.definition))
            .ok_or_else(|| not_permitted(provider))
    }

    /// One of the contract's observers, if it is read with `provider`'s credential.
    pub(super) fn observer_at(
        &self,
        provider: &ProviderName,
        slot: Slot<'_>,
    ) -> Result<&Observer, Unreachable> {
        let observer = self.version.contract.observer_in(slot);
        observer.filter(|it| it.provider == *provider).ok_or_else(|| not_permitted(provider))
    }
}

pub(super) fn not_permitted(provider: &ProviderName) -> Unreachable {
    Unreachable(format!("what was authorized is no such request to {provider}"))
}

/// The first few ids, each cut short, for a record that no decision rests on.
pub fn abridged<'a>(ids: impl IntoIterator<Item = &'a Text>) -> Vec<Text> {
    ids.into_iter().take(MOST_IDS).map(|id| Text::clipped(id.raw(), LONGEST_ID)).collect()
}
