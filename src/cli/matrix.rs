//! `sayso matrix`

use clap::builder::RangedU64ValueParser;

use super::context::Context;
use super::exit::{CommandResult, Exit};
use super::layout::{Summary, Table, joined, row};
use super::progress;
use super::signals::Signals;
use crate::demo::matrix::{self, CaseReport, Report, Route, SCENARIOS};

#[derive(clap::Args)]
pub struct Matrix {
    /// Run only this scenario, from 1 to 10. Repeat the flag to run several
    #[arg(long, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=SCENARIOS.len() as u64))]
    scenario: Vec<usize>,
    /// Run the same cases directly against the sample shop, with no broker, to see them fail
    #[arg(long)]
    unguarded: bool,
}

impl Matrix {
    pub async fn run(self, context: &Context) -> CommandResult {
        // Caught, so that the temporary folders are removed however it ends.
        let mut signals = Signals::listen()?;
        let route = if self.unguarded { Route::Unguarded } else { Route::Brokered };
        let bar = progress::bar("{wide_bar} {pos} of {len} cases")?;
        let advance = |done, total| progress::advance(&bar, done, total);
        let report = tokio::select! {
            report = matrix::run(route, &self.scenario, advance) => report,
            _ = signals.next() => anyhow::bail!("the matrix was interrupted"),
        };
        drop(bar);
        context.answer(&report, text(&report))?;
        Ok(Exit::done_if(report.passed))
    }
}

fn text(report: &Report) -> String {
    let mut last = None;
    let rows = report.cases.iter().map(|case @ CaseReport { scenario, title, .. }| {
        let is_first = last.replace(scenario) != Some(scenario);
        row![
            if is_first { format!("{scenario} {title}") } else { String::new() },
            case.name,
            joined(case.control.map(|worked| if worked { "ran" } else { "FAILED" })),
            case.outcome,
            if case.passed { "pass" } else { "FAIL" },
            joined(case.notes.iter().map(|note| note.raw())),
        ]
    });
    let table = Table::new(["SCENARIO", "CASE", "CONTROL", "ATTEMPT", "RESULT", "NOTES"], rows);
    let passed = report.cases.iter().filter(|case| case.passed).count();
    let route = match report.route {
        Route::Brokered => "through the broker",
        Route::Unguarded => "with no broker",
    };
    let mut card = Summary::new(format!("{passed} of {} cases passed {route}.", report.total));
    card.field("version", report.version)
        .field("total", report.total)
        .field("executed", report.executed)
        .field("denials", report.denials)
        .field("unexpected grants", report.unexpected_grants)
        .field("observed effects", report.observed_effects)
        .field("mismatches", report.mismatches)
        .field("evidence gaps", report.evidence_gaps);
    format!("{table}\n{card}\n{}", report.caveat)
}
