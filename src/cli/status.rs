//! `sayso status`

use super::context::Context;
use super::exit::CommandResult;
use super::layout::{Summary, joined, moment, remark};

pub async fn run(context: &Context) -> CommandResult {
    let client = context.client()?;
    let overview = client.overview().await?;
    let (me, counts) = (&overview.me, &overview.counts);
    let waiting = [
        ("approvals", counts.approvals),
        ("admissions", counts.admissions),
        ("drift", counts.drift),
        ("incidents", counts.incidents),
        ("capabilities to look at", counts.capabilities),
        ("providers down", counts.providers_down),
        ("pages failing", counts.deliveries_failing),
    ];
    let waiting = waiting.iter().filter(|it| it.1 > 0).map(|(what, n)| format!("{what}: {n}"));
    let stops = overview.stops.iter().map(|it| format!("{} {}", it.scope, remark(&it.placed)));
    let mut card = Summary::new(format!("{} at {}", me.id, client.url()));
    card.field("registry", format!("{} ({})", overview.registry, overview.environment))
        .field("roles", joined(&me.roles))
        .field("groups", joined(&me.groups))
        .list("lapses", me.sign_on.as_ref().map(|it| moment(it.until)))
        .field("waiting", joined(waiting))
        .list("stopped", stops)
        .list(
            "expiring",
            overview.expiring.iter().map(|it| {
                format!(
                    "{}: sayso delegations renew {} --expires 8h",
                    it.summary(overview.now),
                    it.id
                )
            }),
        )
        .list("unreachable", overview.unreachable.iter().map(|it| &it.summary));
    context.answer(&overview, card)
}
