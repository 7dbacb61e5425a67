//! `plan`, `apply` and `pull`.

use serde_json::json;

use super::{run, text};
use crate::support::{Desk, Home, Mock, Ran, Site, contract, refund};

const REFUND: &str = "team/contracts/support.order.refund.toml";
const FLOW: &str = "@id(\"all\") permit (principal, action, resource);\n";

async fn digest(home: &Home) -> String {
    text(&run(home, "plan team --json").await.json()["digest"]).to_owned()
}

async fn apply(home: &Home, flags: &str) -> Ran {
    run(home, &format!("apply team --digest {} {flags}", digest(home).await)).await
}

async fn kinds(site: &Site) -> Vec<String> {
    let all = site.database.unbroken_ledger().await;
    all.iter().map(|it| text(&it["kind"]).to_owned()).filter(|it| it != "checkpoint").collect()
}

#[tokio::test]
async fn a_folder_is_pulled_planned_and_applied_on_one_signature() {
    let mock = Mock::start(&["read", "write", "erase"]).await;
    let site = Site::start(&mock.config()).await;
    site.admit(&contract("write", "write")).await;
    site.admit(&contract("erase", "destructive")).await;
    let (ana, agent) = (&site.admin, site.agent(json!({})).await);
    run(ana, "pull team").await.ok();
    run(ana, "plan team").await.ok().shows(&["Nothing would change"]);

    ana.write("team/contracts/mock.write.toml", contract("write", "read"));
    run(ana, "pull team").await.fails(1, "--force replaces it");
    ana.write("team/contracts/more/read.TOML", contract("read", "read"));
    ana.write("team/policy.cedar", FLOW);
    std::fs::remove_file(ana.path().join("team/contracts/mock.erase.toml")).unwrap();
    let before = kinds(&site).await;
    let plan = run(ana, "plan team").await;
    assert_eq!(plan.code, 1);
    plan.shows(&[
        "is now a read, so nobody will be asked",
        "+ mock.read",
        "+@id(\"all\")",
        "only with --prune: mock.erase",
    ]);
    assert_eq!(kinds(&site).await, before);

    let unix = digest(ana).await;
    ana.write("team/policy.cedar", format!("\u{feff}{}", FLOW.replace('\n', "\r\n")));
    assert_eq!(digest(ana).await, unix);
    apply(ana, "--carry-over").await.ok();
    assert_eq!(agent.tools().await, ["erase", "write"]);
    let call = agent.call("write", json!({})).await.is("allowed").id();
    run(ana, "plan team").await.ok();
    apply(ana, "--prune").await.ok().shows(&["1 retired"]);
    assert_eq!(agent.tools().await, ["write"]);

    run(ana, "audit verify").await.ok();
    run(ana, &format!("audit bundle {call} --out call.json")).await.ok();
    run(ana, "audit verify call.json").await.ok();
}

#[tokio::test]
async fn a_stale_or_broken_plan_applies_nothing() {
    let mock = Mock::start(&["a", "b"]).await;
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    ana.write("team/contracts/a.toml", contract("a", "write"));
    ana.write("team/policy.cedar", FLOW);
    let refused = async |digest: &str, cause| {
        let before = kinds(&site).await;
        run(ana, &format!("apply team --digest {digest}")).await.fails(1, cause);
        assert_eq!(kinds(&site).await, before);
    };
    let seen = digest(ana).await;
    mock.edit_tool("a", |tool| tool["description"] = "Also mails it.".into());
    refused(&seen, "stale").await;
    let seen = digest(ana).await;
    site.apply_policy("forbid (principal, action, resource);").await;
    refused(&seen, "stale").await;

    // The case is judged by the folder's policy, and not by the one in force.
    ana.write("team/contracts/b.toml", contract("b", "write") + "[[cases]]\nexpect = 'denied'");
    assert_eq!(run(ana, "plan team").await.shows(&["should be denied and was allowed"]).code, 2);
    refused(&digest(ana).await, "should be denied").await;
    ana.write("team/contracts/b.toml", contract("b", "write") + "expose_as = 'a'");
    refused(&digest(ana).await, "would see both").await;
    ana.write("team/contracts/b.toml", contract("b", "wrote"));
    refused(&digest(ana).await, "contracts/b.toml").await;

    ana.write("team/contracts/b.toml", contract("b", "write") + "environments = ['staging']");
    let rita = site.person("rita", &["reviewer"], &[]).await;
    let folder = ana.path().join("team");
    let as_rita = ["apply", folder.to_str().unwrap(), "--digest", &digest(ana).await];
    rita.sayso(&as_rita).await.fails(1, "admin");
    apply(ana, "").await.ok().shows(&["1 added"]);

    run(ana, "capabilities revoke mock.a --reason leaking").await.ok();
    run(ana, "plan team").await.shows(&["is back in service, though ana revoked it: leaking"]);
}

#[tokio::test]
async fn ci_plans_with_a_token_alone_and_reads_nothing() {
    let desk = Desk::start("").await;
    let (ana, bot) = (&desk.admin, desk.bot().await);
    run(ana, "pull team").await.ok();
    let case = "\n[[cases]]\ntenant = 'acme'\narguments = { order_id = 'A-1003', amount_cents = 21337 }\nexpect = 'held'\n";
    let cap = "\n[[cap]]\nname = 'daily'\namount = '30 USD'\nwindow = '24h'\nover = 'ask'\n";
    ana.write(REFUND, ana.read(REFUND) + case + cap);

    let ci = desk.person("ci", &["auditor"], &[]).await;
    let token = run(&ci, "logins token").await.ok().stdout;
    let (nowhere, folder, before) = (Home::new(), ana.path().join("team"), kinds(&desk).await);
    let mut command = nowhere.command(&["plan", folder.to_str().unwrap(), "--markdown"]);
    let plan =
        Ran::of(command.env("SAYSO_URL", desk.url().as_str()).env("SAYSO_TOKEN", token)).await;
    let plan = plan.shows(&[
        "### support.order.refund",
        "**narrows:** now has the cap daily",
        "were not run",
    ]);
    assert!(!plan.stdout.contains("A-1003") && !plan.stdout.contains("21337"), "{}", plan.stdout);
    assert_eq!(kinds(&desk).await, before);
    assert_eq!(std::fs::read_dir(nowhere.path()).unwrap().count(), 0);

    let digest = plan.stdout.split("--digest ").nth(1).unwrap().trim().trim_end_matches('`');
    let as_ci = ["apply", folder.to_str().unwrap(), "--digest", digest];
    ci.sayso(&as_ci).await.fails(1, "role");
    run(ana, &format!("apply team --carry-over --digest {digest}")).await.ok();
    bot.call("refund_order", refund("A-1001", 3100)).await.is("held");
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn a_shared_cap_changes_in_all_of_its_contracts_at_once() {
    let mock = Mock::start(&["a", "b"]).await;
    let site = Site::start(&mock.config()).await;
    let capped = |tool, calls| {
        let cap = format!("[[cap]]\nname = 'day'\ncalls = {calls}\nwindow = '24h'");
        site.admin.write(&format!("team/contracts/{tool}.toml"), contract(tool, "write") + &cap);
    };
    capped("a", 3);
    capped("b", 3);
    apply(&site.admin, "").await.ok();
    capped("a", 4);
    apply(&site.admin, "").await.fails(1, "other terms");
    capped("b", 4);
    run(&site.admin, "plan team").await.shows(&["the cap day rises from 3 calls to 4 calls"]);
    apply(&site.admin, "").await.ok().shows(&["2 changed"]);
}
