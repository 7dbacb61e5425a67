//! The files of a folder of contracts and policy.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context as _;
use walkdir::WalkDir;

use crate::api::PlanRequest;
use crate::cli::context::read_source;
use crate::model::source::Source;
use crate::model::text::Text;
use crate::refuse;

pub const CONTRACTS: &str = "contracts";
pub const POLICY: &str = "policy.cedar";

/// Names and line endings are made the same on every system, so that the digest is too.
pub fn read(dir: &Path, prune: bool) -> anyhow::Result<PlanRequest> {
    let mut folder = PlanRequest { contracts: vec![], policy: None, prune };
    let is_shown = |it: &walkdir::DirEntry| !it.file_name().to_string_lossy().starts_with('.');
    let entries = WalkDir::new(dir).min_depth(1).follow_links(true).sort_by_file_name();
    let mut entries = entries.into_iter().filter_entry(is_shown);
    while let Some(entry) = entries.next() {
        let entry = entry.with_context(|| format!("cannot read {}", dir.display()))?;
        let name = entry.path().strip_prefix(dir)?.to_string_lossy().replace('\\', "/");
        let lower = name.to_lowercase();
        let is_inside = lower.split('/').next() == Some(CONTRACTS);
        let source = || {
            anyhow::Ok(Source::new(&name, &read_source(entry.path())?.text.replace("\r\n", "\n")))
        };
        if entry.file_type().is_dir() {
            if !is_inside {
                entries.skip_current_dir();
            }
        } else if is_inside && lower.ends_with(".toml") {
            folder.contracts.push(source()?);
        } else if lower == POLICY && folder.policy.is_none() {
            folder.policy = Some(source()?);
        } else if lower.ends_with(".cedar") {
            anyhow::bail!("{name} would be left out: all of the policy belongs in {POLICY}");
        }
    }
    if folder.contracts.is_empty() && folder.policy.is_none() {
        // Not a refusal, whose exit code a script would take for "something would change".
        anyhow::bail!(
            "{0} has neither {CONTRACTS}/*.toml nor {POLICY}; `sayso pull {0}` writes them",
            dir.display()
        );
    }
    Ok(folder)
}

/// Writes all of the files or, if one would lose an edit, none.
pub fn write(dir: &Path, files: &[(String, Text)], force: bool) -> anyhow::Result<()> {
    let mut names = BTreeSet::new();
    for (name, text) in files {
        if !names.insert(name.to_lowercase()) {
            refuse!(Conflict, "two files would be named {name}, differing only in letter case");
        }
        let path = dir.join(name);
        if !force && path.exists() && !read_source(&path)?.text.lines().eq(text.raw().lines()) {
            refuse!(
                Conflict,
                "{} differs from the registry's; --force replaces it",
                path.display()
            );
        }
    }
    std::fs::create_dir_all(dir.join(CONTRACTS))
        .with_context(|| format!("cannot make {}", dir.display()))?;
    files.iter().try_for_each(|(name, text)| {
        let path = dir.join(name);
        std::fs::write(&path, text.raw())
            .with_context(|| format!("cannot write {}", path.display()))
    })
}
