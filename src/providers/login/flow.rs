//! The authorization code flow. The person's client holds its state, sealed, so any replica can
//! finish it.

use std::collections::BTreeMap;

use oauth2::PkceCodeChallenge;
use serde::{Deserialize, Serialize};
use url::Url;

use super::tokens::Registration;
use crate::api::{BeginLogin, FinishLogin, LoginPrompt};
use crate::ledger::Event;
use crate::model::ids::ProviderName;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::secret::Secret;
use crate::model::signature::Signed;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::User;
use crate::providers::Providers;
use crate::refuse;

#[derive(Serialize, Deserialize)]
struct Begun {
    provider: Url,
    registration: Registration,
    redirect_uri: Url,
    state: Secret,
    verifier: Secret,
    /// The server has said that its answer names it (RFC 9207).
    names_issuer: bool,
    until: Timestamp,
}

/// A ticket opens only for the person and the provider that it was made for.
fn purpose(me: &User, name: &ProviderName) -> String {
    format!("{name} {}", me.id)
}

fn failed(name: &ProviderName, cause: &str) -> Problem {
    ProblemCode::Conflict
        .because(format!("cannot log in to {name}: {}", Text::clipped(cause, 500).raw()))
}

impl Providers {
    pub async fn begin_login(
        &self,
        me: &User,
        name: &ProviderName,
        begin: BeginLogin,
    ) -> Outcome<LoginPrompt> {
        let login = self.login_of(name)?;
        let settings = &login.settings;
        let found = settings.discover().await.map_err(|it| failed(name, &it))?;
        let loopback = || format!("http://127.0.0.1:{}/callback", begin.port).parse().ok();
        let redirect_uri: Url = settings
            .redirect_uri
            .clone()
            .or_else(loopback)
            .ok_or_else(|| failed(name, "no redirect"))?;
        let registration =
            settings.register(&found, &redirect_uri).await.map_err(|it| failed(name, &it))?;
        let ((challenge, verifier), state) =
            (PkceCodeChallenge::new_random_sha256(), Secret::generate("state"));
        let mut url = found.authorizer.authorization_endpoint.clone();
        let has = |scope: &str| found.scopes.iter().any(|it| it == scope);
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &registration.client_id)
            .append_pair("redirect_uri", redirect_uri.as_str())
            .append_pair("state", state.expose())
            .append_pair("code_challenge", challenge.as_str())
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &registration.resource)
            .extend_pairs((!found.scopes.is_empty()).then(|| ("scope", found.scopes.join(" "))))
            // OpenID Connect gives no refresh token without it.
            .extend_pairs(has("offline_access").then_some(("prompt", "consent")));
        let begun = Begun {
            provider: settings.resource.clone(),
            registration,
            redirect_uri: redirect_uri.clone(),
            state: state.clone(),
            verifier: Secret::new(verifier.into_secret()),
            names_issuer: found.authorizer.authorization_response_iss_parameter_supported,
            until: self.vault.store.now() + LoginPrompt::LASTS,
        };
        let ticket = self
            .vault
            .seal(&mut self.vault.store.read().await?, &purpose(me, name), &begun)
            .await?;
        Ok(LoginPrompt { url, redirect_uri, state, ticket })
    }

    pub async fn finish_login(
        &self,
        me: &User,
        name: &ProviderName,
        finish: FinishLogin,
        signed: Signed,
    ) -> Outcome<()> {
        let (login, vault) = (self.login_of(name)?, &self.vault);
        let begun: Option<Begun> = vault
            .unseal(&mut vault.store.read().await?, &purpose(me, name), &finish.ticket)
            .await?;
        let now = vault.store.now();
        let Some(begun) =
            begun.filter(|it| now < it.until && it.provider == login.settings.resource)
        else {
            refuse!(Stale, "this login has expired; begin it again");
        };
        let query = finish.answer.expose().trim();
        let query =
            query.split_once('?').map_or(query, |it| it.1).split('#').next().unwrap_or_default();
        let answer: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let said = |key: &str| answer.get(key).map(|it| &**it);
        if said("state") != Some(begun.state.expose()) {
            refuse!(Invalid, "that address does not belong to this login: its `state` differs");
        }
        if said("iss").map_or(begun.names_issuer, |it| it != begun.registration.issuer) {
            return Err(failed(name, "the answer is not from the server that was asked"));
        }
        let Some(code) = said("code") else {
            let cause = match said("error_description").or(said("error")) {
                Some(error) => format!("its authorization server refused: {error}"),
                None => "that address has no `code`; paste the whole address".into(),
            };
            return Err(failed(name, &cause));
        };
        let proof = [code, begun.verifier.expose(), begun.redirect_uri.as_str()];
        let tokens = begun
            .registration
            .redeem(&login.settings, proof, now)
            .await
            .map_err(|it| failed(name, &it))?;
        let mut tx = vault.store.begin().await?;
        vault.keep(&mut tx, name, &tokens).await?;
        let (issuer, account) = (tokens.registration.issuer.into(), tokens.account);
        tx.record(
            me,
            format!("providers/{name}"),
            Event::ProviderLoggedIn { issuer, account, signed },
        );
        self.commit_login(tx, name, "it was logged in to again").await
    }
}
