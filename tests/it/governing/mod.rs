//! A team's routine: folders of contracts, reports, lists for an incident, and the registry's key.

mod changes;
mod keys;
mod plans;
mod reports;

use crate::support::{Home, Ran};

async fn run(home: &Home, line: &str) -> Ran {
    home.sayso(&line.split_whitespace().collect::<Vec<_>>()).await
}

fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
