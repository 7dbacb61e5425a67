//! `sayso keys`, and the choice of a key at `init` and `login`.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde::Serialize;

use super::confirm::{ask, at_terminal};
use super::context::{Context, note};
use super::exit::CommandResult;
use super::layout::Summary;
use crate::client::{Client, Logins, SavedLogin, Signer};
use crate::model::secret::random_bytes;
use crate::model::signature::{Protection, PublicKey};
use crate::model::text::Text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the key that you sign with, and what protects it
    Show,
    /// Sign with another key from now on. What you have signed still verifies
    Replace(KeyChoice),
    /// Replace the registry's key. The old key signs the new one, so saved logins keep working
    RotateRegistry,
}

#[derive(clap::Args, Default)]
pub struct KeyChoice {
    /// Sign with this OpenSSH private key, or through ssh-agent with this public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Generate a new signing key, protected by a passphrase
    #[arg(long, conflicts_with = "key")]
    passphrase: bool,
}

#[derive(Serialize)]
struct KeySummary {
    /// Its fingerprint.
    id: String,
    key: PublicKey,
    file: PathBuf,
    protection: Protection,
}

impl KeyChoice {
    pub fn is_made(&self) -> bool {
        self.key.is_some() || self.passphrase
    }

    /// The key, and its file as a login saves it. With no choice it is `usual`, made if need be:
    /// for a script as it is, and for a person with the protection that they choose.
    pub async fn signer(&self, home: &Path, usual: &Path) -> anyhow::Result<(Signer, PathBuf)> {
        let file = match &self.key {
            Some(file) => std::path::absolute(file)?,
            None if self.passphrase && home.join(usual).exists() => fresh_file(),
            None => usual.to_owned(),
        };
        let path = home.join(&file);
        let signer = match self.key {
            Some(_) => Signer::load(&path)?,
            None if self.passphrase => Signer::create_protected(&path).await?,
            None if at_terminal() && !path.exists() => create_as_asked(&path).await?,
            None => Signer::load_or_create(&path)?,
        };
        signer.try_out().await.with_context(|| format!("cannot sign with {}", path.display()))?;
        Ok((signer, file))
    }
}

/// Whoever can read a bare key can approve with it, and an agent often runs as the same user.
async fn create_as_asked(file: &Path) -> anyhow::Result<Signer> {
    let held = Signer::keys_in_agent().await;
    if !held.is_empty() {
        note("You sign your decisions with an SSH key. Your ssh-agent holds:");
        for (index, key) in held.iter().enumerate() {
            note(format!(
                "  {}  {} {}",
                index + 1,
                key.fingerprint(Default::default()),
                Text::from(key.comment().as_str_lossy())
            ));
        }
        let answer = ask("Type the number of one to sign with it, or Enter to make a new key:")?;
        if !answer.is_empty() {
            let chosen =
                answer.parse().ok().and_then(|number: usize| held.get(number.checked_sub(1)?));
            return Signer::name_in_agent(
                file,
                chosen.context("that is not the number of a listed key, so no key was chosen")?,
            );
        }
    }
    let signer = Signer::create_asking(file).await?;
    if signer.protection() == Protection::None {
        note("warning: any program of yours can read this key, and so approve calls as you");
    }
    Ok(signer)
}

/// A key is never overwritten: another login may still use it.
fn fresh_file() -> PathBuf {
    format!("user-{}.key", hex::encode(random_bytes::<4>())).into()
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let logins = context.logins()?;
        let login = logins.current()?;
        let (title, file) = match self {
            Self::RotateRegistry => return rotate_registry(context).await,
            Self::Show => ("signs with", login.signing_key.clone()),
            Self::Replace(choice) => {
                ("now signs with", replace(context, &logins.current, login, choice).await?)
            }
        };
        let file = context.home.join(file);
        let signer = Signer::load(&file)?;
        let (key, protection) = (signer.public_key(), signer.protection());
        let advice = "any program of yours can read it; see `sayso keys replace --help`";
        let mut card = Summary::new(format!("{} {title} {}", login.user, key.fingerprint()));
        card.field("file", file.display())
            .field("protection", protection)
            .list("note", (protection == Protection::None).then_some(advice));
        context.answer(&KeySummary { id: key.fingerprint(), key, file, protection }, card)
    }
}

async fn replace(
    context: &Context,
    name: &str,
    login: &SavedLogin,
    mut choice: KeyChoice,
) -> anyhow::Result<PathBuf> {
    let home = &context.home;
    let enrolled = Client::resume(home, login)?.overview().await?.me.key;
    // A protected key is not followed by a bare one unless that is asked for by name.
    let before = Signer::load(&home.join(&login.signing_key)).map(|it| it.protection());
    choice.passphrase |= choice.key.is_none() && before.is_ok_and(|it| it != Protection::None);
    let (signer, file) = choice.signer(home, &fresh_file()).await?;
    if enrolled != Some(signer.public_key()) {
        let replaced = context.client()?.replace_key(&login.user, signer.public_key()).await;
        replaced.with_context(|| {
            format!("to try again, run `sayso keys replace --key {}`", home.join(&file).display())
        })?;
    }
    Logins::update(home, name, |login| login.signing_key = file.clone())?;
    Ok(file)
}

async fn rotate_registry(context: &Context) -> CommandResult {
    let succession = context.client()?.replace_registry_key().await?;
    let mut card =
        Summary::new(format!("The registry's key is now {}.", succession.key.fingerprint()));
    card.field("public key", &succession.key)
        .field("replaces", &succession.replaces)
        .field(
            "replicas",
            "copy the new server.key to each replica, which fails /readyz until it has the file",
        )
        .field("backups", "back up the new server.key");
    context.answer(&succession, card)
}
