use serde_json::{Value, json};

use super::{Story, at};

#[tokio::test]
async fn a_bundle_tells_one_calls_story_and_verifies_by_itself() {
    let story = Story::told().await;
    let bo = &story.bo;
    bo.sayso(&["audit", "bundle", story.approved.as_str(), "--out", "call.json"]).await.ok();
    let text = bo.read("call.json");
    let bundle: Value = serde_json::from_str(&text).unwrap();
    for told in
        ["ana admitted mock.write", "ana let helper act for ana", "bo approved", "succeeded"]
    {
        assert!(bundle["story"].to_string().contains(told), "{told}: {}", bundle["story"]);
    }
    assert_eq!(bundle["payloads"][0]["value"], at("salary-of-ines"));
    assert!(!text.contains(story.granted.as_str()) && !text.contains("mock.read"));

    let verdict = story.verdict(format!("\u{feff}{}", text.replace('\n', "\r\n"))).await;
    let counts = ["ok", "signatures", "approved", "payloads"].map(|name| &verdict[name]);
    assert_eq!(json!(counts), json!([true, 4, 1, 2]));
    let reversed: serde_json::Map<_, _> =
        bundle.as_object().unwrap().clone().into_iter().rev().collect();
    assert_eq!(story.verdict(json!(reversed).to_string()).await, verdict);
    for changed in [
        text.replacen("bo approved", "ana approved", 1),
        text.replacen("salary-of-ines", "lunch", 1),
        text.replacen("\"story\":", "\"story\": [\"Nothing happened\"], \"story\":", 1),
        text.replacen("\"story\":", "\"note\": \"Nothing happened\", \"story\":", 1),
    ] {
        assert_eq!(story.verdict(changed).await["ok"], false);
    }
}

#[tokio::test]
async fn every_call_has_a_bundle_and_only_its_readers_get_the_payloads() {
    let story = Story::told().await;
    let ana = &story.site.admin;
    for call in ana.json(&["calls", "list"]).await.as_array().unwrap() {
        let id = call["id"].as_str().unwrap();
        let verdict = story.verdict(ana.sayso(&["audit", "bundle", id]).await.ok().stdout).await;
        assert_eq!(verdict["dispatches"], i32::from(call["state"] == "succeeded"), "{verdict}");
    }
    let (cy, id) = (story.site.person("cy", &["reviewer"], &[]).await, story.approved.as_str());
    cy.sayso(&["audit", "bundle", id]).await.fails(1, "only by its owners");
    let bare = cy.sayso(&["audit", "bundle", id, "--no-payloads"]).await.ok();
    assert!(!bare.stdout.contains("salary-of-ines"));
}
