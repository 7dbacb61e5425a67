//! Checks an export as its bytes arrive. Hashing, parsing and signatures are spread over the
//! cores; what depends on order is done in order.

use std::io::BufRead;
use std::num::NonZeroUsize;
use std::thread;

use super::chain::{Chain, Trust};
use super::line::Line;
use super::verification::{Checked, fail};
use super::{Check, Fault, Verification};

const BATCH_BYTES: usize = 2 << 20;
const MOST_THREADS: usize = 8;
/// Twice the largest result that the broker takes by default.
const LONGEST_LINE: usize = 64 << 20;

pub struct Verifier {
    chain: Chain,
    pending: Vec<u8>,
    threads: usize,
    /// An empty line, which is harmless if only more of them follow.
    met_blank: bool,
    fault: Option<Fault>,
}

#[allow(clippy::large_enum_variant, reason = "nearly every one is a line")]
enum Read {
    Line(Line),
    Blank,
    Unreadable(String),
}

impl Verifier {
    pub fn new(trust: Trust) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let (chain, threads) = (Chain::new(trust), cores.min(MOST_THREADS));
        Self { chain, pending: Vec::new(), threads, met_blank: false, fault: None }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if self.is_broken() {
            return;
        }
        self.pending.extend_from_slice(bytes);
        match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(at) if self.pending.len() >= BATCH_BYTES => {
                self.take(self.pending.len() - bytes.len() + at + 1);
            }
            None if self.pending.len() > LONGEST_LINE + BATCH_BYTES => {
                self.take(self.pending.iter().rposition(|b| *b == b'\n').map_or(0, |at| at + 1));
                let cause = format!("its line is past the limit of {} MiB", LONGEST_LINE >> 20);
                self.note(Err(Check::Format.because(cause)));
            }
            _ => {}
        }
    }

    /// The verdict is settled, so there is no need to feed it the rest.
    pub fn is_broken(&self) -> bool {
        self.fault.is_some()
    }

    /// How many lines have passed so far.
    pub fn lines(&self) -> u64 {
        self.chain.last.seq.unsigned_abs()
    }

    pub fn finish(mut self) -> Verification {
        if !self.is_broken() {
            self.take(self.pending.len());
        }
        self.note(self.chain.end());
        Verification { ok: self.fault.is_none(), fault: self.fault, ..self.chain.into_verdict() }
    }

    fn note(&mut self, checked: Checked) {
        let next = self.chain.last.seq + 1;
        self.fault = self.fault.take().or(checked.err().map(|fault| fault.at(next)));
    }

    fn take(&mut self, length: usize) {
        let checked = self.check(length);
        self.pending.drain(..length);
        self.note(checked);
    }

    fn check(&mut self, length: usize) -> Checked {
        let mut bytes = &self.pending[..length];
        if self.chain.last.seq == 0 {
            match encoding_rs::Encoding::for_bom(bytes) {
                Some((encoding, bom)) if encoding == encoding_rs::UTF_8 => bytes = &bytes[bom..],
                Some((other, _)) => {
                    fail!(Format, "the file was saved as {}; an export is UTF-8", other.name())
                }
                None => {}
            }
        }
        for read in read_in_parallel(bytes, self.threads).into_iter().flatten() {
            match read {
                Read::Blank => self.met_blank = true,
                _ if self.met_blank => fail!(Format, "an empty line was put before it"),
                Read::Unreadable(cause) => return Err(Check::Format.because(cause)),
                Read::Line(line) => self.chain.accept(line)?,
            }
        }
        Ok(())
    }
}

fn read_in_parallel(mut bytes: &[u8], threads: usize) -> Vec<Vec<Read>> {
    let share = bytes.len().div_ceil(threads);
    thread::scope(|scope| {
        let mut workers = Vec::new();
        while !bytes.is_empty() {
            let part = take_through_line(&mut bytes, share);
            workers.push(scope.spawn(move || read_lines(part)));
        }
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.map(|read| read.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// Stops at the first line that cannot be read.
fn read_lines(mut bytes: &[u8]) -> Vec<Read> {
    let mut lines = Vec::new();
    while !bytes.is_empty() && !matches!(lines.last(), Some(Read::Unreadable(_))) {
        let line = take_through_line(&mut bytes, 0);
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if !line.trim_ascii().is_empty() {
            lines.push(Line::read(line).map_or_else(Read::Unreadable, Read::Line));
        } else if !matches!(lines.last(), Some(Read::Blank)) {
            lines.push(Read::Blank);
        }
    }
    lines
}

/// Splits off the first `least` bytes and the rest of the line that they end in.
fn take_through_line<'a>(bytes: &mut &'a [u8], least: usize) -> &'a [u8] {
    let mut rest = bytes.get(least..).unwrap_or_default();
    // Reading from a slice cannot fail.
    let _ = rest.skip_until(b'\n');
    let taken = &bytes[..bytes.len() - rest.len()];
    *bytes = rest;
    taken
}
