//! Names and ids. Each is checked when it is made, so all are safe to print and to store.

use std::sync::atomic::{AtomicU64, Ordering};

use super::fold::same_name;
use super::text::is_hidden;
use super::time::Timestamp;

const MAX_NAME_CHARS: usize = 200;

macro_rules! name {
    ($name:ident, $what:literal, $check:ident) => {
        #[doc = $what]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                let text = text.trim();
                let problem = match text.chars().count() {
                    0 => return Err(format!("{} cannot be empty", $what)),
                    1..=MAX_NAME_CHARS => $check(text),
                    _ => {
                        return Err(format!(
                            "{} can have at most {MAX_NAME_CHARS} characters",
                            $what
                        ));
                    }
                };
                match problem {
                    None => Ok(Self(text.to_owned())),
                    Some(rule) => Err(format!("{text:?} is not {}: {rule}", $what)),
                }
            }
        }
        as_string!($name, $what, None::<Vec<&str>>, |name, to| to.serialize_str(&name.0));
    };
}

macro_rules! generated {
    ($name:ident, $what:literal, $prefix:literal) => {
        name!($name, $what, slug);

        impl $name {
            pub fn generate(now: Timestamp) -> Self {
                Self(sortable_id($prefix, now))
            }
        }
    };
}

name!(ProviderName, "a provider's name", slug);
name!(ReceiverName, "a receiver's name", visible);
name!(CapabilityId, "a capability id", slug);
name!(SkillName, "a skill's name", hyphenated);
name!(UserName, "a user's name", visible);
name!(GroupName, "a group's name", visible);
name!(AgentName, "an agent's name", visible);
name!(Tenant, "a tenant", visible);
name!(Workflow, "a workflow", visible);
name!(DataClass, "a data class", visible);
name!(Environment, "an environment", visible);

generated!(RegistryId, "a registry id", "reg");
generated!(CallId, "a call id", "call");
generated!(DelegationId, "a delegation id", "dlg");
generated!(GrantId, "a grant id", "grant");
generated!(IncidentId, "an incident id", "inc");
generated!(DriftId, "a drift id", "drift");
generated!(DeliveryId, "a delivery id", "page");
generated!(StopId, "a stop id", "stop");
generated!(LeaseId, "a lease id", "lease");

impl UserName {
    /// A delegation's user is free text, so `Ben` must not be a way around a bar on `ben`.
    pub fn is_among<'a>(&self, names: impl IntoIterator<Item = &'a Self>) -> bool {
        names.into_iter().any(|name| same_name(&name.0, &self.0))
    }
}

impl GroupName {
    /// The accountable group of a contract that names none.
    pub fn owners() -> Self {
        Self("owners".into())
    }
}

impl Environment {
    pub fn production() -> Self {
        Self("production".into())
    }
}

impl CallId {
    /// Sorts before the id of every call made at or after `at`.
    pub fn floor(at: Timestamp) -> Self {
        Self(format!("call-{}", base32(tick(at), 10)))
    }
}

impl IncidentId {
    /// Sorts before the id of every incident opened at or after `at`.
    pub fn floor(at: Timestamp) -> Self {
        Self(format!("inc-{}", base32(tick(at), 10)))
    }
}

fn slug(text: &str) -> Option<&'static str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let fits = text.chars().all(plain) && text.chars().any(|c| c != '.');
    (!fits).then_some("use letters, digits, '_', '.' and '-'")
}

fn hyphenated(text: &str) -> Option<&'static str> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase() && !is_hidden(c))
    };
    let fits = text.chars().count() <= 64 && text.split('-').all(is_word);
    (!fits).then_some("use at most 64 lowercase letters and digits, with single hyphens between")
}

fn visible(text: &str) -> Option<&'static str> {
    text.chars().any(is_hidden).then_some("it contains a control or invisible character")
}

/// Ids sort by time, so that lists page by id and inserts touch the end of an index.
fn sortable_id(prefix: &str, now: Timestamp) -> String {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(tick(now), Ordering::Relaxed);
    let order = LAST.fetch_add(1, Ordering::Relaxed);
    [prefix, "-", &base32(order, 10), &base32(rand::random(), 6)].concat()
}

fn tick(at: Timestamp) -> u64 {
    u64::try_from(at.millis()).unwrap_or(0) << 6
}

fn base32(value: u64, digits: u32) -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    (0..digits).rev().map(|place| ALPHABET[(value >> (5 * place)) as usize % 32] as char).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_sort_by_creation_even_when_the_clock_stands_still() {
        let now = Timestamp::from_millis(1_800_000_000_000);
        let ids: Vec<_> = (0..500).map(|_| CallId::generate(now)).collect();
        assert!(ids.is_sorted());
        assert!(CallId::floor(now) < ids[0]);
    }

    #[test]
    fn names_refuse_what_a_terminal_or_a_path_would_misread() {
        assert!("zoë@example.com".parse::<UserName>().is_ok());
        assert!("a\u{202e}b".parse::<UserName>().is_err());
        assert!("a/b".parse::<CapabilityId>().is_err());
        assert!("..".parse::<CapabilityId>().is_err());
    }
}
