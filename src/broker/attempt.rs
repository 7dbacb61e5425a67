//! One pass of one request through the gates.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use super::Broker;
use crate::ledger::Actor;
use crate::mcp::endpoint::AgentCall;
use crate::model::call::{Call, Observation, Part, RepeatKey, Request, SaltedPayload};
use crate::model::capability::Epoch;
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::ids::{CallId, DelegationId};
use crate::model::json;
use crate::model::problem::Problem;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::registry::{ActiveVersion, Snapshot};
use crate::store::{StoreError, Tx};

/// A request, and what it has learnt on earlier passes.
pub struct Ask {
    /// The id that it gets if it turns out to be a call of its own.
    pub id: CallId,
    pub delegation: DelegationId,
    pub call: AgentCall,
    /// When to stop waiting for a person.
    pub deadline: Instant,
    /// The recorded call that this request has become a wait for.
    pub joined: Option<CallId>,
    /// Set when the request is an approved call's own, run with no agent there.
    pub unattended: Option<RepeatKey>,
    /// The last identical call that had been sent when this one arrived, once that is known.
    pub sent_before: Option<Option<CallId>>,
    /// Whether earlier calls bear on it even though it is a read.
    pub looks_back: bool,
    /// Whether the gates have already found that it must go on waiting for people.
    pub reweighed: bool,
    /// The canonical id of each id that it names, once the observer has been asked.
    pub canonical: Option<BTreeMap<Text, Text>>,
}

impl Ask {
    pub fn new(broker: &Broker, delegation: DelegationId, call: AgentCall) -> Self {
        Self {
            id: CallId::generate(broker.registry.now()),
            delegation,
            call,
            deadline: Instant::now() + broker.hold_for.duration(),
            joined: None,
            unattended: None,
            sent_before: None,
            looks_back: false,
            reweighed: false,
            canonical: None,
        }
    }
}

/// Every way in which a pass ends without a dispatch.
pub enum Detour {
    Deny(Denial),
    Answer(Value),
    NoSuchTool,
    /// Wait for this call to be decided, or to finish.
    Wait(CallId),
    /// Something that the pass relied on has changed.
    Again,
    /// Authority has changed, up to this epoch.
    Outdated(Epoch),
}

impl From<Denial> for Detour {
    fn from(denial: Denial) -> Self {
        Self::Deny(denial)
    }
}

impl From<StoreError> for Denial {
    fn from(error: StoreError) -> Self {
        Problem::from(error).into()
    }
}

impl From<Problem> for Denial {
    fn from(problem: Problem) -> Self {
        tracing::error!(%problem, "a call was denied for want of the store");
        let message = "Sayso's store is unavailable, and no call runs without a record.";
        Reason::StoreUnavailable.because(message).detailed(problem)
    }
}

impl From<StoreError> for Detour {
    fn from(error: StoreError) -> Self {
        Self::Deny(error.into())
    }
}

impl From<Problem> for Detour {
    fn from(problem: Problem) -> Self {
        Self::Deny(problem.into())
    }
}

pub struct Attempt<'a> {
    pub broker: &'a Arc<Broker>,
    pub ask: &'a mut Ask,
    pub snapshot: Arc<Snapshot>,
    pub delegation: Arc<Delegation>,
    /// The version that the name leads to, whether or not the agent may know of it.
    pub served: Option<Arc<ActiveVersion>>,
    /// The record that the request would have as a call of its own, filled in gate by gate.
    pub draft: Call,
    pub arguments: SaltedPayload,
    pub before: Vec<Observation>,
    /// The open call that this pass tries to run.
    pub resumed: Option<CallId>,
    /// Whether its arguments and readings are stored, and not only their digests.
    pub keeps_payloads: bool,
}

impl<'a> Attempt<'a> {
    pub async fn begin(broker: &'a Arc<Broker>, ask: &'a mut Ask) -> Result<Self, Detour> {
        let snapshot = broker.registry.snapshot().await?;
        let delegation = broker.registry.delegation_in(&snapshot, &ask.delegation).await?;
        let served = snapshot.named(&ask.call.name).cloned();
        let arguments = SaltedPayload::new(ask.call.arguments.clone());
        let (terms, contract) = (&delegation.terms, served.as_deref().map(ActiveVersion::contract));
        let request = Request {
            capability: contract.map(|it| it.id.clone()),
            version: served.as_ref().map(|it| it.capability.digest),
            ..Request::new(
                delegation.id.clone(),
                terms,
                &ask.call.name.as_str().into(),
                arguments.digest(),
            )
        };
        let (issuer, now) = (delegation.issuer.clone(), broker.registry.now());
        let draft = Call::new(ask.id.clone(), request, issuer, contract, now);
        Ok(Self {
            broker,
            ask,
            snapshot,
            delegation,
            served,
            draft,
            arguments,
            before: vec![],
            resumed: None,
            keeps_payloads: true,
        })
    }

    pub fn actor(&self) -> Actor {
        Actor::Agent(self.delegation.terms.agent.clone())
    }

    /// A transaction under the very epoch that this pass has been reading.
    pub async fn transaction(&self) -> Result<Tx, Detour> {
        let tx = self.broker.store().begin().await?;
        if tx.epoch() != self.snapshot.epoch {
            return Err(Detour::Outdated(tx.epoch()));
        }
        Ok(tx)
    }

    /// Turns the draft into a call of its own, and stores its arguments.
    pub fn file(&self, tx: &mut Tx) -> Call {
        self.put_payload(tx, &self.draft.id, Part::Arguments, &self.arguments);
        Call { digest: self.draft.request.digest(), ..self.draft.clone() }
    }

    /// Stores what the observer showed, and returns the digest of that.
    pub fn file_before(&self, tx: &mut Tx, call: &CallId) -> Option<Digest> {
        (!self.before.is_empty()).then(|| {
            let before = SaltedPayload::new(json::to_value(&self.before));
            self.put_payload(tx, call, Part::Before, &before);
            before.digest()
        })
    }

    fn put_payload(&self, tx: &mut Tx, call: &CallId, part: Part, payload: &SaltedPayload) {
        if self.keeps_payloads {
            self.broker.quotas.store(&self.ask.delegation, json::size_of(&payload.value), tx.now());
            tx.put_payload(call, part, payload);
        }
    }
}
