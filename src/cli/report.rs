//! `sayso report`

use std::collections::BTreeMap;

use super::calls::Period;
use super::context::Context;
use super::exit::CommandResult;
use super::layout::{Summary, Table, joined, row};
use super::markdown::{self, escaped};
use crate::api::{self, ReportFilter, Tally};
use crate::cards::report::{ROUTINE, headlines, outcomes, seconds, share, time_to_decide};
use crate::model::ids::Tenant;
use crate::model::text::Text;

#[derive(clap::Args)]
#[command(after_help = "Without --since, the period is seven days.")]
pub struct Report {
    #[command(flatten)]
    period: Period,
    /// Only calls for this tenant
    #[arg(long, value_name = "TENANT")]
    tenant: Option<Tenant>,
    /// Print the report as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

impl Report {
    pub async fn run(self, context: &Context) -> CommandResult {
        let Period { since, until, agent } = self.period;
        let filter = ReportFilter { since, until, agent, tenant: self.tenant };
        let report = context.client()?.report(filter).await?;
        context.answer(&report, if self.markdown { as_markdown(&report) } else { as_text(&report) })
    }
}

fn title(report: &api::Report) -> String {
    let agent = report.agent.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
    let tenant = report.tenant.as_ref().map(|it| format!(" for {it}")).unwrap_or_default();
    let [since, until] = [report.since, report.until].map(|it| it.utc().format("%F %H:%M"));
    format!("Calls{agent}{tenant}, {since} to {until} UTC")
}

fn figures(report: &api::Report) -> Vec<(&'static str, String)> {
    let total = &report.total;
    let ends = outcomes(total).into_iter().map(|(word, count, _)| format!("{count} {word}"));
    let mut lines = vec![
        (
            "Calls",
            format!("{}, of which {} refused by a gate or by policy", total.calls, total.refused),
        ),
        ("Held", format!("{}: {}", total.held, joined(ends))),
    ];
    lines.extend(time_to_decide(total).map(|it| ("Decided", it)));
    lines.extend(headlines(report));
    let routine = report.by_rule.iter().filter(|(_, it)| it.is_routine);
    lines.extend(routine.map(|(rule, _)| ("Routine", format!("{rule} is {ROUTINE}"))));
    lines
}

type Breakdown = ([&'static str; 8], Vec<[String; 8]>);

fn breakdowns(report: &api::Report) -> impl Iterator<Item = Breakdown> {
    let table = |(heading, all): (&'static str, &BTreeMap<Text, Tally>)| {
        let mut all: Vec<_> = all.iter().collect();
        all.sort_by_key(|(_, it)| std::cmp::Reverse((it.held, it.calls)));
        let rows = all.into_iter().map(|(name, it)| {
            let time = joined(seconds(it.median_seconds_to_decide));
            row![
                name,
                it.calls,
                it.held,
                it.approved,
                it.denied,
                it.expired,
                joined(share(it)),
                time
            ]
        });
        (
            [heading, "CALLS", "HELD", "APPROVED", "DENIED", "EXPIRED", "SHARE", "MEDIAN"],
            rows.collect(),
        )
    };
    let all = [
        ("RULE", &report.by_rule),
        ("CAPABILITY", &report.by_capability),
        ("AGENT", &report.by_agent),
    ];
    all.into_iter().filter(|it| !it.1.is_empty()).map(table)
}

fn as_text(report: &api::Report) -> String {
    let mut card = Summary::new(title(report));
    for (label, value) in figures(report) {
        card.field(&label.to_lowercase(), value);
    }
    let tables =
        breakdowns(report).map(|(headings, rows)| format!("\n{}", Table::new(headings, rows)));
    card.to_string() + &tables.collect::<String>()
}

fn as_markdown(report: &api::Report) -> String {
    let figures = figures(report)
        .into_iter()
        .map(|(label, value)| format!("- **{label}:** {}\n", escaped(value)));
    let tables =
        breakdowns(report).map(|(headings, rows)| format!("\n{}", markdown::table(headings, rows)));
    format!("## {}\n\n{}", escaped(title(report)), figures.chain(tables).collect::<String>())
}
