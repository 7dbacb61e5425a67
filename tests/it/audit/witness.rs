//! A home remembers the last checkpoint that it saw.

use serde_json::json;

use super::{Story, at, first, records, relink};
use crate::support::{Site, until};

/// Replaces the stored history with `lines`, as one who can write to the database could.
async fn rewrite(site: &mut Site, lines: &[String]) {
    site.stop().await;
    let quote = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let rows = lines.iter().zip(records(lines)).map(|(line, record)| {
        let [kind, subject] = ["kind", "subject"].map(|name| quote(record[name].as_str().unwrap()));
        format!("({}, {kind}, {subject}, {})", record["seq"], quote(line))
    });
    let hash = sayso::model::digest::Digest::of_bytes(lines.last().unwrap().as_bytes());
    for sql in [
        "DELETE FROM ledger".to_owned(),
        format!("INSERT INTO ledger VALUES {}", rows.collect::<Vec<_>>().join(", ")),
        format!("UPDATE head SET seq = {}, hash = '{hash}'", lines.len()),
    ] {
        site.database.query(&sql).await;
    }
    // With this file, the server would notice by itself.
    std::fs::remove_file(site.admin.path().join("server.head")).unwrap();
    site.serve().await;
}

#[tokio::test]
async fn a_history_that_was_rolled_back_raises_an_alarm_until_it_is_accepted() {
    let mut story = Story::told().await;
    assert_eq!(story.site.admin.sayso(&["status"]).await.ok().stderr, "");
    assert_eq!(story.bo.client.witness().await.unwrap().alarm, None);
    let lines = story.site.database.ledger().await;
    rewrite(&mut story.site, &lines[..lines.len() - 1]).await;

    let (ana, bo) = (&story.site.admin, &story.bo);
    assert_eq!(ana.sayso(&["audit", "verify"]).await.shows(&["BROKEN", "is gone"]).code, 1);
    // The ledger grows past the lost record, which does not make it the same history.
    story.agent.call("read", at("a")).await.is("allowed");
    story.agent.call("read", at("b")).await.is("allowed");
    for person in [ana, bo] {
        let listed = person.sayso(&["approvals", "list", "--json"]).await.fails(0, "ALARM");
        assert!(listed.json().is_array());
        person.sayso(&["audit", "checkpoint"]).await.fails(1, "ALARM");
    }
    let alarm = bo.client.witness().await.unwrap().alarm.unwrap();
    let lost = alarm.lost.unwrap();
    assert!(lost.seq as usize == lines.len() && lost.is_signed_by(&bo.client.about().key));

    ana.sayso(&["audit", "accept"]).await.ok();
    assert_eq!(ana.sayso(&["audit", "verify"]).await.ok().stderr, "");
    bo.sayso(&["status"]).await.fails(0, "ALARM");
}

#[tokio::test]
async fn a_relinked_history_passes_a_stranger_and_fails_a_witness() {
    let mut story = Story::told().await;
    let mut history = records(&story.export(&[]).await);
    history.retain(|record| record["kind"] != "checkpoint");
    let denied = first(&history, "call.denied");
    history[denied]["data"]["reason"] = json!("stopped");
    history.extend([history[denied].clone(), history[denied].clone()]);
    rewrite(&mut story.site, &relink(history)).await;

    let stranger = story.site.person("cy", &["auditor"], &[]).await;
    stranger.sayso(&["audit", "export", "--out", "new"]).await.ok();
    let ana = &story.site.admin;
    ana.write("new", stranger.read("new"));
    for args in [&["audit", "verify", "new", "--json"][..], &["audit", "verify", "--json"]] {
        assert_eq!(ana.sayso(args).await.json()["fault"]["check"], "history");
    }
    ana.sayso(&["status"]).await.fails(0, "ALARM");
}

#[tokio::test]
async fn an_older_export_verifies_with_a_note_and_a_spoilt_memory_is_named() {
    let story = Story::told().await;
    let ana = &story.site.admin;
    story.export(&[]).await;
    ana.sayso(&["approvals", "deny", story.held.as_str(), "--reason", "No."]).await.ok();
    ana.sayso(&["audit", "verify", "ledger.jsonl"]).await.fails(0, "not the newest");

    let memory = format!("checkpoints/{}.json", ana.client.about().registry);
    ana.write(&memory, "{");
    ana.sayso(&["status"]).await.fails(0, "was not checked");
    ana.sayso(&["audit", "verify"]).await.fails(2, &ana.client.about().registry.to_string());
    assert_eq!(ana.read(&memory), "{");
}

#[tokio::test]
async fn the_console_shows_the_alarm_even_over_a_dialog_until_it_is_accepted() {
    let mut site = Site::start("").await;
    let before = site.database.ledger().await;
    site.person("ben", &["auditor"], &[]).await;
    let console = site.admin.terminal(&[]);
    let head = site.admin.client.witness().await.unwrap().checkpoint.seq;
    assert!(head > i64::try_from(before.len()).unwrap());
    console.shows("● live").await;
    rewrite(&mut site, &before).await;

    console.shows("ALARM  The ledger's history has changed").await;
    console.shows("● live").await;
    assert!(console.press_for("!", "See what it touches?").await.contains("ALARM"));
    site.admin.sayso(&["audit", "accept"]).await.ok();
    until("the alarm to end", async || !console.screen().contains("ALARM")).await;
}
