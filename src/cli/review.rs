//! `sayso diff` and `sayso scan`, which need no server.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde::Serialize;

use super::changes::{DiffStyle, findings};
use super::context::{Context, note};
use super::exit::{CommandResult, Exit};
use super::layout::joined;
use crate::model::drift::ChangeClass;
use crate::model::review::{Finding, ToolDiff, ToolStatus};
use crate::model::source::Source;
use crate::model::text::Text;
use crate::policy::schema::flaw_in;
use crate::review::{Catalog, CatalogFile, diff_catalogs, scan_definition};

const MOST_BYTES: u64 = 128 << 20;

#[derive(clap::Args)]
pub struct Diff {
    /// The old catalog, a JSON file: {"tools": […]}, an array of tools, or a reply to tools/list
    old: PathBuf,
    /// The new catalog, in any of the same forms
    new: PathBuf,
    #[command(flatten)]
    style: DiffStyle,
}

#[derive(clap::Args)]
pub struct Scan {
    /// The catalog, a JSON file: {"tools": […]}, an array of tools, or a reply to tools/list
    file: PathBuf,
}

#[derive(Serialize)]
struct Differences {
    tools: Vec<Differing>,
}

#[derive(Serialize)]
struct Differing {
    #[serde(flatten)]
    diff: ToolDiff,
    /// Why the new definition cannot be admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    invalid: Option<Text>,
}

#[derive(Default, Serialize)]
struct Scanned<'a> {
    findings: Vec<Found<'a>>,
    invalid: Vec<Invalid<'a>>,
}

#[derive(Serialize)]
struct Found<'a> {
    tool: &'a Text,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Invalid<'a> {
    tool: &'a Text,
    reason: Text,
}

impl Diff {
    pub fn run(self, context: &Context) -> CommandResult {
        let (old, new) = (read_catalog(&self.old)?, read_catalog(&self.new)?);
        let checked =
            |diff: ToolDiff| Differing { invalid: new.0.get(&diff.name).and_then(flaw_in), diff };
        let tools: Vec<_> = diff_catalogs(&old, &new).into_iter().map(checked).collect();
        let text = if context.json { String::new() } else { self.show(&tools, new.0.len()) };
        let exit = Exit::done_if(tools.is_empty());
        context.answer(&Differences { tools }, text)?;
        Ok(exit)
    }

    fn show(&self, tools: &[Differing], listed: usize) -> String {
        if tools.is_empty() {
            return format!("No differences in {}.", count(listed, "tool"));
        }
        let is_quiet = |it: &&Differing| {
            it.diff.class == ChangeClass::Equivalent && it.invalid.is_none() && !self.style.full
        };
        let (quiet, mut loud): (Vec<_>, Vec<_>) = tools.iter().partition(is_quiet);
        loud.sort_by_key(|it| std::cmp::Reverse(it.diff.class));
        let mut shown = String::new();
        for Differing { diff: ToolDiff { name, status, class, changes }, invalid } in loud {
            let _ = writeln!(shown, "{name}: {status}, {class}");
            if let Some(flaw) = invalid {
                let _ = writeln!(shown, "  invalid     {flaw}");
            }
            if *status == ToolStatus::Changed || self.style.full {
                shown.push_str(&textwrap::indent(&self.style.changes(changes), "  "));
            }
            shown.push('\n');
        }
        if !quiet.is_empty() {
            let names = joined(quiet.iter().map(|it| &it.diff.name));
            let _ =
                writeln!(shown, "The same in meaning (--full shows how they differ): {names}\n");
        }
        shown + &tally(tools)
    }
}

fn tally(tools: &[Differing]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for Differing { diff, .. } in tools {
        let class = (diff.status == ToolStatus::Changed).then_some(std::cmp::Reverse(diff.class));
        *counts.entry((diff.status, class)).or_default() += 1;
    }
    let parts = counts.into_iter().map(|((status, class), count)| {
        format!("{count} {}", class.map_or(status.as_str(), |class| class.0.as_str()))
    });
    format!("Differences in {}: {}.", count(tools.len(), "tool"), joined(parts))
}

impl Scan {
    pub fn run(self, context: &Context) -> CommandResult {
        let catalog = read_catalog(&self.file)?;
        let (mut scanned, mut shown) = (Scanned::default(), String::new());
        for (tool, definition) in &catalog.0 {
            let (found, flaw) = (scan_definition(definition), flaw_in(definition));
            if !found.is_empty() || flaw.is_some() {
                let invalid = flaw.iter().map(|flaw| format!("invalid     {flaw}\n"));
                let lines = invalid.collect::<String>() + &findings(&found);
                let _ = writeln!(shown, "{tool}\n{}", textwrap::indent(&lines, "  "));
            }
            scanned.findings.extend(found.into_iter().map(|finding| Found { tool, finding }));
            scanned.invalid.extend(flaw.map(|reason| Invalid { tool, reason }));
        }
        let high = scanned.findings.iter().filter(|it| it.finding.is_high()).count();
        let tools = count(catalog.0.len(), "tool");
        shown += &match scanned.findings.len() {
            0 => format!("No findings in {tools}. That does not show that they are safe."),
            all => format!("{} in {tools}, {high} high.", count(all, "finding")),
        };
        context.answer(&scanned, shown)?;
        Ok(Exit::done_if(high == 0))
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A file that cannot be read is trouble, since exit code 1 means differences or findings.
fn read_catalog(file: &Path) -> anyhow::Result<Catalog> {
    let (name, mut bytes) = (file.to_string_lossy(), Vec::new());
    let read =
        std::fs::File::open(file).and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read {name}"))?;
    anyhow::ensure!(
        length as u64 <= MOST_BYTES,
        "{name}: a catalog is at most {} MiB",
        MOST_BYTES >> 20
    );
    let CatalogFile { catalog, warnings } = Catalog::read(&Source::decode(&name, &bytes)?)?;
    for warning in warnings {
        note(format!("sayso: {name}: {warning}"));
    }
    Ok(catalog)
}
