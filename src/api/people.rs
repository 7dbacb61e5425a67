//! Enrolling and changing users.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::ids::{GroupName, RegistryId, UserName};
use crate::model::secret::Secret;
use crate::model::signature::{Act, PublicKey, Statement};
use crate::model::time::Timestamp;
use crate::model::user::{Role, User, membership_digest};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: UserName,
    pub roles: BTreeSet<Role>,
    #[serde(default)]
    pub groups: BTreeSet<GroupName>,
}

impl NewUser {
    pub fn statement(&self, registry: &RegistryId) -> Statement {
        let given = UserEdit { roles: Some(self.roles.clone()), groups: Some(self.groups.clone()) };
        Statement { act: Act::AddUser, ..given.statement(registry, &self.name) }
    }
}

impl UserEdit {
    pub fn statement(&self, registry: &RegistryId, user: &UserName) -> Statement {
        let digest = membership_digest(
            self.roles.as_ref().map(|roles| roles.iter().map(|it| it.as_str()).collect()),
            self.groups.as_ref().map(|groups| groups.iter().map(GroupName::as_str).collect()),
        );
        Statement::new(registry, Act::EditUser, user.as_str(), digest)
    }

    /// Whether it only takes roles and groups away, and so needs no signature.
    pub fn only_narrows(&self, user: &User) -> bool {
        self.roles.as_ref().is_none_or(|roles| roles.is_subset(&user.roles))
            && self.groups.as_ref().is_none_or(|groups| groups.is_subset(&user.groups))
    }
}

/// What is given replaces what was there; the rest stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserEdit {
    pub roles: Option<BTreeSet<Role>>,
    pub groups: Option<BTreeSet<GroupName>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Invitation {
    #[serde(flatten)]
    pub user: User,
    /// Works once, and is shown only here.
    pub invite: Secret,
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Enrolment {
    pub invite: Secret,
    /// The key that this person will sign with.
    pub key: PublicKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Session {
    pub user: User,
    pub token: Secret,
}
