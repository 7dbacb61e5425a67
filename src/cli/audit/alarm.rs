//! Every command that uses the server also checks that its history is the one last seen.

use std::time::Duration;

use crate::cli::context::note;
use crate::cli::exit::{CommandResult, Exit};
use crate::client::{Client, Error};

const PATIENCE: Duration = Duration::from_secs(5);

/// Tells of an alarm that stands, before anything is decided. Says whether there was one.
pub fn tell(client: &Client) -> bool {
    let Ok(Some(alarm)) = client.alarm() else {
        return false;
    };
    note(format!(
        "ALARM: {alarm} A backup was restored, or somebody rewrote it. `sayso audit verify` checks \
         what is there; `sayso audit accept` ends this alarm."
    ));
    true
}

/// Runs after the command, so that the checkpoint covers what the command recorded. It changes no
/// exit code: a stop must still work, and say that it did.
pub async fn check_after(client: &Client, finished: &CommandResult, told: bool) {
    let request = finished.as_ref().err().and_then(|error| error.downcast_ref::<Error>());
    if told || matches!(request, Some(Error::NotSent(_) | Error::Lost(_))) {
        return;
    }
    let checked = tokio::time::timeout(PATIENCE, client.witness()).await;
    if !tell(client)
        && let (Ok(Exit::Done), Ok(Err(error @ Error::NotSent(_)))) = (finished, checked)
    {
        note(format!("warning: the ledger's history was not checked: {error}"));
    }
}
