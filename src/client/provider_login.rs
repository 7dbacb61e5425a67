//! A person's side of logging in to a provider: a listener on loopback, for the browser to come back to.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use axum::Router;
use axum::extract::Query;
use axum::http::{StatusCode, Uri};
use axum::response::Redirect;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Client, Result};
use crate::api::endpoints::{BEGIN_PROVIDER_LOGIN, PROVIDER_LOGIN, PROVIDER_LOGOUT};
use crate::api::{BeginLogin, Empty, FinishLogin, LoginPrompt, ProviderSummary};
use crate::model::ids::ProviderName;
use crate::model::problem::ProblemCode;
use crate::model::secret::{Secret, random_bytes};
use crate::net::is_loopback;

/// It stops listening when it is dropped.
pub struct PendingLogin {
    pub prompt: LoginPrompt,
    /// A short address on this machine that leads to the prompt's.
    pub shortcut: String,
    /// Where the browser came back to, once it has.
    pub answer: watch::Receiver<Option<Secret>>,
    _listening: AbortOnDropHandle<()>,
}

impl PendingLogin {
    pub fn ended_at(&self, answer: Secret) -> FinishLogin {
        FinishLogin { ticket: self.prompt.ticket.clone(), answer }
    }
}

impl Client {
    pub async fn begin_provider_login(&self, name: &ProviderName) -> Result<PendingLogin> {
        let (mut listener, mut port) = listen(0).await?;
        let prompt = self.post(&BEGIN_PROVIDER_LOGIN, name, &BeginLogin { port }).await?;
        // A client that was registered beforehand has a port of its own. If that is taken, pasting works.
        if let Some(fixed) =
            prompt.redirect_uri.port().filter(|it| *it != port && is_loopback(&prompt.redirect_uri))
            && let Ok(other) = listen(fixed).await
        {
            (listener, port) = other;
        }
        let ((arrived, answer), state) = (watch::channel(None), prompt.state.clone());
        let come_back = move |uri: Uri, Query(said): Query<HashMap<String, String>>| async move {
            if said.get("state").is_none_or(|it| it != state.expose()) {
                return (
                    StatusCode::BAD_REQUEST,
                    "This is not the login that Sayso is waiting for.",
                );
            }
            arrived.send_replace(Some(Secret::new(uri.to_string())));
            (StatusCode::OK, "You can close this page, and go back to Sayso.")
        };
        let (path, url) = (format!("/{}", hex::encode(random_bytes::<8>())), prompt.url.clone());
        let onward = get(move || async move { Redirect::to(url.as_str()) });
        let router = Router::new().route(&path, onward).fallback(get(come_back));
        let listening = tokio::spawn(async { drop(axum::serve(listener, router).await) });
        let shortcut = format!("http://127.0.0.1:{port}{path}");
        Ok(PendingLogin { prompt, shortcut, answer, _listening: AbortOnDropHandle::new(listening) })
    }

    pub async fn finish_provider_login(
        &self,
        name: &ProviderName,
        finish: &FinishLogin,
    ) -> Result<ProviderSummary> {
        self.post_signed(&PROVIDER_LOGIN, name, finish).await
    }

    pub async fn log_out_of_provider(&self, name: &ProviderName) -> Result<ProviderSummary> {
        self.post(&PROVIDER_LOGOUT, name, &Empty {}).await
    }
}

async fn listen(port: u16) -> Result<(TcpListener, u16)> {
    let failed = |error: std::io::Error| {
        ProblemCode::Conflict.because(format!("cannot listen for the browser: {error}"))
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
    let port = listener.local_addr().map_err(failed)?.port();
    Ok((listener, port))
}
