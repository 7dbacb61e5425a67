//! The conditions of a standing grant, as the broker and the ledger's verifier both check them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

use super::cel::{Bindings, Expression, ExpressionError};
use crate::model::call::Request;
use crate::model::sync::lock;
use crate::model::text::Text;

/// All of them are in a call's record or its arguments, so that anybody can check a grant later.
const VARIABLES: &[&str] = &["arguments", "id", "amount"];
const MOST_KEPT: usize = 1024;

/// Grants are read while the store's writer waits, which is no time to parse.
static COMPILED: LazyLock<Mutex<HashMap<Text, Expression>>> = LazyLock::new(Mutex::default);

pub struct Conditions(Vec<Expression>);

impl Conditions {
    pub fn compile(all: &BTreeSet<Text>) -> Result<Self, ExpressionError> {
        let compile = |source: &Text| {
            if let Some(known) = lock(&COMPILED).get(source) {
                return Ok(known.clone());
            }
            let expression = Expression::compile(source.raw(), VARIABLES)?;
            let mut compiled = lock(&COMPILED);
            if compiled.len() >= MOST_KEPT {
                compiled.clear();
            }
            compiled.insert(source.clone(), expression.clone());
            Ok(expression)
        };
        all.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// Whether all hold. One that reads `id` must hold for each of the call's resources.
    pub fn hold(&self, request: &Request, arguments: &Value) -> Result<bool, ExpressionError> {
        let amount = request.amount.map(|amount| Value::from(amount.minor));
        let ids: Vec<_> = request.resources.iter().map(|id| Value::from(id.raw())).collect();
        let mut known = Bindings::default().with("arguments", arguments);
        if let Some(amount) = &amount {
            known = known.with("amount", amount);
        }
        for condition in &self.0 {
            let each: Vec<_> = match condition.reads("id") && !ids.is_empty() {
                true => ids.iter().map(|id| known.clone().with("id", id)).collect(),
                false => vec![known.clone()],
            };
            for bindings in each {
                if !condition.test(&bindings)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// A path and the folder that `startsWith` seems to confine it to, where nothing else does.
    pub fn path_prefix(&self) -> Option<(String, String)> {
        self.0.iter().map(Expression::spelling).find_map(|spelling| {
            let (before, after) = spelling.split_once(".startsWith(")?;
            let prefix = after.split(['\'', '"']).nth(1)?;
            let path = before.rsplit(['&', '|', '(']).next()?;
            let is_trap = prefix.contains('/')
                && !prefix.contains("://")
                && !path.starts_with('!')
                && !spelling.contains("_under(");
            is_trap.then(|| (path.to_owned(), prefix.trim_end_matches('/').to_owned()))
        })
    }

    /// What they bind. To take the size of `arguments`, say, binds none of its members.
    pub fn paths(&self) -> impl Iterator<Item = &Vec<String>> {
        self.0.iter().flat_map(|condition| {
            let spelling = condition.spelling();
            let binds_all =
                ["digest(arguments)==", "arguments=={"].iter().any(|it| spelling.starts_with(it));
            condition.paths().iter().filter(move |path| binds_all || *path != &["arguments"])
        })
    }
}
