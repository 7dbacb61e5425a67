//! Replacing the registry's key, and keeping this server's files in step with the store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use tokio::sync::Mutex;

use super::home::{KEY_FILE, NEXT_KEY_FILE, read_key, read_key_in};
use crate::ledger::Event;
use crate::model::instance::Instance;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::server_key::ServerKey;
use crate::model::signature::{PublicKey, Signed};
use crate::model::succession::Succession;
use crate::model::user::User;
use crate::net::write_private;
use crate::refuse;
use crate::store::{RegistryIdentity, Store};

pub struct KeyKeeper {
    store: Arc<Store>,
    instance: Arc<Instance>,
    home: PathBuf,
    changing: Mutex<()>,
}

impl KeyKeeper {
    pub fn new(store: Arc<Store>, instance: Arc<Instance>, home: PathBuf) -> Self {
        Self { store, instance, home, changing: Mutex::default() }
    }

    /// The new key is on disk before the ledger names it, so a crash at any point loses neither.
    pub async fn replace(
        &self,
        me: &User,
        replaces: &PublicKey,
        signed: Signed,
    ) -> Outcome<Succession> {
        let alone = self.changing.lock().await;
        let mut tx = self.store.begin().await?;
        let mut identity = tx.identity().await?;
        if identity.key != *replaces {
            refuse!(Stale, "the registry's key is already {}", identity.key.fingerprint());
        }
        let old = self.instance.key.signing_as(replaces)?;
        let new = next_key(&self.home, &identity).map_err(trouble)?;
        let succession =
            Succession::sign(&identity.registry, &old, &new).map_err(|it| trouble(it.into()))?;
        crate::providers::login::reseal(&mut tx, &old, &new).await?;
        identity.key = new.public();
        identity.successions.push(succession.clone());
        tx.put_registry_identity(&identity).await?;
        tx.record(
            me,
            &identity.registry,
            Event::RegistryRekeyed { succession: succession.clone(), signed },
        );
        tx.commit().await?;
        drop(alone);
        self.catch_up().await?;
        Ok(succession)
    }

    /// Takes up the key in force, if another server has replaced it or its file has just come.
    pub async fn catch_up(&self) -> Outcome<()> {
        let _alone = self.changing.lock().await;
        let (identity, keyring) = (self.store.read().await?.identity().await?, &self.instance.key);
        if keyring.signing_as(&identity.key).is_err() {
            let private = key_in_force(&self.home, &identity);
            keyring.set(identity.key, private, identity.successions);
        }
        keyring.signing().map(drop)
    }
}

/// The home's copy of the key in force. If that is the next key, it takes the old one's place.
pub fn key_in_force(home: &Path, identity: &RegistryIdentity) -> Option<ServerKey> {
    let read = |name| read_key_in(&home.join(name)).ok().filter(|it| it.public() == identity.key);
    read(KEY_FILE).or_else(|| {
        let next = read(NEXT_KEY_FILE)?;
        if let Err(error) = promote(home, identity) {
            tracing::warn!("the current key stays in {NEXT_KEY_FILE}: {error:#}");
        }
        Some(next)
    })
}

/// The old key is kept, since a backup of the store from its time needs it.
fn promote(home: &Path, identity: &RegistryIdentity) -> anyhow::Result<()> {
    let kept = format!("{KEY_FILE}.replaced-{}", identity.successions.len());
    write_private(&home.join(kept), read_key(home)?.to_openssh()?.expose())?;
    Ok(std::fs::rename(home.join(NEXT_KEY_FILE), home.join(KEY_FILE))?)
}

/// The key that the operator has put ready, or else a new one.
fn next_key(home: &Path, identity: &RegistryIdentity) -> anyhow::Result<ServerKey> {
    let file = home.join(NEXT_KEY_FILE);
    if file.exists() {
        let ready = read_key_in(&file)?;
        anyhow::ensure!(
            !identity.has_had(&ready.public()),
            "{NEXT_KEY_FILE} holds a key that the registry has already used; move that file \
             elsewhere"
        );
        return Ok(ready);
    }
    let new = ServerKey::generate();
    write_private(&file, new.to_openssh()?.expose()).context("the new key cannot be saved")?;
    Ok(new)
}

fn trouble(error: anyhow::Error) -> Problem {
    ProblemCode::Conflict.because(format!("the key was not replaced: {error:#}"))
}
