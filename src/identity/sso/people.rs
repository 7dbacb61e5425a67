//! From an account at the identity provider to a user, with roles and a login that lapses.

use super::Sso;
use super::device::Polled;
use super::issuer::Claims;
use super::table::Membership;
use crate::api::{Session, SignOnPoll, SignOnProgress, SignOnPrompt};
use crate::identity::People;
use crate::identity::users::require_unshared;
use crate::ledger::{Actor, Event};
use crate::model::ids::UserName;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::secret::Secret;
use crate::model::signature::PublicKey;
use crate::model::text::Text;
use crate::model::user::{SignOn, User, UserState};
use crate::refuse;
use crate::store::{CredentialKind, Tx};

pub(super) fn no_sign_on() -> Problem {
    ProblemCode::NotFound.because("this server has no single sign-on; log in with an invite")
}

impl People {
    pub async fn begin_sign_on(&self) -> Outcome<SignOnPrompt> {
        self.sso().ok_or_else(no_sign_on)?.begin(self.store.now()).await
    }

    pub async fn poll_sign_on(&self, poll: SignOnPoll) -> Outcome<SignOnProgress> {
        let sso = self.sso().ok_or_else(no_sign_on)?;
        let SignOnPoll { device_code, interval, key, signature } = poll;
        if !key.verifies(
            &SignOnPoll::statement(&self.instance.registry, &device_code).message(),
            &signature,
        ) {
            refuse!(Unauthorized, "the signature of the device code was not made with this key");
        }
        Ok(match sso.poll(&device_code, interval, self.store.now()).await? {
            Polled::Pending(interval) => SignOnProgress::Pending { interval },
            Polled::Known(claims) => {
                SignOnProgress::Done { session: Box::new(self.sign_on(sso, &claims, key).await?) }
            }
        })
    }

    async fn sign_on(&self, sso: &Sso, claims: &Claims, key: PublicKey) -> Outcome<Session> {
        let Some(account) = claims.text("sub") else {
            refuse!(Unauthorized, "the ID token has no `sub`");
        };
        let claim = &sso.table.groups_claim;
        let is_elsewhere =
            claims.get("_claim_names").is_some_and(|names| names.get(claim).is_some())
                || claims.get("hasgroups").is_some_and(|it| *it == true || *it == "true");
        if is_elsewhere && claims.texts(claim).is_empty() {
            refuse!(
                Forbidden,
                "you are in more groups than the identity provider puts in a token (a groups \
                 overage), so nothing was changed; have it send only the groups that are assigned \
                 to this application, or use app roles with `sso.groups_claim = \"roles\"`"
            );
        }
        let Membership { roles, groups } = sso.membership(claims);
        let mut tx = self.store.begin().await?;
        let until = tx.now() + sso.table.login_lasts;
        let sign_on = SignOn { issuer: sso.issuer.name().into(), account: account.into(), until };
        // By account, not by name: somebody who is renamed must not become a second approver.
        let is_theirs = |user: &User| user.sign_on.as_ref().is_some_and(|it| it.is_of(&sign_on));
        let mut user = match tx.all_users().await?.into_iter().find(is_theirs) {
            Some(user) if user.state == UserState::Revoked => {
                refuse!(Forbidden, "{} is revoked; an admin can run `sayso users reset`", user.id)
            }
            Some(user) => user,
            None if roles.is_empty() => return Err(sso.no_role(claims)),
            None => {
                let id = unclaimed(&mut tx, sso.name(claims)?).await?;
                let (roles, groups) = (roles.clone(), groups.clone());
                let invited = Event::UserInvited {
                    roles: roles.clone(),
                    groups: groups.clone(),
                    signed: None,
                };
                tx.record(Actor::Sayso, &id, invited);
                let (state, created_at) = (UserState::Invited, tx.now());
                User { id, state, roles, groups, key: None, created_at, sign_on: None }
            }
        };
        if (&user.roles, &user.groups) != (&roles, &groups) {
            (user.roles, user.groups) = (roles.clone(), groups.clone());
            tx.record(Actor::Sayso, &user.id, Event::UserEdited { roles, groups, signed: None });
        }
        // What the identity provider took away is gone, even though this login is refused.
        if let Some(refusal) = refusal(sso, claims, &user, &key) {
            tx.put_user(&user).await?;
            if user.roles.is_empty() {
                tx.remove_credentials(&user.id).await?;
            }
            tx.commit().await?;
            return Err(refusal);
        }
        if user.key.is_none() {
            require_unshared(&mut tx, &key).await?;
            (user.state, user.key) = (UserState::Active, Some(key.clone()));
            tx.remove_credentials(&user.id).await?;
            tx.record(&user, &user.id, Event::UserEnrolled { key });
        }
        let SignOn { issuer, account, .. } = sign_on.clone();
        user.sign_on = Some(sign_on);
        let token = Secret::generate("sayso_user");
        tx.put_user(&user).await?;
        tx.remove_lapsed_credentials(&user.id).await?;
        tx.add_credential(&user.id, CredentialKind::Token, &token, Some(until)).await?;
        tx.record(&user, &user.id, Event::UserSignedOn { issuer, account, until });
        tx.commit().await?;
        Ok(Session { user, token })
    }
}

fn refusal(sso: &Sso, claims: &Claims, user: &User, key: &PublicKey) -> Option<Problem> {
    if user.roles.is_empty() {
        return Some(sso.no_role(claims));
    }
    // Otherwise whoever can use the person's browser could bring a key of their own.
    let enrolled = user.key.as_ref().filter(|enrolled| *enrolled != key)?;
    Some(ProblemCode::Forbidden.because(format!(
        "{} signs with another key, {}: name it with --key, or have an admin run \
         `sayso users reset`",
        user.id,
        enrolled.fingerprint()
    )))
}

/// A name is free if nobody has it, or if it waits for its first login by invite.
async fn unclaimed(tx: &mut Tx, name: UserName) -> Outcome<UserName> {
    match tx.user(&name).await? {
        Some(user) if user.sign_on.is_some() => {
            refuse!(Forbidden, "the name {name} belongs to another account")
        }
        Some(user) if user.state != UserState::Invited => {
            refuse!(Forbidden, "{name} joined by invite; an admin can run `sayso users reset`")
        }
        _ => Ok(name),
    }
}

impl Sso {
    fn name(&self, claims: &Claims) -> Outcome<UserName> {
        let claim = &self.table.name_claim;
        let Some(name) = claims.text(claim) else {
            refuse!(Forbidden, "the identity provider sent no `{claim}`; see `sso.name_claim`");
        };
        let verified = claims.get("email_verified");
        if claim == "email" && verified.is_some_and(|it| *it == false || *it == "false") {
            refuse!(Forbidden, "the identity provider has not verified this email address");
        }
        name.parse().map_err(|cause: String| ProblemCode::Forbidden.because(cause))
    }

    fn membership(&self, claims: &Claims) -> Membership {
        let mut all = Membership::default();
        let theirs = claims.texts(&self.table.groups_claim);
        for group in theirs.into_iter().filter_map(|name| self.table.groups.get(name)) {
            all.roles.extend(&group.roles);
            all.groups.extend(group.groups.iter().cloned());
        }
        all
    }

    fn no_role(&self, claims: &Claims) -> Problem {
        let claim = &self.table.groups_claim;
        ProblemCode::Forbidden.because(match claims.texts(claim).join(", ") {
            none if none.is_empty() => format!(
                "the identity provider sent no `{claim}`, so you have no role; \
                 see `sso.scopes` and `sso.groups_claim`"
            ),
            all => {
                format!("none of your groups has a role here: {}", Text::clipped(&all, 500).raw())
            }
        })
    }
}
