//! The report: a week's calls in all, and by rule, capability and agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Row, Target};
use crate::api::{Report, Tally};
use crate::cards::report::{self, seconds, share};
use crate::cards::text::sparkline;
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::console::keys::Action;
use crate::model::json::to_value;
use crate::model::listing::CallFilter;
use crate::model::text::Text;

pub const REPORT: About = About {
    title: "Report",
    columns: &["BY", "NAME", "CALLS", "HELD", "APPROVED", "MEDIAN", "TREND"],
    empty: ("No agent has called anything in seven days.", "Press {all} for thirty days."),
};

/// A row's chart has one bar for so many of the card's.
const PARTS_A_BAR: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum By {
    All,
    Rule,
    Capability,
    Agent,
}

struct Figures {
    by: By,
    name: Text,
    tally: Tally,
    report: Arc<Report>,
}

pub fn rows(report: Report) -> Vec<Arc<dyn Row>> {
    let report = Arc::new(report);
    let total = BTreeMap::from([("calls".into(), report.total.clone())]);
    let tables = [
        (By::All, &total),
        (By::Rule, &report.by_rule),
        (By::Capability, &report.by_capability),
        (By::Agent, &report.by_agent),
    ];
    let mut rows: Vec<Arc<dyn Row>> = vec![];
    for (by, table) in tables {
        let mut all: Vec<_> = table.iter().filter(|it| it.1.calls > 0).collect();
        all.sort_by_key(|(_, it)| std::cmp::Reverse((it.held, it.calls)));
        for (name, tally) in all {
            rows.push(Arc::new(Figures {
                by,
                name: name.clone(),
                tally: tally.clone(),
                report: report.clone(),
            }));
        }
    }
    rows
}

impl Row for Figures {
    fn key(&self) -> String {
        self.id()
    }

    fn cells(&self, _: &Context) -> Vec<Line> {
        let it = &self.tally;
        let bars: Vec<u64> =
            it.series.chunks(PARTS_A_BAR).map(|parts| parts.iter().sum()).collect();
        vec![
            Tone::Muted.of(if self.by == By::Capability {
                "tool".into()
            } else {
                self.by.to_string()
            }),
            Line::from(&self.name) + it.is_routine.then(|| Tone::Warning.of(" !")),
            it.calls.to_string().into(),
            it.held.to_string().into(),
            share(it).into(),
            seconds(it.median_seconds_to_decide).into(),
            sparkline(&bars),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        let thousandths = |it: Option<f64>| it.map(|it| (it * 1000.0) as i64);
        match column {
            2 | 6 => self.tally.calls.try_into().ok(),
            3 => self.tally.held.try_into().ok(),
            4 => thousandths(self.tally.share_approved),
            5 => thousandths(self.tally.median_seconds_to_decide),
            _ => None,
        }
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Local(self)
    }
}

impl Card for Figures {
    fn id(&self) -> String {
        format!("{} {}", self.by, self.name)
    }

    fn status(&self, _: &Context) -> Line {
        match self.tally.is_routine {
            true => Tone::Warning.of("! routine"),
            false => Tone::Muted.of(self.report.until.since(self.report.since).rough()),
        }
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        report::write(&self.report, &self.tally, doc, context);
        if self.by == By::All {
            report::headlines(&self.report)
                .into_iter()
                .for_each(|(label, text)| doc.field(label, text));
        }
    }

    fn json(&self) -> Value {
        if self.by == By::All { to_value(&*self.report) } else { to_value(&self.tally) }
    }

    fn views(&self) -> &'static [Action] {
        &[Action::All]
    }

    fn calls(&self) -> Option<CallFilter> {
        // The period stays open at its end, so that the list is live.
        let (all, name) = (CallFilter { until: None, ..self.report.scope() }, self.name.raw());
        Some(match self.by {
            By::All => all,
            By::Rule => CallFilter { rule: Some(self.name.clone()), ..all },
            By::Capability => CallFilter { capability: Some(name.parse().ok()?), ..all },
            By::Agent => CallFilter { agent: Some(name.parse().ok()?), ..all },
        })
    }
}
