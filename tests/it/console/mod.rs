//! The console: its state and drawing against a real server, and the binary on a pseudo-terminal.

mod decisions;
mod habits;
mod jobs;
mod legibility;
mod manual;
mod network;
mod pictures;
mod seat;
mod shop;
mod slips;
mod snapshots;
mod terminal;

use sayso::model::call::CallState;
use sayso::model::ids::CallId;
use seat::Seat;
use serde_json::json;

use crate::support::{Agent, Mock, Site, contract};

/// A server with one admitted write, and an agent that may ask for it.
struct Office {
    mock: Mock,
    site: Site,
    agent: Agent,
}

impl Office {
    async fn open() -> Self {
        let mock = Mock::start(&["write", "other"]).await;
        let site = Site::start(&mock.config()).await;
        Self::around(mock, site).await
    }

    /// With the server as a process of its own.
    async fn spawn() -> Self {
        let mock = Mock::start(&["write", "other"]).await;
        let site = Site::spawn(&mock.config()).await;
        Self::around(mock, site).await
    }

    async fn around(mock: Mock, site: Site) -> Self {
        site.admit(&contract("write", "write")).await;
        let agent = site.agent(json!({})).await;
        Self { mock, site, agent }
    }

    async fn hold(&self, path: &str) -> CallId {
        self.agent.call("write", json!({"path": path})).await.is("held").id()
    }

    /// Asks again, as an agent does, and says whether the write reached the provider.
    async fn runs(&self, path: &str) -> bool {
        self.agent.call("write", json!({"path": path})).await;
        self.mock.calls("write").contains(&json!({"path": path}))
    }

    async fn state(&self, id: &CallId) -> CallState {
        self.site.call(id).await.call.state
    }

    async fn seat(&self) -> Seat {
        Seat::take(&self.site.admin.client).await
    }

    /// Has the provider serve `write` with another description, and Sayso notice.
    async fn redescribe(&self, description: &str) {
        self.mock.edit_tool("write", |tool| tool["description"] = description.into());
        self.site.admin.client.refresh_providers().await.unwrap();
    }
}
