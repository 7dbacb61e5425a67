//! What a reviewer is shown of a skill's files: their scan, and how they have changed.

use std::time::{Duration, Instant};

use similar::TextDiff;

use crate::api::FileChange;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::review::Finding;
use crate::model::skill::{Folder, Pinned, SkillFileKind, SkillFiles};
use crate::model::text::Text;
use crate::review::scan_text;
use crate::store::Store;

const MOST_FINDINGS: usize = 200;
const MOST_WARNINGS: usize = 50;
/// Past this, a diff is still right, but may be longer than it has to be.
const DIFF_TIME: Duration = Duration::from_secs(2);

pub struct Review {
    pub pinned: Pinned,
    /// The high ones first.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Text>,
}

pub async fn review(folder: Folder) -> Outcome<Review> {
    aside(move || {
        let pinned = folder.pin()?;
        let (mut findings, mut warnings) = (vec![], vec![]);
        for (path, file) in &pinned.files.0 {
            let text = pinned.texts.get(path).map_or("", Text::raw);
            let in_name =
                scan_text(path.raw()).into_iter().map(|it| Finding { in_key: true, ..it });
            let found = in_name.chain(scan_text(text));
            findings.extend(found.map(|it| Finding { path: path.clone(), ..it }));
            let name = path.raw();
            if file.kind == SkillFileKind::Binary {
                warnings.push(format!("{name} is binary, so it was not scanned").into());
            } else if name.to_lowercase().ends_with(".md") {
                let outside = local_links(text).filter(|target| !folder.holds(name, target));
                warnings.extend(outside.map(|target| {
                    Text::clipped(&format!("{name} links to {target}, which is not pinned"), 300)
                }));
            }
        }
        findings.sort_by_key(|finding| !finding.is_high());
        findings.truncate(MOST_FINDINGS);
        if warnings.len() > MOST_WARNINGS {
            let more = warnings.split_off(MOST_WARNINGS).len();
            warnings.push(format!("and {more} more").into());
        }
        Ok(Review { pinned, findings, warnings })
    })
    .await?
}

/// The targets of Markdown links that are paths.
fn local_links(markdown: &str) -> impl Iterator<Item = &str> {
    let targets =
        markdown.split("](").skip(1).filter_map(|rest| rest.split([')', ' ', '#']).next());
    targets.filter(|target| !target.contains(':'))
}

pub async fn changes(
    store: &Store,
    old: &SkillFiles,
    new: &SkillFiles,
) -> Outcome<Vec<FileChange>> {
    let (mut db, mut pairs) = (store.read().await?, vec![]);
    for (path, status) in new.changes_from(old) {
        let mut sides = [Some(Text::default()), Some(Text::default())];
        for (side, files) in sides.iter_mut().zip([old, new]) {
            if let Some(file) = files.0.get(path) {
                *side = db.skill_text(file.digest).await?;
            }
        }
        pairs.push((path.clone(), status, sides));
    }
    drop(db);
    aside(move || {
        let deadline = Instant::now() + DIFF_TIME;
        let change = |(path, status, [old, new]): (_, _, [Option<Text>; 2])| {
            // A binary file that has become text is shown whole.
            let diff = new.map(|new| hunks(&old.unwrap_or_default(), &new, deadline));
            FileChange { path, status, diff }
        };
        pairs.into_iter().map(change).collect()
    })
    .await
}

fn hunks(old: &Text, new: &Text, deadline: Instant) -> Text {
    let diff = TextDiff::configure().deadline(deadline).diff_lines(old.raw(), new.raw());
    diff.unified_diff().to_string().into()
}

/// Megabytes of text take a while, and calls must not wait for that.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Problem> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| ProblemCode::Unavailable.because("the server failed while reading the skill"))
}
