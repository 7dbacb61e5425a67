//! The figures in `docs/performance.md`. `benches/run` installs the peers and runs them all;
//! `benches/run NAME…` runs some, and `--quick` only shows that they work.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a benchmark may panic")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/it/support/mod.rs"]
mod support;

mod calls;
mod console;
mod diff;
mod ledger;
mod measure;
mod report;
mod start;

use clap::{Parser, ValueEnum};
use measure::Size;

#[derive(Parser)]
struct Options {
    /// Default: all of them
    benchmarks: Vec<Benchmark>,
    /// Use small sizes, whose figures mean nothing
    #[arg(long)]
    quick: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
    /// Be the echo tool, for a benchmark that runs this program again.
    #[arg(long, hide = true)]
    echo: Option<calls::echo::Transport>,
    #[arg(long, hide = true, default_value_t = 0)]
    spare_tools: usize,
    /// Be the floor, in front of the tool at this URL.
    #[arg(long, hide = true)]
    floor: Option<url::Url>,
    #[arg(long, hide = true, default_value_t = 0)]
    port: u16,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// Time and memory until the server is ready
    Start,
    /// Calls through Sayso, nginx, mcp-proxy and the floor
    Calls,
    /// Calls on PostgreSQL, through one replica, through two, and with a delay
    Postgres,
    /// Calls with a cap and a target, and through a filled server
    Scale,
    /// `sayso diff` and `sayso scan`, as catalogs grow
    Diff,
    /// What a call adds to the ledger
    Bytes,
    /// Memory with many callers waiting for a person
    Waiting,
    /// Memory over ten minutes of load
    Soak,
    /// Exporting and verifying a million records
    Ledger,
    /// A report over a million records, and calls made meanwhile
    Report,
    /// The console over a long queue and a long ledger
    Console,
}

#[tokio::main]
async fn main() {
    let options = Options::parse();
    if let Some(transport) = options.echo {
        return calls::echo::serve(transport, options.spare_tools).await;
    }
    if let Some(tool) = options.floor {
        return calls::floor::serve(tool, options.port).await;
    }
    let size = if options.quick { Size::Quick } else { Size::Full };
    let chosen = match options.benchmarks.as_slice() {
        [] => Benchmark::value_variants(),
        some => some,
    };
    for benchmark in chosen {
        println!("\n## {benchmark:?}\n");
        match benchmark {
            Benchmark::Start => start::run(size).await,
            Benchmark::Calls => calls::beside_peers(size).await,
            Benchmark::Postgres => calls::on_postgres(size).await,
            Benchmark::Scale => calls::at_scale(size).await,
            Benchmark::Diff => diff::run(size).await,
            Benchmark::Bytes => calls::bytes(size).await,
            Benchmark::Waiting => calls::memory::waiting(size).await,
            Benchmark::Ledger => ledger::run(size).await,
            Benchmark::Report => report::run(size).await,
            Benchmark::Soak => calls::memory::soak(size).await,
            Benchmark::Console => console::run(size).await,
        }
    }
}
