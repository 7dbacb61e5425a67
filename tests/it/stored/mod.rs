//! What each released format left on disk must open whole, give the same answers, and carry on.
//!
//! `tests/stored/N` is a home that schema version N wrote. Its keys and tokens were made for it
//! and guard nothing. `N.postgres.sql` is its database after that version moved it to PostgreSQL,
//! and takes the place of `sayso.db` in a run on PostgreSQL. Neither is ever changed; [`record`]
//! adds the next.

mod record;
mod shop;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sayso::model::ids::{CallId, DelegationId};
use sayso::model::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use walkdir::WalkDir;

use self::shop::{Shop, note};
use crate::support::{Agent, Database, Home, Ran, Site, refund};

/// What people and agents held when the home was put away.
#[derive(Serialize, Deserialize)]
struct Keepsakes {
    at: Timestamp,
    /// By the agent's name.
    delegations: BTreeMap<String, (DelegationId, String)>,
    invite: String,
    paid: CallId,
    approved: CallId,
    held: CallId,
    /// What commands printed with `--json`.
    answers: BTreeMap<String, Value>,
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")
}

fn versions() -> Vec<PathBuf> {
    let all = folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all: Vec<_> = all.filter(|path| path.is_dir()).collect();
    assert!(!all.is_empty());
    all
}

fn copy(from: &Path, to: &Home) {
    for entry in WalkDir::new(from).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(from).unwrap();
            to.write(name.to_str().unwrap(), std::fs::read(entry.path()).unwrap());
        }
    }
}

/// Runs a command whose arguments hold no spaces.
async fn run(home: &Home, line: &str) -> Ran {
    home.sayso(&line.split(' ').collect::<Vec<_>>()).await
}

async fn ask(home: &Home, line: &str) -> Value {
    run(home, &format!("{line} --json")).await.ok().json()
}

/// Serves a stored home as of the moment at which it was put away.
async fn reopen(version: &Path) -> (Shop, Site, Keepsakes) {
    let number = version.file_name().unwrap().to_str().unwrap().parse().unwrap();
    let (shop, home) = (Shop::start(number).await, Home::new());
    copy(version, &home);
    let kept: Keepsakes = serde_json::from_str(&home.read("keepsakes.json")).unwrap();
    shop.drift();
    shop.install(&home);
    let database = Database::fresh(home.path()).await;
    if matches!(database, Database::Postgres(_)) {
        database
            .load(&std::fs::read_to_string(version.with_extension("postgres.sql")).unwrap())
            .await;
        home.write("sayso.toml", database.setting() + &home.read("sayso.toml"));
        std::fs::remove_file(home.path().join("sayso.db")).unwrap();
    }
    let mut site = Site::in_home(home, database).on_its_own_clock();
    site.clock.set(kept.at);
    site.serve().await;
    (shop, site, kept)
}

/// The first place at which `new` lacks something of `old`. It may have more fields and items.
fn loss(old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().find_map(|(key, old)| match new.get(key) {
                Some(new) => Some(format!(".{key}{}", loss(old, new)?)),
                None => Some(format!(".{key} is gone")),
            })
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let mut pairs = old.iter().zip(new).enumerate();
            pairs.find_map(|(index, (old, new))| Some(format!("[{index}]{}", loss(old, new)?)))
        }
        (Value::Array(old), Value::Array(new)) => {
            let mut rest = new.iter();
            let lost = old.iter().find(|old| !rest.any(|new| loss(old, new).is_none()))?;
            Some(format!(" no longer has {lost}"))
        }
        _ => (old != new).then(|| format!(" was {old} and is {new}")),
    }
}

#[test]
fn an_answer_may_grow_but_not_shrink_or_change() {
    let old = json!({"a": [{"b": 1}, {"b": 2}]});
    assert_eq!(loss(&old, &json!({"a": [{"b": 0}, {"b": 1, "c": 1}, {"b": 2}], "d": 1})), None);
    assert_eq!(loss(&old, &json!({"a": [{"b": 1}, {"b": 3}]})).unwrap(), ".a[1].b was 2 and is 3");
    assert_eq!(loss(&old, &json!({"a": [{"b": 1}]})).unwrap(), r#".a no longer has {"b":2}"#);
    assert_eq!(loss(&old, &json!({})).unwrap(), ".a is gone");
}

#[tokio::test]
async fn each_schema_version_has_a_stored_home() {
    let site = Site::init("").await;
    for version in site.database.query("SELECT CAST(version AS TEXT) FROM migrations").await {
        let stored = folder().join(&version);
        assert!(
            stored.is_dir() && stored.with_extension("postgres.sql").is_file(),
            "see tests/it/stored/record.rs for {version}"
        );
    }
}

#[tokio::test]
async fn a_stored_home_answers_as_it_did() {
    for version in versions() {
        let (_shop, site, kept) = reopen(&version).await;
        let mut losses = Vec::new();
        for (command, old) in &kept.answers {
            let lost = loss(old, &ask(&site.admin, command).await);
            losses.extend(lost.map(|place| format!("{command}: {place}")));
        }
        assert!(losses.is_empty(), "{}: {losses:#?}", version.display());
    }
}

#[tokio::test]
async fn a_stored_export_verifies_with_the_key_alone() {
    for version in versions() {
        let (export, key) = (version.join("export.jsonl"), version.join("registry.pub"));
        let [export, key] = [&export, &key].map(|file| file.to_str().unwrap());
        let verdict = Home::new().json(&["audit", "verify", export, "--key", key]).await;
        assert!(verdict["dispatches"].as_u64() > Some(0), "{verdict}");
    }
}

#[tokio::test]
async fn authority_in_a_stored_home_carries_on_no_wider_and_no_narrower() {
    for version in versions() {
        let (shop, site, kept) = reopen(&version).await;
        let [bot, granted, stopped, revoked] = ["bot", "granted", "stopped", "revoked"]
            .map(|name| &kept.delegations[name])
            .map(|(id, token)| Agent::new(&site.url(), token, id.clone()));

        let again = bot.call_with_key("refund", refund("A-1", 2_500), "once").await;
        assert_eq!(again.is("replayed").id(), kept.paid);
        stopped.call("get_order", json!({"order_id": "A-1"})).await.denied("stopped");
        revoked.call("note", note("new")).await.denied("delegation-revoked");
        bot.call("export", json!({})).await.denied("capability-suspended");
        bot.call("refund", refund("A-9", 6_666)).await.denied("policy-forbids");
        assert_eq!(bot.call("note", note("waiting")).await.is("held").id(), kept.held);
        assert!(shop.writes().is_empty());

        let approved = bot.call("refund", refund("A-2", 25_000)).await.is("allowed");
        assert_eq!(approved.id(), kept.approved);
        bot.call("refund", refund("A-3", 2_501)).await.denied("budget-exceeded");
        site.admin.approve(&kept.held).await.unwrap();
        assert_eq!(bot.call("note", note("waiting")).await.is("allowed").id(), kept.held);
        granted.call("note", note("last use")).await.is("allowed");
        granted.call("note", note("one too many")).await.is("held");
        assert_eq!(shop.writes(), [refund("A-2", 25_000), note("waiting"), note("last use")]);

        Home::new().sayso(&["login", site.url().as_str(), "--invite", &kept.invite]).await.ok();
        run(&site.admin, "skills verify refunds").await.ok();
        run(&site.admin, "audit verify").await.ok();
    }
}
