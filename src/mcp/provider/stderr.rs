//! Drains a child's stderr into the log, at a bounded cost however much it prints.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep};

use super::exchange::Context;
use crate::model::text::Text;

const LINES_A_SECOND: usize = 50;
/// A longer line is left out, not cut: half a secret would escape the mask.
const LONGEST_LINE: usize = 8 * 1024;
const CHUNK: usize = 64 * 1024;
const PAUSE: Duration = Duration::from_millis(5);

/// Reads to the end and returns the line most likely to explain an exit.
pub async fn drain(mut stderr: impl AsyncRead + Unpin, context: Arc<Context>) -> Option<String> {
    let mut chunk = vec![0; CHUNK];
    let mut log = Log { context, line: Vec::new(), skipping: false, logged: 0, best_line: None };
    let mut second = Instant::now();
    while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
        if second.elapsed() >= Duration::from_secs(1) {
            (second, log.logged, log.best_line) = (Instant::now(), 0, None);
        }
        log.take(&chunk[..read]);
        sleep(PAUSE).await;
    }
    log.end_line();
    log.best_line
}

struct Log {
    context: Arc<Context>,
    line: Vec<u8>,
    /// Whether part of the current line was dropped.
    skipping: bool,
    logged: usize,
    best_line: Option<String>,
}

impl Log {
    fn take(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.logged >= LINES_A_SECOND {
                self.line.clear();
                self.skipping = !bytes.ends_with(b"\n");
                return;
            }
            self.skipping |= self.line.len() + piece.len() > LONGEST_LINE;
            if !self.skipping {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if std::mem::take(&mut self.skipping) || line.trim_ascii().is_empty() {
            return;
        }
        let line = self.context.mask.apply(String::from_utf8_lossy(&line).trim());
        let provider = &self.context.name;
        tracing::info!(%provider, "stderr: {}", Text::from(line.clone()));
        self.logged += 1;
        if self.logged == LINES_A_SECOND {
            tracing::warn!(%provider, "stderr is flooding; the rest of this second is not logged");
        }
        // A stack trace or a version banner often follows the line that matters.
        let names_error = |line: &str| line.to_ascii_lowercase().contains("error");
        if names_error(&line) || !self.best_line.as_deref().is_some_and(names_error) {
            self.best_line = Some(line);
        }
    }
}
