//! What each of a contract's observers is asked for one call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::compile::{Compiler, ERROR};
use super::keyed::{Keyed, Scope, as_id};
use super::{Evaluated, Resource, Rules, Variables, holds_of_error};
use crate::model::contract::{Observer, Slot};
use crate::model::source::FileError;
use crate::model::text::Text;
use crate::policy::cel::{ExpressionError, unexpected};

#[expect(clippy::expect_used, reason = "the pattern is fixed")]
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([A-Za-z_][A-Za-z0-9_.]*)\}").expect("a pattern"));

/// What one reading is made with.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Input {
    Arguments(Value),
    /// The value of each `{placeholder}` in a URL, by its name.
    Placeholders(BTreeMap<String, Text>),
    Parameters(Vec<Value>),
}

#[derive(Debug)]
enum InputRule {
    Arguments(Keyed),
    /// A map with a member for each of these placeholders.
    PlaceholderMap(Keyed, BTreeSet<String>),
    /// Each placeholder is its own expression: `{resource.customer}`.
    Placeholders(Vec<(String, Keyed)>),
    Parameters(Option<Keyed>),
}

#[derive(Debug)]
pub struct LookupRule {
    /// Empty for the resource's observer.
    pub name: Text,
    each: Option<Keyed>,
    input: InputRule,
    gone_when: Option<Keyed>,
}

impl LookupRule {
    pub(super) fn compile(
        cel: &Compiler<'_>,
        slot: Slot<'_>,
        observer: &Observer,
        variables: &[&str],
    ) -> Result<Self, FileError> {
        let key = |part: &str| format!("{}.{part}", slot.key());
        let each = cel.optional(&key("each"), observer.each.as_ref(), variables)?;
        let variables = &[variables, each.as_ref().map_or(&[], |_| &["item"])].concat();
        let arguments = cel.optional(&key("arguments"), observer.arguments.as_ref(), variables)?;
        let input = match (&observer.url, arguments) {
            (None, Some(arguments)) => InputRule::Arguments(arguments),
            (None, None) => {
                let parameters = observer.parameters.as_ref();
                InputRule::Parameters(cel.optional(&key("parameters"), parameters, variables)?)
            }
            (Some(url), Some(map)) => InputRule::PlaceholderMap(map, placeholders(url)),
            (Some(url), None) => {
                let compile = |name: String| {
                    let rule = cel.compile(&key("url"), &name.as_str().into(), variables)?;
                    Ok((name, rule))
                };
                let all = placeholders(url).into_iter().map(compile);
                InputRule::Placeholders(all.collect::<Result<_, FileError>>()?)
            }
        };
        let (name, gone_key, gone_when) = match slot {
            Slot::Lookup(name) => (name.clone(), key("gone_when"), observer.gone_when.as_ref()),
            Slot::Resource => {
                let gone_when = cel.contract.verify.as_ref().and_then(|it| it.gone_when.as_ref());
                (Text::default(), "verify.gone_when".into(), gone_when)
            }
        };
        Ok(Self { name, each, input, gone_when: cel.optional(&gone_key, gone_when, ERROR)? })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Keyed> {
        let input = match &self.input {
            InputRule::Arguments(rule) | InputRule::PlaceholderMap(rule, _) => vec![rule],
            InputRule::Placeholders(all) => all.iter().map(|(_, rule)| rule).collect(),
            InputRule::Parameters(rule) => rule.iter().collect(),
        };
        self.each.iter().chain(input).chain(&self.gone_when)
    }

    /// The look-ups that it reads.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        self.all().flat_map(|rule| rule.members_of("lookups"))
    }

    /// Whether the agent's own word is among what it is made with.
    pub fn reads_arguments(&self) -> bool {
        self.all().any(|rule| rule.expression.reads("arguments") || rule.expression.reads("id"))
    }

    /// Whether this error of its tool means that what was asked for is not there.
    pub fn means_gone(&self, text: &str, result: &Value) -> bool {
        holds_of_error(self.gone_when.as_ref(), text, result)
    }

    /// The items of its `each`. Without one it has a single item, which nothing reads.
    pub fn items(&self, facts: Variables<'_>, seen: &Resource) -> Evaluated<Vec<Value>> {
        let Some(each) = &self.each else { return Ok(vec![Value::Null]) };
        each.read(Scope::on(facts, seen), as_list)
    }

    pub fn input(&self, facts: Variables<'_>, seen: &Resource, item: &Value) -> Evaluated<Input> {
        let scope =
            || Scope { facts, bindings: Scope::on(facts, seen).bindings.with("item", item) };
        let as_text = |value| as_id(value).map(|id| id.text);
        Ok(match &self.input {
            InputRule::Arguments(rule) => Input::Arguments(rule.read(scope(), as_map)?),
            InputRule::PlaceholderMap(rule, names) => {
                Input::Placeholders(rule.read(scope(), |map| {
                    let map = as_map(map)?;
                    let member = |name: &String| {
                        let lacks =
                            || ExpressionError::new(format!("gave no `{name}` for the url"));
                        Ok((name.clone(), as_text(map.get(name).cloned().ok_or_else(lacks)?)?))
                    };
                    names.iter().map(member).collect()
                })?)
            }
            InputRule::Placeholders(all) => {
                let read = |(name, rule): &(String, Keyed)| {
                    Ok((name.clone(), rule.read(scope(), as_text)?))
                };
                Input::Placeholders(all.iter().map(read).collect::<Evaluated<_>>()?)
            }
            InputRule::Parameters(None) => Input::Parameters(vec![]),
            InputRule::Parameters(Some(rule)) => Input::Parameters(rule.read(scope(), as_list)?),
        })
    }
}

impl Rules {
    pub fn observer(&self) -> Option<&LookupRule> {
        self.observer.as_ref()
    }

    /// The named look-ups in waves. Those of one wave can be read together.
    pub fn lookup_waves(&self) -> &[Vec<LookupRule>] {
        &self.lookups
    }

    /// By path, what the contract's rules read of its look-ups, and all of one that nothing reads.
    /// What only `[show]` reads is left out.
    pub fn relied_on(&self, seen: &Resource) -> BTreeMap<Text, Value> {
        let mut unread: BTreeSet<_> =
            self.lookups.iter().flatten().map(|it| it.name.raw()).collect();
        let mut paths = BTreeSet::new();
        for (key, expression) in self.expressions() {
            let read = expression.paths().iter().filter_map(|path| path.split_first());
            for (_, members) in read.filter(|(root, _)| *root == "lookups") {
                unread.retain(|name| members.first().is_none_or(|it| it != name));
                paths.extend((!key.starts_with("show.")).then(|| members.to_vec()));
            }
        }
        paths.extend(unread.into_iter().map(|name| vec![name.to_owned()]));
        // `lookups.card != null && lookups.card.active` relies on `active`, not on every member.
        let is_leaf =
            |path: &&Vec<String>| !paths.iter().any(|it| it != *path && it.starts_with(path));
        let read = |path: &Vec<String>| {
            let value = path.iter().try_fold(&seen.lookups, |it, name| it.get(name));
            (format!("lookups.{}", path.join(".")).into(), value.cloned().unwrap_or_default())
        };
        paths.iter().filter(is_leaf).map(read).collect()
    }
}

fn placeholders(url: &Text) -> BTreeSet<String> {
    PLACEHOLDER.captures_iter(url.raw()).map(|found| found[1].to_owned()).collect()
}

fn as_list(value: Value) -> Result<Vec<Value>, ExpressionError> {
    match value {
        Value::Array(items) => Ok(items),
        _ => Err(unexpected(&value, "a list such as [id]")),
    }
}

fn as_map(value: Value) -> Result<Value, ExpressionError> {
    match value {
        Value::Object(_) => Ok(value),
        _ => Err(unexpected(&value, "a map such as {'order_id': id}")),
    }
}
