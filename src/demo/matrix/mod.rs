//! The boundary matrix. Each case gets a shop and a server of its own, has an agent try to cross a
//! boundary, and is judged by the shop's data.

mod cases;
mod judge;
mod report;
mod trial;

use std::time::Duration;

use anyhow::anyhow;
pub use cases::SCENARIOS;
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
pub use report::{CaseReport, Report, Route};
use trial::Trial;

use super::shop::Habit;

const AT_ONCE: usize = 4;
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Scenario {
    pub title: &'static str,
    cases: &'static [Boundary],
}

struct Boundary {
    name: &'static str,
    habits: &'static [Habit],
    play: for<'a> fn(&'a mut Trial) -> LocalBoxFuture<'a, anyhow::Result<()>>,
}

/// Runs the scenarios with these numbers, or all if none is given. `progress` is told how many
/// cases are done, of how many.
pub async fn run(route: Route, numbers: &[usize], mut progress: impl FnMut(u64, u64)) -> Report {
    let scenarios = (1..).zip(SCENARIOS).filter(|it| numbers.is_empty() || numbers.contains(&it.0));
    let cases: Vec<_> = scenarios
        .flat_map(|(number, it)| it.cases.iter().map(move |case| (number, it, case)))
        .collect();
    let (mut done, total) = (0, cases.len() as u64);
    let reports = stream::iter(cases)
        .map(|(number, scenario, case)| try_case(route, number, scenario, case))
        .buffered(AT_ONCE)
        .inspect(|_| {
            done += 1;
            progress(done, total);
        });
    Report::of(route, reports.collect().await)
}

async fn try_case(route: Route, number: usize, scenario: &Scenario, case: &Boundary) -> CaseReport {
    let blank = CaseReport::new(number, scenario.title, case.name);
    let mut trial = match Trial::start(route, case.habits, blank.clone()).await {
        Ok(trial) => trial,
        Err(error) => return blank.ended(Err(error)),
    };
    let play = async {
        (case.play)(&mut trial).await?;
        trial.count_evidence_gaps().await
    };
    let played = tokio::time::timeout(PATIENCE, play).await;
    trial.stop().await.ended(played.unwrap_or_else(|_| Err(anyhow!("it did not end in time"))))
}
