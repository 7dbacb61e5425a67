//! SHA-256 digests of bytes and of JSON values.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest as _, Sha256};

/// Shown as `sha256:` and 64 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

keywords! {
    /// What a digest is of. The tag is hashed too, so no two kinds or versions can be confused.
    Domain {
        Definition = "sayso.definition.v1",
        Identity = "sayso.identity.v1",
        Contract = "sayso.contract.v1",
        Version = "sayso.version.v1",
        Batch = "sayso.batch.v1",
        Drift = "sayso.drift.v1",
        Skill = "sayso.skill.v1",
        Terms = "sayso.terms.v1",
        Request = "sayso.request.v1",
        Payload = "sayso.payload.v1",
        Arguments = "sayso.arguments.v1",
        Key = "sayso.key.v1",
        Act = "sayso.act.v1",
    }
}

impl Digest {
    pub const ZERO: Self = Self([0; 32]);

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of the domain's tag, a newline and the value's canonical JSON.
    pub fn of(domain: Domain, value: &impl Serialize) -> Self {
        Self::of_json(domain, &super::json::to_value(value))
    }

    pub fn of_json(domain: Domain, value: &Value) -> Self {
        Self::tagged(domain, |out| write_canonical(value, out))
    }

    /// As [`Self::of_json`] of an object with these members, without copying them into one.
    pub fn of_members(domain: Domain, members: Vec<(&str, &Value)>) -> Self {
        Self::tagged(domain, |out| write_members(members, out))
    }

    fn tagged(domain: Domain, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.extend(domain.as_str().as_bytes());
        bytes.push(b'\n');
        write(&mut bytes);
        Self::of_bytes(&bytes)
    }

    /// The first 128 bits, for keeping a great many in memory.
    pub fn half(&self) -> u128 {
        self.0[..16].iter().fold(0, |half, byte| (half << 8) | u128::from(*byte))
    }

    /// The first twelve hex digits, for tables.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

/// RFC 8785, except that 64-bit integers keep their digits: under the RFC alone,
/// 9007199254740992 and 9007199254740993 would be one value.
pub fn canonical(value: &Value) -> String {
    let mut bytes = Vec::new();
    write_canonical(value, &mut bytes);
    String::from_utf8(bytes).unwrap_or_default()
}

/// Writing a value to memory cannot fail.
fn write_canonical(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Number(number) if number.is_f64() => {
            drop(serde_json_canonicalizer::to_writer(number, out));
        }
        Value::Array(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_canonical(item, out);
            }
            out.push(b']');
        }
        Value::Object(members) => {
            write_members(members.iter().map(|(key, value)| (key.as_str(), value)).collect(), out);
        }
        plain => drop(serde_json::to_writer(out, plain)),
    }
}

fn write_members(mut members: Vec<(&str, &Value)>, out: &mut Vec<u8>) {
    if members.iter().all(|(key, _)| key.is_ascii()) {
        members.sort_unstable_by_key(|(key, _)| *key);
    } else {
        members.sort_unstable_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
    }
    out.push(b'{');
    for (index, (key, member)) in members.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        drop(serde_json::to_writer(&mut *out, key));
        out.push(b':');
        write_canonical(member, out);
    }
    out.push(b'}');
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // In one piece, so that a string that it is written to grows once.
        let mut text = [0; 71];
        let (prefix, digits) = text.split_at_mut(7);
        prefix.copy_from_slice(b"sha256:");
        hex::encode_to_slice(self.0, digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes)
            .map_err(|_| format!("{text:?} is not a digest: expected sha256: and 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

as_string!(Digest, "sha256: and 64 hex digits");

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical_of(json: &str) -> String {
        canonical(&serde_json::from_str(json).unwrap())
    }

    #[test]
    fn spelling_and_key_order_do_not_count() {
        assert_eq!(canonical_of(r#"{"b": 1.0, "a": ["\u0041", 1e2]}"#), r#"{"a":["A",100],"b":1}"#);
    }

    #[test]
    fn neighbouring_large_integers_stay_apart() {
        assert_eq!(canonical_of("9007199254740993"), "9007199254740993");
        assert_eq!(canonical_of("18446744073709551615"), "18446744073709551615");
    }

    #[test]
    fn the_stored_form_of_a_digest_is_fixed() {
        let expected = Digest::of_bytes(b"sayso.arguments.v1\n{\"a\":1}");
        assert_eq!(Digest::of(Domain::Arguments, &serde_json::json!({"a": 1})), expected);
        assert_eq!(expected.to_string().parse(), Ok(expected));
    }
}
