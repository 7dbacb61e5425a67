//! Ledgers whose chain and checkpoint are perfect, because the registry's own key remade them.

use sayso::api::DriftSelection;
use sayso::ledger::{Checkpoint, Mark};
use sayso::model::digest::Digest;
use sayso::model::drift::ChangeClass;
use sayso::model::listing::Listing;
use sayso::model::server_key::ServerKey;
use sayso::model::signature::{PublicKey, generate_key};
use sayso::server::home::read_key;
use serde_json::{Value, json};

use super::{Story, at, file, first, records, relink};
use crate::support::{Home, Person, tool};

const LATER: &str = "2099-01-01T00:00:00.000Z";

pub fn sign(records: Vec<Value>, key: &ServerKey) -> Vec<String> {
    let registry = records[0]["subject"].as_str().unwrap().parse().unwrap();
    let mut lines = relink(records);
    let hash = Digest::of_bytes(lines.last().unwrap().as_bytes());
    let end =
        Checkpoint::of(&registry, Mark { seq: lines.len() as i64, hash }, LATER.parse().unwrap());
    lines.push(Checkpoint { is_final: true, ..end }.sign(key.private()).unwrap().record().line());
    lines
}

struct Forger {
    story: Story,
    key: ServerKey,
    records: Vec<Value>,
}

impl Forger {
    async fn new() -> Self {
        Self::of(Story::told().await).await
    }

    async fn of(story: Story) -> Self {
        let mut records = records(&story.export(&[]).await);
        records.retain(|record| record["kind"] != "checkpoint");
        Self { key: read_key(story.site.admin.path()).unwrap(), story, records }
    }

    fn find(&self, kind: &str) -> usize {
        first(&self.records, kind)
    }

    fn all(&self, kind: &str) -> Vec<usize> {
        (0..self.records.len()).filter(|index| self.records[*index]["kind"] == kind).collect()
    }

    fn forge(&self, change: impl FnOnce(&mut Vec<Value>)) -> Vec<String> {
        let mut records = self.records.clone();
        change(&mut records);
        sign(records, &self.key)
    }

    /// Asserts that the record at `index`, after the change, fails `check`.
    async fn fails(&self, check: &str, index: usize, change: impl FnOnce(&mut Vec<Value>)) {
        assert_eq!(self.story.fault(&self.forge(change)).await, (index + 1, check.into()));
    }

    fn record(&self, kind: &str, subject: &Value, data: Value) -> Value {
        let mut record = self.records[0].clone();
        (record["kind"], record["subject"], record["data"]) = (json!(kind), subject.clone(), data);
        record
    }
}

#[tokio::test]
async fn a_dispatch_needs_its_decision_and_the_decision_its_authority() {
    let forger = Forger::new().await;
    let ran = forger.find("call.authorized");
    let request = forger.records[ran]["data"]["request"].clone();
    forger.fails("decision", ran, |it| drop(it.remove(ran))).await;
    forger.fails("decision", ran + 1, |it| it.insert(ran, it[ran].clone())).await;
    forger.fails("decision", ran, |it| it[ran]["at"] = json!(LATER)).await;
    forger.fails("decision", ran, |it| it[ran]["data"]["policy"] = json!(Digest::ZERO)).await;
    forger.fails("decision", ran, |it| it[ran]["data"]["request"]["tenant"] = json!("acme")).await;
    for withdrawal in [
        forger.record("delegation.revoked", &request["delegation"], json!({"reason": ""})),
        forger.record("capability.suspended", &json!("x"), json!({"version": request["version"]})),
    ] {
        forger.fails("decision", ran + 1, |it| it.insert(ran, withdrawal)).await;
    }
}

#[tokio::test]
async fn an_approved_call_needs_its_quorum_once_and_on_its_very_request() {
    let forger = Forger::new().await;
    let (approval, ran) = (forger.find("approval.signed"), forger.find("call.authorized"));
    let other = json!(Digest::ZERO);
    forger.fails("quorum", ran - 1, |it| drop(it.remove(approval))).await;
    forger.fails("quorum", ran, |it| it[ran]["data"]["quorum"] = json!(2)).await;
    forger.fails("quorum", ran, |it| it[ran]["data"]["approvers"] = json!(["ana"])).await;
    forger.fails("quorum", ran, |it| it[ran]["data"]["request"]["arguments_digest"] = other).await;
    forger.fails("quorum", ran + 2, |it| it.insert(ran + 2, it[ran].clone())).await;
    let twice = |it: &mut Vec<Value>| {
        (it[ran]["data"]["quorum"], it[ran]["data"]["approvers"]) = (json!(2), json!(["bo", "bo"]));
    };
    forger.fails("quorum", ran, twice).await;
    let demoted = json!({"roles": ["approver"], "groups": []});
    let demoted = forger.record("user.edited", &json!("bo"), demoted);
    forger.fails("quorum", ran + 1, |it| it.insert(ran, demoted)).await;
    let message = forger.records[approval]["data"]["signed"]["message"].as_str().unwrap();
    let expiry = serde_json::from_str::<Value>(message).unwrap()["expires_at"].take();
    forger.fails("quorum", ran, |it| it[ran]["at"] = expiry).await;
}

#[tokio::test]
async fn a_grant_reaches_no_further_than_was_signed() {
    let forger = Forger::new().await;
    let grant = forger.find("grant.issued");
    let granted = forger.story.granted.as_str();
    let drawn = forger.records.iter().position(|it| it["subject"] == granted).unwrap();
    forger.fails("quorum", grant, |it| it[grant]["data"]["grant"]["uses"] = json!(3)).await;
    forger
        .fails("quorum", grant, |it| it[grant]["data"]["grant"]["expires_at"] = json!(LATER))
        .await;
    let mut third = forger.records[drawn].clone();
    third["subject"] = json!("call-third");
    forger.fails("quorum", drawn + 1, |it| it.insert(drawn + 1, third)).await;
    let revoked = forger.record("grant.revoked", &forger.records[grant]["subject"], json!({}));
    forger.fails("quorum", drawn + 1, |it| it.insert(drawn, revoked)).await;
}

#[tokio::test]
async fn the_registry_cannot_put_words_in_a_persons_mouth() {
    let forger = Forger::new().await;
    let [admitted, issued, held, approval, denial] = [
        "capability.admitted",
        "delegation.issued",
        "call.held",
        "approval.signed",
        "denial.signed",
    ]
    .map(|kind| forger.find(kind));
    let other = || json!(Digest::ZERO);
    let changes = [
        (
            admitted,
            admitted,
            "/data/signed",
            forger.records[admitted + 3]["data"]["signed"].clone(),
        ),
        (issued, issued, "/data/terms/expires_at", json!(LATER)),
        (held, approval, "/data/request/arguments_digest", other()),
        (approval, approval, "/data/signed/by", json!("ana")),
        (approval, approval, "/data/signed/message", json!("{}")),
        (approval, approval, "/actor", json!("user:ana")),
        (denial, denial, "/kind", json!("approval.signed")),
        (denial, denial, "/data", forger.records[approval]["data"].clone()),
    ];
    for (changed, bad, path, value) in changes {
        forger.fails("signature", bad, |it| *it[changed].pointer_mut(path).unwrap() = value).await;
    }
    let key = json!({"key": PublicKey::of(&generate_key())});
    let enrolled = forger.record("user.enrolled", &json!("bo"), key);
    let with_the_old_key = |it: &mut Vec<Value>| {
        it[approval]["at"] = json!(LATER);
        it.insert(approval, enrolled);
    };
    forger.fails("signature", approval + 1, with_the_old_key).await;
}

#[tokio::test]
async fn a_batchs_signature_admits_its_members_and_nothing_else() {
    let story = Story::told().await;
    story.mock.set_tools(["read", "write", "copy", "move"].map(tool).to_vec());
    let ana = &story.site.admin;
    let plan = ana.json(&["capabilities", "adopt", "mock", "--dry-run"]).await;
    ana.json(&["capabilities", "adopt", "mock", "--digest", plan["digest"].as_str().unwrap()])
        .await;
    let forger = Forger::of(story).await;
    let [alone, _, first, second] = forger.all("capability.admitted")[..] else { panic!() };
    forger.fails("signature", first, |it| drop(it.remove(second))).await;
    let signed = forger.records[first]["data"]["signed"].clone();
    forger.fails("signature", alone, |it| it[alone]["data"]["signed"] = signed).await;
    let proposed = forger.find("capability.proposed");
    let other = json!(Digest::ZERO);
    forger
        .fails("decision", proposed, |it| it[proposed]["data"]["tool"]["definition"] = other)
        .await;
}

#[tokio::test]
async fn accepted_drift_admits_the_change_that_was_seen_and_no_other() {
    let story = Story::told().await;
    let client = &story.site.admin.client;
    let drift = async |tools: &[&str], words: &str| {
        for name in tools {
            story.mock.edit_tool(name, |it| it["description"] = json!(words));
        }
        client.refresh_providers().await.unwrap();
        client.drift_items(&Listing::default()).await.unwrap().items
    };
    let item = drift(&["read"], "Reads.").await.remove(0);
    client.accept_drift(&item.id, item.digest, true, None).await.unwrap();
    assert_eq!(drift(&["read", "write"], "Works.").await.len(), 2);
    let all = DriftSelection { provider: None, up_to: ChangeClass::Wording };
    let batch = client.preview_drift_batch(&all).await.unwrap();
    client.accept_drift_batch(&all, batch.digest, true).await.unwrap();
    let read = story.agent.call("read", at("a")).await.is("allowed").id();
    story.site.admin.sayso(&["audit", "bundle", read.as_str()]).await.ok();

    let forger = Forger::of(story).await;
    let accepted = forger.find("drift.accepted");
    let old = forger.records[forger.find("capability.proposed")]["data"]["version"].clone();
    forger.fails("decision", accepted, |it| it[accepted]["data"]["version"] = old).await;
    let admitted = forger.all("capability.admitted")[2];
    forger.fails("signature", admitted - 1, |it| drop(it.remove(accepted))).await;
}

#[tokio::test]
async fn signatures_hold_on_both_sides_of_a_replaced_key() {
    let story = Story::told().await;
    story.bo.approve(&story.held).await.unwrap();
    story.bo.sayso(&["keys", "replace"]).await.ok();
    story.agent.call("write", at("three")).await.is("allowed");
    let id = story.agent.call("write", at("four")).await.is("held").id();
    story.bo.sayso(&["approvals", "deny", id.as_str(), "--reason", "Enough."]).await.ok();
    for call in [&story.held, &id] {
        story.bo.sayso(&["audit", "bundle", call.as_str()]).await.ok();
    }
    let forger = Forger::of(story).await;
    let (rekeyed, other) = (forger.find("user.rekeyed"), json!(PublicKey::of(&generate_key())));
    forger.fails("signature", rekeyed, |it| it[rekeyed]["data"]["key"] = other).await;
}

#[tokio::test]
async fn a_later_releases_kinds_and_fields_verify() {
    let forger = Forger::new().await;
    let denied = forger.find("call.denied");
    let lines = forger.forge(|it| {
        it[denied]["data"]["reason"] = json!("some-new-reason");
        it[denied]["data"]["request"]["region"] = json!("eu");
        it.push(forger.record("thing.invented", &json!("x"), json!({"n": 1})));
    });
    assert_eq!(forger.story.verdict(file(&lines)).await["ok"], true);
}

#[tokio::test]
async fn signatures_hold_after_their_signer_is_revoked_and_returns_with_another_key() {
    let story = Story::told().await;
    let ana = &story.site.admin;
    ana.json(&["users", "revoke", "bo", "--reason", "Lost the laptop"]).await;
    let invited =
        ana.json(&["users", "add", "bo", "--role", "approver", "--group", "owners"]).await;
    let home = Home::new();
    let invite = invited["invite"].as_str().unwrap();
    home.sayso(&["login", story.site.url().as_str(), "--invite", invite]).await.ok();
    story.site.clock.advance("10m");
    Person::new(home).approve(&story.held).await.unwrap();
    story.agent.call("write", at("three")).await.is("allowed");
    assert_eq!(ana.json(&["audit", "verify"]).await["approved"], 4);
}
