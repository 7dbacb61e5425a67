//! People: the founder, invitations, logins, roles and revocation.

use std::sync::atomic::Ordering;

use super::People;
use crate::api::{Enrolment, Invitation, NewUser, Session, UserEdit};
use crate::ledger::{Actor, Event};
use crate::model::ids::{GroupName, UserName};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::secret::Secret;
use crate::model::signature::{PublicKey, Signed};
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::model::user::{Role, User, UserState};
use crate::refuse;
use crate::store::{CredentialKind, Stored, Tx};

const INVITE_LASTS: Span = Span::days(7);

impl People {
    pub async fn authenticate(&self, token: &str) -> Outcome<User> {
        let token = Secret::new(token.to_owned());
        let mut db = self.store.read().await?;
        let user = db.bearer_of(CredentialKind::Token, &token, self.store.now()).await?;
        if let Some(user) = user.filter(|user| user.state == UserState::Active) {
            return Ok(user);
        }
        if db.bearer_of(CredentialKind::Token, &token, Timestamp::default()).await?.is_some() {
            refuse!(Unauthorized, "this login has lapsed; run `sayso login`");
        }
        refuse!(Unauthorized, "this token does not belong to any person, or it has been revoked")
    }

    pub fn note_refused_login(&self) {
        self.refused_logins.fetch_add(1, Ordering::Relaxed);
    }

    /// One record stands for all since the last, so that a flood cannot fill the ledger.
    pub async fn record_refused_logins(&self) -> Stored<()> {
        let count = self.refused_logins.load(Ordering::Relaxed);
        if count > 0 {
            let mut tx = self.store.begin().await?;
            tx.record(Actor::Sayso, "logins", Event::LoginsRefused { count });
            tx.commit().await?;
            self.refused_logins.fetch_sub(count, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Trades an invite for a token, and enrols the key that the person will sign with.
    pub async fn login(&self, enrolment: Enrolment) -> Outcome<Session> {
        let mut tx = self.store.begin().await?;
        let now = tx.now();
        let Some(user) = tx.bearer_of(CredentialKind::Invite, &enrolment.invite, now).await? else {
            refuse!(
                Unauthorized,
                "the invite is unknown, used or expired; ask an admin for another"
            );
        };
        if !enrolment.key.is_supported() {
            refuse!(Invalid, "Sayso takes Ed25519, ECDSA P-256 and RSA keys");
        }
        require_unshared(&mut tx, &enrolment.key).await?;
        let session = enrol(&mut tx, user, enrolment.key).await?;
        tx.commit().await?;
        Ok(session)
    }

    pub async fn users(&self, listing: &Listing) -> Outcome<Page<User>> {
        Ok(self.store.read().await?.user_page(listing).await?)
    }

    /// Somebody who never logged in, or was revoked, can be invited again.
    pub async fn add_user(&self, new: NewUser, signed: Signed) -> Outcome<Invitation> {
        let mut tx = self.store.begin().await?;
        if tx.user(&new.name).await?.is_some_and(|user| user.state == UserState::Active) {
            refuse!(Conflict, "{} is already a user; see `sayso users edit`", new.name);
        }
        let user = invite(&mut tx, new, Some(signed)).await?;
        require_a_role(&user)?;
        let (invite, expires_at) = issue_invite(&mut tx, &user.id).await?;
        tx.commit().await?;
        Ok(Invitation { user, invite, expires_at })
    }

    /// Taking roles and groups away needs no signature.
    pub async fn edit_user(
        &self,
        me: &User,
        id: &UserName,
        edit: UserEdit,
        signed: Option<Signed>,
    ) -> Outcome<User> {
        let mut tx = self.store.begin().await?;
        let mut user = unrevoked(&mut tx, id).await?;
        if user.sign_on.is_some() {
            refuse!(Conflict, "{id}'s roles and groups come from the identity provider; see [sso]");
        }
        if signed.is_none() && !edit.only_narrows(&user) {
            refuse!(
                Forbidden,
                "a token is not enough: giving {id} a role or a group must be signed"
            );
        }
        user.roles = edit.roles.unwrap_or(user.roles);
        user.groups = edit.groups.unwrap_or(user.groups);
        require_a_role(&user)?;
        put_keeping_an_admin(&mut tx, &user).await?;
        tx.record(
            me,
            id,
            Event::UserEdited { roles: user.roles.clone(), groups: user.groups.clone(), signed },
        );
        tx.commit().await?;
        Ok(user)
    }
}

/// Enrols a new registry's first user, who has every role.
pub async fn enrol_founder(tx: &mut Tx, name: UserName, key: PublicKey) -> Outcome<Session> {
    let roles = Role::ALL.iter().copied().collect();
    let founder = NewUser { name, roles, groups: [GroupName::owners()].into() };
    let user = invite(tx, founder, None).await?;
    enrol(tx, user, key).await
}

/// Ends a person's access. The caller ends the authority that came from them.
pub async fn revoke(tx: &mut Tx, by: &User, id: &UserName, reason: Text) -> Outcome<User> {
    let mut user = unrevoked(tx, id).await?;
    user.state = UserState::Revoked;
    put_keeping_an_admin(tx, &user).await?;
    tx.remove_credentials(id).await?;
    tx.record(by, id, Event::UserRevoked { reason });
    Ok(user)
}

pub(super) async fn invite(tx: &mut Tx, new: NewUser, signed: Option<Signed>) -> Outcome<User> {
    let by = Actor::from(signed.as_ref().map(|signed| signed.by.clone()));
    let NewUser { name: id, roles, groups } = new;
    let (state, created_at) = (UserState::Invited, tx.now());
    let user = User { id, state, roles, groups, key: None, created_at, sign_on: None };
    tx.put_user(&user).await?;
    tx.remove_credentials(&user.id).await?;
    tx.record(
        by,
        &user.id,
        Event::UserInvited { roles: user.roles.clone(), groups: user.groups.clone(), signed },
    );
    Ok(user)
}

pub(super) async fn issue_invite(tx: &mut Tx, user: &UserName) -> Outcome<(Secret, Timestamp)> {
    let (invite, expires_at) = (Secret::generate("sayso_invite"), tx.now() + INVITE_LASTS);
    tx.add_credential(user, CredentialKind::Invite, &invite, Some(expires_at)).await?;
    Ok((invite, expires_at))
}

/// One key under two names would be one person counted twice in a quorum.
pub(super) async fn require_unshared(tx: &mut Tx, key: &PublicKey) -> Outcome<()> {
    if let Some(other) = tx.active_users().await?.iter().find(|it| it.key.as_ref() == Some(key)) {
        refuse!(Conflict, "that key is already {}'s; each person needs their own", other.id);
    }
    Ok(())
}

async fn enrol(tx: &mut Tx, mut user: User, key: PublicKey) -> Outcome<Session> {
    let token = Secret::generate("sayso_user");
    user.state = UserState::Active;
    user.key = Some(key.clone());
    tx.put_user(&user).await?;
    tx.remove_credentials(&user.id).await?;
    tx.add_credential(&user.id, CredentialKind::Token, &token, None).await?;
    tx.record(&user, &user.id, Event::UserEnrolled { key });
    Ok(Session { user, token })
}

async fn unrevoked(tx: &mut Tx, id: &UserName) -> Outcome<User> {
    let user = tx.user(id).await?.ok_or_else(|| Problem::not_found("user", id))?;
    if user.state == UserState::Revoked {
        refuse!(Conflict, "{id} is revoked; `sayso users add` invites them again");
    }
    Ok(user)
}

fn require_a_role(user: &User) -> Outcome<()> {
    if user.roles.is_empty() {
        refuse!(Invalid, "a user needs at least one role");
    }
    Ok(())
}

pub(super) async fn put_keeping_an_admin(tx: &mut Tx, user: &User) -> Outcome<()> {
    tx.put_user(user).await?;
    if !tx.active_users().await?.iter().any(|user| user.has(Role::Admin)) {
        refuse!(Conflict, "{} is the last admin; make another person an admin first", user.id);
    }
    Ok(())
}
