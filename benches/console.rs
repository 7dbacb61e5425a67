//! The console on a pseudo-terminal of 160×48, over a long queue and a long ledger. Each time runs
//! until a terminal emulator has the result on its screen.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::calls::echo::Echo;
use crate::measure::{Size, cpu_seconds, median, megabytes, quantile};
use crate::support::{Agent, PATIENCE, Site, Terminal};

const HOLDS_A_DELEGATION: usize = 100;
const AT_ONCE: usize = 32;

pub async fn run(size: Size) {
    let (holds, records) = size.pick((10_000, 1_000_000), (200, 1000));
    let tool = Echo::spawn(0).await;
    let mut site = Site::spawn(&tool.config()).await;
    let agent = fill(&site, holds, records).await;
    let open = || Terminal::open(Terminal::command(&site.admin, &[]), 160, 48);
    println!("With {holds} held calls and {records} ledger records:\n");
    println!("| Milliseconds from | median | p99 | samples |\n|---|--:|--:|--:|");

    let mut starts = vec![];
    for _ in 0..size.pick(21, 2) {
        let began = Instant::now();
        starts.push(shown(&open(), "The agent asks", began));
    }
    report("start to the first frame with list and card", &starts);

    let console = open();
    console.shows("The agent asks").await;
    let (mut frames, mut cards) = (vec![], vec![]);
    for row in (2..100).chain((1..99).rev()).enumerate().cycle().take(size.pick(980, 20)) {
        let (key, at) = (if row.0 < 98 { "j" } else { "k" }, row.1);
        tokio::time::sleep(Duration::from_millis(30)).await;
        let began = Instant::now();
        console.press(key);
        frames.push(shown(&console, &format!(" {at}/100+"), began));
        cards.push(shown(&console, "The agent asks", began));
    }
    report("a key to its frame", &frames);
    report("a key to the next call's card", &cards);

    let mut arrivals = vec![];
    for count in holds + 1..=holds + size.pick(100, 3) {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let began = Instant::now();
        agent.call("write", json!({"text": format!("new {count}")})).await.is("held");
        arrivals.push(shown(&console, &format!("Approvals({count})"), began));
    }
    report("an agent's request to its hold on screen", &arrivals);

    let mut feeds = vec![];
    for _ in 0..size.pick(21, 2) {
        let console = open();
        console.shows("The agent asks").await;
        let began = Instant::now();
        console.press("6");
        feeds.push(shown(&console, "delegated", began));
    }
    report("a key to the Audit screen with a timeline", &feeds);

    let (before, seconds) = (cpu_seconds(console.pid()), size.pick(60, 2));
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    let share = (cpu_seconds(console.pid()) - before) / seconds as f64 * 100.0;
    let memory = megabytes(console.pid(), "VmHWM");
    println!("\nAt most {memory:.0} MB, and {share:.2}% of a core when idle for {seconds} s.");
    site.stop().await;
}

/// All through the broker, so every row is one that it wrote. Gives an agent with no holds.
async fn fill(site: &Site, holds: usize, records: usize) -> Agent {
    for name in ["read", "write"] {
        let names = format!("id = \"tool.{name}\"\nexpose_as = \"{name}\"\neffect = \"{name}\"\n");
        site.admit(&(names + "provider = \"tool\"\ntool = \"echo\"\n")).await;
    }
    // Each has a limit on what it may store in a day.
    let mut readers = vec![];
    for _ in 0..AT_ONCE {
        readers.push(site.agent(json!({})).await);
    }
    // A read leaves two records, and a hold one.
    let reads = stream::iter(readers.iter().cycle().take((records - holds) / 2));
    let read =
        async |reader: &Agent| drop(reader.call("read", json!({"text": "a"})).await.is("allowed"));
    reads.for_each_concurrent(AT_ONCE, read).await;
    for batch in 0..holds / HOLDS_A_DELEGATION {
        let agent = site.agent(json!({})).await;
        let hold = async |n: usize| {
            agent.call("write", json!({"text": format!("{batch} {n}")})).await.is("held");
        };
        stream::iter(0..HOLDS_A_DELEGATION).for_each_concurrent(AT_ONCE, hold).await;
    }
    readers.remove(0)
}

/// Milliseconds from `began` until `text` is on the screen.
fn shown(console: &Terminal, text: &str, began: Instant) -> f64 {
    while !console.screen().contains(text) {
        assert!(began.elapsed() < PATIENCE, "{text} never showed");
        std::thread::sleep(Duration::from_micros(200));
    }
    began.elapsed().as_secs_f64() * 1e3
}

fn report(what: &str, times: &[f64]) {
    println!("| {what} | {:.1} | {:.1} | {} |", median(times), quantile(times, 0.99), times.len());
}
