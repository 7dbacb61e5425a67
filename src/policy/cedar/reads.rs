//! What a policy reads from its context.

use std::collections::BTreeSet;

use cedar_policy::Policy;
use serde_json::Value;

use super::{Entry, Policies};
use crate::model::capability::Capability;
use crate::model::text::Text;
use crate::policy::with_parser_stack;

impl Policies {
    /// The id of each policy that can apply to a capability, with its paths into `arguments`.
    pub fn arguments_read(&self, capability: &Capability) -> Vec<(Text, BTreeSet<Vec<String>>)> {
        let (id, class) = (capability.id.as_str(), capability.contract.effect.as_str());
        let applies = |entry: &&Entry| {
            entry.actions.as_ref().is_none_or(|all| all.iter().any(|it| it == id || it == class))
        };
        // `context has arguments` reads none of them.
        let reads_one =
            |read: &Read| read.in_arguments().is_some_and(|rest| !rest.is_empty() || !read.is_test);
        let paths = |entry: &Entry| {
            let reads = Read::all_in(&entry.policy).into_iter().filter(reads_one);
            (entry.rule.id.clone(), reads.map(|read| read.path).collect::<BTreeSet<_>>())
        };
        with_parser_stack(|| self.entries.iter().filter(applies).map(paths).collect())
    }
}

/// `context.arguments.reason` is the path `["arguments", "reason"]`.
pub struct Read {
    pub path: Vec<String>,
    /// It is only asked for with `has`.
    pub is_test: bool,
}

impl Read {
    pub fn all_in(policy: &Policy) -> Vec<Self> {
        let mut reads = Vec::new();
        gather(&policy.to_json().unwrap_or_default()["conditions"], &mut reads);
        reads
    }

    /// The member of one of the context's records that it reads.
    pub fn member_of(&self, record: &str) -> Option<&str> {
        self.path.get(1).filter(|_| self.path[0] == record).map(String::as_str)
    }

    /// The rest of its path, if that starts at `arguments`.
    pub fn in_arguments(&self) -> Option<&[String]> {
        self.path.split_first().filter(|(first, _)| *first == "arguments").map(|(_, rest)| rest)
    }
}

fn gather(node: &Value, reads: &mut Vec<Read>) {
    if let Some(path) = path_of(node) {
        reads.push(Read { path, is_test: false });
    } else if let Some(mut path) = path_of(&node["has"]["left"]) {
        let names = super::shape::one_or_many(&node["has"]["attr"]);
        path.extend(names.iter().filter_map(Value::as_str).map(str::to_owned));
        reads.push(Read { path, is_test: true });
    } else {
        let members = node.as_object().into_iter().flat_map(|members| members.values());
        members.chain(node.as_array().into_iter().flatten()).for_each(|it| gather(it, reads));
    }
}

fn path_of(node: &Value) -> Option<Vec<String>> {
    if node["Var"] == "context" {
        return Some(Vec::new());
    }
    let step = node.get(".")?;
    let mut path = path_of(&step["left"])?;
    path.push(step["attr"].as_str()?.to_owned());
    Some(path)
}
