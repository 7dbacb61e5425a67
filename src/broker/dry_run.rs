//! The gates as qualification sees them: admission assumed, nothing reserved, only look-ups sent.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::weigh::{Case, Regime};
use super::{Broker, standing, weigh};
use crate::api::PolicyReport;
use crate::ledger::Actor;
use crate::model::call::{Call, Request};
use crate::model::delegation::Terms;
use crate::model::digest::Digest;
use crate::model::ids::{CallId, DelegationId};
use crate::model::problem::Outcome;
use crate::model::reason::Denial;
use crate::model::source::Source;
use crate::model::user::{Role, User};
use crate::policy::cedar::Policies;
use crate::policy::rules::ResourceId;
use crate::registry::{ActiveVersion, DryRun, Trial};

impl DryRun for Broker {
    fn dry_run<'a>(
        &'a self,
        served: &'a ActiveVersion,
        terms: &'a Terms,
        arguments: &'a Value,
    ) -> BoxFuture<'a, Result<Trial, Denial>> {
        Box::pin(async move {
            let policies = self.registry.snapshot().await?.policies.clone();
            self.dry_run_under(&policies, self.case(served, terms, arguments)).await
        })
    }
}

/// The gates under a policy that is not in force.
struct Rehearsal<'a> {
    broker: &'a Broker,
    policies: &'a Policies,
}

impl DryRun for Rehearsal<'_> {
    fn dry_run<'a>(
        &'a self,
        served: &'a ActiveVersion,
        terms: &'a Terms,
        arguments: &'a Value,
    ) -> BoxFuture<'a, Result<Trial, Denial>> {
        let case = self.broker.case(served, terms, arguments);
        Box::pin(self.broker.dry_run_under(self.policies, case))
    }
}

impl Broker {
    pub async fn test_policy(&self, me: &User, source: Source) -> Outcome<PolicyReport> {
        me.require(&[Role::Admin, Role::Reviewer])?;
        let policies = Arc::new(Policies::parse(&source)?);
        let gates = Rehearsal { broker: self, policies: &policies };
        self.registry.test_policy(me, source, &policies, &gates).await
    }

    async fn dry_run_under(&self, policies: &Policies, case: Case<'_>) -> Result<Trial, Denial> {
        let (environment, now) = (self.registry.environment(), self.registry.now());
        let Case { served, terms, .. } = case;
        // A contract for another environment is tried as it would run there.
        let theirs = served.contract().environments.first();
        let environment =
            served.contract().environments.get(environment).or(theirs).unwrap_or(environment);
        standing::check_qualified(terms, served, environment)?;
        standing::check_arguments(&case, policies)?;
        let ids = self.resource_ids(&case)?;
        self.allow_dry_lookup(&case, &ids).await?;
        let findings = self.inspect(&case, ids).await?;

        let request = Request {
            resources: findings.resources(),
            amount: findings.amount,
            ..Request::new(
                DelegationId::generate(now),
                terms,
                &served.capability.name,
                Digest::ZERO,
            )
        };
        let mut call = Call::new(CallId::generate(now), request, terms.user.clone(), None, now);
        // As if nothing had been sent before: a receipt must not depend on today's traffic.
        weigh::check_amount(&case, &mut call, &[], 0)?;
        let aliases: Vec<_> = findings.canonical.into_keys().collect();
        let quorum =
            weigh::quorum(&Regime { policies, environment, now }, &case, &mut call, &aliases)?;
        Ok(Trial { quorum, amount: call.request.amount })
    }

    /// Records a dry run's look-up in the name of its person, unless a stop catches it.
    async fn allow_dry_lookup(&self, case: &Case<'_>, ids: &[ResourceId]) -> Result<(), Denial> {
        let Some(observer) = case.served.contract().observer() else { return Ok(()) };
        let mut tx = self.store().begin().await?;
        let stops = tx.active_stops().await?;
        if let Some(stop) =
            stops.iter().find(|it| it.scope.catches_lookup(case.terms, &observer.provider))
        {
            return Err(stop.denial());
        }
        case.record_lookup(&mut tx, Actor::User(case.terms.user.clone()), ids, None);
        Ok(tx.commit().await?)
    }
}
