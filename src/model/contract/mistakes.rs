//! Keys of a contract that do not fit together.

use super::{Contract, EffectClass, Observer, Slot};
use crate::model::money::Unit;
use crate::model::time::Span;

impl Contract {
    /// The key at fault, and why.
    pub(super) fn mistake(&self) -> Option<(String, &'static str)> {
        let waived = self.waives_tenant_boundary();
        let bounded = self.has_tenant_boundary();
        let is_blind = self.observers().next().is_none();
        let zero = "must be longer than zero";
        let checks = [
            (
                self.tool.is_blank(),
                "tool",
                "cannot be empty or missing, unless `uri` or `prompt` is given",
            ),
            (
                self.effect == EffectClass::Financial && !bounded && !waived,
                "effect",
                "a financial capability needs `tenant` under [resource], or `tenant_boundary = \"none\"`",
            ),
            (bounded && waived, "resource.tenant", "contradicts `tenant_boundary = \"none\"`"),
            (
                bounded && is_blind,
                "resource.tenant",
                "needs an `observer`: a tenant is read from the resource, never from the agent",
            ),
            (
                self.verify.is_some() && is_blind,
                "verify",
                "needs an `observer` under [resource], or a look-up, to read the effect",
            ),
            (self.verify.is_some() && self.is_read(), "verify", "a read has no effect to verify"),
            (
                self.refused_when.is_some() && self.is_read(),
                "refused_when",
                "applies only to writes, since a failed read has no effect",
            ),
            (
                self.amount
                    .as_ref()
                    .is_some_and(|it| it.decimals.is_some() && it.unit == Unit::Major),
                "amount.decimals",
                "describes a minor unit, so it needs `unit = \"minor\"`",
            ),
            (self.timeout == Span::ZERO, "timeout", zero),
            (self.review_every == Span::ZERO, "review_every", zero),
            (self.approval.decide_within == Span::ZERO, "approval.decide_within", zero),
            (self.approval.valid_for == Span::ZERO, "approval.valid_for", zero),
        ];
        let own = checks.into_iter().find(|check| check.0).map(|(_, key, why)| (key.into(), why));
        own.or_else(|| {
            self.observers().find_map(|(slot, it)| Some((slot.key(), it.mistake(slot)?)))
        })
        .or_else(|| self.cap_mistake())
    }

    fn cap_mistake(&self) -> Option<(String, &'static str)> {
        self.caps.iter().enumerate().find_map(|(place, cap)| {
            let mut earlier = self.caps.iter().take(place);
            let checks = [
                (cap.name.is_blank(), "name", "cannot be empty"),
                (
                    earlier.any(|it| it.folded_name() == cap.folded_name()),
                    "name",
                    "is already used by an earlier cap",
                ),
                (
                    cap.amount.is_some() == cap.calls.is_some(),
                    "name",
                    "a cap takes either `amount` or `calls`",
                ),
                (
                    cap.amount.is_some() && self.amount.is_none(),
                    "amount",
                    "needs an [amount] that says what each call counts for",
                ),
                (cap.window == Span::ZERO, "window", "must be longer than zero"),
            ];
            let (_, key, cause) = checks.into_iter().find(|check| check.0)?;
            Some((format!("cap.{place}.{key}"), cause))
        })
    }
}

impl Observer {
    fn mistake(&self, slot: Slot<'_>) -> Option<&'static str> {
        let Self { tool, url, query, arguments, parameters, .. } = self;
        let is_word = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let checks = [
            (
                matches!(slot, Slot::Lookup(name) if !is_word(name.raw())),
                "name it with letters, digits and '_', so that expressions can read it",
            ),
            (
                [tool, url, query].into_iter().flatten().count() != 1,
                "needs exactly one of `tool`, `url` and `query`",
            ),
            (tool.is_some() && arguments.is_none(), "a `tool` needs `arguments`"),
            (
                query.is_some() && arguments.is_some(),
                "a `query` takes `parameters`, not `arguments`",
            ),
            (
                query.is_none() && (parameters.is_some() || self.rows),
                "`parameters` and `rows` work only with a `query`",
            ),
            (
                slot == Slot::Resource
                    && (self.each.is_some() || self.optional || self.gone_when.is_some()),
                "`each`, `optional` and `gone_when` are for a look-up under [lookups]",
            ),
        ];
        checks.into_iter().find(|check| check.0).map(|(_, cause)| cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::source::Source;

    const MINIMAL: &str = "id = \"a.b\"\nprovider = \"p\"\ntool = \"t\"\neffect = \"write\"\n";

    fn error(text: &str) -> String {
        Contract::parse(&Source::new("c.toml", text)).unwrap_err().to_string()
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n").replace("write", "Write"));
        let clean = Contract::parse(&Source::new("c.toml", MINIMAL));
        assert_eq!(Contract::parse(&Source::decode("c.toml", saved.as_bytes()).unwrap()), clean);
    }

    #[test]
    fn mistakes_name_file_line_and_cause() {
        assert_eq!(
            error(&format!("{MINIMAL}timout = \"1s\"")),
            "c.toml:5: unknown key `timout`; did you mean `timeout`?"
        );
        assert!(error(&MINIMAL.replace("write", "financial")).starts_with("c.toml:4: effect: "));
        let unobserved = format!("{MINIMAL}[resource]\nid = \"1\"\ntenant = \"arguments.t\"");
        assert!(error(&unobserved).starts_with("c.toml:7: resource.tenant: needs an `observer`"));
    }
}
