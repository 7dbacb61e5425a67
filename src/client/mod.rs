//! The client of the HTTP API, shared by the console and the CLI.

mod access;

mod audit;
mod calling;
mod catalog;
mod error;
mod events;
mod logins;
mod provider_login;
mod routes;
mod shown;
mod signer;
mod skills;
mod ssh_agent;
mod transport;
mod witness;

use std::path::Path;
use std::sync::Arc;

pub use access::Door;
pub use error::{Error, Result};
pub use logins::{Logins, SavedLogin};
pub use provider_login::PendingLogin;
pub use signer::Signer;
pub use skills::read_folder;
use url::Url;
pub use witness::Witness;

use self::transport::{Address, Transport};
use crate::api::{About, Enrolment, Session};
use crate::model::listing::{Listing, Page};
use crate::model::secret::Secret;
use crate::model::signature::{PublicKey, Stamp, StampedSignature, Statement};
use crate::model::succession::Succession;
use crate::net::Trust;

/// One person's connection to one registry. Clones share it.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    transport: Transport,
    about: About,
    /// Or why there is none. Looking and stopping need no key.
    signer: Result<Signer>,
    witness: Witness,
}

impl Client {
    /// A client that lives in memory alone.
    pub fn new(url: Url, about: About, token: Secret, key: impl Into<Signer>) -> Result<Self> {
        let transport = Transport::new(Address::Fixed(url), &Trust::System)?.bearing(token);
        Ok(Self(Arc::new(Shared {
            transport,
            about,
            signer: Ok(key.into()),
            witness: Witness::default(),
        })))
    }

    /// A client with a token alone, which can look and cannot sign.
    pub async fn bearing(url: Url, trust: &Trust, token: Secret) -> Result<Self> {
        let transport = Transport::new(Address::Fixed(url), trust)?;
        let about = transport.welcome().await?.about;
        let signer = Err(Error::not_sent(
            "a token alone cannot sign; use a saved login, which has a signing key".into(),
        ));
        Ok(Self(Arc::new(Shared {
            transport: transport.bearing(token),
            about,
            signer,
            witness: Witness::default(),
        })))
    }

    /// The client of a home's current login.
    pub fn open(home: &Path) -> anyhow::Result<Self> {
        Self::resume(home, Logins::load(home)?.current()?)
    }

    /// The client of a saved login. It sends its token only once the server has named the
    /// registry and key that were pinned.
    pub fn resume(home: &Path, login: &SavedLogin) -> anyhow::Result<Self> {
        let signer = Signer::load(&home.join(&login.signing_key));
        let signer = signer.map_err(|error| Error::not_sent(format!("{error:#}")));
        let about = login.about.clone();
        let transport = Transport::new(login.address(home), &login.trust(home))?
            .bearing(login.token.clone())
            .of_login(about.clone(), login.saved_token(home), SavedLogin::key_saver(home));
        let witness = Witness::of(home, &about.registry);
        Ok(Self(Arc::new(Shared { transport, about, signer, witness })))
    }

    /// Asks a server what it is.
    pub async fn discover(url: &Url) -> Result<About> {
        Ok(Door::new(url, &Trust::System)?.welcome().await?.about)
    }

    /// Trades an invite for a token.
    pub async fn login(url: &Url, enrolment: &Enrolment) -> Result<Session> {
        Door::new(url, &Trust::System)?.login(enrolment).await
    }

    /// The registry as it described itself at login.
    pub fn about(&self) -> &About {
        &self.0.about
    }

    /// The newest key of the registry that this client has followed.
    pub fn known_key(&self) -> PublicKey {
        self.0.transport.pinned_key().unwrap_or_else(|| self.about().key.clone())
    }

    /// The key in force, as far as the known one has signed for it.
    pub async fn registry_key(&self) -> Result<PublicKey> {
        let successions = self.0.transport.welcome().await?.successions;
        Ok(Succession::follow(&self.about().registry, &self.known_key(), &successions))
    }

    pub fn signer(&self) -> Result<&Signer> {
        self.0.signer.as_ref().map_err(Clone::clone)
    }

    /// Dates the statement by the server's clock, which is the one that judges its age.
    pub async fn sign(&self, statement: Statement) -> Result<StampedSignature> {
        let signer = self.signer()?;
        let stamp = Stamp::new(self.0.transport.welcome().await?.now);
        Ok(StampedSignature { sshsig: signer.sign(&statement.stamped(&stamp)).await?, stamp })
    }

    pub fn url(&self) -> Url {
        self.0.transport.url()
    }

    /// Whether the registry answers at all. It sends no token.
    pub async fn ping(&self) -> Result<()> {
        self.0.transport.welcome().await.map(drop)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Client({})", self.url())
    }
}

/// Every item of a list, from `listing` to its last page.
pub async fn all_pages<T, F>(mut listing: Listing, page: impl Fn(Listing) -> F) -> Result<Vec<T>>
where
    F: Future<Output = Result<Page<T>>>,
{
    let mut items = Vec::new();
    loop {
        let Page { items: more, next } = page(listing.clone()).await?;
        items.extend(more);
        if next.is_none() {
            return Ok(items);
        }
        listing.cursor = next;
    }
}
