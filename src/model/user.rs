//! People, their roles and groups.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::digest::{Digest, Domain};
use super::ids::{GroupName, UserName};
use super::problem::Outcome;
use super::signature::{PublicKey, Signature, Signed, Statement};
use super::text::Text;
use super::time::Timestamp;
use crate::refuse;

keywords! {
    /// What a person may do.
    Role {
        Approver = "approver",
        Reviewer = "reviewer",
        Operator = "operator",
        Issuer = "issuer",
        Auditor = "auditor",
        Admin = "admin",
    }
}

impl Role {
    /// Every role but `issuer`, which is a backend's.
    pub const STAFF: &[Self] =
        &[Self::Approver, Self::Reviewer, Self::Operator, Self::Auditor, Self::Admin];
}

keywords! {
    /// Whether a person can act.
    UserState {
        Invited = "invited",
        Active = "active",
        Revoked = "revoked",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct User {
    pub id: UserName,
    pub state: UserState,
    pub roles: BTreeSet<Role>,
    pub groups: BTreeSet<GroupName>,
    pub key: Option<PublicKey>,
    pub created_at: Timestamp,
    /// Present if their roles and groups come from the identity provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_on: Option<SignOn>,
}

/// A person's account at the identity provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SignOn {
    pub issuer: Text,
    pub account: Text,
    /// When their newest login lapses.
    pub until: Timestamp,
}

impl SignOn {
    pub fn is_of(&self, other: &Self) -> bool {
        (&self.issuer, &self.account) == (&other.issuer, &other.account)
    }
}

impl User {
    pub fn has(&self, role: Role) -> bool {
        self.state == UserState::Active && self.roles.contains(&role)
    }

    /// Whether this person answers for the capabilities of an owner group.
    pub fn owns(&self, group: &GroupName) -> bool {
        self.has(Role::Approver) && self.groups.contains(group)
    }

    pub fn require(&self, any_of: &[Role]) -> Outcome<()> {
        if !any_of.iter().any(|role| self.has(*role)) {
            let roles: Vec<_> = any_of.iter().map(|role| role.as_str()).collect();
            refuse!(
                Forbidden,
                "this action needs the {} role, which {} lacks",
                roles.join(" or "),
                self.id
            );
        }
        Ok(())
    }

    /// The issuer whose delegations and calls are all that this person may see: their own, if
    /// issuing is all that they do.
    pub fn confined_to(&self) -> Option<&UserName> {
        self.roles.iter().all(|role| *role == Role::Issuer).then_some(&self.id)
    }

    pub fn sees_issue_of(&self, issuer: &UserName) -> bool {
        self.confined_to().is_none_or(|only| only == issuer)
    }

    pub fn require_owner(&self, group: &GroupName) -> Outcome<()> {
        self.require(&[Role::Approver])?;
        if !self.owns(group) {
            refuse!(
                Forbidden,
                "this action is only for the owner group {group}, and {} is not in it",
                self.id
            );
        }
        Ok(())
    }

    pub fn check_signature(&self, statement: &Statement, signature: &Signature) -> Outcome<Signed> {
        let message = statement.message();
        if !self.key.as_ref().is_some_and(|key| key.verifies(&message, signature)) {
            refuse!(Forbidden, "the signature is not {}'s signature of {message}", self.id);
        }
        Ok(Signed { by: self.id.clone(), message, signature: signature.clone() })
    }
}

impl UserName {
    /// Whether this name on a delegation stands for `person`: in any spelling that is not another
    /// user's own.
    pub fn is_for(&self, person: &Self, users: &[User]) -> bool {
        self == person || self.is_among([person]) && users.iter().all(|user| user.id != *self)
    }
}

/// Who did something, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Remark {
    /// Absent where Sayso itself acted.
    pub by: Option<UserName>,
    pub at: Timestamp,
    pub reason: Text,
}

impl Remark {
    /// For an act that may not go on record without a reason.
    pub fn required(by: &User, at: Timestamp, reason: Text) -> Outcome<Self> {
        if reason.is_blank() {
            refuse!(Invalid, "give a reason, which the ledger will record");
        }
        Ok(Self::new(Some(by), at, reason))
    }
    pub fn new(by: Option<&User>, at: Timestamp, reason: impl Into<Text>) -> Self {
        Self { by: by.map(|user| user.id.clone()), at, reason: reason.into() }
    }
}

/// What an admin signs of a person's roles and groups. Those that stay as they are, are null.
pub fn membership_digest(roles: Option<BTreeSet<&str>>, groups: Option<BTreeSet<&str>>) -> Digest {
    Digest::of_json(Domain::Act, &serde_json::json!({"roles": roles, "groups": groups}))
}
