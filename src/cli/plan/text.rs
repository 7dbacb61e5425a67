//! A plan as a person reads it: at a terminal, or in a pull request.

use std::fmt::{self, Display};

use similar::TextDiff;

use crate::api::{Plan, PlanAction, PlanRequest, PlannedChange, RuleTally};
use crate::cards::meaning;
use crate::cli::layout::joined;
use crate::cli::markdown::{self, escaped};
use crate::model::drift::ChangeClass;
use crate::model::text::Text;

pub struct PlainText<'a>(pub &'a Plan, pub &'a PlanRequest);
pub struct Markdown<'a>(pub &'a Plan, pub &'a PlanRequest);

pub fn tally(plan: &Plan) -> String {
    let count = |action| plan.changes.iter().filter(|it| it.action == action).count();
    let policy = if count(PlanAction::Policy) > 0 { ", and a new policy" } else { "" };
    format!(
        "{} added, {} changed, {} retired, {} unchanged{policy}",
        count(PlanAction::Add),
        count(PlanAction::Change),
        count(PlanAction::Retire),
        plan.unchanged
    )
}

fn title(change: &PlannedChange) -> String {
    match change.action {
        PlanAction::Add => "is added".into(),
        PlanAction::Change => format!(
            "changes, and {}",
            match change.class {
                ChangeClass::Equivalent | ChangeClass::Wording => "only in wording".into(),
                class => class.to_string(),
            }
        ),
        PlanAction::Retire => "is retired".into(),
        PlanAction::Policy => "is replaced, and may let more through".into(),
    }
}

/// Labelled lines. None holds a reading or an argument.
fn details(plan: &Plan, change: &PlannedChange) -> Vec<(String, Text)> {
    let mut lines: Vec<_> =
        change.changes.iter().map(|it| (it.class.to_string(), it.summary.clone())).collect();
    let mut add = |label: &str, text: String| lines.push((label.to_lowercase(), text.into()));
    if let Some(version) = change.version.as_ref().filter(|_| change.action == PlanAction::Add) {
        add("tool", format!("{} on {}", version.contract.tool.raw(), version.contract.provider));
        if let Some(description) = version.pin.definition["description"].as_str() {
            add("it says", description.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        meaning::of(&version.contract).into_iter().for_each(|(label, text)| add(label, text));
    }
    for finding in &change.findings {
        add("finding", format!("{} at {}", finding.rule.explain(), finding.path.raw()));
    }
    if let Some(receipt) = change.receipt.as_ref().filter(|it| it.total > 0) {
        let passed = receipt.cases.iter().filter(|it| it.actual == Some(it.expected)).count();
        add("cases", format!("{passed} of {} as expected", receipt.total));
    }
    if let Some(report) = plan.policy.as_ref().filter(|_| change.action == PlanAction::Policy) {
        let RuleTally { flow, ask, denied } = report.total;
        let passed = report.cases.iter().filter(|it| it.passed()).count();
        add(
            "cases",
            format!("{passed} of {} as expected, in unchanged contracts", report.cases.len()),
        );
        add(
            "replay",
            format!(
                "{} of {} recent calls would be decided differently",
                report.changed, report.replayed
            ),
        );
        if report.replayed > 0 {
            add(
                "",
                format!(
                    "{flow} would be allowed, {ask} would need approval and \
                     {denied} would be denied"
                ),
            );
        }
        if report.skipped > 0 {
            add(
                "",
                format!(
                    "{} were left out: their arguments are erased or not yours to read, or they \
                     predate a fact in the contract",
                    report.skipped
                ),
            );
        }
    }
    lines
}

fn policy_diff(change: &PlannedChange, folder: &PlanRequest) -> Vec<Text> {
    let Some((old, new)) = change.policy_before.as_ref().zip(folder.policy.as_ref()) else {
        return vec![];
    };
    let old = old.text.raw().replace("\r\n", "\n");
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(2))
        .diff_lines(&old, &new.text);
    diff.unified_diff().missing_newline_hint(false).to_string().lines().map(Text::from).collect()
}

fn notes(plan: &Plan, folder: &PlanRequest) -> Vec<Text> {
    let mut notes = plan.notes.clone();
    if !plan.absent.is_empty() && !folder.prune {
        let absent = joined(&plan.absent);
        notes.push(format!("not in the folder, and retired only with --prune: {absent}").into());
    }
    if plan.changes.iter().any(|it| it.action == PlanAction::Change) {
        notes.push(
            "applying voids the waiting calls and grants of the changed capabilities, and \
             without --carry-over agents lose access to them"
                .into(),
        );
    }
    let warnings = plan.policy.iter().flat_map(|it| &it.warnings);
    notes.extend(
        warnings.map(|it| format!("policy \"{}\": {}", it.policy.raw(), it.message.raw()).into()),
    );
    notes
}

fn verdict(plan: &Plan) -> String {
    match (plan.problems.len(), plan.changes.len()) {
        (0, 0) => format!("Nothing would change in {}.", plan.environment),
        (0, _) => format!("Plan for {}: {}.", plan.environment, tally(plan)),
        (problems, _) => {
            format!("This cannot be applied to {}. Problems: {problems}.", plan.environment)
        }
    }
}

impl Display for PlainText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(plan, folder) = *self;
        for change in &plan.changes {
            let mark = match change.action {
                PlanAction::Add => '+',
                PlanAction::Retire => '-',
                PlanAction::Change | PlanAction::Policy => '~',
            };
            writeln!(f, "{mark} {} {}", change.id, title(change))?;
            details(plan, change)
                .iter()
                .try_for_each(|(label, text)| writeln!(f, "    {label:<9} {text}"))?;
            policy_diff(change, folder).iter().try_for_each(|line| writeln!(f, "    │ {line}"))?;
            writeln!(f)?;
        }
        notes(plan, folder).iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        for problem in &plan.problems {
            let detail = problem.detail.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            writeln!(f, "problem: {}{detail}", problem.summary)?;
        }
        writeln!(f, "{}", verdict(plan))?;
        if plan.problems.is_empty() && !(plan.changes.is_empty() && plan.absent.is_empty()) {
            writeln!(f, "digest  {}", plan.digest)?;
        }
        Ok(())
    }
}

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(plan, folder) = *self;
        writeln!(f, "## {}\n", escaped(verdict(plan)))?;
        plan.problems
            .iter()
            .try_for_each(|it| writeln!(f, "- **Problem:** {}", escaped(&it.summary)))?;
        notes(plan, folder).iter().try_for_each(|it| writeln!(f, "- Note: {}", escaped(it)))?;
        for change in &plan.changes {
            writeln!(f, "\n### {} {}\n", escaped(&change.id), title(change))?;
            for (label, text) in details(plan, change) {
                let label = if label.is_empty() { label } else { format!("**{label}:** ") };
                writeln!(f, "- {label}{}", escaped(text))?;
            }
            let diff = policy_diff(change, folder);
            if !diff.is_empty() {
                write!(f, "\n{}", markdown::fenced("diff", &diff))?;
            }
        }
        if plan.problems.is_empty() && !plan.changes.is_empty() {
            let prune = if folder.prune { " --prune" } else { "" };
            writeln!(f, "\nTo apply it: `sayso apply DIR{prune} --digest {}`", plan.digest)?;
        }
        Ok(())
    }
}
