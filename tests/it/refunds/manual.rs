//! The examples of `docs/contracts.md` and `docs/policy.md`, run as they are written.

use sayso::model::source::Source;
use sayso::model::time::Clock;
use serde_json::json;
use tokio::process::Command;

use super::{HARD_CEILING, REFUND, TWO_PERSON, default_policy_and, swap};
use crate::support::{BINARY, Desk, Home, Ran, Reply, refund};

const CONTRACTS: &str = include_str!("../../../docs/contracts.md");
pub const POLICY: &str = include_str!("../../../docs/policy.md");

pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// The four `refund` lines of the walk-through and the one after approval, with what each prints.
fn promised() -> Vec<(&'static str, &'static str)> {
    let lines = CONTRACTS.lines().filter_map(|line| line.split_once("# prints: "));
    let promised: Vec<_> = lines.collect();
    assert_eq!(promised.len(), 5);
    promised
}

fn decision(reply: &Reply) -> String {
    let parts = ["status", "reason", "effect"].map(|key| reply.decision()[key].as_str());
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn each_contract_is_admitted_and_does_what_the_page_says() {
    let desk = Desk::bare("").await;
    let [refunds, notes] = blocks(CONTRACTS, "toml").try_into().unwrap();
    desk.admit(refunds).await;
    desk.admit(&swap(notes, "https://orders.example.com/v1/orders/{id}", &desk.shop.order_url()))
        .await;
    let bot = desk.bot().await;
    for (command, prints) in promised() {
        let [_, order, cents] = command.split_whitespace().collect::<Vec<_>>().try_into().unwrap();
        let reply = bot.call(REFUND, refund(order, cents.parse().unwrap())).await;
        assert_eq!(decision(&reply), prints);
        if reply.status() == "held" {
            desk.ben.approve(&reply.id()).await.unwrap();
        }
    }
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![2500, 25_000], 2));

    let note = json!({"order_id": "A-1001", "note": "Ring first"});
    desk.ben.approve(&bot.call("set_note", note.clone()).await.id()).await.unwrap();
    assert_eq!(decision(&bot.call("set_note", note).await), "allowed verified");
}

#[tokio::test]
#[ignore = "needs bash, curl and jq; run by .ci/suites/manual.sh"]
async fn the_walk_through_runs_in_a_shell() {
    let folder = Home::new();
    folder.write("refund.toml", blocks(CONTRACTS, "toml")[0]);
    // The page's ports may be taken, and nobody need wait 25 seconds.
    let script = blocks(CONTRACTS, "sh").concat();
    let script = swap(&script, "demo --shop", "demo --shop --port 0");
    let settings = r#"shop=$(cat home/sayso.toml)
        printf 'listen = "127.0.0.1:0"\nhold_for = "0s"\n%s\n' "$shop" > home/sayso.toml"#;
    let script = swap(&script, "sayso init", &format!("{settings}\nsayso init"));
    let listening =
        r#"until [ -s home/server.url ]; do sleep 0.1; done; url=$(cat home/server.url)"#;
    let script = swap(&script, "sayso serve &", &format!("sayso serve &\n{listening}"));
    let script = swap(&script, "http://127.0.0.1:7340", "${url%/}");

    let binaries = std::path::Path::new(BINARY).parent().unwrap().display();
    let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
    let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}");
    let mut bash = Command::new("bash");
    bash.args(["-ec", &script]).env_clear().env("PATH", path).current_dir(folder.path());
    let stdout = Ran::of(&mut bash).await.ok().stdout;
    let mut lines = stdout.lines();
    for (_, prints) in promised() {
        assert!(lines.any(|line| line == prints), "no {prints:?} in its place in:\n{stdout}");
    }
}

#[tokio::test]
async fn each_policy_passes_its_test_and_does_what_the_page_says() {
    let desk = Desk::start("").await;
    let (bot, orders) = (desk.bot().await, desk.add_orders(1));
    let examples = blocks(POLICY, "cedar");
    let [two, ceiling, notes, goodwill, hours, frozen] = examples.try_into().unwrap();
    assert!(TWO_PERSON.contains(two) && HARD_CEILING.contains(ceiling));
    let apply = async |example: &str| {
        let policy = Source::new("p.cedar", &default_policy_and(example));
        let report = desk.admin.client.test_policy(&policy).await.unwrap();
        assert!(report.errors.is_empty() && report.warnings.is_empty(), "{report:#?}");
        desk.apply_policy(&policy.text).await;
    };

    apply(two).await;
    let large = bot.call(REFUND, refund(&orders[0], 50_001)).await.is("held").id();
    assert_eq!(desk.call(&large).await.call.hold.unwrap().quorum, 2);
    apply(ceiling).await;
    bot.call(REFUND, refund(&orders[0], 500_001)).await.denied("policy-forbids");

    apply(notes).await;
    let note = |text| json!({"order_id": "A-1001", "note": text});
    bot.call("set_note", note("Flows")).await.is("allowed");
    desk.bot_with(json!({"agent": "other"})).await.call("set_note", note("Waits")).await.is("held");
    assert_eq!(desk.order("A-1001").note, "Flows");

    apply(goodwill).await;
    let because = |reason| json!({"order_id": "A-1001", "amount_cents": 1, "reason": reason});
    bot.call(REFUND, because("as goodwill")).await.is("held");
    bot.call(REFUND, because("late")).await.is("allowed");

    apply(frozen).await;
    bot.call(REFUND, refund("A-1008", 1)).await.denied("policy-forbids");
    bot.call("get_order", json!({"order_id": "A-1008"})).await.is("allowed");

    apply(hours).await;
    let hour = desk.clock.now().millis() / 3_600_000 % 24;
    desk.clock.advance(&format!("{}h", 24 - hour + 12));
    desk.bot().await.call(REFUND, refund("A-1002", 1)).await.is("allowed");
    desk.clock.advance("9h");
    desk.bot().await.call(REFUND, refund("A-1002", 2)).await.is("held");
    assert_eq!(desk.sent(), 2);
}
