//! How a command ends: its exit code, and how an error is told.

use std::process::ExitCode;

use serde_json::json;

use super::context::{note, print_json};
use crate::client;
use crate::model::problem::{Problem, ProblemCode};

pub type CommandResult = anyhow::Result<Exit>;

/// The end of a command that has printed its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    /// The answer is no: a failed check, differences, findings or a broken ledger.
    Negative,
    /// What was to be checked has mistakes, so there is no answer.
    Broken,
}

impl Exit {
    pub fn done_if(passed: bool) -> Self {
        if passed { Self::Done } else { Self::Negative }
    }
}

const REFUSED: u8 = 1;
const TROUBLE: u8 = 2;

pub fn conclude(finished: CommandResult, json: bool) -> ExitCode {
    let error = match finished {
        Ok(Exit::Done) => return ExitCode::SUCCESS,
        Ok(Exit::Negative) => return REFUSED.into(),
        Ok(Exit::Broken) => return TROUBLE.into(),
        Err(error) => error,
    };
    let request = error.downcast_ref::<client::Error>();
    let code = match request {
        Some(client::Error::Refused(problem)) => Some(problem.code),
        _ => error.downcast_ref::<Problem>().map(|problem| problem.code),
    };
    let message = format!("{error:#}");
    note(format!("sayso: {message}"));
    if request.is_some_and(client::Error::may_have_happened) {
        note("If this was a change, it may have been made: check before you repeat it.");
    }
    if json {
        let code = code.map_or("trouble", ProblemCode::as_str);
        let _ = print_json(&json!({"error": {"code": code, "message": message}}));
    }
    match code {
        None | Some(ProblemCode::Unavailable) => TROUBLE.into(),
        Some(_) => REFUSED.into(),
    }
}
