//! Logging in to a provider with OAuth, as MCP's authorization has it. The server runs the flow, so
//! tokens never reach a person's machine.

mod discovery;
mod flow;
mod renewal;
mod tokens;
mod vault;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(super) use self::renewal::Login;
pub(super) use self::vault::Vault;
pub use self::vault::reseal;
use super::{Providers, Upstream};
use crate::api::ProviderState;
use crate::ledger::{Actor, Event};
use crate::model::ids::ProviderName;
use crate::model::incident::{Incident, IncidentKind, IncidentState};
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::sync::lock;
use crate::model::user::{Remark, User};
use crate::refuse;
use crate::store::Tx;

impl Providers {
    fn login_of(&self, name: &ProviderName) -> Outcome<Arc<Login>> {
        let upstream = self.upstream(name).map_err(|it| ProblemCode::NotFound.because(it.0))?;
        match upstream.login.clone() {
            Some(login) => Ok(login),
            None => refuse!(
                Invalid,
                "{name} takes no login: a login needs an https:// `url`, and no other credential \
                 in sayso.toml"
            ),
        }
    }

    /// Forgets a provider's tokens. Its capabilities stay as they are.
    pub async fn log_out(&self, me: &User, name: &ProviderName) -> Outcome<()> {
        let mut tx = self.vault.store.begin().await?;
        let mut all = vault::all(&mut tx).await?;
        if all.remove(name).is_none() {
            refuse!(Conflict, "nobody is logged in to {name}");
        }
        vault::save(&mut tx, &all).await?;
        tx.record(me, format!("providers/{name}"), Event::ProviderLoggedOut {});
        self.commit_login(tx, name, "it was logged out of").await
    }

    /// Ends the incident about a lapsed login with the same transaction.
    async fn commit_login(&self, mut tx: Tx, name: &ProviderName, why: &str) -> Outcome<()> {
        let lapse = tx.latest_incident(&format!("{} {name}", IncidentKind::NeedsLogin)).await?;
        if let Some(mut incident) = lapse.filter(|it| it.state == IncidentState::Open) {
            tx.record(
                Actor::Sayso,
                &incident.id,
                Event::IncidentResolved { reason: why.into(), signed: None },
            );
            incident.state = IncidentState::Resolved;
            incident.resolution = Some(Remark::new(None, tx.now(), why));
            tx.update_incident(&incident).await?;
        }
        tx.raise_epoch();
        tx.commit().await?;
        self.follow_logins().await;
        Ok(())
    }

    /// Starts anew each provider whose login has changed, since a session belongs to one account.
    pub async fn follow_logins(&self) {
        for old in self.upstreams() {
            let Some(login) = &old.login else { continue };
            if !login.is_replaced().await {
                continue;
            }
            let mut upstreams = lock(&self.upstreams);
            if let Some(current) =
                upstreams.get_mut(&old.settings.name).filter(|it| Arc::ptr_eq(it, &old))
            {
                *current = self.start(old.settings.clone());
                tokio::spawn(Upstream::retire(old));
                self.note_change();
            }
        }
    }

    /// Opens one incident for each login that has lapsed since the last look, and still has.
    pub async fn report_lapsed_logins(&self) -> Outcome<()> {
        for upstream in self.upstreams() {
            let Some(login) = upstream.login.as_ref().filter(|it| it.is_unreported()) else {
                continue;
            };
            let has_lapsed =
                login.is_wanted() && upstream.summary().state == ProviderState::NeedsLogin;
            if !(login.had_lapsed.swap(has_lapsed, Ordering::Relaxed) && has_lapsed) {
                continue;
            }
            let name = &upstream.settings.name;
            let mut tx = self.vault.store.begin().await?;
            let mut all = vault::all(&mut tx).await?;
            if all.get_mut(name).is_some_and(|kept| !std::mem::replace(&mut kept.is_reported, true))
            {
                let summary = format!(
                    "The login to {name} has lapsed, so its calls are denied. Run `sayso providers login {name}`."
                );
                let incident = Incident::new(IncidentKind::NeedsLogin, summary, tx.now());
                tx.raise_incident(incident, name.as_str(), &Default::default()).await?;
                vault::save(&mut tx, &all).await?;
                tx.commit().await?;
            }
            login.note_reported();
        }
        Ok(())
    }
}
