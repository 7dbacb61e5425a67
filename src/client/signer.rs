//! Where a person's signatures come from: a key file, its passphrase, or ssh-agent.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use ssh_key::getrandom::SysRng;
use ssh_key::{LineEnding, PrivateKey};
use tokio::sync::Mutex;

use super::{Error, Result, ssh_agent};
use crate::model::secret::Secret;
use crate::model::signature::{Protection, PublicKey, Signature, Statement, generate_key};
use crate::model::text::Text;
use crate::net::{read_pem, write_private};

const PASSPHRASE_TRIES: usize = 3;

/// Logins often share a key, and its passphrase is asked once a process.
static UNLOCKED: Mutex<Vec<PrivateKey>> = Mutex::const_new(Vec::new());

/// Stands for a person's key. Nothing else in the client touches one.
#[derive(Clone)]
pub struct Signer(Key);

#[derive(Clone)]
enum Key {
    Plain(PrivateKey),
    Encrypted { key: PrivateKey, file: PathBuf },
    InAgent(ssh_key::PublicKey),
}

impl From<PrivateKey> for Signer {
    fn from(key: PrivateKey) -> Self {
        Self(Key::Plain(key))
    }
}

impl Signer {
    /// Reads an OpenSSH private key, or the public half of one that ssh-agent holds.
    pub fn load(file: &Path) -> anyhow::Result<Self> {
        let text = read_pem(file).map_err(|cause| anyhow!("the signing key {cause}"))?;
        let (text, name) = (text.trim(), file.display());
        if !text.starts_with("-----BEGIN") {
            let key = ssh_key::PublicKey::from_openssh(text);
            return Ok(Self(Key::InAgent(
                key.with_context(|| format!("{name} is not an OpenSSH key"))?,
            )));
        }
        let key = PrivateKey::from_openssh(text).with_context(|| {
            format!(
                "{name} is not an OpenSSH private key; `ssh-keygen -p -f FILE` converts older \
                 formats"
            )
        })?;
        let kind = key.public_key().key_data();
        Ok(Self(if kind.is_sk_ed25519() || kind.is_sk_ecdsa_p256() {
            // The file only names a key in a device.
            Key::InAgent(key.public_key().clone())
        } else if key.is_encrypted() {
            Key::Encrypted { key, file: file.to_owned() }
        } else {
            Key::Plain(key)
        }))
    }

    /// Reads the key in `file`, first making one if there is none.
    pub fn load_or_create(file: &Path) -> anyhow::Result<Self> {
        if !file.exists() {
            write_private(file, &generate_key().to_openssh(LineEnding::LF)?)?;
        }
        Self::load(file)
    }

    /// Makes a key that reaches the disk only under a passphrase, which it asks for.
    pub async fn create_protected(file: &Path) -> anyhow::Result<Self> {
        ensure!(can_ask(), "there is no terminal to ask for a passphrase at");
        let passphrase = ask("Passphrase for the new key: ".into()).await?;
        ensure!(!passphrase.expose().is_empty(), "the passphrase is empty, so no key was made");
        Self::create_under(file, passphrase).await
    }

    /// As `ssh-keygen` does, it asks for a passphrase and takes an empty one for none.
    pub async fn create_asking(file: &Path) -> anyhow::Result<Self> {
        let passphrase =
            ask("Passphrase for your new signing key (empty for none): ".into()).await?;
        match passphrase.expose().is_empty() {
            true => Self::load_or_create(file),
            false => Self::create_under(file, passphrase).await,
        }
    }

    /// The keys that ssh-agent could sign with, if there is one.
    pub async fn keys_in_agent() -> Vec<ssh_key::PublicKey> {
        let held = ssh_agent::keys().await.unwrap_or_default();
        held.into_iter().filter(|key| PublicKey::from(key).is_supported()).collect()
    }

    /// Saves the public half of a key that ssh-agent holds.
    pub fn name_in_agent(file: &Path, key: &ssh_key::PublicKey) -> anyhow::Result<Self> {
        write_private(file, &PublicKey::from(key).to_string())?;
        Self::load(file)
    }

    async fn create_under(file: &Path, passphrase: Secret) -> anyhow::Result<Self> {
        let again = ask("The same again: ".into()).await?;
        ensure!(again == passphrase, "the passphrases differ, so no key was made");
        let key = generate_key();
        let encrypted = key.encrypt(&mut SysRng, passphrase.expose())?;
        write_private(file, &encrypted.to_openssh(LineEnding::LF)?)?;
        UNLOCKED.lock().await.push(key);
        Self::load(file)
    }

    pub fn public_key(&self) -> PublicKey {
        match &self.0 {
            Key::Plain(key) | Key::Encrypted { key, .. } => PublicKey::of(key),
            Key::InAgent(key) => key.into(),
        }
    }

    pub fn protection(&self) -> Protection {
        match self.0 {
            Key::Plain(_) => Protection::None,
            Key::Encrypted { .. } => Protection::Passphrase,
            Key::InAgent(_) => Protection::SshAgent,
        }
    }

    /// Asks now for any passphrase that signing will need. The console cannot ask later.
    pub async fn unlock(&self) -> anyhow::Result<()> {
        if let Key::Encrypted { key, file } = &self.0 {
            decrypted_unless_in_agent(key, file).await?;
        }
        Ok(())
    }

    /// Shows that the key signs, and that a registry could check it, before it is enrolled.
    pub async fn try_out(&self) -> anyhow::Result<()> {
        const MESSAGE: &str = "a trial, which is no statement";
        let key = self.public_key();
        ensure!(key.is_supported(), "Sayso takes Ed25519, ECDSA P-256 and RSA keys");
        let signature = self.sign_message(MESSAGE).await?;
        ensure!(key.verifies(MESSAGE, &signature), "this key's signatures cannot be checked");
        Ok(())
    }

    pub async fn sign(&self, statement: &Statement) -> Result<Signature> {
        let signature = self.sign_message(&statement.message()).await;
        signature.map_err(|error| Error::not_sent(format!("cannot sign: {error:#}")))
    }

    async fn sign_message(&self, message: &str) -> anyhow::Result<Signature> {
        match &self.0 {
            Key::Plain(key) => Ok(Signature::make(key, message)?),
            Key::Encrypted { key, file } => match decrypted_unless_in_agent(key, file).await? {
                Some(key) => Ok(Signature::make(&key, message)?),
                None => ssh_agent::sign(key.public_key(), message).await,
            },
            Key::InAgent(key) => {
                let (held, name) = (ssh_agent::holds(key).await?, self.public_key().fingerprint());
                ensure!(held, "ssh-agent does not hold the key {name}; add it with `ssh-add`");
                ssh_agent::sign(key, message).await
            }
        }
    }
}

/// As with ssh itself, an agent that holds the key spares its passphrase.
async fn decrypted_unless_in_agent(
    key: &PrivateKey,
    file: &Path,
) -> anyhow::Result<Option<PrivateKey>> {
    let mut unlocked = UNLOCKED.lock().await;
    if let Some(known) = unlocked.iter().find(|it| PublicKey::of(it) == PublicKey::of(key)) {
        return Ok(Some(known.clone()));
    }
    if ssh_agent::holds(key.public_key()).await.unwrap_or(false) {
        return Ok(None);
    }
    let name = Text::from(file.display().to_string());
    ensure!(
        can_ask(),
        "the key is locked, and its passphrase cannot be asked for here; run `ssh-add {name}`"
    );
    let mut prompt = format!("Passphrase for {name}: ");
    for _ in 0..PASSPHRASE_TRIES {
        let passphrase = ask(prompt).await?;
        ensure!(!passphrase.expose().is_empty(), "no passphrase was given for {name}");
        if let Ok(decrypted) = key.decrypt(passphrase.expose()) {
            unlocked.push(decrypted.clone());
            return Ok(Some(decrypted));
        }
        prompt = "Wrong passphrase. Passphrase: ".into();
    }
    bail!("that is not the passphrase of {name}")
}

/// In raw mode the console is reading the keyboard, and would take a passphrase for commands.
fn can_ask() -> bool {
    std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal()
        && !crossterm::terminal::is_raw_mode_enabled().unwrap_or(true)
}

async fn ask(prompt: String) -> anyhow::Result<Secret> {
    let typed = tokio::task::spawn_blocking(|| rpassword::prompt_password(prompt)).await?;
    typed.map(Secret::new).context("cannot read the passphrase")
}
