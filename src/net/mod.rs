//! What servers and clients both need: TLS trust, HTTP clients and private files.

mod destination;
mod files;
mod http;
mod trust;

pub use destination::{Destination, SendError};
pub use files::write_private;
pub use http::{
    SetupError, http_client, http_client_trusting, is_confidential, is_loopback, root_cause,
};
pub use trust::{Certificates, Trust, read_pem, tls_provider};
