//! One pass of one submission through the gate, under one snapshot of authority.

use std::sync::Arc;

use super::{Authorizer, Interruption, PolicyContext};
use crate::authority::{ActiveVersion, Snapshot};
use crate::gates::intent::Submission;
use crate::gates::invocation::Invocation;
use crate::gates::lease::ResourceLease;
use crate::ledger::Actor;
use crate::model::call::{NewCall, Observation, Part, Request, SaltedPayload};
use crate::model::delegation::Delegation;
use crate::model::ids::CallId;
use crate::model::json;
use crate::model::time::Timestamp;
use crate::store::{Commit, Condition, Fact, Prepared, Tx};

pub struct Pass<'a> {
    pub gate: &'a Authorizer,
    pub submission: &'a mut Submission,
    pub snapshot: Arc<Snapshot>,
    pub delegation: Arc<Delegation>,
    /// The version that the name leads to, whether or not the agent may know of it.
    pub version: Option<Arc<ActiveVersion>>,
    /// The record that the submission would have as a call of its own. A denial is filed with as
    /// much of it as was known by then.
    pub draft: NewCall,
    pub arguments: SaltedPayload,
    /// What the observer showed.
    pub before: Vec<Observation>,
    /// A write's lease. It is held until a denial is on record, so that an identical call meets
    /// the denial and not the open call.
    pub lease: Option<ResourceLease>,
}

impl<'a> Pass<'a> {
    pub async fn begin(
        gate: &'a Authorizer,
        submission: &'a mut Submission,
    ) -> Result<Self, Interruption> {
        let intent = &submission.intent;
        let snapshot = gate.authority.snapshot().await?;
        let delegation = gate.authority.delegation_in(&snapshot, &intent.delegation).await?;
        let version = snapshot.named(&intent.call.name).cloned();
        let arguments = submission.salted(intent.call.arguments.clone());
        let contract = version.as_deref().map(ActiveVersion::contract);
        let tool = intent.call.name.as_str().into();
        let draft = NewCall {
            id: submission.id.clone(),
            created_at: submission.arrived_at,
            request: Request {
                capability: contract.map(|contract| contract.id.clone()),
                version: version.as_ref().map(|version| version.capability.digest),
                in_place_of: submission.in_place_of().cloned(),
                ..Request::new(delegation.id.clone(), &delegation.terms, &tool, arguments.digest())
            },
            issuer: delegation.issuer.clone(),
            contract: contract.map(Into::into),
            repeat: None,
            rules: vec![],
            limit: None,
            caps: vec![],
            targets: vec![],
        };
        Ok(Self {
            gate,
            submission,
            snapshot,
            delegation,
            version,
            draft,
            arguments,
            before: vec![],
            lease: None,
        })
    }

    pub fn actor(&self) -> Actor {
        Actor::Agent(self.delegation.terms.agent.clone())
    }

    pub fn invocation<'b>(&'b self, version: &'b ActiveVersion) -> Invocation<'b> {
        Invocation {
            delegation: Some(&self.delegation.id),
            traceparent: self.submission.intent.call.traceparent.as_deref(),
            ..Invocation::new(
                version,
                &self.delegation.terms,
                &self.arguments.value,
                &self.gate.instance.limits,
            )
        }
    }

    pub fn policy_context(&self, now: Timestamp) -> PolicyContext<'_> {
        PolicyContext {
            policies: &self.snapshot.policies,
            environment: &self.gate.instance.environment,
            now,
            timezone: self.gate.instance.timezone,
            observations: &self.before,
            targets: &self.draft.targets,
        }
    }

    /// A transaction under the very epoch that this pass has been reading.
    pub async fn transaction(&self, facts: Vec<Fact>) -> Result<Tx, Interruption> {
        let tx = self.gate.store.begin_with(facts).await?;
        if tx.epoch() != self.snapshot.epoch {
            return Err(Interruption::Outdated(tx.epoch()));
        }
        Ok(tx)
    }

    /// For rows that rest on the snapshot alone, and so need no transaction of their own.
    pub fn conditional_commit(&self, version: &ActiveVersion) -> Commit<'a> {
        let before = self.authority_ends(version);
        Commit::If(&self.gate.store, Condition { epoch: self.snapshot.epoch, before })
    }

    /// When the delegation or the version's review runs out.
    pub fn authority_ends(&self, version: &ActiveVersion) -> Timestamp {
        let expires_at = self.delegation.terms.expires_at;
        version.capability.review_due().map_or(expires_at, |due| due.min(expires_at))
    }

    /// What the observer showed, if there is an observer.
    pub fn reading(&self) -> Option<SaltedPayload> {
        (!self.before.is_empty()).then(|| SaltedPayload::new(json::to_value(&self.before)))
    }

    /// Stores a payload, and counts it toward the delegation's quota.
    pub fn put_payload(
        &self,
        rows: &mut Prepared,
        call: &CallId,
        part: Part,
        payload: &SaltedPayload,
    ) {
        self.gate.quotas.store(
            &self.delegation.id,
            json::size_of(&payload.value),
            self.gate.store.now(),
        );
        rows.put_payload(call, part, payload);
    }
}
