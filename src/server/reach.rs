//! Groups whose calls or pages would reach nobody.

use std::collections::BTreeSet;

use crate::api::Unreachable;
use crate::model::ids::GroupName;
use crate::model::source::near_match;
use crate::model::user::User;

/// `owners` are the groups of the capabilities in service, and `paged` those of `[[notify]]`.
pub fn unreachable(
    owners: &BTreeSet<&GroupName>,
    paged: &BTreeSet<GroupName>,
    users: &[User],
) -> Vec<Unreachable> {
    let staffed: BTreeSet<_> =
        users.iter().flat_map(|user| user.groups.iter().filter(|it| user.owns(it))).collect();
    let hint = |group: &GroupName, known: &BTreeSet<&GroupName>| {
        let near = near_match(group.as_str(), known.iter().map(|it| it.as_str()));
        near.map(|it| format!(" Did you mean {it}?")).unwrap_or_default()
    };
    let unstaffed = owners.difference(&staffed).map(|&group| Unreachable {
        group: group.clone(),
        summary: format!("The owner group {group} has no approver.{}", hint(group, &staffed)).into(),
        mend: format!("Correct `owner` in its contracts, or give an approver the group: sayso users edit NAME --group {group}").into(),
    });
    // Incidents about the registry itself go to the default group.
    let is_idle = |group: &&GroupName| {
        !owners.is_empty() && !owners.contains(group) && **group != GroupName::owners()
    };
    let idle = paged.iter().filter(is_idle).map(|group| Unreachable {
        group: group.clone(),
        summary: format!("The [[notify]] group {group} owns nothing.{}", hint(group, owners))
            .into(),
        mend: "Correct `groups` in the server's sayso.toml, and restart it.".into(),
    });
    unstaffed.chain(idle).collect()
}
