//! What people sign, and the checking of their SSHSIG signatures.

use serde::{Deserialize, Serialize};
use ssh_key::{HashAlg, LineEnding, PrivateKey, SshSig};
use utoipa::ToSchema;

use super::approval::Scope;
use super::digest::{Digest, canonical};
use super::ids::{RegistryId, UserName};
use super::json;
use super::secret::random_bytes;
use super::text::Text;
use super::time::Timestamp;

/// The SSHSIG namespace: a signature made for anything else does not verify here.
pub const NAMESPACE: &str = "sayso";

/// An OpenSSH public key, without its comment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(ssh_key::PublicKey);

impl PublicKey {
    pub fn of(key: &PrivateKey) -> Self {
        Self(key.public_key().key_data().clone().into())
    }

    /// Whether this build can check its signatures.
    pub fn is_supported(&self) -> bool {
        use ssh_key::Algorithm as Kind;
        use ssh_key::EcdsaCurve::NistP256;
        matches!(
            self.0.algorithm(),
            Kind::Ed25519
                | Kind::Ecdsa { curve: NistP256 }
                | Kind::Rsa { .. }
                | Kind::SkEd25519
                | Kind::SkEcdsaSha2NistP256
        )
    }

    pub fn ed25519(&self) -> Option<[u8; 32]> {
        self.0.key_data().ed25519().map(|key| key.0)
    }

    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }

    pub fn verifies(&self, message: &str, signature: &Signature) -> bool {
        SshSig::from_pem(&signature.0)
            .is_ok_and(|parsed| self.0.verify(NAMESPACE, message.as_bytes(), &parsed).is_ok())
    }
}

impl From<&ssh_key::PublicKey> for PublicKey {
    fn from(key: &ssh_key::PublicKey) -> Self {
        Self(key.key_data().clone().into())
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0.to_openssh().map_err(|_| std::fmt::Error)?)
    }
}

impl std::str::FromStr for PublicKey {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        ssh_key::PublicKey::from_openssh(text.trim())
            .map(|key| Self(key.key_data().clone().into()))
            .map_err(|error| format!("not an OpenSSH public key: {error}"))
    }
}

as_string!(PublicKey, "An OpenSSH public key");

pub fn generate_key() -> PrivateKey {
    ssh_key::private::Ed25519Keypair::from_seed(&random_bytes()).into()
}

keywords! {
    /// What it takes to sign with a key.
    Protection {
        /// Being able to read its file.
        None = "none",
        Passphrase = "passphrase",
        SshAgent = "ssh-agent",
    }
}

/// An armoured SSHSIG signature, as `ssh-keygen -Y sign -n sayso` writes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Signature(pub String);

impl Signature {
    pub fn make(key: &PrivateKey, message: &str) -> ssh_key::Result<Self> {
        key.sign(NAMESPACE, HashAlg::Sha512, message.as_bytes())?.to_pem(LineEnding::LF).map(Self)
    }

    /// The key that it carries, if it is that key's signature of `message`.
    pub fn signer(&self, message: &str) -> Option<PublicKey> {
        let parsed = SshSig::from_pem(&self.0).ok()?;
        let key = ssh_key::PublicKey::from(parsed.public_key().clone());
        key.verify(NAMESPACE, message.as_bytes(), &parsed).is_ok().then_some(PublicKey(key))
    }
}

keywords! {
    /// What a signature does.
    Act {
        Approve = "approve",
        Deny = "deny",
        Admit = "admit",
        AdmitSkill = "admit-skill",
        /// Admit, and let the delegations of the version before cover the new one.
        CarryOver = "admit-and-carry-over",
        Delegate = "delegate",
        SignOn = "sign-on",
        /// To a provider.
        LogIn = "log-in",
        ReplaceKey = "replace-key",
        ReplaceRegistryKey = "replace-registry-key",
        ReplaceToken = "replace-token",
        ApplyPolicy = "apply-policy",
        AddUser = "add-user",
        EditUser = "edit-user",
        ResetUser = "reset-user",
        Lift = "lift",
        Resume = "resume",
        Waive = "waive",
        Settle = "settle",
        Resolve = "resolve",
        Prune = "prune",
    }
}

/// A person's word on one exact thing. The signed message is its canonical JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    pub v: u32,
    pub registry: RegistryId,
    pub act: Act,
    /// The id of the call, capability, delegation or batch.
    pub subject: String,
    pub digest: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Text>,
    /// Absent only at sign-on, where the device code is new each time.
    #[serde(flatten)]
    pub stamp: Option<Stamp>,
}

/// What makes a signature good only once, and only now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stamp {
    /// By the server's clock.
    pub at: Timestamp,
    pub nonce: Nonce,
}

impl Stamp {
    pub fn new(at: Timestamp) -> Self {
        Self { at, nonce: Nonce::random() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Nonce(u128);

impl Nonce {
    pub fn random() -> Self {
        Self(u128::from_be_bytes(random_bytes()))
    }
}

impl std::fmt::Display for Nonce {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl std::str::FromStr for Nonce {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let nonce = u128::from_str_radix(text, 16).ok().map(Self);
        let nonce = nonce.filter(|nonce| nonce.to_string() == text);
        nonce.ok_or_else(|| "a nonce is 32 random hex digits in lower case".to_owned())
    }
}

as_string!(Nonce, "32 random hex digits in lower case");

/// A signature as a request carries it, with the stamp that its statement had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "a signature with its `at`, `nonce` and `sshsig`")]
pub struct StampedSignature {
    #[serde(flatten)]
    pub stamp: Stamp,
    pub sshsig: Signature,
}

impl Statement {
    pub fn new(registry: &RegistryId, act: Act, subject: &str, digest: Digest) -> Self {
        let (registry, subject) = (registry.clone(), subject.to_owned());
        Self {
            v: 1,
            registry,
            act,
            subject,
            digest,
            scope: None,
            expires_at: None,
            reason: None,
            stamp: None,
        }
    }

    pub fn because(self, reason: &Text) -> Self {
        Self { reason: Some(reason.clone()), ..self }
    }

    pub fn stamped(self, stamp: &Stamp) -> Self {
        Self { stamp: Some(stamp.clone()), ..self }
    }

    pub fn message(&self) -> String {
        canonical(&json::to_value(self))
    }
}

/// A checked signature with the very bytes that it covers, as the ledger keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Signed {
    pub by: UserName,
    pub message: String,
    pub signature: Signature,
}
