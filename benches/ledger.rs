//! `sayso audit` over a million records: verifying a file, verifying live, and exporting.
//!
//! The records are those of three real calls to the sample shop, stored again and again under new
//! ids. Of 100 calls, 90 are reads, 8 are refunds within the limit and 2 are refunds that a person
//! approved, each with a signature of its own.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sayso::client::{SavedLogin, Signer};
use sayso::ledger::{Actor, Checkpoint, Event, Record};
use sayso::model::ids::CallId;
use sayso::model::signature::{Stamp, Statement};
use sayso::model::time::{Span, SystemClock};
use sayso::server::home::read_key;
use sayso::store::Store;
use serde_json::{Value, json};

use crate::measure::{Size, median};
use crate::support::{Desk, Home, refund};

const CALLS_A_CHECKPOINT: usize = 2000;

pub async fn run(size: Size) {
    let mut desk = Desk::spawn("").await;
    let bot = desk.bot().await;
    let read = bot.call("get_order", json!({"order_id": "A-1001"})).await.is("allowed").id();
    let small = bot.call("refund_order", refund("A-1001", 2500)).await.is("allowed").id();
    let large = bot.call("refund_order", refund("A-1003", 25_000)).await.is("held").id();
    desk.ben.approve(&large).await.unwrap();
    bot.call("refund_order", refund("A-1003", 25_000)).await.is("allowed");
    desk.stop().await;
    fill(&desk, [read, small, large], size.pick(1_000_000, 5000)).await;
    desk.serve().await;

    println!(
        "| Command | Records | Signatures | Median time | Peak memory |\n|---|---|---|---|---|"
    );
    for args in [&["export", "--out", "ledger.jsonl"][..], &["verify", "ledger.jsonl"], &["verify"]]
    {
        let (mut times, mut peak, mut verdict) = (vec![], 0_f64, Value::Null);
        for _ in 0..size.pick(3, 1) {
            let began = Instant::now();
            let (answer, megabytes) = audit(&desk.admin, args).await;
            times.push(began.elapsed().as_secs_f64());
            (verdict, peak) = (answer, peak.max(megabytes));
        }
        let (records, signatures) = (&verdict["records"], &verdict["signatures"]);
        let (command, time) = (args.join(" "), median(&times));
        println!("| `audit {command}` | {records} | {signatures} | {time:.1} s | {peak:.0} MB |");
    }
    let bytes = desk.admin.path().join("ledger.jsonl").metadata().unwrap().len();
    println!("\nThe export is {:.0} MB.", bytes as f64 / 1e6);
    desk.stop().await;
}

async fn fill(desk: &Desk, calls: [CallId; 3], records: i64) {
    let ledger = desk.database.ledger().await;
    let [read, small, large] = calls.map(|id| {
        let all = ledger.iter().map(|line| serde_json::from_str::<Record>(line).unwrap());
        all.filter(|record| record.subject == id.as_str()).collect::<Vec<_>>()
    });
    let signer = Signer::load(&desk.ben.path().join(SavedLogin::KEY_FILE)).unwrap();
    let (key, registry) =
        (read_key(desk.admin.path()).unwrap(), &desk.admin.client.about().registry);
    let store = Store::open(&desk.database.location(), Arc::new(SystemClock)).await.unwrap();
    while store.head().seq < records {
        let mut tx = store.begin().await.unwrap();
        for call in 0..CALLS_A_CHECKPOINT {
            let id = CallId::generate(tx.now());
            let model = match call % 100 {
                0..90 => &read,
                90..98 => &small,
                _ => &large,
            };
            for Record { actor, mut event, .. } in model.iter().cloned() {
                if let Event::ApprovalSigned { signed } = &mut event {
                    let statement: Statement = serde_json::from_str(&signed.message).unwrap();
                    let mut statement = statement.stamped(&Stamp::new(tx.now()));
                    statement.subject = id.to_string();
                    statement.expires_at = Some(tx.now() + Span::minutes(15));
                    signed.message = statement.message();
                    signed.signature = signer.sign(&statement).await.unwrap();
                }
                tx.record(actor, &id, event);
            }
        }
        let checkpoint = Checkpoint::of(registry, tx.mark(), tx.now()).sign(key.private()).unwrap();
        tx.record(Actor::Sayso, registry, Event::Checkpoint { checkpoint });
        tx.commit().await.unwrap();
    }
    store.close().await;
}

/// The command's verdict, and its peak memory in MB as last read before it ended.
async fn audit(home: &Home, args: &[&str]) -> (Value, f64) {
    let mut command = home.command(&[&["audit", "--json"], args].concat());
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let status = format!("/proc/{}/status", child.id().unwrap());
    let mut peak = 0_f64;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(&status).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kibibytes = line.and_then(|it| it.split_whitespace().next()?.parse::<f64>().ok());
        peak = peak.max(kibibytes.unwrap_or(0.0) * 1024.0 / 1e6);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let verdict: Value =
        serde_json::from_slice(&child.wait_with_output().await.unwrap().stdout).unwrap();
    assert_eq!(verdict["ok"], true, "{verdict}");
    (verdict, peak)
}
