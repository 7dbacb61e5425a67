//! Arguments must fit the pinned schema, and hold nothing that the other checks would not see.

use crate::authority::Compiled;
use crate::gates::denials::invalid_arguments;
use crate::gates::invocation::Invocation;
use crate::model::reason::Denial;
use crate::policy::cedar::Policies;
use crate::policy::schema::undeclared;

pub fn check(invocation: Invocation<'_>, policies: &Policies) -> Result<(), Denial> {
    let Compiled { schema, rules } = invocation.compiled()?;
    let capability = &invocation.version.capability;
    schema
        .check(invocation.arguments, invocation.limits)
        .map_err(|mistakes| invalid_arguments(mistakes.raw()))?;

    let is_closed = capability.admission.as_ref().is_none_or(|it| it.declared_arguments_only);
    let declared_only = is_closed && !capability.contract.is_read()
        || rules.expressions().any(|(_, expression)| expression.reads("arguments"))
        || policies.read_arguments(capability);
    let paths_read = || {
        let in_contract = rules.expressions().flat_map(|(_, it)| it.paths().iter().cloned());
        let in_policy =
            policies.arguments_read(capability).into_iter().flat_map(|(_, paths)| paths);
        let members =
            |path: Vec<String>| Some(path.strip_prefix(&["arguments".to_owned()][..])?.to_vec());
        in_contract.chain(in_policy).filter_map(members).collect()
    };
    let stray =
        undeclared::find(schema.as_read(), invocation.arguments, declared_only, &paths_read);
    stray.map_or(Ok(()), |stray| Err(invalid_arguments(stray)))
}
