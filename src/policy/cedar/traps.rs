//! `like` patterns that seem to confine a call, and do not.

use cedar_policy::Policy;
use serde_json::Value;

const SQL_VERBS: [&str; 10] = [
    "select", "with", "show", "explain", "describe", "pragma", "values", "insert", "update",
    "delete",
];

pub struct Trap {
    /// What is wrong, and the safe form.
    pub advice: String,
    /// Whether a match helps the policy apply. Under `unless` or `!` it does not.
    pub must_match: bool,
}

pub fn like_traps(policy: &Policy) -> Vec<Trap> {
    let mut traps = vec![];
    for condition in
        policy.to_json().unwrap_or_default()["conditions"].as_array().into_iter().flatten()
    {
        gather(&condition["body"], condition["kind"] != "unless", &mut traps);
    }
    traps
}

fn gather(node: &Value, must_match: bool, traps: &mut Vec<Trap>) {
    if let Some(parts) = node["like"]["pattern"].as_array() {
        let literal = |part: &Value| part["Literal"].as_str().map(str::to_owned);
        let pattern: String =
            parts.iter().map(|part| literal(part).unwrap_or("*".into())).collect();
        let argument = node["like"]["left"]["."]["attr"].as_str().unwrap_or("NAME");
        let is_open = parts.iter().any(|part| literal(part).is_none());
        traps.extend(
            trap(&pattern, argument).filter(|_| is_open).map(|advice| Trap { advice, must_match }),
        );
    }
    let members = node.as_object().into_iter().flat_map(|members| members.values());
    members
        .chain(node.as_array().into_iter().flatten())
        .for_each(|it| gather(it, must_match == node.get("!").is_none(), traps));
}

fn trap(pattern: &str, argument: &str) -> Option<String> {
    let advice = |fact: &str, test: String| {
        format!(
            "Add `facts = {{ {fact} = \"{test}\" }}` under [resource] in the contract, beside its \
             `id`, and write `context.facts.{fact}`"
        )
    };
    let name = argument.to_lowercase();
    let verb = pattern.trim_start_matches(['*', ' ', '(']).split([' ', '*', '\n', '\t']).next()?;
    if SQL_VERBS.iter().any(|it| it.eq_ignore_ascii_case(verb))
        && !verb.is_empty()
        && is_sql(pattern, &name)
    {
        let safe = advice("reads_only", format!("sql_reads_only(arguments.{argument})"));
        return Some(format!(
            "`like \"{pattern}\"` also lets `{verb} …; DELETE FROM …` through. {safe}"
        ));
    }
    let (prefix, rest) = pattern.split_once('*')?;
    let names_a_path = ["path", "file", "dir", "folder"].iter().any(|it| name.contains(it));
    // No `..` leads out of a URL's host, and a pattern that begins with `*` names no folder.
    let is_host = prefix
        .split_once("://")
        .is_some_and(|(_, after)| !after.trim_end_matches('/').contains('/'));
    if prefix.is_empty() || is_host || !(pattern.contains(['/', '\\']) || names_a_path) {
        return None;
    }
    let folder = Some(prefix.trim_end_matches(['/', '\\'])).filter(|it| !it.is_empty());
    let folder = folder.unwrap_or(prefix);
    // A backslash is escaped once for CEL and once more for TOML.
    let written = folder.replace('\\', r"\\\\");
    let mut test = format!("path_under(arguments.{argument}, '{written}')");
    if let Some(ending) = rest.rsplit('*').next().filter(|it| it.starts_with('.')) {
        test += &format!(" && arguments.{argument}.endsWith('{ending}')");
    }
    let safe = advice("in_folder", test);
    Some(format!(
        "`like \"{pattern}\"` also matches `{folder}/../`, which is outside the folder. {safe}"
    ))
}

/// `update*` may well be about a title. A verb in capitals, `select` or such an argument is SQL.
fn is_sql(pattern: &str, argument: &str) -> bool {
    pattern.to_lowercase().contains("select")
        || !pattern.contains(char::is_lowercase)
        || ["sql", "query", "statement"].iter().any(|it| argument.contains(it))
}
