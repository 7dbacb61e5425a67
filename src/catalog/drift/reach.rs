//! What a changed definition does to the contract, the policy and the calls that agents make.

use crate::api::{Reader, ReaderKind, RecentCalls};
use crate::authority::ActiveVersion;
use crate::model::call::Part;
use crate::model::capability::Capability;
use crate::model::contract::Slot;
use crate::model::drift::ChangeClass;
use crate::model::limits::Limits;
use crate::model::problem::Outcome;
use crate::model::review::Change;
use crate::model::text::Text;
use crate::policy::cedar::Policies;
use crate::review::Changes;
use crate::store::Db;

const RECENT_CALLS: usize = 200;
const EXAMPLES: usize = 5;
const INPUT: &str = "/inputSchema";
const OUTPUT: &str = "/outputSchema";

/// A changed description counts: it is where "cents" becomes "dollars".
pub fn readers(version: &Capability, policies: &Policies, changes: &Changes) -> Vec<Reader> {
    let is_changed = |path: &&Vec<String>| match path.split_first() {
        Some((variable, members)) => match (variable.as_str(), members) {
            ("arguments", _) => touches(&changes.tool, INPUT, members),
            ("resource" | "before" | "after", _) => touches(&changes.observer, OUTPUT, members),
            ("lookups" | "lookups_after", [name, rest @ ..]) => {
                let name = name.as_str().into();
                touches(changes.of_observer(Slot::Lookup(&name)), OUTPUT, rest)
            }
            ("result", [first, rest @ ..]) if first == "structuredContent" => {
                touches(&changes.tool, OUTPUT, rest)
            }
            ("result", _) => touches(&changes.tool, OUTPUT, members),
            _ => false,
        },
        None => false,
    };
    let dotted = |path: &Vec<String>| Text::from(path.join("."));
    let mut readers = vec![];
    let pinned = ActiveVersion::new(version.clone());
    for (key, expression) in pinned.compiled().iter().flat_map(|it| it.rules.expressions()) {
        let mut reads: Vec<_> = expression.paths().iter().filter(is_changed).map(dotted).collect();
        for (slot, _) in version.contract.observers() {
            if key == slot.key() + ".arguments" && touches(changes.of_observer(slot), INPUT, &[]) {
                reads.push(format!("the {slot}'s input").into());
            }
        }
        let role = match key.split('.').next() {
            Some("target") => " (a target)",
            Some("vouch") => " (a vouching field)",
            _ => "",
        };
        readers.push(Reader {
            kind: ReaderKind::Contract,
            name: format!("{key}{role}").into(),
            reads,
        });
    }
    for (name, paths) in policies.arguments_read(version) {
        let reads = paths.iter().filter(is_changed).map(dotted).collect();
        readers.push(Reader { kind: ReaderKind::Policy, name, reads });
    }
    readers.retain(|reader| !reader.reads.is_empty());
    readers
}

/// Whether a change in one schema is at, above or below the members that are read.
fn touches(changes: &[Change], schema: &str, members: &[String]) -> bool {
    let overlaps = |field: &Vec<Text>| field.iter().zip(members).all(|(a, b)| a.raw() == b);
    changes.iter().filter(|it| it.class != ChangeClass::Equivalent).any(|change| {
        let path = change.path.raw();
        schema.starts_with(path) || path.starts_with(schema) && change.fields.iter().any(overlaps)
    })
}

/// Calls whose arguments were erased, or that the pinned schema refuses too, are not counted.
pub async fn recent_calls(
    db: &mut Db,
    version: &Capability,
    next: &ActiveVersion,
    limits: &Limits,
) -> Outcome<RecentCalls> {
    let (pinned, mut recent) = (ActiveVersion::new(version.clone()), RecentCalls::default());
    for call in db.recent_calls(&version.id, RECENT_CALLS).await? {
        let Some(arguments) = db.payload(&call.id, Part::Arguments).await? else { continue };
        let fits = |active: &ActiveVersion| {
            active.compiled().is_ok_and(|it| it.schema.check(&arguments.value, limits).is_ok())
        };
        if !fits(&pinned) {
            continue;
        }
        recent.checked += 1;
        if !fits(next) {
            recent.refused += 1;
            recent.examples.extend((recent.refused <= EXAMPLES).then_some(call.id));
        }
    }
    Ok(recent)
}
