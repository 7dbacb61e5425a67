//! Holding through the tasks extension.

use futures_util::future::join_all;
use sayso::model::approval::Scope;
use sayso::model::call::{CallState, CallStatus};
use sayso::model::ids::CallId;
use sayso::model::time::{Clock, SystemClock};
use serde_json::{Value, json};

use super::{OBSERVED, Rig, assert_refused};
use crate::support::{Agent, Reply, eventually};

fn declaring(mut params: Value) -> Value {
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    params
}

async fn begin(agent: &Agent, path: &str) -> CallId {
    let call = declaring(json!({"name": "write", "arguments": {"path": path}}));
    let reply = agent.modern().request("tools/call", call).await;
    let task = reply.result();
    assert_eq!((&task["resultType"], &task["status"]), (&json!("task"), &json!("working")));
    task["taskId"].as_str().unwrap().parse().unwrap()
}

async fn ask(agent: &Agent, method: &str, task: &CallId) -> Reply {
    agent.modern().request(method, declaring(json!({"taskId": task}))).await
}

async fn status(agent: &Agent, task: &CallId) -> Value {
    ask(agent, "tasks/get", task).await.result()["status"].clone()
}

/// Polls until the task completes, and gives its result as if it were a call's.
async fn result(agent: &Agent, task: &CallId) -> Reply {
    eventually("the task to complete", async || {
        let reply = ask(agent, "tasks/get", task).await;
        assert_eq!(reply.result()["taskId"], json!(task), "{reply:#?}");
        let message = reply.result().clone();
        (message["status"] == "completed").then_some(Reply { message, ..reply })
    })
    .await
}

#[tokio::test]
async fn a_task_survives_crashes_and_runs_once_when_it_is_polled() {
    let mut rig = Rig::spawn("hold_for = \"10m\"").await;
    let task = begin(&rig.agent, "a").await;
    assert_eq!(begin(&rig.agent, "a").await, task);
    assert!(rig.site.call(&task).await.call.is_awaited(SystemClock.now()));
    rig.site.kill().await;
    rig.site.serve().await;
    assert_eq!(status(&rig.agent, &task).await, "working");

    rig.site.admin.approve(&task).await.unwrap();
    rig.site.restart().await;
    assert!(rig.mock.received().is_empty(), "it ran with nobody there");
    let results = join_all((0..8).map(|_| result(&rig.agent, &task))).await;
    let first = results[0].clone().is("allowed");
    assert_eq!(first.result()["structuredContent"], json!({"path": "a"}));
    assert!(results.iter().all(|it| it.result() == first.result()));

    rig.site.kill().await;
    rig.site.serve().await;
    let mut bridge = rig.agent.modern().over_stdio().await;
    let again = bridge.request("tasks/get", declaring(json!({"taskId": task}))).await;
    assert_eq!(again.result()["result"], *first.result());
    assert_eq!(rig.mock.calls("write").len(), 1);
    // Its result has been heard, so the same call is now a new request.
    assert_ne!(begin(&rig.agent, "a").await, task);
}

#[tokio::test]
async fn a_task_is_private_to_its_delegation_and_needs_the_extension() {
    let rig = Rig::start("").await;
    let task = begin(&rig.agent, "a").await;
    rig.site.admin.approve(&task).await.unwrap();
    let read = rig.agent.modern().request("tools/call", declaring(json!({"name": "read"}))).await;
    let read = read.is("allowed").id();

    let twin = rig.site.agent(json!({})).await;
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        for (agent, id) in [(&twin, &task), (&rig.agent, &read)] {
            assert_refused(&ask(agent, method, id).await, 200, "names no task");
        }
        let undeclared = rig.agent.modern().request(method, json!({"taskId": task})).await;
        assert_eq!((undeclared.http_status, undeclared.error_code()), (400, Some(-32021)));
    }
    assert_eq!(rig.site.call(&task).await.call.state, CallState::Approved);
    assert!(rig.mock.calls("write").is_empty());
}

#[tokio::test]
async fn cancelling_withdraws_what_has_not_been_sent() {
    let rig = Rig::start("").await;
    let (held, approved) = (begin(&rig.agent, "a").await, begin(&rig.agent, "b").await);
    let sent = begin(&rig.agent, "c").await;
    rig.site.admin.approve(&approved).await.unwrap();
    rig.site.admin.approve(&sent).await.unwrap();
    result(&rig.agent, &sent).await.is("allowed");

    for (task, ends) in [(&held, "cancelled"), (&approved, "cancelled"), (&sent, "completed")] {
        let acknowledged = ask(&rig.agent, "tasks/cancel", task).await;
        assert_eq!(*acknowledged.result(), json!({"resultType": "complete"}));
        assert_eq!(status(&rig.agent, task).await, ends);
    }
    assert_eq!(rig.site.call(&held).await.call.state, CallState::Withdrawn);
    assert!(rig.site.admin.approve(&held).await.is_err());
    assert_eq!(rig.mock.calls("write"), [json!({"path": "c"})]);
}

#[tokio::test]
async fn a_denial_an_expiry_or_a_revocation_completes_a_task_with_its_reason() {
    let rig = Rig::start("").await;
    let (agent, admin) = (&rig.agent, &rig.site.admin);
    let (denied, late) = (begin(agent, "a").await, begin(agent, "b").await);
    admin.deny(&denied, "Not that file.").await.unwrap();
    assert!(result(agent, &denied).await.denied("denied-by-owner").text().contains("that file"));
    admin.approve(&late).await.unwrap();
    rig.site.clock.advance("16m");
    result(agent, &late).await.denied("approval-expired");

    let (ran, revoked) = (begin(agent, "c").await, begin(agent, "d").await);
    admin.approve(&ran).await.unwrap();
    admin.approve(&revoked).await.unwrap();
    result(agent, &ran).await.is("allowed");
    admin
        .sayso(&["delegations", "revoke", agent.delegation.as_str(), "--reason", "Done"])
        .await
        .ok();
    result(agent, &revoked).await.denied("delegation-revoked");
    let withheld = result(agent, &ran).await.is("unknown");
    assert!(withheld.is_error() && withheld.result().get("structuredContent").is_none());
    assert_eq!(rig.mock.calls("write"), [json!({"path": "c"})]);
}

#[tokio::test]
async fn a_task_waits_out_an_outage_and_follows_changed_facts() {
    let rig = Rig::with_terms("", OBSERVED).await;
    let task = begin(&rig.agent, "a").await;
    rig.site.admin.approve(&task).await.unwrap();
    rig.mock.set_down(true);
    assert_eq!(status(&rig.agent, &task).await, "working");

    rig.mock.on("look", |_| async { json!({"content": [], "structuredContent": {"size": 7}}) });
    rig.mock.set_down(false);
    eventually("the approval to be void", async || {
        assert_eq!(status(&rig.agent, &task).await, "working");
        (rig.site.call(&task).await.call.state == CallState::Voided).then_some(())
    })
    .await;
    let asked_again = rig.site.held_call().await.id;
    assert!(rig.mock.calls("write").is_empty());
    rig.site.admin.approve(&asked_again).await.unwrap();
    assert_eq!(result(&rig.agent, &task).await.is("allowed").id(), asked_again);
    assert_eq!(rig.mock.calls("write").len(), 1);
}

#[tokio::test]
async fn a_standing_grant_serves_a_task_that_was_already_waiting() {
    let rig = Rig::start("").await;
    let (first, second) = (begin(&rig.agent, "a").await, begin(&rig.agent, "b").await);
    let bounds = serde_json::from_value(json!({"uses": 2})).unwrap();
    rig.site.admin.approve_with(&first, Scope::Standing(bounds)).await.unwrap();
    result(&rig.agent, &second).await.is("allowed");
    result(&rig.agent, &first).await.is("allowed");
    begin(&rig.agent, "c").await;
    assert_eq!(rig.mock.calls("write").len(), 2);
}

mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs the PostgreSQL that .ci/suites/postgres.sh starts"]
    async fn a_task_polled_at_two_replicas_runs_once() {
        let Rig { mock, site, agent } = Rig::spawn("").await;
        let mut replica = site.replica();
        replica.serve().await;
        let agents = [Agent::new(&replica.url(), &agent.token, agent.delegation.clone()), agent];
        let task = begin(&agents[0], "a").await;
        site.admin.approve(&task).await.unwrap();
        for result in join_all(agents.iter().cycle().take(8).map(|it| result(it, &task))).await {
            assert_eq!(result.is("allowed").id(), task);
        }
        assert_eq!(mock.calls("write").len(), 1);
    }
}
