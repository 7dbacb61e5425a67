//! The checks that go through the current login: the server, the token, the key, the providers.

use super::Report;
use crate::api::{Overview, ProviderState};
use crate::cli::context::Context;
use crate::client;
use crate::client::{Client, Error, Signer, all_pages};
use crate::model::listing::Listing;
use crate::model::problem::ProblemCode;
use crate::model::time::{Clock, Span, SystemClock};

const SKEW_WORTH_TELLING: Span = Span::seconds(30);
const LOG_IN_AGAIN: &str =
    "Run `sayso login` if you use single sign-on, or ask an admin to run `sayso users reset`.";

/// Returns whether the home's own server answered.
pub async fn check(context: &Context, is_server: bool, report: &mut Report) -> bool {
    let logins = match context.logins() {
        Ok(logins) => logins,
        Err(error) => {
            report.fail("login", error, "Correct logins.toml, or move it away and log in again.");
            return false;
        }
    };
    let Ok(login) = logins.current() else {
        if is_server {
            let mend = "A replica needs no login. To check a running server, use a person's home.";
            report.warn("login", "this home has no login", mend);
        } else {
            let mend = "Join a registry with `sayso login URL --invite CODE`, or make one with \
                `sayso init`. If your home is elsewhere, give --home.";
            report.fail("login", "this home has no login and no server", mend);
        }
        return false;
    };
    let own = is_server && login.local;
    let client = match Client::resume(&context.home, login) {
        Ok(client) => client,
        Err(error) => {
            report.fail("login", error, format!("Put the file back. Otherwise: {LOG_IN_AGAIN}"));
            return false;
        }
    };
    if let Err(error) = client.ping().await {
        if own {
            report.warn(
                "server",
                error,
                "Start it with `sayso serve`, or `sayso` for the console.",
            );
        } else {
            let mend = "Check that it runs and that this machine reaches it. If it has moved or \
                is another registry now, log in again.";
            report.fail("server", error, mend);
        }
        return false;
    }
    report.ok("server", client.url());
    match client.overview().await {
        Ok(overview) => check_overview(&client, &overview, report),
        Err(Error::Refused(problem)) if problem.code == ProblemCode::Unauthorized => {
            report.fail("login", problem, LOG_IN_AGAIN);
            return own;
        }
        Err(error) => {
            report.fail(
                "login",
                error,
                "Run `sayso doctor` in the server's home, and read its log.",
            );
            return own;
        }
    }
    if let Err(error) = check_providers(&client, report).await {
        report.fail("providers", error, "Read the server's log.");
    }
    own
}

fn check_overview(client: &Client, overview: &Overview, report: &mut Report) {
    let me = &overview.me;
    if let Err(error) = client.signer() {
        report.fail("login", error, format!("Put the file back. Otherwise: {LOG_IN_AGAIN}"));
    } else if me.key == client.signer().ok().map(Signer::public_key) {
        report.ok("login", format!("{}, whose signing key the registry knows", me.id));
    } else {
        let detail = format!("this home's signing key is not the one that {} enrolled", me.id);
        report.fail("login", detail, format!("Put the old key back. Otherwise: {LOG_IN_AGAIN}"));
    }
    let now = SystemClock.now();
    let skew = now.since(overview.now).max(overview.now.since(now));
    if skew > SKEW_WORTH_TELLING {
        let detail = format!("the server's clock is {} off this machine's", skew.rough());
        report.warn("clock", detail, "Synchronize both machines' clocks.");
    }
    if let Ok(Some(alarm)) = client.alarm() {
        let mend =
            "If a backup was restored, `sayso audit accept`. Otherwise `sayso audit verify`.";
        report.fail("history", alarm, mend);
    }
    if overview.counts.deliveries_failing > 0 {
        let detail = format!("pages not getting through: {}", overview.counts.deliveries_failing);
        report.fail("paging", detail, "`sayso deliveries list` gives each one's cause.");
    }
    for it in &overview.unreachable {
        report.fail(&format!("group {}", it.group), &it.summary, it.mend.to_string());
    }
    for stop in &overview.stops {
        let mend = format!("When the stop is no longer needed: sayso stops lift {}", stop.id);
        report.warn("stop", format!("calls are stopped: {}", stop.scope), mend);
    }
}

async fn check_providers(client: &Client, report: &mut Report) -> client::Result<()> {
    let page = |listing| async move { client.providers(&listing).await };
    for provider in all_pages(Listing::default(), page).await? {
        let id = format!("provider {}", provider.id);
        match provider.state {
            ProviderState::Up => report.ok(&id, format!("tools: {}", provider.tools)),
            ProviderState::Starting => report.warn(&id, "still starting", "Check again shortly."),
            ProviderState::NeedsLogin => report.fail(
                &id,
                "it needs a login",
                format!("Run `sayso providers login {}`.", provider.id),
            ),
            ProviderState::Down => report.provider_down(&provider.id, &provider.detail),
        }
    }
    Ok(())
}
