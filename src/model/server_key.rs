//! The registry's own key, which signs checkpoints and the tokens that providers check.

use std::sync::OnceLock;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::{Jwk, ThumbprintHash};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use serde::{Deserialize, Serialize};
use ssh_key::{LineEnding, PrivateKey};

use super::digest::Digest;
use super::ids::{AgentName, Tenant, UserName};
use super::secret::{Secret, random_bytes};
use super::signature::{PublicKey, generate_key};
use super::text::Text;

/// What precedes the seed in an Ed25519 private key's PKCS #8 form (RFC 8410, section 7).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone)]
pub struct ServerKey(PrivateKey, OnceLock<Option<(EncodingKey, Header)>>);

/// What a per-call token lets its bearer do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenClaims {
    pub iss: String,
    pub aud: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub: Option<UserName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub act: Option<ActingParty>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Tenant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args_digest: Option<Digest>,
    pub jti: String,
    pub iat: i64,
    pub exp: i64,
}

/// Who acts for the subject (RFC 8693, section 4.1).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActingParty {
    pub sub: AgentName,
}

impl ServerKey {
    pub fn generate() -> Self {
        Self(generate_key(), OnceLock::new())
    }

    pub fn from_openssh(pem: impl AsRef<[u8]>) -> anyhow::Result<Self> {
        let key = Self(
            PrivateKey::from_openssh(pem).context("not an OpenSSH private key")?,
            OnceLock::new(),
        );
        key.for_tokens()?;
        Ok(key)
    }

    pub fn to_openssh(&self) -> anyhow::Result<Secret> {
        Ok(Secret::new(self.0.to_openssh(LineEnding::LF)?.to_string()))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey::of(&self.0)
    }

    pub fn private(&self) -> &PrivateKey {
        &self.0
    }

    pub fn mint(&self, claims: &TokenClaims) -> anyhow::Result<Secret> {
        let (private, header) = self.for_tokens()?;
        Ok(Secret::new(jsonwebtoken::encode(header, claims, private)?))
    }

    /// An Ed25519 signature over `ID.TIME.JSON`, which no token or checkpoint can look like.
    pub fn sign_webhook(&self, message: &str) -> anyhow::Result<Vec<u8>> {
        let (private, _) = self.for_tokens()?;
        let signature = jsonwebtoken::crypto::sign(message.as_bytes(), private, Algorithm::EdDSA)?;
        Ok(BASE64_URL_SAFE_NO_PAD.decode(signature)?)
    }

    /// Encrypts what only a holder of this key may read, and only for the same purpose.
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> Option<Secret> {
        let (nonce, mut bytes) = (random_bytes(), plain.to_vec());
        let unique = Nonce::assume_unique_for_key(nonce);
        self.for_sealing()?
            .seal_in_place_append_tag(unique, Aad::from(purpose), &mut bytes)
            .ok()?;
        Some(Secret::new(BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &bytes].concat())))
    }

    pub fn unseal(&self, purpose: &str, sealed: &Secret) -> Option<Vec<u8>> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed.expose()).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.for_sealing()?.open_in_place(nonce, Aad::from(purpose), rest).ok()?.to_vec())
    }

    fn for_sealing(&self) -> Option<LessSafeKey> {
        let seed = self.0.key_data().ed25519()?.private.to_bytes();
        let derived = Salt::new(HKDF_SHA256, b"sayso.seal.v1").extract(&seed);
        Some(LessSafeKey::new(derived.expand(&[], &CHACHA20_POLY1305).ok()?.into()))
    }

    fn for_tokens(&self) -> anyhow::Result<&(EncodingKey, Header)> {
        let derive = || {
            let seed = self.0.key_data().ed25519()?.private.to_bytes();
            let mut header = Header::new(Algorithm::EdDSA);
            header.kid = public_jwk(&self.public())?.common.key_id;
            Some((EncodingKey::from_ed_der(&[PKCS8_PREFIX, &seed].concat()), header))
        };
        self.1.get_or_init(derive).as_ref().context("not an unencrypted Ed25519 key")
    }
}

pub fn public_jwk(key: &PublicKey) -> Option<Jwk> {
    let x = BASE64_URL_SAFE_NO_PAD.encode(key.ed25519()?);
    let members =
        serde_json::json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "x": x});
    let mut jwk: Jwk = serde_json::from_value(members).ok()?;
    jwk.common.key_id = jwk.thumbprint(ThumbprintHash::SHA256).ok();
    Some(jwk)
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{DecodingKey, Validation};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_token_verifies_under_the_published_key_alone() {
        let key = ServerKey::generate();
        let reread = ServerKey::from_openssh(key.to_openssh().unwrap().expose()).unwrap();
        let claims = TokenClaims { aud: "shop".into(), exp: 1 << 40, ..TokenClaims::default() };
        let token = reread.mint(&claims).unwrap();

        let mut validation = Validation::new(Algorithm::EdDSA);
        validation.set_audience(&["shop"]);
        let check = |jwk| {
            let key = DecodingKey::from_jwk(jwk).unwrap();
            jsonwebtoken::decode::<Value>(token.expose(), &key, &validation)
        };
        let jwks = |key: &ServerKey| {
            crate::model::keyring::Keyring::new(key.public(), None, vec![]).jwks()
        };
        let (ours, other) = (jwks(&key), jwks(&ServerKey::generate()));
        let checked = check(&ours.keys[0]).unwrap();
        assert!(ours.find(&checked.header.kid.unwrap()).is_some());
        assert_eq!(
            checked.claims,
            json!({"iss": "", "aud": "shop", "jti": "", "iat": 0, "exp": 1_i64 << 40})
        );
        assert!(check(&other.keys[0]).is_err());
    }
}
