//! This gate as qualification and `policy test` use it: admission is assumed, nothing is reserved,
//! and only look-ups are sent.

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{
    Authorizer, Disposition, Facts, PolicyContext, arguments, caps, decide, eligibility, limits,
    resources,
};
use crate::authority::ActiveVersion;
use crate::gates::invocation::Invocation;
use crate::model::call::{Observation, Request};
use crate::model::delegation::Terms;
use crate::model::digest::Digest;
use crate::model::ids::DelegationId;
use crate::model::money::Money;
use crate::model::reason::Denial;
use crate::model::time::Span;
use crate::policy::cedar::Policies;
use crate::policy::rules::ResourceId;
use crate::providers::LookupPermit;
use crate::store::{Commit, CommitError, Condition};

/// What a call that is not denied would come to.
#[derive(Clone, Copy, Debug)]
pub struct DryRunOutcome {
    pub quorum: u8,
    pub amount: Option<Money>,
}

impl Authorizer {
    /// What it reads is left in `observations`, whatever comes of it.
    pub fn dry_run<'a>(
        &'a self,
        policies: &'a Policies,
        version: &'a ActiveVersion,
        terms: &'a Terms,
        arguments: &'a Value,
        observations: &'a mut Vec<Observation>,
    ) -> BoxFuture<'a, Result<DryRunOutcome, Denial>> {
        Box::pin(self.try_out(
            policies,
            Invocation::new(version, terms, arguments, &self.instance.limits),
            observations,
        ))
    }

    async fn try_out(
        &self,
        policies: &Policies,
        invocation: Invocation<'_>,
        observations: &mut Vec<Observation>,
    ) -> Result<DryRunOutcome, Denial> {
        let Invocation { version, terms, .. } = invocation;
        // A contract for another environment is tried as it would run there.
        let ours = &self.instance.environment;
        let theirs = &version.contract().environments;
        let environment = theirs.get(ours).or(theirs.first()).unwrap_or(ours);
        eligibility::check_qualified(terms, version, environment)?;
        arguments::check(invocation, policies)?;
        let ids = invocation.resource_ids()?;
        let permit = self.permit_dry_lookup(invocation, &ids).await?;
        let findings =
            resources::inspect(&self.reader, &permit, invocation, ids, observations).await?;

        let now = self.store.now();
        let amount = findings.amount;
        let request = Request {
            resources: findings.resources(),
            amount,
            ..Request::new(
                DelegationId::generate(now),
                terms,
                &version.capability.name,
                Digest::ZERO,
            )
        };
        let limit = limits::against_limit(terms, amount, &[]);
        let caps = &caps::of_call(invocation, &self.instance.salt, amount, &findings.seen)?;
        let targets = &self.vouching.check(None, terms, &findings.targets).await?;
        let aliases: Vec<_> = findings.canonical.into_keys().collect();
        let facts = Facts::of_dry_run(
            invocation,
            PolicyContext {
                policies,
                environment,
                now,
                timezone: self.instance.timezone,
                targets,
                observations,
            },
            &request,
            limit.as_ref(),
        );
        match decide(&Facts { aliases: &aliases, caps, ..facts }).disposition {
            Disposition::Allow(_) => Ok(DryRunOutcome { quorum: 0, amount }),
            Disposition::Hold(hold) => Ok(DryRunOutcome { quorum: hold.quorum, amount }),
            Disposition::Deny(denial) => Err(denial),
        }
    }

    /// Records a dry run's look-up in the name of its person, unless a stop catches it.
    async fn permit_dry_lookup(
        &self,
        invocation: Invocation<'_>,
        ids: &[ResourceId],
    ) -> Result<LookupPermit, Denial> {
        let Invocation { version, terms, .. } = invocation;
        loop {
            let snapshot = self.authority.snapshot().await?;
            if let Some(stop) = version
                .contract()
                .observers()
                .find_map(|(_, it)| snapshot.stop_on_lookup(terms, it))
            {
                return Err(stop.denial());
            }
            let condition =
                Condition { epoch: snapshot.epoch, before: self.store.now() + Span::minutes(5) };
            match LookupPermit::issue(
                Commit::If(&self.store, condition),
                version.capability.clone(),
                terms,
                ids,
                None,
            )
            .await
            {
                Ok(permit) => return Ok(permit),
                Err(CommitError::Outdated(_)) => self.store.catch_up().await?,
                Err(CommitError::Store(error)) => return Err(error.into()),
            }
        }
    }
}
