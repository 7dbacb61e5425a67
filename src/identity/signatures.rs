//! Accepting a person's signature: it is theirs, it is recent, and it has not been used.

use super::People;
use crate::model::problem::Outcome;
use crate::model::signature::{Signed, StampedSignature, Statement};
use crate::model::time::Span;
use crate::model::user::User;
use crate::refuse;

/// Long enough to type a passphrase or to touch a key.
const GOOD_FOR: Span = Span::minutes(5);

impl People {
    /// Uses the signature up, in a transaction of its own, whatever becomes of the act.
    pub async fn accept_signature(
        &self,
        me: &User,
        statement: Statement,
        signature: Option<&StampedSignature>,
    ) -> Outcome<Signed> {
        let Some(StampedSignature { stamp, sshsig }) = signature else {
            refuse!(
                Forbidden,
                "a token is not enough: `{}` must be signed with {}'s key",
                statement.act,
                me.id
            );
        };
        let signed = me.check_signature(&statement.stamped(stamp), sshsig)?;
        let mut tx = self.store.begin().await?;
        let now = tx.now();
        if now.since(stamp.at).max(stamp.at.since(now)) > GOOD_FOR {
            refuse!(
                Forbidden,
                "the signature is dated {}, and it is now {now}; sign again",
                stamp.at
            );
        }
        // Twice as long, since another replica's clock may be a little behind.
        if !tx.use_nonce(stamp, now - GOOD_FOR - GOOD_FOR).await? {
            refuse!(Forbidden, "this signature has been used already; sign again");
        }
        tx.mark_routine();
        tx.commit().await?;
        Ok(signed)
    }

    /// For a later step of an act whose signature was accepted with the first.
    pub async fn accept_signature_again(
        &self,
        me: &User,
        statement: Statement,
        signature: Option<&StampedSignature>,
    ) -> Outcome<Signed> {
        match signature {
            Some(it) if self.store.read().await?.knows_nonce(&it.stamp).await? => {
                me.check_signature(&statement.stamped(&it.stamp), &it.sshsig)
            }
            _ => self.accept_signature(me, statement, signature).await,
        }
    }
}
