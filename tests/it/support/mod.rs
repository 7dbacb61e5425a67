//! What the tests share. Start from [`Site`].

mod agent;
mod clock;
mod database;
mod desk;
mod home;
mod mock;
mod person;
mod site;
mod terminal;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use agent::{Agent, Reply, StdioAgent};
pub use clock::ManualClock;
pub use database::Database;
pub use desk::{Desk, refund};
pub use home::{BINARY, Home, Ran};
pub use mock::{Mock, Received, contract, http_error, rpc_error, text_result, tool};
pub use person::Person;
pub use site::Site;
pub use terminal::{Terminal, keys};

/// How long anything may take on a machine that is busy with much else.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until `probe` has an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = probe().await {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Waits for `condition` to hold.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}

/// A file that a script in `.ci/suites` installed.
pub fn outside(path: &str) -> PathBuf {
    let folder = std::env::var_os("SAYSO_OUTSIDE").expect("run this test from .ci/suites");
    let file = PathBuf::from(folder).join(path);
    assert!(file.exists(), "{} is not installed", file.display());
    file
}
