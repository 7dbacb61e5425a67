//! A store that cannot be written denies, says why, and needs no help once it can again.

use sayso::model::call::CallState;
use tokio::process::Command;

use super::{ALLOW_ALL, at, metric, scene, stall_writes};
use crate::support::{Ran, eventually, until};

#[tokio::test]
async fn a_locked_database_denies_until_it_is_free() {
    let (mock, site, agent) = scene("").await;
    let approved = agent.call("write", at("a")).await.is("held").id();
    site.admin.approve(&approved).await.unwrap();

    let lock = site.database.lock().await;
    let (read, write) = tokio::join!(agent.call("read", at("a")), agent.call("write", at("a")));
    for reply in [read, write] {
        let text = reply.denied("store-unavailable").text();
        assert!(text.contains("nothing ran") && text.contains("repeat"), "{text}");
    }
    assert!(mock.received().is_empty());
    site.admin.sayso(&["stop", "--all", "--reason", "r"]).await.fails(2, "lock");
    site.admin.sayso(&["doctor"]).await.fails(1, "").shows(&["holds its lock"]);
    assert!(metric(&site, "sayso_commit_failures_total").await >= 1.0);
    assert!(site.log().contains("lock"));

    drop(lock);
    until("a read", async || agent.call("read", at("a")).await.status() == "allowed").await;
    assert_eq!(agent.call("write", at("a")).await.is("allowed").id(), approved);
    assert_eq!(mock.calls("write"), [at("a")]);
    site.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn an_outcome_that_arrives_during_a_short_outage_is_not_lost() {
    let (mock, site, agent) = scene("").await;
    site.apply_policy(ALLOW_ALL).await;
    let gate = stall_writes(&mock);
    let running = agent.call_in_background("write", at("a"));
    eventually("the write to be sent", async || mock.calls("write").pop()).await;

    let lock = site.database.lock().await;
    gate.add_permits(1);
    until("a failed write", async || site.log().contains("a write failed")).await;
    drop(lock);
    let id = running.await.unwrap().is("allowed").id();
    assert_eq!(site.call(&id).await.call.state, CallState::Succeeded);
}

#[tokio::test]
#[ignore = "needs prlimit, and SQLite: .ci/suites/postgres.sh"]
async fn a_store_that_cannot_grow_denies_until_it_can() {
    let (mock, site, agent) = scene("").await;
    site.apply_policy(ALLOW_ALL).await;
    let limit = async |bytes: &str| {
        let arguments = [format!("--pid={}", site.pid()), format!("--fsize={bytes}:")];
        Ran::of(Command::new("prlimit").args(arguments)).await.ok();
    };
    let used = site.admin.path().join("sayso.db-wal").metadata().unwrap().len();
    limit(&(used + 500_000).to_string()).await;

    let (mut allowed, mut denied) = (Vec::new(), Vec::new());
    for n in 0..1000 {
        let arguments = at(format!("{n} {}", "x".repeat(20_000)));
        let reply = agent.call("write", arguments.clone()).await;
        match reply.status() {
            "allowed" => allowed.push(reply.id()),
            "denied" => denied.push((reply.denied("store-unavailable"), arguments)),
            // An outcome that could not be recorded has opened an incident.
            "held" => assert_eq!(reply.decision()["reason"], "open-incident"),
            _ => drop(reply.is("unknown")),
        }
        if denied.len() == 5 {
            break;
        }
    }
    assert!(!allowed.is_empty() && denied.len() == 5);
    assert!(denied.iter().all(|(_, arguments)| !mock.calls("write").contains(arguments)));
    assert!(site.log().contains("disk"), "{}", site.log());

    limit("unlimited").await;
    // A batch that began under the limit can still fail, and takes the queue with it.
    until("a call", async || agent.call("read", at("again")).await.status() == "allowed").await;
    for id in &allowed {
        assert_eq!(site.call(id).await.call.state, CallState::Succeeded);
    }
    site.admin.sayso(&["audit", "verify"]).await.ok();
    let ledger = site.database.unbroken_ledger().await;
    let authorized = ledger.iter().filter(|record| record["kind"] == "call.authorized");
    assert_eq!(authorized.count(), mock.received().len());
}
