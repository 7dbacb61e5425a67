use serde_json::{Value, json};

use super::{Story, at, file};
use crate::support::{Mock, Site, contract, until};

#[tokio::test]
async fn pruning_erases_what_is_over_and_the_ledger_still_verifies() {
    let story = Story::told().await;
    let ana = &story.site.admin;
    let prune = async |flags: &[&str]| ana.json(&[&["audit", "prune"], flags].concat()).await;
    story.bo.sayso(&["audit", "prune", "--before", "0s"]).await.fails(1, "admin");
    ana.sayso(&["audit", "prune"]).await.fails(2, "--before");
    ana.sayso(&["audit", "prune", "--call", story.held.as_str()]).await.fails(1, "not finished");
    assert_eq!(prune(&["--older-than", "90d"]).await["calls"], 0);

    let all = json!({"calls": 6, "payloads": 10, "kept": 1});
    assert_eq!(prune(&["--before", "0s", "--dry-run"]).await, all);
    assert_eq!(story.site.call(&story.approved).await.arguments, Some(at("salary-of-ines")));
    assert_eq!(prune(&["--before", "0s"]).await, all);
    assert_eq!(prune(&["--before", "0s"]).await["calls"], 0);
    assert_eq!(story.site.call(&story.approved).await.arguments, None);
    for stored in ["sayso.db", "sayso.db-wal"] {
        let bytes = std::fs::read(ana.path().join(stored)).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("salary-of-ines"), "{stored}");
    }

    let text = file(&story.export(&["--payloads"]).await);
    assert!(text.contains("payloads.erased") && !text.contains("salary-of-ines"));
    assert_eq!(story.verdict(text).await["payloads"], 1);
    ana.sayso(&["audit", "bundle", story.approved.as_str()]).await.ok();

    story.bo.approve(&story.held).await.unwrap();
    story.agent.call("write", at("three")).await.is("allowed");
    assert_eq!(story.mock.calls("write").last(), Some(&at("three")));
}

#[tokio::test]
async fn a_repeat_of_a_pruned_call_is_still_not_sent_again() {
    let story = Story::told().await;
    let write = async || story.agent.call_with_key("write", at("keyed"), "k").await;
    let id = write().await.is("held").id();
    story.bo.approve(&id).await.unwrap();
    write().await.is("allowed");
    let erased = story.site.admin.json(&["audit", "prune", "--call", id.as_str()]).await;
    assert_eq!(erased, json!({"calls": 1, "payloads": 2, "kept": 0}));
    write().await.is("replayed");
    assert_eq!(story.mock.calls("write").iter().filter(|it| **it == at("keyed")).count(), 1);
}

#[tokio::test]
async fn exports_and_pruning_span_many_pages_while_calls_go_on() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    site.admit(&contract("read", "read")).await;
    let (agent, ana) = (site.agent(json!({})).await, &site.admin);
    let reads = |each: usize| {
        futures_util::future::join_all((0..20).map(move |_| each).map(async |each| {
            for _ in 0..each {
                agent.call("read", at(&"x".repeat(3000))).await.is("allowed");
            }
        }))
    };
    reads(51).await;
    let export = ana.json(&["audit", "export", "--out", "all", "--payloads"]);
    let (exported, _): (Value, _) = tokio::join!(export, reads(2));
    assert!(
        exported["records"].as_u64() > Some(2000) && exported["payloads"].as_u64() > Some(2000)
    );
    assert_eq!(ana.json(&["audit", "verify", "all"]).await, exported);

    let running = ["calls", "list", "--state", "running"];
    until("the last outcomes", async || ana.json(&running).await == json!([])).await;
    let erased = ana.json(&["audit", "prune", "--before", "0s"]).await;
    assert_eq!(erased, json!({"calls": 1060, "payloads": 2120, "kept": 0}));
}
