//! Replacing keys and tokens. The ledger keeps every key, so what was signed before still verifies.

use super::users::{invite, issue_invite, put_keeping_an_admin, require_unshared};
use super::{People, sso};
use crate::api::{NewUser, Reset, Session};
use crate::ledger::Event;
use crate::model::ids::UserName;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::secret::Secret;
use crate::model::signature::{PublicKey, Signed};
use crate::model::user::{User, UserState};
use crate::refuse;
use crate::store::{CredentialKind, Tx};

impl People {
    /// `signer` is the person as they were when their signature was checked.
    pub async fn replace_key(
        &self,
        signer: &User,
        token: &Secret,
        key: PublicKey,
        signed: Signed,
    ) -> Outcome<User> {
        if !key.is_supported() {
            refuse!(Invalid, "Sayso takes Ed25519, ECDSA P-256 and RSA keys");
        }
        let mut tx = self.store.begin().await?;
        let mut me = bearer(&mut tx, token).await?;
        if me.key != signer.key {
            refuse!(Conflict, "{}'s key has just been replaced", me.id);
        }
        require_unshared(&mut tx, &key).await?;
        me.key = Some(key.clone());
        tx.put_user(&me).await?;
        tx.record(&me, &me.id, Event::UserRekeyed { key: key.clone(), signed });
        tx.record(&me, &me.id, Event::UserEnrolled { key });
        tx.commit().await?;
        Ok(me)
    }

    /// The old token works until the new one is confirmed, so a lost reply locks nobody out.
    pub async fn next_token(&self, presented: &Secret) -> Outcome<Session> {
        let mut tx = self.store.begin().await?;
        let user = bearer(&mut tx, presented).await?;
        let token = Secret::generate("sayso_user");
        tx.copy_credential(presented, &token).await?;
        tx.record(&user, &user.id, Event::UserTokenReplaced {});
        tx.commit().await?;
        Ok(Session { user, token })
    }

    pub async fn end_other_tokens(&self, token: &Secret) -> Outcome<User> {
        let mut tx = self.store.begin().await?;
        let me = bearer(&mut tx, token).await?;
        tx.remove_other_credentials(&me.id, token).await?;
        tx.record(&me, &me.id, Event::UserTokensEnded {});
        tx.commit().await?;
        Ok(me)
    }

    /// For somebody who has lost their key or token: their next login brings a new key.
    pub async fn reset_user(&self, id: &UserName, signed: Signed) -> Outcome<Reset> {
        let mut tx = self.store.begin().await?;
        let before = tx.user(id).await?.ok_or_else(|| Problem::not_found("user", id))?;
        let issuer = self.sso().and_then(sso::Sso::issuer_for_people);
        let sign_on = before.sign_on.filter(|it| Some(it.issuer.raw()) == issuer);
        let new = NewUser { name: before.id, roles: before.roles, groups: before.groups };
        let user = User { sign_on, ..invite(&mut tx, new, Some(signed)).await? };
        put_keeping_an_admin(&mut tx, &user).await?;
        let (invite, expires_at) = match user.sign_on {
            Some(_) => None,
            None => Some(issue_invite(&mut tx, id).await?),
        }
        .unzip();
        tx.commit().await?;
        Ok(Reset { user, invite, expires_at })
    }
}

/// Read again under the writer's lock, since what follows overwrites the user.
async fn bearer(tx: &mut Tx, token: &Secret) -> Outcome<User> {
    let now = tx.now();
    let user = tx.bearer_of(CredentialKind::Token, token, now).await?;
    user.filter(|user| user.state == UserState::Active).ok_or_else(|| {
        ProblemCode::Unauthorized.because("this token has just expired or been revoked")
    })
}
