//! The registry's key as one server knows it, which can change while it runs.

use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::JwkSet;

use super::problem::{Outcome, ProblemCode};
use super::server_key::{ServerKey, public_jwk};
use super::signature::PublicKey;
use super::succession::Succession;
use super::sync::lock;

pub struct Keyring(Mutex<Keys>);

struct Keys {
    public: PublicKey,
    /// Absent on a replica that has not been given the key in force.
    private: Option<Arc<ServerKey>>,
    successions: Vec<Succession>,
}

impl Keyring {
    pub fn new(
        public: PublicKey,
        private: Option<ServerKey>,
        successions: Vec<Succession>,
    ) -> Self {
        Self(Mutex::new(Keys { public, private: private.map(Arc::new), successions }))
    }

    pub fn set(&self, public: PublicKey, private: Option<ServerKey>, successions: Vec<Succession>) {
        *lock(&self.0) = Keys { public, private: private.map(Arc::new), successions };
    }

    pub fn public(&self) -> PublicKey {
        lock(&self.0).public.clone()
    }

    pub fn successions(&self) -> Vec<Succession> {
        lock(&self.0).successions.clone()
    }

    pub fn signing(&self) -> Outcome<Arc<ServerKey>> {
        let keys = lock(&self.0);
        keys.private.clone().ok_or_else(|| lacking(&keys.public))
    }

    /// The private half of `key`, which the store has just named as the one in force.
    pub fn signing_as(&self, key: &PublicKey) -> Outcome<Arc<ServerKey>> {
        self.signing().ok().filter(|it| it.public() == *key).ok_or_else(|| lacking(key))
    }

    /// A replaced key is left out at once, since it may have leaked.
    pub fn jwks(&self) -> JwkSet {
        JwkSet { keys: public_jwk(&self.public()).into_iter().collect() }
    }
}

fn lacking(key: &PublicKey) -> super::problem::Problem {
    ProblemCode::Unavailable.because(format!(
        "the registry's key is now {}, which this server lacks; copy server.key to its home from \
         the server that replaced it",
        key.fingerprint()
    ))
}
