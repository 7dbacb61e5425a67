//! The routes for getting in, and for replacing keys and tokens.

use std::time::Duration;

use url::Url;

use super::transport::{Address, Transport};
use super::{Client, Error, Result, Signer};
use crate::api::*;
use crate::model::ids::{DelegationId, RegistryId, UserName};
use crate::model::problem::ProblemCode;
use crate::model::signature::PublicKey;
use crate::model::succession::Succession;
use crate::model::user::User;
use crate::net::Trust;

/// A server as somebody with no login sees it.
pub struct Door(Transport);

impl Door {
    pub fn new(url: &Url, trust: &Trust) -> Result<Self> {
        Transport::new(Address::Fixed(url.clone()), trust).map(Self)
    }

    pub async fn welcome(&self) -> Result<Welcome> {
        self.0.welcome().await
    }

    /// Trades an invite for a token.
    pub async fn login(&self, enrolment: &Enrolment) -> Result<Session> {
        self.0.post(&endpoints::LOGIN, &(), enrolment).await
    }

    pub async fn begin_sign_on(&self) -> Result<SignOnPrompt> {
        self.0.post(&endpoints::BEGIN_SIGN_ON, &(), &Empty {}).await
    }

    /// Waits for the person to answer the identity provider.
    pub async fn finish_sign_on(
        &self,
        registry: &RegistryId,
        prompt: &SignOnPrompt,
        signer: &Signer,
    ) -> Result<Session> {
        let signature = signer.sign(&SignOnPoll::statement(registry, &prompt.device_code)).await?;
        let mut poll = SignOnPoll {
            device_code: prompt.device_code.clone(),
            interval: prompt.interval,
            key: signer.public_key(),
            signature,
        };
        let wait = async {
            loop {
                tokio::time::sleep(Duration::from_secs(poll.interval.max(1).into())).await;
                match self.0.post(&endpoints::POLL_SIGN_ON, &(), &poll).await {
                    Ok(SignOnProgress::Done { session }) => return Ok(*session),
                    Ok(SignOnProgress::Pending { interval }) => poll.interval = interval,
                    Err(Error::Refused(problem)) if problem.code == ProblemCode::TooMany => {}
                    Err(error) => return Err(error),
                }
            }
        };
        let lasts = Duration::from_secs(prompt.expires_in.into());
        let expired = ProblemCode::Unauthorized.because("the code expired; log in again");
        tokio::time::timeout(lasts, wait).await.unwrap_or(Err(expired.into()))
    }
}

impl Client {
    /// The URL to hand to other people and their agents.
    pub async fn public_url(&self) -> Result<Url> {
        Ok(self.0.transport.welcome().await?.public_url.unwrap_or_else(|| self.url()))
    }

    /// An HTTP client that trusts what this login trusts. It carries no token.
    pub fn http(&self) -> reqwest::Client {
        self.0.transport.http()
    }

    /// Signs, with the key in force, that `key` is to follow it.
    pub async fn replace_key(&self, me: &UserName, key: PublicKey) -> Result<User> {
        self.post_signed(&endpoints::REPLACE_KEY, me, &NewKey { key }).await
    }

    pub async fn replace_registry_key(&self) -> Result<Succession> {
        let request = ReplaceRegistryKey { replaces: self.registry_key().await? };
        let succession = self.post_signed(&endpoints::REPLACE_REGISTRY_KEY, &(), &request).await?;
        // The next command follows it too, if this one cannot.
        let _ = self.registry_key().await;
        Ok(succession)
    }

    /// A further token. Once it is saved, use it for [`Self::end_other_tokens`].
    pub async fn next_token(&self, me: &UserName) -> Result<Session> {
        self.post_signed(&endpoints::NEXT_TOKEN, me, &NewToken {}).await
    }

    pub async fn end_other_tokens(&self) -> Result<User> {
        self.post(&endpoints::END_OTHER_TOKENS, &(), &Empty {}).await
    }

    pub async fn replace_delegation_token(&self, id: &DelegationId) -> Result<DelegationDetail> {
        self.post_signed(&endpoints::REPLACE_DELEGATION_TOKEN, id, &NewToken {}).await
    }

    pub async fn reset_user(&self, id: &UserName) -> Result<Reset> {
        self.post_signed(&endpoints::RESET_USER, id, &Empty {}).await
    }
}
