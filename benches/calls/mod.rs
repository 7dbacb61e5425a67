//! Calls a second through Sayso, beside proxies that govern nothing.

mod delay;
pub mod echo;
pub mod floor;
mod governed;
mod load;
pub mod memory;
mod peers;

use std::time::Duration;

use echo::Echo;
use governed::{Bulk, Governed};
use load::{Round, Target, Work};
use peers::Peer;

use crate::measure::{Size, median};

const CLIENTS: usize = 32;

pub async fn beside_peers(size: Size) {
    let tool = Echo::spawn(0).await;
    let (nginx, proxy) = (Peer::nginx(&tool.url).await, Peer::mcp_proxy().await);
    let (floor, sayso) = (Peer::floor(&tool.url).await, Governed::start(&tool).await);
    let targets = [
        Target::plain("direct", tool.url.clone()),
        nginx.target.clone(),
        proxy.target.clone(),
        floor.target.clone(),
        sayso.target("Sayso, reads", Work::Read),
        sayso.target("Sayso, verified writes", Work::VerifiedWrite),
    ];
    for clients in [CLIENTS, 1] {
        compare(&targets, clients, &["nginx", "mcp-proxy"], size).await;
    }
}

pub async fn on_postgres(size: Size) {
    let tool = Echo::spawn(0).await;
    let server = std::env::var("SAYSO_BENCH_POSTGRES").expect("run this from benches/run");
    let server = server.parse().unwrap();
    let sqlite = Governed::start(&tool).await;
    let postgres = Governed::on_postgres(&tool, &server).await;
    let distant = delay::delayed(&server, Duration::from_millis(1));
    let distant = Governed::on_postgres(&tool, &distant).await;
    let mut replica = postgres.site.replica();
    replica.serve().await;
    let both = |name, work| {
        let mut target = postgres.target(name, work);
        target.urls.push(replica.url().join("mcp").unwrap());
        target.processes.push(replica.pid());
        target
    };
    for (heading, work) in [("Reads", Work::Read), ("Verified writes", Work::VerifiedWrite)] {
        println!("{heading}:\n");
        let targets = [
            sqlite.target("SQLite", work),
            postgres.target("PostgreSQL", work),
            distant.target("PostgreSQL, 1 ms away", work),
            both("PostgreSQL, two replicas", work),
        ];
        compare(&targets, CLIENTS, &["SQLite", "PostgreSQL"], size).await;
        compare(&targets[..3], 1, &["SQLite"], size).await;
    }
}

pub async fn at_scale(size: Size) {
    let full = Bulk { capabilities: 1000, delegations: 100_000, records: 1_000_000 };
    let bulk = size.pick(full, Bulk { capabilities: 10, delegations: 100, records: 1000 });
    let (tool, spares) = (Echo::spawn(0).await, Echo::spawn(bulk.capabilities).await);
    let (empty, wide) = (Governed::start(&tool).await, Governed::start(&spares).await);
    let filled = Governed::filled(&tool, &spares, bulk).await;
    let kinds = [
        ("Reads", Work::Read, Work::CappedRead),
        ("Verified writes", Work::VerifiedWrite, Work::CappedWrite),
    ];
    for (heading, plain, capped) in kinds {
        println!("{heading}:\n");
        let targets = [
            empty.target("new", plain),
            empty.target("with a cap and a target", capped),
            filled.target("filled", plain),
            wide.target("its provider lists all the spare tools", plain),
        ];
        compare(&targets, CLIENTS, &["new"], size).await;
    }
}

/// What one call adds to the ledger, and to the whole SQLite file.
pub async fn bytes(size: Size) {
    const LEDGER: &str = "SELECT CAST(SUM(LENGTH(line) + 1) AS TEXT) FROM ledger";
    const FILE: &str =
        "SELECT CAST(page_count * page_size AS TEXT) FROM pragma_page_count, pragma_page_size";
    let tool = Echo::spawn(0).await;
    let sayso = Governed::start(&tool).await;
    for (name, work) in [("read", Work::Read), ("verified write", Work::VerifiedWrite)] {
        let before = (sayso.number(LEDGER).await, sayso.number(FILE).await);
        let time = Duration::from_secs(size.pick(5, 1));
        let calls = sayso.target(name, work).load(CLIENTS, time).await.calls as u64;
        let ledger = (sayso.number(LEDGER).await - before.0) / calls;
        let file = (sayso.number(FILE).await - before.1) / calls;
        println!("a {name}: {ledger} bytes of ledger, {file} bytes of database ({calls} calls)");
    }
}

/// Loads each target in turn, round after round, so that a busy moment falls on all of them.
/// A ratio is the median of the ratios within each round.
async fn compare(targets: &[Target], clients: usize, against: &[&str], size: Size) {
    let time = Duration::from_millis(size.pick(3000, 300));
    let mut rounds: Vec<Vec<Round>> = vec![];
    for _ in 0..=size.pick(5, 1) {
        let mut round = vec![];
        for target in targets {
            round.push(target.load(clients, time).await);
        }
        rounds.push(round);
    }
    // The first only warms up.
    let over_rounds = |figure: &dyn Fn(&[Round]) -> f64| {
        median(&rounds[1..].iter().map(|round| figure(round)).collect::<Vec<_>>())
    };
    let ratios: String = against.iter().map(|name| format!(" × {name} |")).collect();
    println!("| Clients: {clients} | calls/s | median ms | p99 ms | CPU µs a call |{ratios}");
    println!("|---|{}", "--:|".repeat(4 + against.len()));
    for (at, target) in targets.iter().enumerate() {
        print!("| {} | {:.0} |", target.name, over_rounds(&|it| it[at].per_second));
        print!(" {:.2} |", over_rounds(&|it| it[at].median_ms));
        print!(" {:.2} |", over_rounds(&|it| it[at].p99_ms));
        print!(" {:.0} |", over_rounds(&|it| it[at].cpu_micros_a_call));
        for name in against {
            let peer = targets.iter().position(|it| it.name == *name).unwrap();
            print!(" {:.2} |", over_rounds(&|it| it[at].per_second / it[peer].per_second));
        }
        println!();
    }
    println!();
}
