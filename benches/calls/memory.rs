//! The server's memory with many callers waiting, and under a long load.

use std::time::Duration;

use serde_json::json;

use super::CLIENTS;
use super::echo::Echo;
use super::governed::{Governed, contract};
use super::load::Work;
use crate::measure::{Size, megabytes};
use crate::support::{Site, until};

const CALLERS_A_DELEGATION: usize = 100;

pub async fn waiting(size: Size) {
    let (tool, callers) = (Echo::spawn(0).await, size.pick(1000, 100));
    let config = format!("hold_for = \"2m\"\n{}", tool.config());
    let site = Site::spawn(&config).await;
    site.admit(&contract("echo", "write")).await;
    let mut calls = vec![];
    while calls.len() < callers {
        let agent = site.agent(json!({})).await;
        for _ in 0..CALLERS_A_DELEGATION {
            calls.push(agent.call_in_background("echo", json!({"text": calls.len().to_string()})));
        }
    }
    let held = "SELECT CAST(COUNT(*) AS TEXT) FROM calls WHERE state = 'held'";
    until("every call to be held", async || {
        site.database.query(held).await == [callers.to_string()]
    })
    .await;
    tokio::time::sleep(Duration::from_secs(size.pick(15, 1))).await;
    assert!(calls.iter().all(|call| !call.is_finished()), "a caller stopped waiting");
    println!("{callers} callers on the line: at most {:.0} MB", megabytes(site.pid(), "VmHWM"));
    calls.iter().for_each(tokio::task::JoinHandle::abort);
}

pub async fn soak(size: Size) {
    let tool = Echo::spawn(0).await;
    let sayso = Governed::start(&tool).await;
    let (reads, writes) = (sayso.target("", Work::Read), sayso.target("", Work::VerifiedWrite));
    let step = Duration::from_secs(size.pick(60, 1));
    println!("| Minute | reads/s | writes/s | MB |\n|--:|--:|--:|--:|");
    for minute in 1..=size.pick(10, 2) {
        let (read, written) = tokio::join!(reads.load(CLIENTS, step), writes.load(4, step));
        let memory = megabytes(sayso.site.pid(), "VmRSS");
        println!("| {minute} | {:.0} | {:.0} | {memory:.0} |", read.per_second, written.per_second);
    }
}
