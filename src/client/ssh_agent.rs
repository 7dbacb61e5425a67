//! The two requests of the SSH agent protocol that signing needs.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ssh_key::{HashAlg, LineEnding, PublicKey, SshSig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::model::signature::{NAMESPACE, Signature};

const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
/// Without this flag an agent signs with an RSA key over SHA-1.
const RSA_SHA2_512: u32 = 4;
const LARGEST_REPLY: usize = 256 * 1024;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// The agent may ask its owner to confirm, or to touch a key.
const SIGN_TIMEOUT: Duration = Duration::from_secs(120);

pub async fn holds(key: &PublicKey) -> anyhow::Result<bool> {
    Ok(keys().await?.iter().any(|held| held.key_data() == key.key_data()))
}

/// With their comments. A certificate, or a key of an unknown kind, is left out.
pub async fn keys() -> anyhow::Result<Vec<PublicKey>> {
    let reply = exchange(&[REQUEST_IDENTITIES], LIST_TIMEOUT).await?;
    let [IDENTITIES_ANSWER, _, _, _, _, entries @ ..] = &reply[..] else {
        bail!("ssh-agent would not list its keys");
    };
    let (mut entries, mut keys) = (strings(entries), vec![]);
    while let Some((blob, comment)) = entries.next().zip(entries.next()) {
        let key = PublicKey::from_bytes(blob).ok();
        keys.extend(key.map(|key| PublicKey::new(key.key_data().clone(), comment.to_vec())));
    }
    Ok(keys)
}

pub async fn sign(key: &PublicKey, message: &str) -> anyhow::Result<Signature> {
    let data = SshSig::signed_data(NAMESPACE, HashAlg::Sha512, message.as_bytes())?;
    let flags = if key.key_data().is_rsa() { RSA_SHA2_512 } else { 0 };
    let (blob, data) = (string(&key.to_bytes()?)?, string(&data)?);
    let request = [&[SIGN_REQUEST][..], &blob[..], &data[..], &flags.to_be_bytes()[..]].concat();
    let reply = exchange(&request, SIGN_TIMEOUT).await?;
    let [SIGN_RESPONSE, body @ ..] = &reply[..] else { bail!("ssh-agent refused to sign") };
    let signature = ssh_key::Signature::try_from(strings(body).next().unwrap_or_default())
        .context("ssh-agent's signature cannot be read")?;
    let signature = SshSig::new(key.key_data().clone(), NAMESPACE, HashAlg::Sha512, signature)?;
    Ok(Signature(signature.to_pem(LineEnding::LF)?))
}

async fn exchange(request: &[u8], patience: Duration) -> anyhow::Result<Vec<u8>> {
    let talk = async {
        let mut agent = connect().await?;
        agent.write_all(&string(request)?).await?;
        let length = usize::try_from(agent.read_u32().await?)?;
        ensure!(length <= LARGEST_REPLY, "its reply does not follow the ssh-agent protocol");
        let mut reply = vec![0; length];
        agent.read_exact(&mut reply).await?;
        anyhow::Ok(reply)
    };
    let reply = timeout(patience, talk).await.context("ssh-agent does not answer")?;
    reply.context("ssh-agent cannot be reached")
}

#[cfg(unix)]
async fn connect() -> anyhow::Result<impl AsyncRead + AsyncWrite + Unpin> {
    let socket = std::env::var_os("SSH_AUTH_SOCK").context("SSH_AUTH_SOCK is not set")?;
    Ok(tokio::net::UnixStream::connect(socket).await?)
}

#[cfg(windows)]
async fn connect() -> anyhow::Result<impl AsyncRead + AsyncWrite + Unpin> {
    let pipe = std::env::var_os("SSH_AUTH_SOCK");
    let pipe = pipe.unwrap_or_else(|| r"\\.\pipe\openssh-ssh-agent".into());
    Ok(tokio::net::windows::named_pipe::ClientOptions::new().open(pipe)?)
}

/// The bytes after their length.
fn string(bytes: &[u8]) -> anyhow::Result<Vec<u8>> {
    Ok([&u32::try_from(bytes.len())?.to_be_bytes()[..], bytes].concat())
}

fn strings(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk::<4>()?;
        let (next, after) = after.split_at_checked(u32::from_be_bytes(*length).try_into().ok()?)?;
        rest = after;
        Some(next)
    })
}
