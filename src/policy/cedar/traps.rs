//! `like` patterns that seem to confine a call, and do not.

use cedar_policy::Policy;
use serde_json::Value;

const SQL_VERBS: [&str; 10] = [
    "select", "with", "show", "explain", "describe", "pragma", "values", "insert", "update",
    "delete",
];

/// What is wrong with each such pattern in a policy, and the safe form.
pub fn like_traps(policy: &Policy) -> Vec<String> {
    let mut traps = vec![];
    gather(&policy.to_json().unwrap_or_default()["conditions"], &mut traps);
    traps
}

fn gather(node: &Value, traps: &mut Vec<String>) {
    if let Some(parts) = node["like"]["pattern"].as_array() {
        let literal = |part: &Value| part["Literal"].as_str().map(str::to_owned);
        let pattern: String =
            parts.iter().map(|part| literal(part).unwrap_or("*".into())).collect();
        let argument = node["like"]["left"]["."]["attr"].as_str().unwrap_or("NAME");
        let is_open = parts.iter().any(|part| literal(part).is_none());
        traps.extend(trap(&pattern, argument).filter(|_| is_open));
    }
    let members = node.as_object().into_iter().flat_map(|members| members.values());
    members.chain(node.as_array().into_iter().flatten()).for_each(|it| gather(it, traps));
}

fn trap(pattern: &str, argument: &str) -> Option<String> {
    let advice = |fact: &str, test: String| {
        format!(
            "Add `facts = {{ {fact} = \"{test}\" }}` under [resource] in the contract, and write \
             `context.facts.{fact}`"
        )
    };
    let verb = pattern.trim_start_matches(['*', ' ', '(']).split([' ', '*', '\n', '\t']).next()?;
    if SQL_VERBS.iter().any(|it| it.eq_ignore_ascii_case(verb))
        && !verb.is_empty()
        && is_sql(pattern, argument)
    {
        let safe = advice("reads_only", format!("sql_reads_only(arguments.{argument})"));
        return Some(format!(
            "`like \"{pattern}\"` also lets `{verb} 1; DELETE FROM …` through. {safe}"
        ));
    }
    let (folder, _) = pattern
        .rsplit_once('*')?
        .0
        .rsplit_once(['/', '\\'])
        .filter(|_| !pattern.contains("://"))?;
    let folder = folder.split('*').next().unwrap_or_default().trim_end_matches(['/', '\\']);
    let safe = advice("in_folder", format!("path_under(arguments.{argument}, '{folder}')"));
    Some(format!("`like \"{pattern}\"` also lets `{folder}/../` out of the folder. {safe}"))
}

/// `update*` may well be about a title. A verb in capitals, `select` or such an argument is SQL.
fn is_sql(pattern: &str, argument: &str) -> bool {
    let argument = argument.to_lowercase();
    pattern.to_lowercase().contains("select")
        || !pattern.contains(char::is_lowercase)
        || ["sql", "query", "statement"].iter().any(|it| argument.contains(it))
}
