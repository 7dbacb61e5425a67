//! A decision names the digest of what was seen: given as a flag, or shown and confirmed here.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use super::context::note;
use crate::model::digest::Digest;
use crate::refuse;

#[derive(clap::Args)]
pub struct Reviewed {
    /// The digest (sha256:…) of what you reviewed, as `show` or a dry run prints it. Without this
    /// flag, Sayso shows the item and asks you to confirm
    #[arg(long, value_name = "DIGEST")]
    pub digest: Option<Digest>,
}

impl Reviewed {
    /// The digest to sign, which is the item's `current` one or none at all.
    pub fn confirm(
        &self,
        current: Digest,
        item: impl Display,
        question: &str,
    ) -> anyhow::Result<Digest> {
        match self.digest {
            Some(digest) if digest == current => {}
            Some(_) => {
                refuse!(Stale, "that digest is stale or belongs to another item: look at it again")
            }
            None if !at_terminal() => refuse!(
                Invalid,
                "there is no terminal to confirm at: review the item with `show`, or a batch \
                 with --dry-run, then pass its digest with --digest"
            ),
            None => {
                note(item);
                // A whole word, so that no stray key or Enter decides.
                if !ask(&format!("{question} Type yes:"))?.eq_ignore_ascii_case("yes") {
                    refuse!(Invalid, "not confirmed, so nothing was changed");
                }
            }
        }
        Ok(current)
    }
}

pub fn at_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks on stderr, and reads one line.
pub fn ask(question: &str) -> anyhow::Result<String> {
    write!(std::io::stderr(), "\n{question} ")?;
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    // Input that ends without Enter is a hang-up, not an answer.
    Ok(if line.ends_with('\n') { line.trim().to_owned() } else { String::new() })
}
