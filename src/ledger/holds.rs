//! The calls that wait for people, their signatures, and the grants made of them.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::line::{AuthorizedData, Line, Said};
use super::verification::{Checked, fail};
use crate::model::approval::{Grant, Scope};
use crate::model::call::Request;
use crate::model::digest::Digest;
use crate::model::ids::UserName;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::policy::condition::Conditions;

#[derive(Default)]
pub(super) struct Holds {
    open: HashMap<String, Open>,
    grants: HashMap<String, Grant>,
    /// The calls that ran on a grant's conditions, until their arguments come. Kept only where
    /// payloads may follow.
    pub conditional: Option<HashMap<String, (Request, BTreeSet<Text>)>>,
}

struct Open {
    request: Box<Request>,
    digest: Option<Digest>,
    approvals: HashMap<UserName, Said>,
}

impl Open {
    /// What `name` signed, if it lasts past `at`.
    fn approval(&self, name: &UserName, at: Timestamp) -> Option<&Said> {
        self.approvals.get(name).filter(|said| said.expires_at > Some(at))
    }
}

impl Holds {
    /// A call that is put to people again keeps the signatures on the same request.
    pub fn hold(&mut self, line: &Line, request: Box<Request>) -> Checked {
        if self.open.get(&line.subject).is_none_or(|open| open.digest != line.binds) {
            let is_alike = |asked: &Open| {
                (&asked.request.delegation, asked.request.version)
                    == (&request.delegation, request.version)
            };
            if let Some(asked) = &request.in_place_of
                && !self.open.get(asked.as_str()).is_some_and(is_alike)
            {
                fail!(
                    AuthorizedData,
                    "{} answers {asked}, which was no such held call",
                    line.subject
                );
            }
            let open = Open { request, digest: line.binds, approvals: HashMap::new() };
            self.open.insert(line.subject.clone(), open);
        }
        Ok(())
    }

    /// The offer must name the call that it answers, which can then no longer be approved.
    pub fn offer(&mut self, line: &Line, offer: &str) -> Checked {
        let answered = self.open.get(offer).and_then(|open| open.request.in_place_of.as_ref());
        if answered.is_none_or(|asked| asked.as_str() != line.subject) {
            fail!(AuthorizedData, "{offer} was not offered in place of {}", line.subject);
        }
        self.close(&line.subject);
        Ok(())
    }

    pub fn close(&mut self, call: &str) {
        self.open.remove(call);
    }

    /// The digest that a person's word on this call must name.
    pub fn awaiting(&self, call: &str) -> Checked<Option<Digest>> {
        match self.open.get(call) {
            Some(open) => Ok(open.digest),
            None => fail!(Signature, "{call} was not waiting for a decision"),
        }
    }

    pub fn approve(&mut self, call: &str, by: UserName, said: Said) {
        if let Some(open) = self.open.get_mut(call) {
            open.approvals.insert(by, said);
        }
    }

    /// A grant reaches no further than each of its signers agreed to.
    pub fn grant(&mut self, line: &Line, grant: Grant) -> Checked {
        let of_it = |open: &&Open| {
            open.request.delegation == grant.delegation
                && open.request.version == Some(grant.version)
        };
        let Some(open) = self.open.get(grant.call.as_str()).filter(of_it) else {
            fail!(Quorum, "{} is not for the request that {} made", grant.id, grant.call);
        };
        for name in &grant.signers {
            let agreed = open.approval(name, line.at).is_some_and(|said| {
                let Scope::Standing(signed) = &said.scope else { return false };
                said.expires_at >= Some(grant.expires_at)
                    && signed.clone().intersect(grant.bounds.clone()) == grant.bounds
            });
            if !agreed {
                fail!(Quorum, "{} reaches further than {name} signed", grant.id);
            }
        }
        // The call that it was signed on has drawn on it, whatever the record says.
        let mut grant = Grant { used: 0, spent: None, ..grant };
        grant.draw(open.request.amount);
        self.grants.insert(line.subject.clone(), grant);
        Ok(())
    }

    pub fn revoke_grant(&mut self, id: &str) {
        self.grants.remove(id);
    }

    /// Uses up the signatures, or the room in a grant, that a decision counted.
    pub fn consume(&mut self, line: &Line, decision: &AuthorizedData) -> Checked {
        let AuthorizedData { request, quorum, approvers, grant, .. } = decision;
        let (call, open) = (&line.subject, self.open.remove(&line.subject));
        if approvers.len() < usize::from(*quorum) {
            fail!(Quorum, "{call} needed {quorum} approvals and had {}", approvers.len());
        }
        let open = open.filter(|open| open.digest == line.binds);
        let signed =
            |name: &UserName| open.as_ref().is_some_and(|it| it.approval(name, line.at).is_some());
        let Some(unsigned) = approvers.iter().find(|name| !signed(name)) else {
            return Ok(());
        };
        let Some(id) = grant else {
            fail!(Quorum, "{unsigned} had no unexpired signature on this very request of {call}");
        };
        let covering = self.grants.get_mut(id).filter(|grant| {
            grant.delegation == request.delegation
                && approvers.is_subset(&grant.signers)
                && grant.has_room_for(request, line.at)
        });
        let Some(grant) = covering else {
            fail!(Quorum, "{id} did not cover {call}");
        };
        grant.draw(request.amount);
        if let Some(all) = self.conditional.as_mut().filter(|_| !grant.bounds.conditions.is_empty())
        {
            all.insert(call.clone(), (request.clone(), grant.bounds.conditions.clone()));
        }
        Ok(())
    }

    /// Checks a call's arguments against the conditions that it ran on, if it did.
    pub fn check_arguments(&mut self, call: &str, arguments: &Value) -> Checked {
        let Some((request, conditions)) =
            self.conditional.as_mut().and_then(|all| all.remove(call))
        else {
            return Ok(());
        };
        if Conditions::compile(&conditions).and_then(|it| it.hold(&request, arguments)) != Ok(true)
        {
            fail!(Quorum, "{call} ran on a grant whose condition does not hold for it");
        }
        Ok(())
    }
}
