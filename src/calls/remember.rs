//! The standing grants that fit a held call, and the checks on one that is about to be signed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::api::{GrantKind, GrantOffer};
use crate::authority::{ActiveVersion, Snapshot};
use crate::gates::authorize::{Candidate, unfit_sibling};
use crate::model::approval::Bounds;
use crate::model::call::{Call, CallState, CallStatus, Part};
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, Domain};
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::text::{Text, is_hidden};
use crate::policy::cel::sql_reads_only;
use crate::policy::condition::Conditions;
use crate::refuse;
use crate::store::{Db, Stored};

/// How many other waiting calls are tried against each offer.
const MOST_WAITING: usize = 20;

/// Refuses conditions that the call itself does not meet, and siblings that they do not bind.
pub fn check_bounds(
    snapshot: &Snapshot,
    call: &Call,
    arguments: &Value,
    bounds: &Bounds,
) -> Outcome<()> {
    let invalid = |cause| ProblemCode::Invalid.because(format!("the grant's condition: {cause}"));
    let conditions = Conditions::compile(&bounds.conditions).map_err(invalid)?;
    if !conditions.hold(&call.request, arguments).map_err(invalid)? {
        refuse!(Invalid, "the grant's condition does not hold for {} itself", call.id);
    }
    if let Some((path, folder)) = conditions.path_prefix() {
        refuse!(
            Invalid,
            "the grant's condition also matches `{folder}/../`, which is outside the folder; \
             write path_under({path}, '{folder}')"
        );
    }
    let own = call.request.version.and_then(|digest| snapshot.version(digest));
    for (id, version) in &bounds.also {
        let sibling = snapshot.version(*version).filter(|it| it.capability.id == *id);
        let why = own
            .zip(sibling)
            .map_or(Some("is not admitted"), |(own, it)| unfit_sibling(own, it, &conditions));
        if let Some(why) = why {
            refuse!(Invalid, "the grant cannot name {id}, which {why}");
        }
    }
    Ok(())
}

/// In the order in which they are offered.
pub async fn grant_offers(
    db: &mut Db,
    snapshot: &Snapshot,
    terms: &Terms,
    call: &Call,
    arguments: &Value,
) -> Stored<Vec<GrantOffer>> {
    let version = call.request.version.and_then(|digest| snapshot.version(digest));
    let takes_one =
        call.hold().is_some_and(|it| !it.needs_a_person()) && call.request.in_place_of.is_none();
    let Some(version) = version.filter(|_| takes_one && call.state() == CallState::Held) else {
        return Ok(vec![]);
    };
    let mut waiting = vec![];
    for other in db.holds_of(&call.request.delegation, MOST_WAITING).await? {
        let is_plain = other.id != call.id && other.hold().is_some_and(|it| !it.needs_a_person());
        if let Some(arguments) = db.payload(&other.id, Part::Arguments).await?.filter(|_| is_plain)
        {
            waiting.push((other, arguments.value));
        }
    }
    let is_within = |call: &Call, arguments, bounds: &Bounds| {
        let digest = call.request.version;
        let is_named = digest == Some(version.capability.digest)
            || bounds.also.values().any(|it| Some(*it) == digest);
        let version = digest.filter(|_| is_named).and_then(|digest| snapshot.version(digest));
        version.is_some_and(|version| {
            Candidate { version, request: &call.request, arguments, targets: &call.targets }
                .miss(bounds)
                .is_none()
        })
    };
    let mut offers = vec![];
    for (kind, words, condition) in conditions_for(version, call, arguments) {
        let mut bounds =
            Bounds { conditions: [Text::from(condition.as_str())].into(), ..Bounds::default() };
        let Ok(conditions) = Conditions::compile(&bounds.conditions) else { continue };
        if !is_within(call, arguments, &bounds) {
            continue;
        }
        if matches!(kind, GrantKind::Resource | GrantKind::Folder)
            && !version.contract().is_payment()
        {
            let siblings = snapshot.live().filter(|it| {
                !it.contract().is_read()
                    && terms.covers(&it.capability)
                    && unfit_sibling(version, it, &conditions).is_none()
            });
            bounds.also = siblings
                .map(|it| (it.capability.id.clone(), it.capability.digest))
                .collect::<BTreeMap<_, _>>();
        }
        let covers =
            waiting.iter().filter(|(other, arguments)| is_within(other, arguments, &bounds));
        let covers = covers.map(|(other, _)| other.id.clone()).collect();
        offers.push(GrantOffer {
            kind,
            words: words.into(),
            condition: condition.into(),
            also: bounds.also,
            covers,
        });
    }
    Ok(offers)
}

fn conditions_for(
    version: &ActiveVersion,
    call: &Call,
    arguments: &Value,
) -> Vec<(GrantKind, String, String)> {
    let ids: Vec<_> = call.request.resources.iter().map(Text::raw).collect();
    let members = arguments.as_object().into_iter().flatten();
    let mut all = vec![];
    if !ids.is_empty() {
        let list: Vec<_> = ids.iter().map(|id| quoted(id)).collect();
        let condition = match list.as_slice() {
            [one] => format!("id == {one}"),
            many => format!("id in [{}]", many.join(", ")),
        };
        all.push((GrantKind::Resource, format!("calls on {}", ids.join(", ")), condition));
    }
    let targets: BTreeSet<_> =
        version.compiled().map(|it| it.rules.target_arguments()).unwrap_or_default();
    if !targets.is_empty() {
        let same: Vec<_> =
            targets.iter().map(|name| unchanged(name, arguments.get(name))).collect();
        let words = format!("calls with the same {}", Vec::from_iter(targets).join(" and "));
        all.push((GrantKind::Targets, words, same.join(" && ")));
    }
    if let Some(folder) = common_folder(&ids) {
        let words = format!("files under {folder}, but no dot-file or dot-folder");
        all.push((GrantKind::Folder, words, format!("visible_under(id, {})", quoted(folder))));
    }
    let sql = members.clone().find(|(_, value)| value.as_str().is_some_and(sql_reads_only));
    if let Some((name, _)) = sql {
        let others = members.clone().filter(|(other, _)| *other != name);
        let mut parts = vec![format!("sql_reads_only({})", member(name))];
        parts.extend(others.map(|(other, value)| unchanged(other, Some(value))));
        parts.push(format!("size(arguments) == {}", parts.len()));
        let rest = if parts.len() > 2 { ", with the other arguments unchanged" } else { "" };
        all.push((
            GrantKind::Sql,
            format!("any `{name}` that only reads{rest}"),
            parts.join(" && "),
        ));
    }
    // To run a statement that writes once more is a decision of its own.
    let is_statement =
        |name: &str| ["sql", "query", "statement"].iter().any(|it| name.eq_ignore_ascii_case(it));
    if sql.is_some()
        || version.contract().is_read()
        || !members.clone().any(|(name, _)| is_statement(name))
    {
        let condition =
            format!("digest(arguments) == '{}'", Digest::of_json(Domain::Arguments, arguments));
        all.push((GrantKind::Arguments, "this very call again".into(), condition));
    }
    all
}

/// The nearest folder above all of these absolute paths, unless that is a root.
fn common_folder<'a>(paths: &[&'a str]) -> Option<&'a str> {
    let is_absolute = |path: &str| {
        path.starts_with('/') || path.get(1..3).is_some_and(|it| [":\\", ":/"].contains(&it))
    };
    let mut folder = paths
        .first()
        .filter(|_| paths.iter().all(|it| is_absolute(it)))?
        .trim_end_matches(['/', '\\']);
    loop {
        folder = folder.rsplit_once(['/', '\\'])?.0;
        let is_inside =
            |path: &&str| path.strip_prefix(folder).is_some_and(|it| it.starts_with(['/', '\\']));
        if paths.iter().all(is_inside) {
            // What is written under `.git` can run, as a hook does.
            let is_gits = folder.split(['/', '\\']).any(|it| it.eq_ignore_ascii_case(".git"));
            return Some(folder)
                .filter(|it| it.contains(['/', '\\']) && !it.contains("..") && !is_gits);
        }
    }
}

fn member(name: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["in", "true", "false", "null"].contains(&name);
    if is_word { format!("arguments.{name}") } else { format!("arguments[{}]", quoted(name)) }
}

/// Text is named by its digest, since a condition stays in the ledger for good.
fn unchanged(name: &str, value: Option<&Value>) -> String {
    let member = member(name);
    match value {
        None => format!("!has({member})"),
        Some(plain) if plain.is_boolean() || plain.is_i64() => format!("{member} == {plain}"),
        Some(other) => {
            format!("digest({member}) == '{}'", Digest::of_json(Domain::Arguments, other))
        }
    }
}

/// Outside text as a CEL string, which it cannot break out of.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '\'' | '\\' => format!("\\{c}"),
        c if c.is_control() || is_hidden(c) => format!("\\U{:08x}", u32::from(c)),
        c => c.into(),
    });
    format!("'{}'", escaped.collect::<String>())
}
