//! Who people are: users, their keys and tokens, their signatures, and single sign-on.

mod credentials;
mod signatures;
pub mod sso;
mod users;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use self::sso::Sso;
pub use self::users::{enrol_founder, revoke};
use crate::model::instance::Instance;
use crate::store::Store;

pub struct People {
    store: Arc<Store>,
    instance: Arc<Instance>,
    sso: Option<Sso>,
    /// The refused logins that the ledger has not counted yet.
    refused_logins: AtomicU64,
}

impl People {
    pub fn new(store: Arc<Store>, instance: Arc<Instance>, sso: Option<Sso>) -> Self {
        Self { store, instance, sso, refused_logins: AtomicU64::new(0) }
    }

    pub fn sso(&self) -> Option<&Sso> {
        self.sso.as_ref()
    }
}
