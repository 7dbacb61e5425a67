//! Holds, the decisions that people sign on them, and standing grants.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::call::Request;
use super::digest::{Digest, Domain};
use super::ids::{
    AgentName, CallId, CapabilityId, DelegationId, GrantId, GroupName, IncidentId, UserName,
};
use super::money::Money;
use super::problem::Outcome;
use super::text::Text;
use super::time::{Span, Timestamp};
use super::user::Remark;
use crate::refuse;

/// How far an approval reaches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Scope {
    /// This call alone.
    #[default]
    Once,
    /// This call and later ones of the same delegation and version, until the approval expires.
    Standing(Bounds),
}

/// The bounds of a standing grant. The call that it is signed on counts toward them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Bounds {
    pub uses: u32,
    /// Required where calls have an amount.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Text>,
    /// CEL over `arguments`, `id` and `amount`. Each must hold: several signers may each give one.
    #[serde(default, rename = "where", skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<Text>,
    /// The sibling capabilities that it covers too, each with its version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub also: BTreeMap<CapabilityId, Digest>,
}

keywords! {
    /// Why a grant that has room does not cover a call.
    Miss {
        Condition = "condition",
        Error = "error",
        Target = "target",
    }
}

impl Miss {
    pub fn explain(self, grant: &GrantId) -> String {
        match self {
            Self::Condition => format!("It is outside the condition of {grant}."),
            Self::Error => format!("The condition of {grant} could not be evaluated for it."),
            Self::Target => {
                format!("Nothing vouches for its target, and {grant} has no condition on that.")
            }
        }
    }
}

impl Bounds {
    /// Whether there is room for a request after `used` calls that came to `spent` minor units.
    pub fn admit(&self, request: &Request, used: u32, spent: i64) -> bool {
        let affordable = match (request.amount, self.total) {
            (Some(amount), Some(total)) => amount.fits(spent, total),
            (amount, _) => amount.is_none(),
        };
        let on_resource = |only| request.resources == std::slice::from_ref(only);
        used < self.uses && affordable && self.resource.as_ref().is_none_or(on_resource)
    }

    /// What two signers both agreed to.
    pub fn intersect(self, other: Self) -> Self {
        Self {
            uses: self.uses.min(other.uses),
            total: self.total.into_iter().chain(other.total).min_by_key(|total| total.minor),
            resource: self.resource.or(other.resource),
            conditions: &self.conditions | &other.conditions,
            also: self.also.into_iter().filter(|(id, it)| other.also.get(id) == Some(it)).collect(),
        }
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self::Standing(bounds) = self else {
            return f.write_str("once");
        };
        write!(f, "standing: {} calls", bounds.uses)?;
        if let Some(total) = bounds.total {
            write!(f, ", {total} in all")?;
        }
        bounds.conditions.iter().try_for_each(|condition| write!(f, ", where {condition}"))?;
        bounds.also.keys().try_for_each(|sibling| write!(f, ", also {sibling}"))?;
        bounds.resource.as_ref().map_or(Ok(()), |resource| write!(f, ", on {resource} only"))
    }
}

/// One person's yes. The signature itself is in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub by: UserName,
    pub at: Timestamp,
    pub scope: Scope,
    pub expires_at: Timestamp,
    pub reason: Option<Text>,
}

/// A call's wait for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    /// How many people must approve.
    pub quorum: u8,
    pub decide_by: Timestamp,
    /// How long an approval lasts, unless the approver chooses otherwise.
    pub valid_for: Span,
    pub run_on_approval: bool,
    /// Those whose own request this is, where the contract bars self-approval.
    pub barred: BTreeSet<UserName>,
    pub approvals: Vec<Approval>,
    pub denial: Option<Remark>,
    /// An agent is on the line until then.
    pub waiting_until: Timestamp,
    /// An open incident on the resource. Only `once` approvals signed after it opened count.
    pub incident: Option<IncidentId>,
    /// The request whose approval was voided because its facts changed.
    pub replaces: Option<CallId>,
    /// An earlier attempt, or another write to the resource, that was reported as failed or is
    /// pending, and may yet take effect.
    /// Only `once` approvals signed since count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<CallId>,
    /// The counters of the caps that the call would pass. Only `once` approvals signed since count.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub over_caps: BTreeSet<Digest>,
    /// The counter-offer that took this call's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offer: Option<CallId>,
    /// Nothing vouches for one of its targets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unvouched: bool,
    /// The standing grants that had room for it, and why each did not cover it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outside: BTreeMap<GrantId, Miss>,
}

impl Hold {
    /// Takes note of the newest incident on the resource. Signatures from before it do not count.
    pub fn note_incident(&mut self, incident: Option<IncidentId>) {
        if incident > self.incident {
            self.approvals.clear();
        }
        self.incident = incident;
    }

    /// Takes note of the failure that is in doubt. Signatures given without it do not count.
    pub fn note_doubt(&mut self, doubt: Option<CallId>) {
        if doubt.is_some() && doubt != self.doubt {
            self.approvals.clear();
        }
        self.doubt = doubt;
    }

    /// Takes note of the caps that would be passed. Signatures given without one do not count.
    pub fn note_caps(&mut self, over: BTreeSet<Digest>) {
        if !over.is_subset(&self.over_caps) {
            self.approvals.clear();
        }
        self.over_caps = over;
    }

    /// Of all that a signer must have seen, beyond the request itself.
    pub fn cautions(&self) -> Digest {
        Digest::of(Domain::Act, &(&self.incident, &self.doubt, &self.over_caps))
    }

    /// Whether a person must decide it whatever policy says, and no grant will do.
    pub fn needs_a_person(&self) -> bool {
        self.incident.is_some()
            || self.replaces.is_some()
            || self.doubt.is_some()
            || !self.over_caps.is_empty()
    }

    /// Checks that `scope` can be signed on this hold of `request`.
    pub fn check_scope(&self, scope: &Scope, request: &Request) -> Outcome<()> {
        let Scope::Standing(bounds) = scope else {
            return Ok(());
        };
        if let Some(incident) = &self.incident {
            refuse!(
                Conflict,
                "while {incident} is open, calls on this resource can get only `once` approvals, \
                 not standing grants"
            );
        }
        if let Some(earlier) = &self.doubt {
            refuse!(
                Conflict,
                "while {earlier} is in doubt, this call can get only a `once` approval, not a \
                 standing grant"
            );
        }
        if !self.over_caps.is_empty() {
            refuse!(
                Conflict,
                "this call is over a cap, so it can get only a `once` approval, not a standing \
                 grant"
            );
        }
        match (request.amount, bounds.total) {
            (Some(_), None) => {
                refuse!(Invalid, "this call has an amount, so a grant needs a total")
            }
            (None, Some(_)) => refuse!(Invalid, "this call has no amount, so leave out the total"),
            _ => {}
        }
        if !bounds.admit(request, 0, 0) {
            refuse!(Invalid, "the grant's uses, total and resource must cover this call too");
        }
        Ok(())
    }

    /// Who has decided it, in brackets after a space. Empty if nobody has.
    pub(super) fn deciders(&self) -> String {
        if let Some(by) = self.denial.as_ref().and_then(|denial| denial.by.as_ref()) {
            return format!(" (denied by {by})");
        }
        let names: Vec<_> = self.approvals.iter().map(|approval| approval.by.as_str()).collect();
        if names.is_empty() { String::new() } else { format!(" (signed by {})", names.join(", ")) }
    }

    pub fn unexpired(&self, now: Timestamp) -> impl Iterator<Item = &Approval> {
        self.approvals.iter().filter(move |approval| approval.expires_at > now)
    }
}

keywords! {
    /// Whether a standing grant can still be drawn on.
    GrantState {
        Active = "active",
        Spent = "spent",
        Expired = "expired",
        Revoked = "revoked",
    }
}

/// Approvals that stand for later calls of one delegation and version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    pub id: GrantId,
    pub state: GrantState,
    /// The call that it was signed on.
    pub call: CallId,
    pub delegation: DelegationId,
    pub agent: AgentName,
    pub capability: CapabilityId,
    pub version: Digest,
    pub owner: GroupName,
    pub signers: BTreeSet<UserName>,
    #[serde(flatten)]
    pub bounds: Bounds,
    pub expires_at: Timestamp,
    pub used: u32,
    pub spent: Option<Money>,
    pub revocation: Option<Remark>,
}

impl Grant {
    pub fn state_at(&self, now: Timestamp) -> GrantState {
        match self.state {
            GrantState::Active if now >= self.expires_at => GrantState::Expired,
            state => state,
        }
    }

    pub fn names(&self, version: Digest) -> bool {
        self.version == version || self.bounds.also.values().any(|sibling| *sibling == version)
    }

    /// Its conditions are not looked at.
    pub fn has_room_for(&self, request: &Request, now: Timestamp) -> bool {
        self.state_at(now) == GrantState::Active
            && request.version.is_some_and(|version| self.names(version))
            && self.bounds.admit(request, self.used, self.spent.map_or(0, |spent| spent.minor))
    }

    pub fn draw(&mut self, amount: Option<Money>) {
        self.used += 1;
        let before = self.spent.map_or(0, |spent| spent.minor);
        self.spent = amount
            .map(|amount| amount.with_minor(before.saturating_add(amount.minor)))
            .or(self.spent);
        if self.used >= self.bounds.uses {
            self.state = GrantState::Spent;
        }
    }
}
