//! `sayso report` over the calls of a million records, and how long reads take meanwhile.
//!
//! Three real calls to the sample shop are stored again and again, spread over six days. Of 100
//! calls, 90 are reads, 8 are refunds within the limit and 2 are refunds that a person approved.

use std::sync::Arc;
use std::time::Instant;

use sayso::model::call::Call;
use sayso::model::time::{Clock, Span, SystemClock, Timestamp};
use sayso::store::Store;
use serde_json::json;

use crate::measure::{Size, median, quantile};
use crate::support::{Agent, Desk, refund};

pub async fn run(size: Size) {
    let mut desk = Desk::spawn("").await;
    let bot = desk.bot().await;
    let read = bot.call("get_order", json!({"order_id": "A-1001"})).await.is("allowed").id();
    let small = bot.call("refund_order", refund("A-1001", 2500)).await.is("allowed").id();
    let large = bot.call("refund_order", refund("A-1003", 25_000)).await.is("held").id();
    desk.ben.approve(&large).await.unwrap();
    bot.call("refund_order", refund("A-1003", 25_000)).await.is("allowed");
    desk.stop().await;

    let store = Store::open(&desk.database.location(), Arc::new(SystemClock)).await.unwrap();
    let (mut models, mut records) = (vec![], 0);
    for (id, share) in [(read, 90), (small, 8), (large, 2)] {
        let mut db = store.read().await.unwrap();
        records += share * db.history(id.as_str()).await.unwrap().len();
        models.extend(vec![db.call(&id).await.unwrap().unwrap(); share]);
    }
    let hundreds = size.pick(1_000_000, 5000) / records + 1;
    fill(&store, &models, hundreds).await;
    store.close().await;
    desk.serve().await;

    let bot = desk.bot().await;
    let idle = reads(&bot, size.pick(500, 20), || true).await;
    let (mut times, mut calls) = (vec![], json!(0));
    let is_reporting = std::cell::Cell::new(true);
    let reports = async {
        for _ in 0..size.pick(5, 1) {
            let began = Instant::now();
            calls = desk.admin.json(&["report"]).await["calls"].take();
            times.push(began.elapsed().as_secs_f64());
        }
        is_reporting.set(false);
    };
    let ((), busy) = tokio::join!(reports, reads(&bot, usize::MAX, || is_reporting.get()));
    println!("A report of {calls} calls takes {:.2} s.\n", median(&times));
    println!("| Reads by one client | Median | 99th percentile |\n|---|---|---|");
    for (name, it) in [("Idle", idle), ("During reports", busy)] {
        println!("| {name} | {:.2} ms | {:.2} ms |", median(&it), quantile(&it, 0.99));
    }
    desk.stop().await;
}

async fn fill(store: &Store, models: &[Call], hundreds: usize) {
    let start = SystemClock.now() - Span::days(6);
    let step = Span::days(6).millis() / hundreds as i64;
    for chunk in Vec::from_iter(0..hundreds as i64).chunks(50) {
        let mut tx = store.begin().await.unwrap();
        for at in chunk.iter().map(|it| Timestamp::from_millis(start.millis() + it * step)) {
            for (number, model) in models.iter().enumerate() {
                let id =
                    format!("{}{number:06}", sayso::model::ids::CallId::floor(at)).parse().unwrap();
                tx.put_call(&Call { id, repeat: None, ..model.clone() });
            }
        }
        tx.commit().await.unwrap();
    }
}

/// The milliseconds that each took.
async fn reads(bot: &Agent, most: usize, goes_on: impl Fn() -> bool) -> Vec<f64> {
    let mut times = vec![];
    while times.len() < most && goes_on() {
        let began = Instant::now();
        bot.call("get_order", json!({"order_id": "A-1001"})).await.is("allowed");
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    times
}
