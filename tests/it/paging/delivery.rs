//! How a page gets through: retries, pauses, restarts and escalation.

use std::time::Duration;

use sayso::model::alert::{Delivery, DeliveryState};
use sayso::model::listing::Listing;
use sayso::model::time::Span;
use serde_json::json;

use super::Answer::{Never, Status, Throttle};
use super::{Receiver, URL_SECRET, at, scene};
use crate::support::{Mock, Site, contract, eventually, until};

/// Oldest first.
async fn deliveries(site: &Site) -> Vec<Delivery> {
    let listing = Listing { all: true, reverse: true, ..Listing::default() };
    site.admin.client.deliveries(&listing).await.unwrap().items
}

async fn delivery_that_is(site: &Site, state: DeliveryState) -> Delivery {
    let probe = async || deliveries(site).await.into_iter().find(|it| it.state == state);
    eventually(&format!("a delivery that is {state}"), probe).await
}

#[tokio::test]
async fn a_failing_page_is_shown_and_retried_under_one_id_with_growing_pauses() {
    let receiver = Receiver::start().await;
    receiver.answer([Status(500), Status(401)]);
    let (_mock, site, agent) = scene(&receiver.entry("name = \"on-call\"")).await;
    agent.call("write", at("a")).await.is("held");
    let (first, second, third) =
        (receiver.post(0).await, receiver.post(1).await, receiver.post(2).await);
    assert!(second.at - first.at >= Duration::from_millis(990));
    assert!(third.at - second.at >= Duration::from_millis(1990));

    let listed = site.admin.sayso(&["deliveries", "list"]).await.ok();
    assert!(!listed.shows(&["retrying", "on-call", "401"]).stdout.contains(URL_SECRET));
    assert_eq!(site.admin.client.overview().await.unwrap().counts.deliveries_failing, 1);
    site.admin.sayso(&["doctor"]).await.fails(1, "").shows(&["sayso deliveries list"]);

    receiver.answer([Status(204)]);
    site.clock.advance("5m");
    let delivered = delivery_that_is(&site, DeliveryState::Delivered).await;
    for post in receiver.posts() {
        assert_eq!((post.header("webhook-id"), &post.text), (delivered.id.as_str(), &first.text));
    }
    assert_eq!(site.admin.json(&["deliveries", "list"]).await, json!([]));
}

#[tokio::test]
async fn a_429_pauses_every_page_to_that_receiver_even_across_a_restart() {
    let in_ten_minutes = (chrono::Utc::now() + Duration::from_secs(600)).to_rfc2822();
    for wait in ["600".to_owned(), in_ten_minutes.replace("+0000", "GMT")] {
        let (busy, other) = (Receiver::start().await, Receiver::start().await);
        busy.answer([Throttle(wait), Status(200)]);
        let (_mock, mut site, agent) = scene(&(busy.entry("") + &other.entry(""))).await;
        agent.call("write", at("a")).await.is("held");
        let paused = delivery_that_is(&site, DeliveryState::Retrying).await;
        assert!(paused.next_attempt_at.unwrap().since(paused.created_at) > Span::minutes(6));

        site.restart().await;
        for (index, path) in [(1, "b"), (2, "c")] {
            agent.call("write", at(path)).await.is("held");
            other.post(index).await;
        }
        assert_eq!(busy.posts().len(), 1);
        site.clock.advance("11m");
        busy.post(3).await;
    }
}

#[tokio::test]
async fn a_page_outlives_a_server_killed_before_or_while_sending_it() {
    let (receiver, mock) = (Receiver::start().await, Mock::start(&["write"]).await);
    let mut site = Site::spawn(&mock.config()).await;
    site.admit(&contract("write", "write")).await;
    let id = site.agent(json!({})).await.call("write", at("a")).await.is("held").id();
    site.kill().await;

    receiver.answer([Never, Status(200)]);
    site.configure(&(mock.config() + &receiver.entry("")));
    site.serve().await;
    let first = receiver.post(0).await;
    assert_eq!(first.body["data"]["id"], id.as_str());
    site.kill().await;
    site.serve().await;
    assert_eq!(receiver.post(1).await.header("webhook-id"), first.header("webhook-id"));
    delivery_that_is(&site, DeliveryState::Delivered).await;
    assert!(!site.log().contains(URL_SECRET));
}

#[tokio::test]
async fn only_what_is_still_undecided_escalates() {
    let (team, manager) = (Receiver::start().await, Receiver::start().await);
    let (_mock, site, agent) =
        scene(&(team.entry("") + &manager.entry("after = \"10 minutes\""))).await;
    let decided = agent.call("write", at("a")).await.is("held").id();
    let left = agent.call("write", at("b")).await.is("held").id();
    team.post(1).await;
    site.admin.approve(&decided).await.unwrap();
    assert_eq!(team.post(2).await.body["data"]["outcome"], "approved");
    assert!(manager.posts().is_empty());

    site.clock.advance("11m");
    assert_eq!(manager.post(0).await.body["data"]["id"], left.as_str());
    site.admin.deny(&left, "no").await.unwrap();
    for end in [manager.post(1).await.body, team.post(3).await.body] {
        assert_eq!((&end["type"], &end["data"]["id"]), (&json!("hold.resolved"), &json!(left)));
    }
    assert_eq!(deliveries(&site).await.len(), 6);
}

#[tokio::test]
async fn a_refusal_for_good_waits_for_a_person_and_a_hung_receiver_holds_up_no_other() {
    let (hung, slack) = (Receiver::start().await, Receiver::start().await);
    hung.answer([Never]);
    slack.answer([Status(404), Status(200)]);
    let (_mock, site, agent) = scene(&(hung.entry("") + &slack.entry("format = \"slack\""))).await;
    agent.call("write", at("a")).await.is("held");
    let failed = delivery_that_is(&site, DeliveryState::Failed).await;
    assert_eq!((failed.attempts, failed.next_attempt_at), (1, None));

    let (id, stranger) = (failed.id.as_str(), site.person("sam", &["approver"], &["legal"]).await);
    stranger.sayso(&["deliveries", "show", id]).await.ok().shows(&["404", "mock.write"]);
    stranger.sayso(&["deliveries", "retry", id]).await.fails(1, "operator");
    site.admin.sayso(&["deliveries", "retry", id]).await.ok();
    assert_eq!(delivery_that_is(&site, DeliveryState::Delivered).await.id, failed.id);
    site.admin.sayso(&["deliveries", "retry", id]).await.fails(1, "nothing to retry");
}

#[tokio::test]
async fn a_page_that_is_decided_while_failing_is_cancelled_and_never_follows_its_end() {
    let receiver = Receiver::start().await;
    receiver.answer([Throttle("600".into()), Status(200)]);
    let (_mock, site, agent) = scene(&receiver.entry("")).await;
    let id = agent.call("write", at("a")).await.is("held").id();
    delivery_that_is(&site, DeliveryState::Retrying).await;
    site.admin.deny(&id, "no").await.unwrap();
    delivery_that_is(&site, DeliveryState::Cancelled).await;
    site.clock.advance("11m");
    delivery_that_is(&site, DeliveryState::Delivered).await;
    let kinds: Vec<_> = receiver.posts().iter().map(|post| post.body["type"].clone()).collect();
    assert_eq!(kinds, ["hold.opened", "hold.resolved"]);

    site.clock.advance("31d");
    let forgotten = async || deliveries(&site).await.is_empty().then_some(());
    eventually("old deliveries to be forgotten", forgotten).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/suites/postgres.sh"]
async fn two_replicas_send_each_page_once() {
    let receiver = Receiver::start().await;
    let (_mock, site, agent) = scene(&receiver.entry("")).await;
    let mut other = site.replica();
    other.serve().await;
    let mut ids = Vec::new();
    for path in 0..10 {
        ids.push(agent.call("write", at(&path.to_string())).await.is("held").id());
    }
    receiver.post(9).await;
    for id in &ids {
        other.admin.deny(id, "no").await.unwrap();
    }
    let delivered = async || {
        let all = deliveries(&site).await;
        (all.iter().filter(|it| it.state == DeliveryState::Delivered).count() == 20).then_some(all)
    };
    assert_eq!(eventually("twenty deliveries", delivered).await.len(), 20);
    assert_eq!(receiver.posts().len(), 20);
}

#[tokio::test]
async fn one_agents_pages_are_merged_past_a_rate_and_anothers_are_not() {
    let receiver = Receiver::start().await;
    let (_mock, site, agent) = scene(&receiver.entry("")).await;
    for number in 0..10 {
        agent.call("write", at(&format!("{number}"))).await.is("held");
        receiver.post(number).await;
    }
    for number in 10..30 {
        agent.call("write", at(&format!("{number}"))).await.is("held");
    }
    site.agent(serde_json::json!({"agent": "other"})).await.call("write", at("a")).await.is("held");
    let all = || receiver.posts().into_iter().map(|post| post.text).collect::<String>();
    until("the other's page", async || all().contains("asked by other")).await;
    site.clock.advance("61s");
    until("a merged page", async || all().contains("more like it")).await;
    assert!(receiver.posts().len() <= 13, "{}", all());
}
