//! Makes the stored home of a new schema version: `cargo test stored::record -- --ignored`.
//! Then `tests/stored/dump.sh` makes its PostgreSQL database.

use std::collections::BTreeMap;

use sayso::ledger::RecordKind;
use sayso::model::approval::{Bounds, Scope};
use sayso::model::call::CallState;
use sayso::model::time::Clock;
use serde_json::{Value, json};

use super::shop::{PROVIDER, Shop, note};
use super::{Keepsakes, ask, folder, run};
use crate::support::{Agent, Database, Home, Person, Site, contract, refund, until};

const REFUND: &str = r#"
[resource]
id = "arguments.order_id"
observer = { provider = "mock", tool = "get_order", arguments = "{'order_id': id}" }
tenant = "resource.tenant"
facts = { customer = "resource.customer" }

[amount]
value = "arguments.amount_cents"
unit = "minor"
currency = "'USD'"

[verify]
expect = "after.refunded == before.refunded + amount"
within = "1s"
"#;

const POLICY: &str = r#"
@id("reads") permit (principal, action in Action::"read", resource);
@id("small") permit (principal, action in Action::"financial", resource) when { context.within_limit };
@id("approved") permit (principal, action, resource) when { context.approvals >= 1 };
@id("frozen") forbid (principal, action, resource == Resource::"A-9");
"#;

const SKILL: &str = "---\nname: refunds\ndescription: Refunds an order.\n---\nLook first.\n";

/// They need an identity provider, a lost reply, a second replica, a restore or a minute's wait.
const LEFT_OUT: [RecordKind; 9] = [
    RecordKind::ProviderLoggedIn,
    RecordKind::ProviderLoggedOut,
    RecordKind::CallAnsweredLate,
    RecordKind::CallsRefused,
    RecordKind::RegistryRestored,
    RecordKind::UserSignedOn,
    RecordKind::CallSettled,
    RecordKind::LoginsRefused,
    RecordKind::TokensRefused,
];

#[tokio::test]
#[ignore = "writes into tests/stored"]
async fn record_this_version() {
    let mut site = Site::init(PROVIDER).await;
    let version = site.database.query("SELECT CAST(MAX(version) AS TEXT) FROM migrations").await;
    let target = folder().join(&version[0]);
    assert!(!target.exists(), "{} is stored already", target.display());
    let shop = Shop::start(version[0].parse().unwrap()).await;
    shop.install(&site.admin);
    site.serve().await;
    let (ana, ben) = (&site.admin, site.person("ben", &["approver"], &["owners"]).await);

    let invite = people(&site, &ben).await;
    reviews(&site, &shop).await;
    let mut agents = BTreeMap::new();
    for name in ["bot", "granted", "stopped", "revoked"] {
        let terms = json!({
            "agent": name, "user": "sam", "tenant": "acme", "limit": "100 USD", "budget": "300 USD",
            "capabilities": ["*"],
        });
        agents.insert(name, site.agent(terms).await);
    }
    past_calls(&site, &ben, &agents["revoked"]).await;
    drift(&site, &shop).await;

    let (bot, granted) = (&agents["bot"], &agents["granted"]);
    let paid = bot.call_with_key("refund", refund("A-1", 2_500), "once").await.is("allowed").id();
    let approved = bot.call("refund", refund("A-2", 25_000)).await.is("held").id();
    ben.approve(&approved).await.unwrap();
    let held = bot.call("note", note("waiting")).await.is("held").id();
    grant(&ben, granted, 2).await;
    ask(ana, "stop --agent stopped --reason looping").await;

    let on_disk = |name: &str| target.join(name).to_str().unwrap().to_owned();
    std::fs::create_dir_all(folder()).unwrap();
    ask(ana, "audit export --payloads --out export.jsonl").await;
    let answers = answers(ana).await;
    ana.json(&["backup", &on_disk("")]).await;
    // It is to open as the home itself would, and not as a restored copy.
    Database::sqlite(&target).query("DELETE FROM settings WHERE id = 'backup'").await;
    for file in ["export.jsonl", "refunds/SKILL.md"] {
        std::fs::create_dir_all(target.join(file).parent().unwrap()).unwrap();
        std::fs::write(on_disk(file), ana.read(file)).unwrap();
    }
    std::fs::write(on_disk("registry.pub"), run(ana, "audit key").await.ok().stdout).unwrap();
    let delegations =
        agents.into_iter().map(|(name, it)| (name.to_owned(), (it.delegation, it.token))).collect();
    let at = site.clock.now();
    let kept = Keepsakes { at, delegations, invite, paid, approved, held, answers };
    std::fs::write(on_disk("keepsakes.json"), json!(kept).to_string() + "\n").unwrap();

    let export = ana.read("export.jsonl");
    let mut missing = RecordKind::ALL.to_vec();
    missing.retain(|kind| !export.contains(&format!("\"kind\":\"{kind}\"")));
    missing.retain(|kind| !LEFT_OUT.contains(kind));
    assert_eq!(missing, [], "the story lacks these kinds of record");
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Gives an invite that nobody has used.
async fn people(site: &Site, ben: &Person) -> String {
    let ana = &site.admin;
    let cleo = site.person("cleo", &["auditor"], &[]).await;
    ask(&cleo, "keys replace").await;
    ask(&cleo, "logins replace-token").await;
    ask(ana, "users revoke cleo --reason left").await;
    ask(ana, "users edit ben --group owners --group payments").await;
    ask(ben, "status").await;
    text(&ask(ana, "users add dev --role operator").await["invite"]).to_owned()
}

async fn reviews(site: &Site, shop: &Shop) {
    let ana = &site.admin;
    let plain =
        [("get_order", "read"), ("note", "write"), ("export", "read"), ("archive", "write")];
    for (tool, effect) in plain {
        site.admit(&contract(tool, effect)).await;
    }
    site.admit(&(contract("refund", "financial") + REFUND)).await;
    ana.write("folder/policy.cedar", POLICY);
    let digest = run(ana, "plan folder --json").await.json()["digest"].take();
    ask(ana, &format!("apply folder --digest {}", text(&digest))).await;
    ask(ana, "keys rotate-registry").await;
    ana.write("quote.toml", contract("quote", "read"));
    let digest = ask(ana, "capabilities propose quote.toml").await["digest"].take();
    ask(ana, &format!("capabilities admit mock.quote --digest {} --waive known", text(&digest)))
        .await;
    for action in ["suspend", "resume", "revoke"] {
        ask(ana, &format!("capabilities {action} mock.quote --reason trial")).await;
    }
    for skill in [SKILL.replace("Look", "Ask"), SKILL.to_owned()] {
        ana.write("refunds/SKILL.md", skill);
        let digest =
            ask(ana, "skills propose refunds --capability mock.note").await["digest"].take();
        ask(ana, &format!("skills admit refunds --digest {}", text(&digest))).await;
    }
    assert!(shop.writes().is_empty());
}

/// Calls that end in each way, by an agent that then loses its delegation.
async fn past_calls(site: &Site, ben: &Person, agent: &Agent) {
    let ana = &site.admin;
    let read = agent.call("get_order", json!({"order_id": "é漢😀\u{202e}", "n": u64::MAX})).await;
    let read = read.is("allowed").id();
    site.call_becomes(&read, CallState::Succeeded).await;
    agent.call("refund", refund("A-9", 100)).await.denied("policy-forbids");
    let refused = agent.call("note", note("rude")).await.is("held").id();
    ben.deny(&refused, "Be kind.").await.unwrap();

    let mismatch = agent.call("refund", refund("ignored", 100)).await.id();
    let incidents = async || ask(ana, "incidents list").await;
    until("an incident", async || incidents().await != json!([])).await;
    ask(ben, &format!("incidents resolve {} --reason checked", text(&incidents().await[0]["id"])))
        .await;
    ask(ana, &format!("audit prune --call {mismatch}")).await;

    for status in ["allowed", "replayed"] {
        agent.call("refund", refund("A-4", 100)).await.is(status);
    }
    grant(ben, agent, 5).await;
    let grant = ask(ana, "grants list").await[0]["id"].take();
    ask(ana, &format!("grants revoke {} --reason enough", text(&grant))).await;
    let stop = ask(ana, "stop --writes --reason drill").await;
    ask(ana, &format!("stops lift {} --reason over", text(&stop["id"]))).await;

    let wordy = agent.call("note", note("wordy")).await.is("held").id();
    let held = ben.client.call(&wordy).await.unwrap().call.digest;
    ask(ben, &format!("approvals offer {wordy} --digest {held} --set /order_id=\"A-3\"")).await;
    agent.call("note", note("left open")).await.is("held");
    let (renewed, other) = (json!({"agent": "renewed"}), &agent.delegation);
    let renewed = site.agent(renewed).await.delegation;
    ask(ana, &format!("delegations renew {renewed} --expires 2d")).await;
    ask(ana, &format!("delegations replace-token {renewed}")).await;
    ask(ana, &format!("delegations revoke {other} --reason leaked")).await;
    agent.call("refund", refund("A-4", 100)).await.denied("delegation-revoked");
}

/// A standing grant, of which one use is spent.
async fn grant(ben: &Person, agent: &Agent, uses: u32) {
    let arguments = note(&format!("first of {uses}"));
    let id = agent.call("note", arguments.clone()).await.is("held").id();
    let standing = Scope::Standing(Bounds { uses, total: None, ..Bounds::default() });
    ben.approve_with(&id, standing).await.unwrap();
    agent.call("note", arguments).await.is("allowed");
}

async fn drift(site: &Site, shop: &Shop) {
    let ana = &site.admin;
    shop.drift();
    ask(ana, "providers refresh").await;
    let digest = ask(ana, "drift show mock.archive").await["digest"].take();
    ask(ana, &format!("drift accept mock.archive --digest {}", text(&digest))).await;
    ask(ana, "drift reject mock.export --reason unannounced").await;
}

/// Every list, and each item that can be shown.
async fn answers(home: &Home) -> BTreeMap<String, Value> {
    let shown = ["calls", "capabilities", "delegations", "drift", "incidents", "skills"];
    let listed = ["approvals", "audit", "effects", "grants", "stops", "users"];
    let mut answers = BTreeMap::new();
    let mut commands = vec!["policy show".to_owned()];
    for group in shown.into_iter().chain(listed) {
        let command = format!("{group} list --all");
        if shown.contains(&group) {
            let items = ask(home, &command).await;
            let ids = items.as_array().unwrap().iter().map(|item| text(&item["id"]));
            commands.extend(ids.map(|id| format!("{group} show {id}")));
        }
        commands.push(command);
    }
    for command in commands {
        let answer = ask(home, &command).await;
        answers.insert(command, answer);
    }
    answers
}
