//! Providers' tokens in the store, encrypted under a key that follows from the registry's.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::tokens::Tokens;
use crate::model::ids::ProviderName;
use crate::model::instance::Instance;
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::secret::Secret;
use crate::model::server_key::ServerKey;
use crate::model::time::Timestamp;
use crate::store::{Db, Setting, Store, Tx};

pub struct Vault {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    /// A stopping server waits for these, and begins no more.
    pub renewals: tokio_util::task::TaskTracker,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeptLogin {
    sealed: Secret,
    /// One server at a time may use the refresh token, since using it twice can end the login.
    pub renewing_until: Option<Timestamp>,
    /// Its lapse has been paged.
    pub is_reported: bool,
}

pub(super) type KeptLogins = BTreeMap<ProviderName, KeptLogin>;

pub(super) async fn all(db: &mut Db) -> Outcome<KeptLogins> {
    Ok(db.setting(Setting::ProviderLogins).await?.unwrap_or_default())
}

pub(super) async fn save(tx: &mut Tx, all: &KeptLogins) -> Outcome<()> {
    Ok(tx.put_setting(Setting::ProviderLogins, all).await?)
}

/// Part of replacing the registry's key.
pub async fn reseal(tx: &mut Tx, old: &ServerKey, new: &ServerKey) -> Outcome<()> {
    let mut all = all(tx).await?;
    for (name, kept) in &mut all {
        if let Some(plain) = old.unseal(name.as_str(), &kept.sealed) {
            kept.sealed = seal(new, name.as_str(), &plain)?;
        }
    }
    save(tx, &all).await
}

fn seal(key: &ServerKey, purpose: &str, plain: &[u8]) -> Outcome<Secret> {
    key.seal(purpose, plain)
        .ok_or_else(|| ProblemCode::Unavailable.because("the login cannot be encrypted"))
}

impl Vault {
    async fn key(&self, db: &mut Db) -> Outcome<Arc<ServerKey>> {
        self.instance.key.signing_as(&db.identity().await?.key)
    }

    pub(super) async fn seal(
        &self,
        db: &mut Db,
        purpose: &str,
        value: &impl Serialize,
    ) -> Outcome<Secret> {
        seal(&*self.key(db).await?, purpose, crate::model::json::to_string(value).as_bytes())
    }

    pub(super) async fn unseal<T: DeserializeOwned>(
        &self,
        db: &mut Db,
        purpose: &str,
        sealed: &Secret,
    ) -> Outcome<Option<T>> {
        let plain = self.key(db).await?.unseal(purpose, sealed);
        Ok(plain.and_then(|plain| serde_json::from_slice(&plain).ok()))
    }

    pub(super) async fn tokens(&self, db: &mut Db, name: &ProviderName) -> Outcome<Option<Tokens>> {
        let Some(kept) = all(db).await?.remove(name) else { return Ok(None) };
        let tokens = self.unseal(db, name.as_str(), &kept.sealed).await?;
        tokens
            .map(Some)
            .ok_or_else(|| ProblemCode::Unavailable.because("its login cannot be decrypted"))
    }

    pub(super) async fn keep(
        &self,
        tx: &mut Tx,
        name: &ProviderName,
        tokens: &Tokens,
    ) -> Outcome<()> {
        let sealed = self.seal(tx, name.as_str(), tokens).await?;
        let mut all = all(tx).await?;
        all.insert(name.clone(), KeptLogin { sealed, renewing_until: None, is_reported: false });
        save(tx, &all).await
    }
}
