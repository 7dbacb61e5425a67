//! TLS on the listener.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::stall::WriteTimeout;
use crate::model::json;
use crate::model::problem::ProblemCode;
use crate::model::source::{FileError, Source};
use crate::model::sync::lock;
use crate::net::{Certificates, read_pem, tls_provider, write_private};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of a TLS connection.
const HANDSHAKE_RECORD: u8 = 22;

/// The `[tls]` table. Its paths are relative to the home.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsTable {
    cert: PathBuf,
    key: PathBuf,
}

/// A certificate and its key, known to belong together.
pub struct Credentials {
    config: Arc<ServerConfig>,
    leaf: Certificates,
}

impl TlsTable {
    pub fn load(&self, home: &Path, source: &Source) -> Result<Credentials, FileError> {
        let chain = Certificates::read(&home.join(&self.cert));
        let chain = chain.map_err(|cause| source.error_in("tls.cert", cause))?;
        let key_error = |cause: String| source.error_in("tls.key", cause);
        let file = home.join(&self.key);
        let key = PrivateKeyDer::from_pem_slice(read_pem(&file).map_err(key_error)?.as_bytes());
        let key = key.map_err(|_| {
            key_error(format!("{} holds no private key, or only an encrypted one", file.display()))
        })?;
        let leaf = chain.leaf();
        let config = ServerConfig::builder_with_provider(Arc::new(tls_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain.into_chain(), key));
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                key_error("is not the key of the first certificate in `tls.cert`".into())
            }
            error => key_error(format!("cannot be used with `tls.cert`: {error}")),
        })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Credentials { config: Arc::new(config), leaf })
    }
}

pub struct Tls {
    config: Mutex<Arc<ServerConfig>>,
    /// Where the home's own login looks for the certificate, which seldom names loopback.
    published: PathBuf,
}

impl Tls {
    pub fn start(credentials: Credentials, published: PathBuf) -> anyhow::Result<Self> {
        let tls = Self { config: Mutex::new(credentials.config.clone()), published };
        tls.renew(credentials)?;
        Ok(tls)
    }

    /// Connections that are open keep the certificate that they began with.
    pub fn renew(&self, credentials: Credentials) -> anyhow::Result<()> {
        write_private(&self.published, &String::from(credentials.leaf))?;
        *lock(&self.config) = credentials.config;
        Ok(())
    }

    pub async fn accept(&self, stream: TcpStream) -> Option<TlsStream<WriteTimeout<TcpStream>>> {
        let handshake = async {
            let mut first = [0];
            stream.peek(&mut first).await?;
            if first != [HANDSHAKE_RECORD] {
                return turn_away(stream).await.map(|()| None);
            }
            let acceptor = TlsAcceptor::from(lock(&self.config).clone());
            acceptor.accept(WriteTimeout::new(stream)).await.map(Some)
        };
        let outcome = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.ok()?;
        outcome.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed")).ok()?
    }
}

/// Tells a client that spoke plain HTTP what is wrong, without reading its request.
async fn turn_away(mut stream: TcpStream) -> std::io::Result<()> {
    let body =
        json::to_string(&ProblemCode::Invalid.because("this port requires TLS: use https://"));
    let head = "HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: application/json";
    let reply = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(reply.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with the request unread would show the client a reset, not the reply.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}
