//! The token that a connection sends, renewed by one server at a time.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::tokens::{NotRenewed, Tokens};
use super::vault::{self, Vault};
use crate::mcp::provider::BearerSource;
use crate::model::capability::Epoch;
use crate::model::digest::Digest;
use crate::model::ids::ProviderName;
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::secret::Secret;
use crate::model::sync::lock;
use crate::model::text::Text;
use crate::model::time::Span;
use crate::providers::settings::LoginSettings;
use crate::refuse;

/// Longer than a request to the authorization server can take.
const TURN: Span = Span::seconds(30);
const POLL: Duration = Duration::from_millis(100);
/// After a failure, the authorization server is left alone for this long.
const PAUSE: Span = Span::seconds(10);
/// A reply may still echo a token that has just been replaced.
const TOKENS_MASKED: usize = 3;

/// It serves one login, or the lack of one, for all its life: what was listed as one account is
/// never called as another.
pub struct Login {
    name: ProviderName,
    pub(super) settings: LoginSettings,
    vault: Arc<Vault>,
    renewing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    /// Whether it had lapsed at the last look.
    pub(super) had_lapsed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The epoch at which the store was last read. Logging in or out raises it.
    read_at: Option<Epoch>,
    tokens: Option<Tokens>,
    is_replaced: bool,
    /// The provider's last answer was 401.
    is_refused: bool,
    /// The access token that it refused.
    spent: Option<Secret>,
    challenge: Option<String>,
    is_reported: bool,
    issued: Vec<Secret>,
}

impl Login {
    pub fn new(name: ProviderName, settings: LoginSettings, vault: Arc<Vault>) -> Self {
        Self {
            name,
            settings,
            vault,
            renewing: Default::default(),
            state: Mutex::default(),
            had_lapsed: false.into(),
        }
    }

    /// Whether the provider turns Sayso away in a way that logging in could mend.
    pub fn is_wanted(&self) -> bool {
        let state = lock(&self.state);
        let asks_for_token =
            state.challenge.as_ref().is_some_and(|it| it.to_lowercase().contains("bearer"));
        state.is_refused && (asks_for_token || state.tokens.is_some())
    }

    pub fn account(&self) -> Option<Text> {
        lock(&self.state).tokens.as_ref()?.account.clone()
    }

    pub(super) fn is_unreported(&self) -> bool {
        let state = lock(&self.state);
        state.tokens.is_some() && !state.is_reported
    }

    pub(super) fn note_reported(&self) {
        lock(&self.state).is_reported = true;
    }

    pub(super) async fn is_replaced(&self) -> bool {
        let _ = self.current().await;
        lock(&self.state).is_replaced
    }

    async fn current(&self) -> Outcome<Option<Tokens>> {
        let known = {
            let state = lock(&self.state);
            (state.read_at == Some(self.vault.store.head().epoch) && !state.is_replaced)
                .then(|| state.tokens.clone())
        };
        match known {
            Some(tokens) => Ok(tokens),
            None => Box::pin(self.read()).await,
        }
    }

    async fn read(&self) -> Outcome<Option<Tokens>> {
        let epoch = self.vault.store.head().epoch;
        let tokens = self.vault.tokens(&mut self.vault.store.read().await?, &self.name).await?;
        let tokens = tokens.filter(|it| it.provider == self.settings.resource);
        let login =
            |tokens: &Option<Tokens>| -> Option<Digest> { tokens.as_ref().map(|it| it.login) };
        let mut state = lock(&self.state);
        state.is_replaced |= state.read_at.is_some() && login(&state.tokens) != login(&tokens);
        if state.is_replaced {
            refuse!(Unavailable, "its login has just changed");
        }
        if let Some(Tokens { access, .. }) =
            tokens.as_ref().filter(|it| !state.issued.contains(&it.access))
        {
            state.issued.insert(0, access.clone());
            state.issued.truncate(TOKENS_MASKED);
        }
        (state.read_at, state.tokens) = (Some(epoch), tokens.clone());
        Ok(tokens)
    }

    fn is_spent(&self, tokens: &Tokens) -> bool {
        lock(&self.state).spent.as_ref() == Some(&tokens.access)
    }

    fn is_due(&self, tokens: &Tokens) -> bool {
        tokens.refresh.is_some()
            && tokens.paused_until.is_none_or(|at| at <= self.vault.store.now())
            && !self.vault.renewals.is_closed()
            && (self.is_spent(tokens)
                || tokens.renew_at.is_some_and(|at| at <= self.vault.store.now()))
    }

    async fn token(&self) -> Outcome<Option<Secret>> {
        match self.current().await? {
            Some(tokens) if self.is_due(&tokens) => Box::pin(self.renewed()).await,
            tokens => Ok(tokens.map(|it| it.access)),
        }
    }

    async fn renewed(&self) -> Outcome<Option<Secret>> {
        let _alone = self.renewing.lock().await;
        loop {
            let tokens = match self.read().await? {
                Some(tokens) if self.is_due(&tokens) => tokens,
                tokens => return Ok(tokens.map(|it| it.access)),
            };
            // In a task of its own: a new refresh token must be stored even if the caller leaves.
            let renewal = renew_in_turn(
                self.vault.clone(),
                self.name.clone(),
                self.settings.clone(),
                tokens.clone(),
            );
            let failed = |_| ProblemCode::Unavailable.because("its login could not be renewed");
            match self.vault.renewals.spawn(renewal).await.map_err(failed)? {
                Ok(true) => return Ok(self.read().await?.map(|it| it.access)),
                Ok(false) => tokio::time::sleep(POLL).await,
                Err(_) if !self.is_spent(&tokens) => return Ok(Some(tokens.access)),
                Err(problem) => return Err(problem),
            }
        }
    }
}

/// False if another server is at it, or has done it.
async fn renew_in_turn(
    vault: Arc<Vault>,
    name: ProviderName,
    settings: LoginSettings,
    old: Tokens,
) -> Outcome<bool> {
    let mut tx = vault.store.begin().await?;
    let (now, mut all) = (tx.now(), vault::all(&mut tx).await?);
    let is_current = vault.tokens(&mut tx, &name).await?.as_ref() == Some(&old);
    match all
        .get_mut(&name)
        .filter(|kept| is_current && kept.renewing_until.is_none_or(|it| it <= now))
    {
        Some(kept) => kept.renewing_until = Some(now + TURN),
        None => return Ok(false),
    }
    vault::save(&mut tx, &all).await?;
    tx.commit().await?;
    let (new, failure) = match old.renew(&settings, now).await {
        Ok(new) => (new, None),
        Err(NotRenewed::Refused) => (Tokens { refresh: None, ..old.clone() }, None),
        Err(NotRenewed::Failed(cause)) => {
            (Tokens { paused_until: Some(vault.store.now() + PAUSE), ..old.clone() }, Some(cause))
        }
    };
    // New tokens exist nowhere else. A failure must not overwrite another server's success.
    let is_new =
        (&new.access, &new.refresh) != (&old.access, &old.refresh) && new.refresh.is_some();
    let save = async || -> Outcome<()> {
        let mut tx = vault.store.begin().await?;
        if vault
            .tokens(&mut tx, &name)
            .await?
            .is_some_and(|it| it == old || is_new && it.login == old.login)
        {
            vault.keep(&mut tx, &name, &new).await?;
            tx.commit().await?;
        }
        Ok(())
    };
    while let Err(problem) = save().await {
        if !is_new || vault.renewals.is_closed() {
            return Err(problem);
        }
        tokio::time::sleep(POLL * 5).await;
    }
    match failure {
        Some(cause) => refuse!(Unavailable, "its login could not be renewed: {cause}"),
        None => Ok(true),
    }
}

impl BearerSource for Login {
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Secret>, String>> {
        Box::pin(async { self.token().await.map_err(|problem| problem.message.raw().to_owned()) })
    }

    fn refused(&self, challenge: Option<&str>) {
        let mut state = lock(&self.state);
        (state.is_refused, state.challenge) = (true, challenge.map(str::to_owned));
        state.spent = state.tokens.as_ref().map(|it| it.access.clone());
    }

    fn accepted(&self) {
        let mut state = lock(&self.state);
        (state.is_refused, state.is_reported) = (false, false);
    }

    fn secrets(&self) -> Vec<Secret> {
        lock(&self.state).issued.clone()
    }
}
