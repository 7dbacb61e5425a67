//! What makes an export whole: each line follows the one before, and the registry signed the last.

use super::line::{Fact, Line, anchor};
use super::rules::Rules;
use super::verification::{Checked, fail};
use super::{Check, Checkpoint, Mark, Payload, Verification};
use crate::model::digest::Digest;
use crate::model::signature::PublicKey;

/// What a ledger is checked against. None of it comes from the ledger.
#[derive(Clone, Debug)]
pub struct Trust {
    pub key: PublicKey,
    /// Records that were seen before, and must be the same if the ledger reaches them.
    pub remembered: Vec<Mark>,
    /// It is the ledger as it stands now, so it must reach them.
    pub is_current: bool,
    /// It may have payloads. Checking them takes 16 bytes of memory for each.
    pub payloads: bool,
}

pub(super) struct Chain {
    trust: Trust,
    rules: Rules,
    /// The last line that passed.
    pub last: Mark,
    /// The last line that a checkpoint vouches for.
    signed: i64,
    anchors: Vec<u128>,
}

impl Chain {
    pub fn new(trust: Trust) -> Self {
        let mut rules = Rules::trusting(trust.key.clone());
        if trust.payloads {
            rules.await_payloads();
        }
        Self { trust, rules, last: Mark::default(), signed: 0, anchors: Vec::new() }
    }

    pub fn accept(&mut self, line: Line) -> Checked {
        let (before, seq) = (self.last.seq, self.last.seq + 1);
        if self.rules.verdict.signed_at.is_some() {
            fail!(End, "it comes after the checkpoint that ends the export");
        }
        if line.seq != seq {
            fail!(Order, "it is missing or out of order: line {seq} has record {}", line.seq);
        }
        if line.prev != self.last.hash {
            let cause =
                format!("its digest is not record {seq}'s `prev`: one was edited or reformatted");
            return Err(Check::Link.because(cause).at(before.max(1)));
        }
        let mark = Mark { seq, hash: line.hash };
        match &line.fact {
            Fact::Payload(payload) => self.check_payload(&line.subject, payload)?,
            Fact::Checkpoint(checkpoint) if checkpoint.is_final => {
                self.check_checkpoint(checkpoint, mark)?;
                self.rules.verdict.signed_at = Some(checkpoint.at);
            }
            _ => self.accept_record(line, mark)?,
        }
        self.last = mark;
        Ok(())
    }

    fn accept_record(&mut self, line: Line, mark: Mark) -> Checked {
        if self.rules.verdict.payloads > 0 {
            fail!(Order, "it comes after the payloads, which follow the last record");
        }
        if let Fact::Checkpoint(checkpoint) = &line.fact {
            self.check_checkpoint(checkpoint, mark)?;
        }
        if self.trust.payloads {
            self.anchors.extend(line.anchors());
        }
        self.rules.apply(line)?;
        if self.trust.remembered.iter().any(|seen| seen.seq == mark.seq && *seen != mark) {
            fail!(History, "it is not the record that was seen before: the history was changed");
        }
        self.rules.verdict.head = mark;
        Ok(())
    }

    fn check_checkpoint(&mut self, checkpoint: &Checkpoint, own: Mark) -> Checked {
        self.rules.settle()?;
        let Rules { key, verdict, .. } = &mut self.rules;
        if !checkpoint.is_signed_by(key) || verdict.registry.as_ref() != Some(&checkpoint.registry)
        {
            fail!(Checkpoint, "this checkpoint is not signed by the key {}", key.fingerprint());
        }
        if checkpoint.mark() != self.last || checkpoint.payloads != verdict.payloads {
            fail!(
                Checkpoint,
                "this checkpoint signs another history: somewhere from record {} on, the ledger \
                 was changed and relinked",
                self.signed + 1
            );
        }
        if Digest::of_bytes(checkpoint.record().line().as_bytes()) != own.hash {
            fail!(Checkpoint, "this checkpoint's line was changed");
        }
        self.signed = own.seq;
        verdict.checkpoints += 1;
        Ok(())
    }

    fn check_payload(&mut self, call: &str, payload: &Payload) -> Checked {
        if !self.trust.payloads {
            fail!(Payload, "it is a payload, and this export was made without them");
        }
        if self.rules.verdict.payloads == 0 {
            self.anchors.sort_unstable();
        }
        let Payload { part, salted } = payload;
        if self.anchors.binary_search(&anchor(call, *part, salted.digest())).is_err() {
            fail!(Payload, "no record of {call} has the digest of this payload ({part})");
        }
        self.rules.accept_payload(call, payload)
    }

    /// Checks that nothing is missing at the end.
    pub fn end(&self) -> Checked {
        let Verification { head, signed_at, .. } = self.rules.verdict;
        if self.last.seq == 0 {
            fail!(End, "it is missing: the file is empty");
        }
        self.rules.check_anchor()?;
        if signed_at.is_none() {
            fail!(End, "it is missing: the export is cut off before its final checkpoint");
        }
        let lost = self.trust.remembered.iter().map(|seen| seen.seq).max();
        if let Some(lost) = lost.filter(|lost| self.trust.is_current && *lost > head.seq) {
            let cause = format!("it is gone: the ledger was seen to reach record {lost}");
            return Err(Check::History.because(cause).at(head.seq + 1));
        }
        Ok(())
    }

    pub fn into_verdict(self) -> Verification {
        self.rules.verdict
    }
}
