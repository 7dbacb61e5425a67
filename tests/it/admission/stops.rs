//! Taking authority away: what is told before and after, and what reaches the provider.

use sayso::model::approval::{Bounds, Scope};
use sayso::model::call::CallState;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{ask, run, text};
use crate::support::{Agent, Mock, Site, contract, text_result, until};

async fn scene() -> (Mock, Site) {
    let mock = Mock::start(&["read", "write", "slow"]).await;
    let site = Site::start(&mock.config()).await;
    for (tool, effect) in [("read", "read"), ("write", "write"), ("slow", "write")] {
        site.admit(&contract(tool, effect)).await;
    }
    (mock, site)
}

fn at(path: &str) -> Value {
    json!({"path": path})
}

/// Gives the agent a standing grant for a tool, which its next call with `at("a")` begins to use.
async fn grant(site: &Site, agent: &Agent, tool: &str) -> Value {
    let held = agent.call(tool, at("a")).await.is("held").id();
    let scope = Scope::Standing(Bounds { uses: 9, total: None, ..Bounds::default() });
    site.admin.approve_with(&held, scope).await.unwrap();
    ask(&site.admin, "grants list").await[0]["id"].take()
}

#[tokio::test]
async fn each_scope_stops_what_it_names_and_later_delegations_too() {
    let (mock, other) = (Mock::start(&["read", "write"]).await, Mock::start(&["look"]).await);
    let site = Site::start(&(mock.config() + &other.config_as("other"))).await;
    site.apply_policy("permit (principal, action, resource);").await;
    site.admit(&contract("read", "read")).await;
    site.admit(&contract("write", "write")).await;
    site.admit(&contract("look", "read").replace("mock", "other")).await;
    let terms = json!({"agent": "bot", "user": "bo", "tenant": "acme", "capabilities": ["*"]});
    let (named, bystander) = (site.agent(terms.clone()).await, site.agent(json!({})).await);

    let everything = ["read", "write", "look"];
    for (scope, stopped, for_all) in [
        ("--agent bot", &everything[..], false),
        ("--user bo", &everything, false),
        ("--tenant acme", &everything, false),
        ("--provider mock", &["read", "write"], true),
        ("--writes", &["write"], true),
        ("--all", &everything, true),
    ] {
        let stop = ask(&site.admin, &format!("stop {scope} --reason drill")).await;
        let later = site.agent(terms.clone()).await;
        for (agent, caught) in [(&named, true), (&later, true), (&bystander, for_all)] {
            for tool in everything {
                let sent = || mock.received().len() + other.received().len();
                let (before, reply) = (sent(), agent.call(tool, json!({})).await);
                let is_stopped = caught && stopped.contains(&tool);
                assert_eq!(reply.decision()["reason"] == "stopped", is_stopped, "{scope} {tool}");
                assert_eq!(sent() - before, usize::from(!is_stopped), "{scope} {tool}");
            }
        }
        let lift = format!("stops lift {}", text(&stop["id"]));
        run(&site.admin, &lift).await.ok();
        run(&site.admin, &lift).await.fails(1, "already lifted");
        later.call("write", json!({})).await.is("allowed");
    }
}

#[tokio::test]
async fn the_preview_and_the_report_name_what_is_touched() {
    for (command, grant_stays) in [
        ("stop --writes", true),
        ("capabilities revoke mock.slow", false),
        ("delegations revoke ID", false),
    ] {
        let (mock, site) = scene().await;
        let (release, released) = watch::channel(false);
        mock.on("slow", move |_| {
            let mut released = released.clone();
            async move {
                released.wait_for(|it| *it).await.unwrap();
                text_result("done")
            }
        });
        let agent = site.agent(json!({})).await;
        site.agent(json!({"capabilities": ["mock.read"]})).await;
        let held = agent.call("slow", at("b")).await.is("held").id();
        let granted = grant(&site, &agent, "slow").await;
        let running = agent.call_in_background("slow", at("a"));
        until("the call to arrive", async || mock.calls("slow").len() == 1).await;

        let command =
            format!("{} --reason drill", command.replace("ID", agent.delegation.as_str()));
        let preview = ask(&site.admin, &format!("{command} --dry-run")).await;
        assert_ne!(site.call(&held).await.call.state, CallState::Voided);
        let report = ask(&site.admin, &command).await;
        release.send(true).unwrap();
        let sent = running.await.unwrap().is("allowed").id();
        let expected = json!({
            "delegations": [agent.delegation],
            "holds": [held],
            "grants": [granted],
            "running": [sent],
            "last_allowed": sent,
        });
        assert_eq!((&preview["impact"], &report["impact"]), (&expected, &expected), "{command}");
        assert_eq!(preview["holds"], expected["holds"]);
        assert_eq!(site.call(&held).await.call.state, CallState::Voided);
        assert!(site.admin.approve(&held).await.is_err());
        agent.call("slow", at("c")).await.is("denied");
        assert_eq!(mock.calls("slow").len(), 1);
        assert_eq!(ask(&site.admin, "grants list").await != json!([]), grant_stays);
    }
}

#[tokio::test]
async fn amid_traffic_a_report_ends_at_the_last_call_that_was_sent() {
    let (mock, site) = scene().await;
    site.apply_policy("permit (principal, action, resource);").await;
    let agent = site.agent(json!({})).await;
    let callers = (0..4).map(|caller| {
        let agent = agent.clone();
        tokio::spawn(async move {
            let mut allowed = vec![];
            for call in 0..5000 {
                let reply = agent.call("write", at(&format!("{caller} {call}"))).await;
                if reply.status() != "allowed" {
                    reply.denied("stopped");
                    break;
                }
                allowed.push(reply.id());
            }
            allowed
        })
    });
    let callers: Vec<_> = callers.collect();
    until("some traffic", async || mock.received().len() >= 8).await;
    let report = ask(&site.admin, "stop --writes --reason drill").await;

    let mut sent = vec![];
    for caller in callers {
        for id in caller.await.unwrap() {
            sent.push((site.call(&id).await.call.dispatched_at, id));
        }
    }
    assert_eq!(sent.len(), mock.received().len());
    assert_eq!(report["impact"]["last_allowed"], json!(sent.into_iter().max().unwrap().1));
}

#[tokio::test]
async fn an_approval_does_not_survive_a_stop_or_a_suspension() {
    let (mock, site) = scene().await;
    let agent = site.agent(json!({})).await;
    for (halt, undo) in [
        ("stop --all --reason drill", "stops lift"),
        ("capabilities suspend mock.write", "capabilities resume"),
    ] {
        let approved = agent.call("write", at("a")).await.is("held").id();
        site.admin.approve(&approved).await.unwrap();
        let halted = ask(&site.admin, halt).await;
        assert_eq!(halted["impact"]["holds"], json!([approved]));
        run(&site.admin, &format!("{undo} {}", text(&halted["id"]))).await.ok();
        assert_ne!(agent.call("write", at("a")).await.is("held").id(), approved);
    }
    assert!(mock.received().is_empty());
}

#[tokio::test]
async fn a_grant_waits_out_a_stop_and_ends_when_it_is_revoked() {
    let (mock, site) = scene().await;
    let (ana, agent) = (&site.admin, site.agent(json!({})).await);
    let granted = grant(&site, &agent, "write").await;
    agent.call("write", at("a")).await.is("allowed");
    let (first, second) =
        (ask(ana, "stop --writes --reason a").await, ask(ana, "stop --all --reason b").await);
    let lifted = run(ana, &format!("stops lift {}", text(&second["id"]))).await.ok();
    assert!(lifted.stderr.contains(text(&first["id"])));
    agent.call("write", at("b")).await.denied("stopped");
    run(ana, &format!("stops lift {}", text(&first["id"]))).await.ok();
    let last = agent.call("write", at("b")).await.is("allowed").id();

    let revoked = ask(ana, &format!("grants revoke {}", text(&granted))).await;
    assert_eq!(
        (&revoked["state"], &revoked["impact"]["last_allowed"]),
        (&json!("revoked"), &json!(last))
    );
    agent.call("write", at("c")).await.is("held");
    assert_eq!(mock.calls("write"), [at("a"), at("b")]);
}

#[tokio::test]
async fn a_mistyped_target_is_refused_in_a_preview_too() {
    let (_mock, site) = scene().await;
    for (command, cause) in [
        ("stop --provider mok", "no provider mok"),
        ("capabilities revoke mock.raed", "no capability"),
        ("delegations revoke dlg-0", "no delegation"),
        ("grants revoke grant-0", "no grant"),
    ] {
        for flag in ["", " --dry-run"] {
            run(&site.admin, &format!("{command} --reason r{flag}")).await.fails(1, cause);
        }
    }
    run(&site.admin, "stop --all --reason=").await.fails(1, "give a reason");
    let approver = site.person("bo", &["approver"], &["payments"]).await;
    for command in ["stop --all --reason r", "capabilities suspend mock.write"] {
        run(&approver, command).await.fails(1, "operator role");
    }
}

#[tokio::test]
async fn a_listening_agent_hears_of_each_change() {
    let (_mock, site) = scene().await;
    let agent = site.agent(json!({"expires": "1d"})).await;
    let url = site.url().join("mcp").unwrap();
    let request = sayso::net::http_client(&url).unwrap().get(url);
    let request = request.bearer_auth(&agent.token).header("Accept", "text/event-stream");
    let mut stream = request.timeout(crate::support::PATIENCE).send().await.unwrap();
    let mut tools_after_a_notice = async || loop {
        let chunk = stream.chunk().await.unwrap().expect("the stream ended");
        if String::from_utf8_lossy(&chunk).contains("notifications/tools/list_changed") {
            return agent.request("tools/list", json!({})).await;
        }
    };

    let stop = ask(&site.admin, "stop --writes --reason drill").await;
    assert_eq!(tools_after_a_notice().await.tool_names(), ["read"]);
    run(&site.admin, &format!("stops lift {}", text(&stop["id"]))).await.ok();
    assert_eq!(tools_after_a_notice().await.tool_names(), ["read", "slow", "write"]);
    run(&site.admin, "capabilities suspend mock.slow").await.ok();
    assert_eq!(tools_after_a_notice().await.tool_names(), ["read", "write"]);
    site.clock.advance("2d");
    assert_eq!(agent.request("tools/list", json!({})).await.http_status, 401);
    run(&site.admin, &format!("delegations renew {} --expires 365d", agent.delegation)).await.ok();
    assert_eq!(tools_after_a_notice().await.tool_names(), ["read", "write"]);
    site.clock.advance("91d");
    assert!(tools_after_a_notice().await.tool_names().is_empty());
    run(&site.admin, &format!("delegations revoke {} --reason r", agent.delegation)).await.ok();
    assert_eq!(tools_after_a_notice().await.http_status, 401);
}

#[tokio::test]
async fn a_change_to_one_delegation_reaches_its_agent_and_no_other() {
    let (mock, mut site) = scene().await;
    let mut listening = vec![];
    for name in ["revoked", "rekeyed", "bystander"] {
        let agent = site.agent(json!({"agent": name})).await;
        agent.call("read", json!({})).await.is("allowed");
        let url = site.url().join("mcp").unwrap();
        let request = sayso::net::http_client(&url).unwrap().get(url);
        let request = request.bearer_auth(&agent.token).header("Accept", "text/event-stream");
        let mut stream = request.timeout(crate::support::PATIENCE).send().await.unwrap();
        stream.chunk().await.unwrap();
        listening.push((agent, stream));
    }
    let [mut revoked, mut rekeyed, bystander] = listening.try_into().ok().unwrap();

    run(&site.admin, &format!("delegations revoke {} --reason r", revoked.0.delegation)).await.ok();
    site.admin.client.replace_delegation_token(&rekeyed.0.delegation).await.unwrap();
    for (_, stream) in [&mut revoked, &mut rekeyed] {
        while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains("changed")
        {
        }
    }
    revoked.0.call("read", json!({})).await.denied("delegation-revoked");
    assert_eq!(rekeyed.0.call("read", json!({})).await.http_status, 401);
    bystander.0.call("read", json!({})).await.is("allowed");
    assert_eq!(mock.calls("read").len(), 4);

    site.stop().await;
    let heard = bystander.1.text().await.unwrap();
    assert!(!heard.contains("changed"), "{heard}");
}

#[tokio::test]
async fn a_stop_that_catches_nobody_stands_and_warns() {
    let (_mock, site) = scene().await;
    site.agent(json!({"agent": "bot", "user": "uma", "tenant": "acme", "capabilities": ["*"]}))
        .await;
    for (flag, name) in [("agent", "bot"), ("user", "uma"), ("tenant", "acme")] {
        for (name, warns) in [(format!("{name}x"), true), (name.to_owned(), false)] {
            let ran = run(&site.admin, &format!("stop --{flag} {name} --reason r")).await.ok();
            assert_eq!(ran.stderr.contains("no delegation"), warns, "{}", ran.stderr);
        }
    }
    assert_eq!(ask(&site.admin, "stops list").await.as_array().unwrap().len(), 6);
}

#[tokio::test]
async fn the_warning_does_not_deny_a_delegation_that_has_nothing_to_call() {
    let (_mock, site) = scene().await;
    site.agent(json!({"agent": "bot", "capabilities": ["mock.read"]})).await;
    run(&site.admin, "capabilities revoke mock.read --reason r").await.ok();
    let ran = run(&site.admin, "stop --agent bot --reason r").await.ok();
    assert!(ran.stderr.contains("can call anything now"), "{}", ran.stderr);
}
