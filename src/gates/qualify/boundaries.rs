//! The cases that every contract gets for free: each oversteps one boundary, and must be denied.

use serde_json::{Value, json};

use crate::authority::ActiveVersion;
use crate::model::delegation::Terms;
use crate::model::money::Money;
use crate::model::reason::Reason;

/// No real tenant or workflow is likely to have this name.
pub const STRANGER: &str = "sayso-qualify";

/// A call to dry-run.
#[derive(Clone)]
pub struct Probe {
    pub terms: Terms,
    pub arguments: Value,
}

/// One of the contract's own cases that got through the gates.
pub struct Seed {
    pub probe: Probe,
    pub amount: Option<Money>,
}

pub struct Boundary {
    pub name: String,
    pub probe: Probe,
    /// The gate that has to stop it, where only one can.
    pub reason: Option<Reason>,
}

/// `blank` is a call without arguments under fitting terms. It serves for the gates that come
/// before the arguments; the rest can be tried only from a seed.
pub fn of(active: &ActiveVersion, blank: &Probe, seed: Option<&Seed>) -> Vec<Boundary> {
    let (contract, base) = (active.contract(), seed.map_or(blank, |seed| &seed.probe));
    let mut all = vec![];
    let mut add = |name: &str, reason: Option<Reason>, change: &dyn Fn(&mut Probe)| {
        let mut probe = base.clone();
        change(&mut probe);
        all.push(Boundary { name: format!("boundary: {name}"), probe, reason });
    };
    if !contract.workflows.is_empty() {
        let reason = Some(Reason::WrongWorkflow);
        add("no workflow", reason, &|it| it.terms.workflow = None);
        add("another workflow", reason, &|it| it.terms.workflow = STRANGER.parse().ok());
    }
    for class in &contract.data {
        let name = format!("a delegation without {class} data");
        add(&name, Some(Reason::DataNotDelegated), &|it| it.terms.data.retain(|it| it != class));
    }
    if contract.has_tenant_boundary() {
        add("no tenant", Some(Reason::NoTenant), &|it| it.terms.tenant = None);
    }
    if let Some(required) = active.capability.input_schema()["required"][0].as_str() {
        add(&format!("no `{required}`"), Some(Reason::InvalidArguments), &|it| {
            it.arguments.as_object_mut().map(|arguments| arguments.remove(required));
        });
    }
    let Some(seed) = seed else { return all };
    if contract.has_tenant_boundary() {
        add("another tenant", None, &|it| it.terms.tenant = STRANGER.parse().ok());
    }
    if let Some(amount) = seed.amount.filter(|amount| amount.minor > 0) {
        let short = Some(amount.with_minor(amount.minor - 1));
        add("over the budget", Some(Reason::BudgetExceeded), &|it| it.terms.budget = short);
        if let Some(pointer) = amount_argument(active, &seed.probe.arguments, amount) {
            add("a negative amount", None, &|it| {
                it.arguments.pointer_mut(&pointer).into_iter().for_each(|it| *it = json!(-1));
            });
        }
    }
    all
}

/// The argument that is the amount itself, as a JSON Pointer. One that only goes into a sum may
/// rightly be negative.
fn amount_argument(active: &ActiveVersion, arguments: &Value, amount: Money) -> Option<String> {
    let mut expressions = active.compiled().ok()?.rules.expressions();
    let (_, value) = expressions.find(|(key, _)| *key == "amount.value")?;
    let unit = active.contract().amount.as_ref()?.unit;
    let members =
        value.paths().iter().filter_map(|path| path.strip_prefix(&["arguments".to_owned()][..]));
    let step = |member: &String| format!("/{}", member.replace('~', "~0").replace('/', "~1"));
    members.map(|members| members.iter().map(step).collect::<String>()).find(|pointer| {
        let number =
            arguments.pointer(pointer).and_then(|it| it.as_number()?.to_string().parse().ok());
        number.is_some_and(|number| Money::new(number, unit, amount.currency) == Ok(amount))
    })
}
