//! The ledger as evidence: what verifies, what does not, and what can be erased.

mod bundle;
mod export;
mod forged;
mod prune;
mod recipe;
mod witness;

use sayso::model::approval::{Bounds, Scope};
use sayso::model::digest::Digest;
use sayso::model::ids::CallId;
use serde_json::{Value, json};

use crate::support::{Agent, Home, Mock, Person, Site, contract};

/// A registry in which something of every sort has happened, with a stored checkpoint midway.
struct Story {
    mock: Mock,
    site: Site,
    agent: Agent,
    bo: Person,
    /// Approved once by bo, and run.
    approved: CallId,
    /// Ran on a standing grant that was signed on another call.
    granted: CallId,
    /// Still held.
    held: CallId,
}

fn at(path: &str) -> Value {
    json!({"path": path})
}

impl Story {
    async fn told() -> Self {
        let mock = Mock::start(&["read", "write"]).await;
        let mut site = Site::start(&mock.config()).await;
        site.admit(&contract("read", "read")).await;
        site.admit(&contract("write", "write")).await;
        let bo = site.person("bo", &["approver"], &["owners"]).await;
        let agent = site.agent(json!({"purpose": "Zoë's files"})).await;

        let approved = agent.call("write", at("salary-of-ines")).await.is("held").id();
        bo.approve(&approved).await.unwrap();
        agent.call("write", at("salary-of-ines")).await.is("allowed");
        agent.call("read", json!({"path": "a", "n": [0.1, 9_007_199_254_740_993_u64]})).await;
        agent.call("no\u{2028}such\u{202e}\u{9b}tool", json!({})).await;
        bo.deny(&agent.call("write", at("no")).await.id(), "Wrong quarter.").await.unwrap();
        site.restart().await;

        let agent = Agent::new(&site.url(), &agent.token, agent.delegation);
        let origin = agent.call("write", at("one")).await.is("held").id();
        let bounds = Bounds { uses: 2, total: None, ..Bounds::default() };
        bo.approve_with(&origin, Scope::Standing(bounds)).await.unwrap();
        agent.call("write", at("one")).await.is("allowed");
        let granted = agent.call("write", at("two")).await.is("allowed").id();
        let held = agent.call("write", at("three")).await.is("held").id();
        Self { mock, site, agent, bo, approved, granted, held }
    }

    async fn export(&self, flags: &[&str]) -> Vec<String> {
        let ana = &self.site.admin;
        ana.sayso(&[&["audit", "export", "--out", "ledger.jsonl"], flags].concat()).await.ok();
        ana.read("ledger.jsonl").lines().map(str::to_owned).collect()
    }

    fn key(&self) -> String {
        self.site.admin.client.about().key.to_string()
    }

    /// The verdict of an outsider, who has the file and the key alone.
    async fn verdict(&self, file: impl AsRef<[u8]>) -> Value {
        let outsider = Home::new();
        outsider.write("file", file);
        let ran =
            outsider.sayso(&["audit", "verify", "file", "--key", &self.key(), "--json"]).await;
        let verdict = ran.json();
        assert_eq!(ran.code, i32::from(verdict["ok"] != true), "{ran:?}");
        verdict
    }

    /// The record and the check that an outsider finds at fault.
    async fn fault(&self, lines: &[String]) -> (usize, String) {
        let verdict = self.verdict(file(lines)).await;
        let fault = &verdict["fault"];
        assert!(fault.is_object(), "it passed: {verdict}");
        (fault["seq"].as_u64().unwrap() as usize, fault["check"].as_str().unwrap().to_owned())
    }
}

fn file(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line.as_str(), "\n"]).collect()
}

fn records(lines: &[String]) -> Vec<Value> {
    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The index of the first record of a kind.
fn first(records: &[Value], kind: &str) -> usize {
    records.iter().position(|record| record["kind"] == kind).expect(kind)
}

/// Numbers and links records anew, as anybody can.
fn relink(records: Vec<Value>) -> Vec<String> {
    let mut prev = Digest::ZERO;
    let link = |(index, mut record): (usize, Value)| {
        (record["seq"], record["prev"]) = (json!(index + 1), json!(prev));
        let line = record.to_string();
        prev = Digest::of_bytes(line.as_bytes());
        line
    };
    records.into_iter().enumerate().map(link).collect()
}
