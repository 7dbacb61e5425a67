//! `sayso policy`

use std::path::PathBuf;

use super::calls::past;
use super::context::{Context, note, read_source};
use super::exit::{CommandResult, Exit};
use super::layout::{Table, joined, row};
use crate::api::{PolicyAnswer, PolicyReport, PolicyTrial, RuleTally};
use crate::model::policy::{PolicyFinding, PolicyText};
use crate::model::source::Source;
use crate::model::time::Timestamp;
use crate::refuse;

/// The text names this many changed calls; `--json` has them all.
const CHANGES_SHOWN: usize = 20;
const CAPABILITIES_SHOWN: usize = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the current policy, ready to edit and apply
    Show,
    /// Check a policy against the admitted schemas, the contracts' cases and recent calls
    Test {
        /// The Cedar policy file, such as policy.cedar
        file: PathBuf,
        /// Replay all calls since an age (7d), a local date (2027-01-31) or a time [default: the
        /// newest 200 calls of each capability]
        #[arg(long, value_name = "WHEN", value_parser = past)]
        since: Option<Timestamp>,
    },
    /// Test a policy and, if it has no errors, replace the whole current policy with it
    Apply {
        /// The Cedar policy file, such as policy.cedar
        file: PathBuf,
        /// Apply the policy without testing it
        #[arg(long)]
        force: bool,
    },
}

#[derive(serde::Serialize)]
struct Applied {
    #[serde(flatten)]
    policy: PolicyText,
    test: Option<PolicyReport>,
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::Show => {
                let policy = client.policy().await?;
                context.answer(&policy, policy.text.raw())
            }
            Self::Test { file, since } => {
                let source = read_source(&file)?;
                let report =
                    client.try_policy(&PolicyTrial { policy: source.clone(), since }).await?;
                context.answer(&report, describe(&source, &report))?;
                Ok(Exit::done_if(report.passed))
            }
            Self::Apply { file, force } => {
                let source = read_source(&file)?;
                let test = if force { None } else { Some(client.test_policy(&source).await?) };
                let mut text = test.as_ref().map(|it| describe(&source, it)).unwrap_or_default();
                if let Some(first) = test.as_ref().and_then(|it| it.errors.first()) {
                    note(text);
                    let first = finding(&source, "error", first);
                    refuse!(
                        Invalid,
                        "the policy has errors and was not applied; --force applies it anyway: \
                         {first}"
                    );
                }
                let policy = client.apply_policy(&source).await?;
                text += &format!("The policy in force is now {}.", policy.digest);
                context.answer(&Applied { policy, test }, text)
            }
        }
    }
}

fn describe(source: &Source, report: &PolicyReport) -> String {
    let PolicyReport { errors, warnings, cases, replayed, skipped, changes, .. } = report;
    let mut text =
        format!("Names and types: errors {}, warnings {}.\n", errors.len(), warnings.len());
    for (weight, findings) in [("error", errors), ("warning", warnings)] {
        text.extend(findings.iter().map(|it| format!("  {}\n", finding(source, weight, it))));
    }

    let failed: Vec<_> = cases.iter().filter(|case| !case.passed()).collect();
    text += &format!("Cases: {} of {} as expected.\n", cases.len() - failed.len(), cases.len());
    if !failed.is_empty() {
        let rows = failed.iter().map(|case| {
            let it = &case.result;
            let actual = it.actual.map_or("not run", |actual| actual.as_str());
            row![case.capability, it.name, it.expected, actual, it.detail]
        });
        text += &indent(Table::new(["CAPABILITY", "CASE", "EXPECTED", "WAS", "DETAIL"], rows));
    }

    if *replayed > 0 {
        let RuleTally { flow, ask, denied } = report.total;
        text += &format!(
            "Of {replayed} calls, {flow} would be allowed, {ask} would need approval and \
             {denied} would be denied.\n"
        );
        let rows = report.by_rule.iter().map(|(rule, it)| row![rule, it.flow, it.ask, it.denied]);
        text += &indent(Table::new(["RULE", "ALLOWED", "ASK", "DENIED"], rows));
    }
    let changed = report.changed;
    text += &format!("Recent calls: {changed} of {replayed} would be decided differently.\n");
    if changed > 0 {
        let rows = changes.iter().take(CHANGES_SHOWN).map(|it| {
            let why = it.after.error.as_ref().map_or(joined(&it.after.rules), ToString::to_string);
            let (before, after) = (answer(&it.before), answer(&it.after));
            row![it.call, it.capability, joined(it.amount), before, after, why]
        });
        text +=
            &indent(Table::new(["CALL", "CAPABILITY", "AMOUNT", "NOW", "WOULD BE", "BY"], rows));
    }
    if changed > CHANGES_SHOWN {
        text +=
            &format!("  These are the newest {CHANGES_SHOWN}; --json lists up to a thousand.\n");
    }
    if *skipped > 0 {
        text += &format!(
            "  Not replayed, because they predate a fact in the contract, or their arguments are \
             erased or not yours to read: {skipped}.\n"
        );
    }
    text
}

fn finding(source: &Source, weight: &str, finding: &PolicyFinding) -> String {
    let PolicyFinding { policy, line, message, capabilities } = finding;
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let named = joined(capabilities.iter().take(CAPABILITIES_SHOWN));
    let scope = match capabilities.len() {
        0 => String::new(),
        1..=CAPABILITIES_SHOWN => format!(" (for {named})"),
        all => format!(" (for {named} and {} more)", all - CAPABILITIES_SHOWN),
    };
    format!("{}{line}: {weight} in \"{policy}\": {message}{scope}", source.file)
}

fn answer(answer: &PolicyAnswer) -> String {
    match answer.quorum {
        Some(quorum @ 1..) => format!("held for {quorum}"),
        _ => answer.decision.to_string(),
    }
}

fn indent(table: Table) -> String {
    table.to_string().lines().map(|line| format!("  {line}\n")).collect()
}
