//! `sayso doctor`: checks a home, changes nothing, and says how to mend what is wrong.

mod home;
mod login;

use std::fmt::Display;

use serde::Serialize;
use serde_json::json;

use super::context::Context;
use super::exit::{CommandResult, Exit};
use super::layout::Summary;
use crate::model::text::Text;
use crate::server;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Health {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    id: String,
    state: Health,
    detail: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    mend: Option<String>,
}

#[derive(Default)]
struct Report(Vec<Check>);

impl Report {
    fn ok(&mut self, id: &str, detail: impl Display) {
        self.add(id, Health::Ok, detail, None);
    }

    fn warn(&mut self, id: &str, detail: impl Display, mend: impl Into<String>) {
        self.add(id, Health::Warning, detail, Some(mend.into()));
    }

    fn fail(&mut self, id: &str, detail: impl Display, mend: impl Into<String>) {
        self.add(id, Health::Failed, detail, Some(mend.into()));
    }

    fn add(&mut self, id: &str, state: Health, detail: impl Display, mend: Option<String>) {
        self.0.push(Check { id: id.into(), state, detail: format!("{detail:#}").into(), mend });
    }

    fn provider_down(&mut self, name: impl Display, cause: impl Display) {
        let mend = format!(
            "Check [providers.{name}] in the server's sayso.toml, and that its command or URL \
            works for the server's account. Then run `sayso providers refresh`."
        );
        self.fail(&format!("provider {name}"), cause, mend);
    }
}

pub async fn run(context: &Context) -> CommandResult {
    let (mut report, mut remote) = (Report::default(), Report::default());
    let is_server = server::is_home(&context.home);
    let serving = login::check(context, is_server, &mut remote).await;
    if is_server {
        home::check(&context.home, serving, &mut report).await;
    }
    home::check_secrets(&context.home, &mut report);
    report.0.extend(remote.0);

    let failed = report.0.iter().filter(|check| check.state == Health::Failed).count();
    let mut card = Summary::new(context.home.display());
    for check in &report.0 {
        card.field(&check.state.to_string(), format!("{}: {}", check.id, check.detail));
        card.list("", check.mend.as_ref().map(|mend| format!("  {mend}")));
    }
    context.answer(&json!({"failed": failed, "checks": report.0}), card)?;
    Ok(Exit::done_if(failed == 0))
}
