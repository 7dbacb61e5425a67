//! Which lines of a text changed.

use std::time::Duration;

use similar::{DiffTag, TextDiff};

const PATIENCE: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 3;

/// Changes that lie close together, with the lines around them.
pub struct Hunk {
    /// Of its first line in the old text, counting from 1.
    pub line: usize,
    pub runs: Vec<Run>,
}

/// Whole lines, with their endings.
pub enum Run {
    Same(String),
    Changed { before: String, after: String },
}

pub fn hunks(before: &str, after: &str) -> Vec<Hunk> {
    let [old, new] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
    let hunk = |ops: Vec<similar::DiffOp>| {
        let runs = ops.iter().filter_map(|op| {
            let (before, after) =
                (old.get(op.old_range())?.concat(), new.get(op.new_range())?.concat());
            Some(if op.tag() == DiffTag::Equal {
                Run::Same(before)
            } else {
                Run::Changed { before, after }
            })
        });
        Hunk { line: ops.first().map_or(0, |op| op.old_range().start) + 1, runs: runs.collect() }
    };
    diff.grouped_ops(CONTEXT_LINES).into_iter().map(hunk).collect()
}
