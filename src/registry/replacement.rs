//! Replacing keys and tokens. The ledger keeps every key, so what was signed before still verifies.

use super::delegations::changeable;
use super::people::{invite, issue_invite, put_keeping_an_admin, require_unshared};
use super::{Registry, sso};
use crate::api::{
    DelegationDetail, Empty, NewKey, NewToken, NewUser, Reset, Session, WithSignature,
};
use crate::ledger::Event;
use crate::model::ids::{DelegationId, UserName};
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::secret::Secret;
use crate::model::user::{Role, User, UserState};
use crate::refuse;
use crate::store::{CredentialKind, Tx};

impl Registry {
    pub async fn replace_key(&self, token: &Secret, new: NewKey) -> Outcome<User> {
        let NewKey { key, signature } = new;
        if !key.is_supported() {
            refuse!(Invalid, "Sayso takes Ed25519, ECDSA P-256 and RSA keys");
        }
        let signer = self.authenticate(token.expose()).await?;
        let statement = NewKey::statement(self.id(), &signer.id, &key);
        let signed = self.accept_signature(&signer, statement, Some(&signature)).await?;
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
    pub async fn next_token(&self, presented: &Secret, new: NewToken) -> Outcome<Session> {
        let signer = self.authenticate(presented.expose()).await?;
        let statement = NewToken::statement(self.id(), signer.id.as_str(), presented);
        self.accept_signature(&signer, statement, Some(&new.signature)).await?;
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

    pub async fn replace_delegation_token(
        &self,
        me: &User,
        presented: &Secret,
        id: &DelegationId,
        new: NewToken,
    ) -> Outcome<DelegationDetail> {
        let statement = NewToken::statement(self.id(), id.as_str(), presented);
        self.accept_signature(me, statement, Some(&new.signature)).await?;
        let mut tx = self.store.begin().await?;
        let mut delegation = changeable(&mut tx, me, id).await?;
        if delegation.terms.subject.is_some() {
            refuse!(Conflict, "{id} has no token: its agent presents the identity provider's");
        }
        // Whoever holds the token can make its calls, and so may not approve them.
        delegation.amended_by.extend((delegation.issuer != me.id).then(|| me.id.clone()));
        let token = Secret::generate("sayso_agent");
        tx.update_delegation(&delegation).await?;
        tx.replace_delegation_token(id, &token).await?;
        tx.record(me, id, Event::DelegationTokenReplaced {});
        tx.raise_epoch();
        tx.commit().await?;
        self.delegation_detail(delegation, Some(token)).await
    }

    /// For somebody who has lost their key or token: their next login brings a new key.
    pub async fn reset_user(
        &self,
        me: &User,
        id: &UserName,
        sent: WithSignature<Empty>,
    ) -> Outcome<Reset> {
        me.require(&[Role::Admin])?;
        let statement = Reset::statement(self.id(), id);
        let signed = self.accept_signature(me, statement, sent.signature.as_ref()).await?;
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
    user.filter(|user| user.state == UserState::Active)
        .ok_or_else(|| ProblemCode::Unauthorized.because("this token has just ended"))
}
