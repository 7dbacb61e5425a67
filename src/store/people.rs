//! Users and their credentials, and the registry's own settings.

use serde::{Deserialize, Serialize};

use super::select::{Order, Select};
use super::sql::{Db, body};
use super::{Stored, Tx};
use crate::model::ids::{RegistryId, UserName};
use crate::model::listing::{Listing, Page};
use crate::model::policy::PolicyText;
use crate::model::secret::Secret;
use crate::model::signature::PublicKey;
use crate::model::succession::Succession;
use crate::model::time::Timestamp;
use crate::model::user::User;

/// What a registry is known by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegistryIdentity {
    pub registry: RegistryId,
    pub key: PublicKey,
    /// Keeps the secrets in a provider's identity from being guessed by their digests.
    pub salt: Secret,
    /// How its first key led to `key`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub successions: Vec<Succession>,
}

impl RegistryIdentity {
    pub fn has_had(&self, key: &PublicKey) -> bool {
        self.key == *key || self.successions.iter().any(|it| it.replaces == *key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CredentialKind {
    Invite,
    Token,
}

impl CredentialKind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Invite => "invite",
            Self::Token => "token",
        }
    }
}

impl Db {
    pub async fn registry_identity(&mut self) -> Stored<Option<RegistryIdentity>> {
        self.one("SELECT body FROM settings WHERE id = 'founding'", vec![]).await
    }

    /// For a store that is known to hold a registry.
    pub async fn identity(&mut self) -> Stored<RegistryIdentity> {
        self.registry_identity()
            .await?
            .ok_or_else(|| super::StoreError("it holds no registry".into()))
    }

    pub async fn policy(&mut self) -> Stored<Option<PolicyText>> {
        self.one("SELECT body FROM settings WHERE id = 'policy'", vec![]).await
    }

    pub async fn user(&mut self, name: &UserName) -> Stored<Option<User>> {
        self.one("SELECT body FROM users WHERE id = $1", params![name]).await
    }

    pub async fn active_users(&mut self) -> Stored<Vec<User>> {
        self.all("SELECT body FROM users WHERE state = 'active' ORDER BY id", vec![]).await
    }

    pub async fn all_users(&mut self) -> Stored<Vec<User>> {
        self.all("SELECT body FROM users", vec![]).await
    }

    pub async fn user_page(&mut self, listing: &Listing) -> Stored<Page<User>> {
        Select::from("users").page(self, Order::Ascending, listing).await
    }

    pub async fn bearer_of(
        &mut self,
        kind: CredentialKind,
        secret: &Secret,
        now: Timestamp,
    ) -> Stored<Option<User>> {
        let sql = "SELECT body FROM users JOIN credentials ON user_name = id \
            WHERE hash = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > $3)";
        self.one(sql, params![&secret.hash(), kind.as_str(), now]).await
    }
}

impl Tx {
    pub async fn put_registry_identity(
        &mut self,
        registry_identity: &RegistryIdentity,
    ) -> Stored<()> {
        let sql =
            "INSERT INTO settings VALUES ('founding', $1) ON CONFLICT (id) DO UPDATE SET body = $1";
        self.run(sql, vec![body(registry_identity)]).await
    }

    pub async fn put_policy(&mut self, policy: &PolicyText) -> Stored<()> {
        let sql =
            "INSERT INTO settings VALUES ('policy', $1) ON CONFLICT (id) DO UPDATE SET body = $1";
        self.run(sql, vec![body(policy)]).await
    }

    pub async fn put_user(&mut self, user: &User) -> Stored<()> {
        let sql = "INSERT INTO users VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET state = $2, body = $3";
        self.run(sql, params![&user.id, &user.state, body(user)]).await
    }

    pub async fn add_credential(
        &mut self,
        user: &UserName,
        kind: CredentialKind,
        secret: &Secret,
        expires_at: Option<Timestamp>,
    ) -> Stored<()> {
        let sql = "INSERT INTO credentials VALUES ($1, $2, $3, $4)";
        self.run(sql, params![&secret.hash(), kind.as_str(), user, expires_at]).await
    }

    /// Makes `new` a credential of the same person and kind as `old`, with the same expiry.
    pub async fn copy_credential(&mut self, old: &Secret, new: &Secret) -> Stored<()> {
        let sql = "INSERT INTO credentials \
            SELECT $2, kind, user_name, expires_at FROM credentials WHERE hash = $1";
        self.run(sql, params![&old.hash(), &new.hash()]).await
    }

    pub async fn remove_other_credentials(&mut self, user: &UserName, kept: &Secret) -> Stored<()> {
        let sql = "DELETE FROM credentials WHERE user_name = $1 AND hash <> $2";
        self.run(sql, params![user, &kept.hash()]).await
    }

    pub async fn remove_lapsed_credentials(&mut self, user: &UserName) -> Stored<()> {
        let (sql, now) =
            ("DELETE FROM credentials WHERE user_name = $1 AND expires_at <= $2", self.now());
        self.run(sql, params![user, now]).await
    }

    pub async fn remove_credentials(&mut self, user: &UserName) -> Stored<()> {
        self.run("DELETE FROM credentials WHERE user_name = $1", params![user]).await
    }
}
