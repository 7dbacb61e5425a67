//! Who held which key and belonged to which group, as the records tell it.

use std::collections::HashMap;

use super::line::{Line, Membership, Said, Word};
use super::verification::{Checked, fail};
use crate::model::ids::{RegistryId, UserName};
use crate::model::signature::PublicKey;
use crate::model::time::{Span, Timestamp};
use crate::model::user::Role;

/// A signature is checked when its request arrives and recorded when that commits, so a key may
/// be replaced in between.
const IN_FLIGHT: Span = Span::minutes(5);

#[derive(Default)]
pub(super) struct KnownPeople(HashMap<String, Person>);

#[derive(Default)]
struct Person {
    membership: Membership,
    key: Option<PublicKey>,
    /// The key before, and when it ceased to be theirs.
    former: Option<(PublicKey, Timestamp)>,
}

impl KnownPeople {
    pub fn place(&mut self, name: &str, membership: Membership) {
        self.0.entry(name.to_owned()).or_default().membership = membership;
    }

    pub fn membership(&self, name: &str) -> Option<&Membership> {
        self.0.get(name).map(|person| &person.membership)
    }

    pub fn set_key(&mut self, name: &str, key: Option<PublicKey>, at: Timestamp) {
        let person = self.0.entry(name.to_owned()).or_default();
        if let Some(former) = std::mem::replace(&mut person.key, key) {
            person.former = Some((former, at));
        }
    }

    pub fn owns(&self, name: &UserName, group: &str) -> bool {
        self.0.get(name.as_str()).is_some_and(|Person { membership, key, .. }| {
            key.is_some()
                && membership.roles.contains(Role::Approver.as_str())
                && membership.groups.contains(group)
        })
    }

    /// What the record's actor said to this registry, with the key that was then theirs.
    pub fn hear(&self, line: &Line, word: Word, registry: Option<&RegistryId>) -> Checked<Said> {
        let Word { by, key, said } = word;
        let (Some(key), Some(said)) = (key, said) else {
            fail!(Signature, "the signature of {by} does not fit its message");
        };
        let is_theirs = |person: &Person| {
            let lately = |(former, until): &(PublicKey, Timestamp)| {
                *former == key && line.at < *until + IN_FLIGHT
            };
            person.key.as_ref() == Some(&key) || person.former.as_ref().is_some_and(lately)
        };
        if !self.0.get(by.as_str()).is_some_and(is_theirs) {
            fail!(Signature, "it is signed with {}, which was not {by}'s key", key.fingerprint());
        }
        if line.actor.strip_prefix("user:") != Some(by.as_str()) {
            fail!(Signature, "{by} signed it, but its actor is {}", line.actor);
        }
        if registry != Some(&said.registry) {
            fail!(Signature, "{by} signed it for the registry {}", said.registry);
        }
        Ok(said)
    }
}
