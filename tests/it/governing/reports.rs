//! `sayso report`, and the lists' periods, CSV and following.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{run, text};
use crate::support::{Desk, Mock, Site, contract, refund};

/// Ids carry the time, so these tests run the server as a process, on the real clock.
#[tokio::test]
async fn a_report_counts_what_the_provider_and_the_people_did() {
    let desk = Desk::spawn("").await;
    let (bot, other) = (desk.bot().await, desk.bot_with(json!({"agent": "other"})).await);
    bot.call("refund_order", refund("A-1001", 2500)).await.is("allowed");
    bot.call("refund_order", refund("G-2001", 100)).await.is("denied");
    other.call("get_order", json!({"order_id": "A-1001"})).await.is("allowed");
    for cents in 0..10 {
        let id = bot.call("refund_order", refund("A-1003", 20_000 + cents)).await.is("held").id();
        desk.ben.approve(&id).await.unwrap();
    }
    bot.call("refund_order", refund("A-1003", 20_000)).await.is("allowed");
    let ana = &desk.admin;
    run(ana, "report").await.ok().shows(&["225.00 USD", "above-limit is nearly always approved"]);
    let denied = other.call("refund_order", refund("A-1001", 15_000)).await.is("held").id();
    desk.ben.deny(&denied, "No.").await.unwrap();

    let all = run(ana, "report --json").await.ok().json();
    let counts = |it: &Value| {
        ["calls", "refused", "held", "approved", "denied", "expired"]
            .map(|key| it[key].as_u64().unwrap())
    };
    assert_eq!(counts(&all), [14, 1, 11, 10, 1, 0]);
    let paid: i64 = ["A-1001", "A-1003"].iter().flat_map(|order| desk.paid(order)).sum();
    assert_eq!(all["money"], json!([format!("{}.00 USD", paid / 100)]));
    assert_eq!(all["effects"], json!({"verified": 2}));
    assert_eq!(all["by_rule"]["above-limit"]["is_routine"], false);
    assert_eq!(counts(&run(ana, "report --agent other --json").await.json()), [2, 0, 1, 0, 1, 0]);
    assert_eq!(counts(&run(ana, "report --tenant globex --json").await.json()), [0; 6]);
    assert_eq!(counts(&run(ana, "report --until 1h --json").await.json()), [0; 6]);
    run(ana, "report --markdown").await.shows(&["| above-limit | 11 | 11 | 10 | 1 | 0 | 90% |"]);
    run(ana, "report --since 1h --until 2h").await.fails(1, "not after its start");
    let metrics = desk.get("/metrics").await.unwrap().text().await.unwrap();
    assert!(metrics.contains("sayso_time_to_decide_seconds_count 11"), "{metrics}");

    let console = ana.terminal(&[]);
    console.shows("live").await;
    console.press_for("7", "225.00 USD").await;
    console.press_for("j", "rule above-limit").await;
    console.press_for("\r", "1/11").await;
    console.press_for("\x1b", "TREND").await;
    console.press_for("6", "RECORD").await;
    console.press_for("V", "✓ verified").await;
}

#[tokio::test]
async fn lists_take_a_period_and_an_agent_and_export_no_formula() {
    let mock = Mock::start(&["write"]).await;
    let site = Site::spawn(&mock.config()).await;
    site.admit(&(contract("write", "write") + "[resource]\nid = 'arguments.path'")).await;
    site.apply_policy("permit (principal, action, resource);").await;
    let (one, two) =
        (site.agent(json!({"agent": "one"})).await, site.agent(json!({"agent": "two"})).await);
    one.call("write", json!({"path": "=HYPERLINK(\"x\"),y"})).await.is("allowed");
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    let late = two.call("write", json!({"path": "late"})).await.is("allowed").id();
    let (ana, between) = (&site.admin, site.call(&late).await.call.created_at);
    for list in ["calls", "effects", "audit"] {
        let csv =
            async |flags: String| run(ana, &format!("{list} list --csv {flags}")).await.ok().stdout;
        for (flags, has_early) in [
            (format!("--until {between}"), true),
            (format!("--since {between}"), false),
            ("--agent one".into(), true),
            ("--agent two".into(), false),
        ] {
            let rows = csv(flags).await;
            assert_eq!(
                (rows.contains("\"'=HYPERLINK(\"\"x\"\"),y\""), rows.contains(",late,")),
                (has_early, !has_early),
                "{rows}"
            );
            assert!(!rows.contains(",=") && !rows.contains(",\"="), "{rows}");
        }
        run(ana, &format!("{list} list")).await.shows(&["RESOURCE", "late"]);
    }
    run(ana, "audit list --agent two").await.shows(&["effect.observed", "delegation.issued"]);
}

#[tokio::test]
async fn following_the_ledger_skips_nothing_across_a_restart() {
    let mut site = Site::start("").await;
    let mut command = site.admin.command(&["audit", "list", "--follow", "--after", "1", "--json"]);
    let mut child =
        command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next =
        async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();
    assert_eq!(next().await["seq"], 2);
    site.restart().await;
    run(&site.admin, "stop --all --reason drill").await.ok();
    for seq in 3.. {
        let record = next().await;
        assert_eq!(record["seq"], seq);
        if text(&record["kind"]) == "stop.placed" {
            break;
        }
    }
}
