//! A home's saved logins: `logins.toml`, one table a registry.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use url::Url;

use super::transport::{Address, SaveKey, SavedToken};
use crate::api::{About, Session, Welcome};
use crate::model::ids::UserName;
use crate::model::secret::Secret;
use crate::model::source::Source;
use crate::model::succession::Succession;
use crate::net::{Certificates, Trust, write_private};

const FILE: &str = "logins.toml";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Logins {
    /// The name of the login that commands use.
    pub current: String,
    pub registries: BTreeMap<String, SavedLogin>,
    /// Keys of a later release, which saving must not drop.
    #[serde(flatten)]
    unknown: toml::Table,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedLogin {
    pub url: Url,
    /// The server is this home's own, so the login follows it to wherever it last listened.
    #[serde(default)]
    pub local: bool,
    pub user: UserName,
    pub token: Secret,
    /// The person's key, relative to the home: the private one, or the public one for ssh-agent.
    pub signing_key: PathBuf,
    /// Trusted for the server's certificate, in place of the system's authorities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<Certificates>,
    /// The registry's id and key, pinned at login.
    #[serde(rename = "pinned")]
    pub about: About,
    #[serde(flatten)]
    unknown: toml::Table,
}

impl SavedLogin {
    /// Where a home keeps the key that it made for its person.
    pub const KEY_FILE: &str = "user.key";

    pub fn new(url: Url, local: bool, about: About, session: Session) -> Self {
        let (user, token, signing_key) = (session.user.id, session.token, Self::KEY_FILE.into());
        Self { url, local, user, token, signing_key, ca: None, about, unknown: toml::Table::new() }
    }

    /// Where its server is now.
    pub fn current_url(&self, home: &Path) -> Url {
        self.address(home).url()
    }

    pub fn trust(&self, home: &Path) -> Trust {
        if self.local { Trust::OwnServer(home.join("server.crt")) } else { self.ca.clone().into() }
    }

    /// Whether both are one person's, to one registry.
    pub fn is_of(&self, other: &Self) -> bool {
        (&self.about.registry, &self.about.key, &self.user)
            == (&other.about.registry, &other.about.key, &other.user)
    }

    /// A home that cannot be written to follows the succession again each time.
    pub(super) fn key_saver(home: &Path) -> SaveKey {
        let home = home.to_owned();
        Box::new(move |welcome| {
            let _ = Logins::load(&home).and_then(|mut logins| {
                logins.follow(welcome);
                logins.save(&home)
            });
        })
    }

    pub(super) fn saved_token(&self, home: &Path) -> SavedToken {
        let (home, this) = (home.to_owned(), self.clone());
        Box::new(move || {
            let mut saved = Logins::load(&home).ok()?.registries.into_values();
            let own = (&this.about.registry, &this.user, &this.url);
            saved.find(|it| (&it.about.registry, &it.user, &it.url) == own).map(|it| it.token)
        })
    }

    pub(super) fn address(&self, home: &Path) -> Address {
        if self.local {
            Address::Local { file: home.join("server.url"), fallback: self.url.clone() }
        } else {
            Address::Fixed(self.url.clone())
        }
    }
}

impl Logins {
    /// A home that has none, or does not exist, gives an empty set.
    pub fn load(home: &Path) -> anyhow::Result<Self> {
        let file = home.join(FILE);
        match std::fs::read(&file) {
            Ok(bytes) => Ok(Source::decode(&file.to_string_lossy(), &bytes)?.toml()?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", file.display())),
        }
    }

    pub fn save(&self, home: &Path) -> anyhow::Result<()> {
        write_private(&home.join(FILE), &toml::to_string(self)?)
    }

    /// Changes one login as the file has it now, and leaves the current one as it is.
    pub fn update(
        home: &Path,
        name: &str,
        change: impl FnOnce(&mut SavedLogin),
    ) -> anyhow::Result<()> {
        let mut logins = Self::load(home)?;
        change(
            logins.registries.get_mut(name).with_context(|| format!("the login {name} is gone"))?,
        );
        logins.save(home)
    }

    pub fn current(&self) -> anyhow::Result<&SavedLogin> {
        self.registries.get(&self.current).ok_or_else(|| {
            anyhow!(
                "not logged in: run `sayso login URL --invite CODE` to join a registry, \
                 or `sayso init` to make one"
            )
        })
    }

    /// Pins the key of a server in each login whose pinned key has signed for it.
    pub fn follow(&mut self, Welcome { about, successions, .. }: &Welcome) {
        for login in self.registries.values_mut().filter(|it| it.about.registry == about.registry) {
            login.about.key = Succession::follow(&about.registry, &login.about.key, successions);
        }
    }

    /// Makes a saved login the current one.
    pub fn choose(&mut self, name: &str) -> anyhow::Result<()> {
        let saved = self.registries.contains_key(name);
        anyhow::ensure!(saved, "there is no login {name:?}; `sayso logins list` shows them");
        self.current = name.to_owned();
        Ok(())
    }

    /// Gives the same person's login to the same server a new token and key, and makes it the
    /// current one. What else it remembers of the registry stays. False if there is none.
    pub fn renew(&mut self, name: Option<&str>, home: &Path, new: &SavedLogin) -> bool {
        let found = self.registries.iter_mut().find(|(its_name, it)| {
            it.is_of(new)
                && it.current_url(home) == new.url
                && name.is_none_or(|name| name == its_name.as_str())
        });
        let Some((name, saved)) = found else { return false };
        (saved.token, saved.ca) = (new.token.clone(), new.ca.clone());
        saved.signing_key = new.signing_key.clone();
        self.current = name.clone();
        true
    }

    /// Adds a login and makes it the current one. It replaces only the same person's login to the
    /// same registry: an invite works once, so any other would be lost for good.
    pub fn add(&mut self, name: &str, login: SavedLogin) {
        let is_other = |saved: &SavedLogin| {
            saved.about.registry != login.about.registry || saved.user != login.user
        };
        self.current = name.to_owned();
        let mut number = 1;
        while self.registries.get(&self.current).is_some_and(is_other) {
            number += 1;
            self.current = format!("{name}-{number}");
        }
        self.registries.insert(self.current.clone(), login);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::signature::{PublicKey, generate_key};

    fn login(registry: &str, token: &str) -> SavedLogin {
        SavedLogin {
            url: "http://127.0.0.1:7340".parse().unwrap(),
            local: true,
            user: "ana".parse().unwrap(),
            token: Secret::new(token.into()),
            signing_key: SavedLogin::KEY_FILE.into(),
            ca: None,
            about: About {
                registry: registry.parse().unwrap(),
                key: PublicKey::of(&generate_key()),
                environment: "production".parse().unwrap(),
                version: "1".into(),
            },
            unknown: toml::Table::new(),
        }
    }

    #[test]
    fn saving_keeps_keys_of_a_later_release() {
        let home = tempfile::tempdir().unwrap();
        let mut logins = Logins::default();
        logins.add("local", login("reg-a", "t"));
        logins.save(home.path()).unwrap();
        let file = home.path().join(FILE);
        let text = std::fs::read_to_string(&file).unwrap();
        std::fs::write(&file, text + "[registries.local.checkpoint]\nseq = 7\n").unwrap();

        Logins::load(home.path()).unwrap().save(home.path()).unwrap();
        assert!(std::fs::read_to_string(&file).unwrap().contains("seq = 7"));
    }

    #[test]
    fn a_login_replaces_only_its_own_predecessor() {
        let mut logins = Logins::default();
        logins.add("work", login("reg-a", "old"));
        logins.add("work", login("reg-b", "other"));
        assert_eq!(logins.current, "work-2");
        logins.add("work", login("reg-a", "new"));
        assert_eq!(logins.registries.len(), 2);
        assert_eq!(logins.current().unwrap().token.expose(), "new");
    }

    #[test]
    fn a_local_login_follows_its_server() {
        let home = tempfile::tempdir().unwrap();
        let login = login("reg-a", "t");
        assert_eq!(login.current_url(home.path()).port(), Some(7340));
        std::fs::write(home.path().join("server.url"), "http://127.0.0.1:9/\n").unwrap();
        assert_eq!(login.current_url(home.path()).port(), Some(9));
    }
}
