//! The protocol under strain: long waits, faulty providers, limits, and outside test suites.

mod arbitrary;
mod comparison;
mod conformance;
mod connections;
#[cfg(unix)]
mod faults;
mod inspector;
mod limits;
mod lists;
mod rounds;
mod tasks;
mod traces;

use sayso::model::listing::Listing;
use serde_json::json;

use crate::support::{Agent, Mock, Reply, Site, contract};

const ALLOW_ALL: &str = "@id(\"all\") permit (principal, action, resource);";
/// To follow a contract for the mock: its resource is `path`, as its tool `look` shows it.
const OBSERVED: &str = r#"
[resource]
id = "arguments.path"
observer = { provider = "mock", tool = "look", arguments = "{'path': id}" }
facts = { size = "has(resource.size) ? resource.size : 0" }
"#;

/// A mock with the tools `read`, `write` and `look`, the first two admitted, and their agent.
struct Rig {
    mock: Mock,
    site: Site,
    agent: Agent,
}

impl Rig {
    /// With the server in the test's process, on a clock that the test can move.
    async fn start(settings: &str) -> Self {
        Self::with_terms(settings, "").await
    }

    /// `terms` end the contract of `write`.
    async fn with_terms(settings: &str, terms: &str) -> Self {
        let mock = Mock::start(&["read", "write", "look"]).await;
        Self::admit(
            Site::start(&format!("{settings}\n{}observers = [\"look\"]\n", mock.config())).await,
            mock,
            terms,
        )
        .await
    }

    /// With a real `sayso serve`.
    async fn spawn(settings: &str) -> Self {
        let mock = Mock::start(&["read", "write", "look"]).await;
        Self::admit(
            Site::spawn(&format!("{settings}\n{}observers = [\"look\"]\n", mock.config())).await,
            mock,
            "",
        )
        .await
    }

    async fn admit(site: Site, mock: Mock, terms: &str) -> Self {
        site.admit(&(contract("read", "read") + "timeout = \"10m\"\n")).await;
        site.admit(&(contract("write", "write") + terms)).await;
        let agent = site.agent(json!({})).await;
        Self { mock, site, agent }
    }

    /// How many calls have ever been put to people.
    async fn asked(&self) -> usize {
        let all = Listing { all: true, ..Listing::default() };
        self.site.admin.client.approvals(&all).await.unwrap().items.len()
    }
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    let said = reply.message["error"]["message"].as_str().unwrap_or_default();
    assert!(reply.http_status == status && said.contains(cause), "wanted {cause}: {reply:#?}");
}

/// What `sayso providers list` says of one provider.
async fn provider_row(site: &Site, name: &str) -> serde_json::Value {
    let all = site.admin.sayso(&["providers", "list", "--json"]).await.json();
    all.as_array().unwrap().iter().find(|row| row["id"] == name).unwrap().clone()
}
