//! A real `sayso serve` in front of the echo tool, with every gate on and durable commits.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;
use url::Url;

use super::CLIENTS;
use super::echo::Echo;
use super::load::{Target, Work};
use crate::support::{Agent, Database, Site};

const PUT: &str = r#"
id = "tool.put"
provider = "tool"
tool = "put"
effect = "write"

[resource]
id = "arguments.id"
observer = { provider = "tool", tool = "get", arguments = "{'id': id}" }
tenant = "resource.tenant"

[verify]
expect = "after.number == arguments.number"
"#;

const CAP_AND_TARGET: &str = r#"
[[cap]]
name = "calls"
calls = 1000000000
window = "24h"

[[target]]
kind = "account"
value = "arguments.to"
"#;

const VOUCH: &str = r#"
[[vouch]]
kind = "account"
value = "result.content[0].text"
"#;

const POLICY: &str = r#"
permit (principal, action in Action::"read", resource);
permit (principal, action in [Action::"tool.put", Action::"tool.pay"], resource)
when { context.tenant == "acme" };
"#;

/// How much a server holds before it is measured.
#[derive(Clone, Copy)]
pub struct Bulk {
    pub capabilities: usize,
    pub delegations: usize,
    pub records: u64,
}

pub struct Governed {
    pub site: Site,
    tokens: Vec<String>,
    /// Of delegations under which a result has vouched for the target.
    capped_tokens: Vec<String>,
}

impl Governed {
    pub async fn start(tool: &Echo) -> Self {
        Self::set_up(Site::spawn(&tool.config()).await).await
    }

    /// With a second provider, which has a spare tool for each capability. It is filled through the
    /// API and with real calls.
    pub async fn filled(tool: &Echo, spares: &Echo, bulk: Bulk) -> Self {
        let config = tool.config() + &spares.config().replace("providers.tool", "providers.spares");
        let governed = Self::set_up(Site::spawn(&config).await).await;
        governed.fill(bulk).await;
        governed
    }

    pub async fn on_postgres(tool: &Echo, server: &Url) -> Self {
        let database = Database::postgres(server.as_str()).await;
        Self::set_up(Site::spawn_on(database, &tool.config()).await).await
    }

    async fn set_up(site: Site) -> Self {
        site.admit(&contract("echo", "read")).await;
        site.admit(PUT).await;
        site.admit(&(contract("payee", "read") + VOUCH)).await;
        site.admit(&(contract("tell", "read") + CAP_AND_TARGET)).await;
        site.admit(&(PUT.replace("put", "pay") + CAP_AND_TARGET)).await;
        site.apply_policy(POLICY).await;
        let mut governed = Self { site, tokens: vec![], capped_tokens: vec![] };
        for _ in 0..CLIENTS {
            let agent = governed.agent().await;
            governed.tokens.push(agent.token);
            let capabilities = ["tool.payee", "tool.tell", "tool.pay"];
            let agent =
                governed.site.agent(json!({"tenant": "acme", "capabilities": capabilities})).await;
            agent.call("payee", json!({})).await.is("allowed");
            governed.capped_tokens.push(agent.token);
        }
        governed
    }

    pub async fn agent(&self) -> Agent {
        self.site.agent(json!({"tenant": "acme", "capabilities": ["tool.echo", "tool.put"]})).await
    }

    async fn fill(&self, bulk: Bulk) {
        let mut policy = POLICY.to_owned();
        for n in 0..bulk.capabilities {
            let spare = contract(&format!("spare_{n}"), "read");
            self.site.admit(&spare.replace("\"tool\"", "\"spares\"")).await;
            policy += &format!(
                "forbid (principal, action == Action::\"tool.spare_{n}\", resource) \
                 when {{ context.user == \"user-{n}\" }};\n"
            );
        }
        self.site.apply_policy(&policy).await;
        let issue = async |_| drop(self.agent().await);
        stream::iter(0..bulk.delegations).for_each_concurrent(CLIENTS, issue).await;
        while self.number("SELECT CAST(seq AS TEXT) FROM head").await < bulk.records {
            self.target("", Work::Read).load(CLIENTS, Duration::from_secs(2)).await;
        }
    }

    pub fn target(&self, name: &'static str, work: Work) -> Target {
        let urls = vec![self.site.url().join("mcp").unwrap()];
        let tokens = match work {
            Work::Read | Work::VerifiedWrite => self.tokens.clone(),
            Work::CappedRead | Work::CappedWrite => self.capped_tokens.clone(),
        };
        Target { name, urls, tokens, work, processes: vec![self.site.pid()] }
    }

    pub async fn number(&self, sql: &str) -> u64 {
        self.site.database.query(sql).await[0].parse().unwrap()
    }
}

pub fn contract(tool: &str, effect: &str) -> String {
    format!("id = \"tool.{tool}\"\nprovider = \"tool\"\ntool = \"{tool}\"\neffect = \"{effect}\"\n")
}
