//! Drafting a tool's contract from its hints and a template. The hints are the provider's word, and
//! only pre-fill it.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, value};

use super::naming::{Naming, sounds_like_a_write};
use crate::model::contract::{Contract, EffectClass};
use crate::model::ids::ProviderName;
use crate::model::offering::Offering;
use crate::model::problem::Outcome;
use crate::model::source::{FileError, Source};
use crate::model::text::Text;
use crate::model::time::Span;
use crate::policy::rules::Rules;

const TOOL: &str = "{tool}";

/// A contract without its `tool`, to be completed for each of a provider's.
pub struct Template<'a> {
    provider: &'a ProviderName,
    document: DocumentMut,
    /// The template filled in for some tool. Its observers are those of every draft.
    pub sample: Option<Contract>,
    naming: Naming,
    timeout: Option<Span>,
}

impl<'a> Template<'a> {
    pub fn empty(provider: &'a ProviderName) -> Self {
        Self {
            provider,
            document: DocumentMut::new(),
            sample: None,
            naming: Naming::default(),
            timeout: None,
        }
    }

    /// For the tools that the provider lists now, and with its `timeout`.
    pub fn fitted(self, naming: Naming, timeout: Option<Span>) -> Self {
        Self { naming, timeout, ..self }
    }

    /// Refuses a mistake that would spoil every draft, once and with the template's own line.
    pub fn parse(provider: &'a ProviderName, source: &Source) -> Outcome<Self> {
        if source.toml::<toml::Table>()?.is_empty() {
            return Err(source.error_at(None, "the template has no keys").into());
        }
        let document = source.text.parse::<DocumentMut>();
        let document = document.map_err(|error| source.error_at(None, error.message()))?;
        let text = |key: &str| document.get(key).and_then(Item::as_str);
        let fixed = |key: &&str| text(key).is_some_and(|name| !name.contains(TOOL));
        if document.contains_key("tool") {
            let cause = "a template serves many tools, so remove `tool`; choose them with --tool";
            return Err(source.error_in("tool", cause).into());
        }
        if let Some(key) = ["id", "expose_as"].into_iter().find(fixed) {
            return Err(source
                .error_in(key, format!("must contain {TOOL}, so that it differs for each tool"))
                .into());
        }
        if text("provider").is_some_and(|named| named != provider.as_str()) {
            return Err(source.error_in("provider", format!("is not {provider}")).into());
        }
        let template = Self { document, ..Self::empty(provider) };
        let (head, body) = template.parts(&"tool".into(), Offering::Tool, EffectClass::Write);
        let sample = Source::new(source.file.raw(), &format!("{head}{body}"));
        let contract = Contract::parse(&sample).map_err(|error| FileError {
            line: error.line.and_then(|line| line.checked_sub(head.lines().count())),
            ..error
        })?;
        Rules::compile(&contract, source)?;
        Ok(Self { sample: Some(contract), ..template })
    }

    pub fn draft(&self, tool: &Text, definition: &Value) -> Text {
        let hints = &definition["annotations"];
        let offering = Offering::of(definition);
        let is_read = hints["readOnlyHint"] == true && !sounds_like_a_write(tool.raw());
        let effect = if is_read || offering != Offering::Tool {
            EffectClass::Read
        } else if hints["destructiveHint"] == false {
            EffectClass::Write
        } else {
            EffectClass::Destructive
        };
        let (head, body) = self.parts(tool, offering, effect);
        format!("{head}{body}").into()
    }

    /// A draft whose effect and tables are a profile's.
    pub fn draft_from(&self, tool: &Text, definition: &Value, body: &str) -> Text {
        let (head, _) = self.parts(tool, Offering::of(definition), EffectClass::Write);
        let head: String =
            head.split_inclusive('\n').filter(|line| !line.starts_with("effect")).collect();
        (head + &body.replace("{provider}", self.provider.as_str())).into()
    }

    /// The keys that the template leaves open, and the template itself with its comments.
    fn parts(&self, tool: &Text, offering: Offering, hinted: EffectClass) -> (String, String) {
        let (provider, slug) = (self.provider.as_str(), self.naming.slug(tool.raw(), offering));
        let (mut head, mut body) = (DocumentMut::new(), self.document.clone());
        let named = match offering {
            Offering::Tool | Offering::Instructions => ("tool", tool.raw()),
            Offering::Resource | Offering::Template => ("uri", offering.bare_name(tool.raw())),
            Offering::Prompt => ("prompt", offering.bare_name(tool.raw())),
        };
        let id = format!("{provider}.{slug}");
        let (name, timeout) =
            (self.naming.expose_as(tool, offering), self.timeout.map(|it| it.to_string()));
        let keys = [("id", &*id), ("provider", provider), named, ("effect", hinted.as_str())];
        let more = [("expose_as", name.as_deref()), ("timeout", timeout.as_deref())];
        let keys =
            keys.into_iter().chain(more.into_iter().filter_map(|(key, text)| Some((key, text?))));
        for (key, text) in keys.filter(|(key, _)| !body.contains_key(key)) {
            head[key] = value(text);
        }
        for key in ["id", "expose_as"] {
            if let Some(pattern) = self.document.get(key).and_then(Item::as_str) {
                body[key] = value(pattern.replace("{provider}", provider).replace(TOOL, &slug));
            }
        }
        if hinted == EffectClass::Read && head.contains_key("effect") {
            body.remove("verify");
        }
        (head.to_string(), body.to_string())
    }
}
