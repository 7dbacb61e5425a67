//! Reads lines, bodies and server-sent events from a peer, in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use http_body_util::BodyDataStream;
use hyper::body::Body;
use sse_stream::{Sse, SseByteStream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::quota::{ReplyRoom, SMALL_REPLY};
use crate::net::root_cause;

const CHUNK: usize = 64 * 1024;
/// How much of each end of an overlong line is kept: enough to find a message's id.
pub const KEPT_END: usize = 256;
/// A line this many times the limit is taken never to end.
const ENDLESS_FACTOR: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the message is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Broken(String),
}

pub enum Line<'a> {
    Whole(&'a [u8]),
    /// The two ends of a line that was longer than the limit.
    Cut(&'a [u8]),
}

pub struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self { reader: BufReader::with_capacity(CHUNK, reader), line: Vec::new(), limit }
    }

    /// The next line, trimmed. Dropping the future loses the part of a line already read.
    pub async fn next(&mut self) -> Result<Option<Line<'_>>, ReadError> {
        self.line.clear();
        self.line.shrink_to(CHUNK);
        let mut length = self.read(self.limit.saturating_add(1)).await?;
        if length == 0 {
            return Ok(None);
        }
        if length <= self.limit || self.line.ends_with(b"\n") {
            let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
            return Ok(Some(Line::Whole(line.trim_ascii())));
        }
        loop {
            let read = self.read(CHUNK).await?;
            length = length.saturating_add(read);
            if self.line.len() > 2 * KEPT_END {
                self.line.drain(KEPT_END..self.line.len() - KEPT_END);
            }
            if read == 0 || self.line.ends_with(b"\n") {
                return Ok(Some(Line::Cut(self.line.trim_ascii())));
            }
            if length > self.limit.saturating_mul(ENDLESS_FACTOR) {
                return Err(ReadError::TooLarge(self.limit));
            }
        }
    }

    async fn read(&mut self, most: usize) -> Result<usize, ReadError> {
        let read = (&mut self.reader).take(most as u64).read_until(b'\n', &mut self.line).await;
        read.map_err(|error| ReadError::Broken(error.to_string()))
    }
}

/// About how many values a JSON text holds, found without the memory that parsing them takes.
pub fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => {
                bytes.next();
            }
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// A whole body of at most `limit` bytes.
pub async fn response_body(
    response: impl Into<Response>,
    limit: usize,
) -> Result<Vec<u8>, ReadError> {
    whole_body(chunks(response), limit).await
}

pub async fn whole_body(mut chunks: Chunks, limit: usize) -> Result<Vec<u8>, ReadError> {
    let mut body = Vec::new();
    while let Some(chunk) = chunks.next().await.transpose()? {
        if body.len() + chunk.len() > limit {
            return Err(ReadError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub type Response = hyper::Response<reqwest::Body>;
pub type Chunks = BoxStream<'static, Result<Bytes, ReadError>>;

pub fn chunks(response: impl Into<Response>) -> Chunks {
    let chunks = BodyDataStream::new(response.into().into_body());
    chunks.map(|chunk| chunk.map_err(|error| ReadError::Broken(describe(error)))).boxed()
}

/// As [`chunks`], but past a small size the rest stays with the sender until there is room for all
/// of it. A body of unknown length needs room for `limit` bytes.
pub fn chunks_within(response: Response, room: ReplyRoom, limit: usize) -> Chunks {
    let length = response.body().size_hint().exact().and_then(|it| usize::try_from(it).ok());
    if length.is_some_and(|length| length <= SMALL_REPLY) {
        return chunks(response);
    }
    let (needed, mut read) = (length.map_or(limit, |length| length.min(limit)), 0);
    let paced = chunks(response).then(move |chunk| {
        read += chunk.as_ref().map_or(0, Bytes::len);
        let room = (read > SMALL_REPLY).then(|| room.clone());
        async move {
            if let Some(room) = room {
                room.wait_for(needed).await;
            }
            chunk
        }
    });
    paced.boxed()
}

/// The deepest cause of an HTTP failure. It leaves out the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

/// The events of a `text/event-stream` response, each of a bounded size.
pub struct Events {
    events: SseByteStream<Chunks>,
    since_last_event: Arc<AtomicUsize>,
    limit: usize,
}

impl Events {
    pub fn new(response: impl Into<Response>, limit: usize) -> Self {
        Self::of(chunks(response), limit)
    }

    pub fn of(chunks: Chunks, limit: usize) -> Self {
        let since_last_event = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&since_last_event);
        let mut decoder = encoding_rs::UTF_8.new_decoder_with_bom_removal();
        let counted = chunks.map(move |chunk| {
            let chunk = chunk?;
            if counter.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() > limit {
                return Err(ReadError::TooLarge(limit));
            }
            let room = decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default();
            let mut text = String::with_capacity(room);
            let _ = decoder.decode_to_string(&chunk, &mut text, false);
            Ok(text.into())
        });
        Self { events: SseByteStream::new(counted.boxed()), since_last_event, limit }
    }

    pub async fn next(&mut self) -> Result<Option<Sse>, ReadError> {
        let event = self.events.next().await.transpose();
        if self.since_last_event.swap(0, Ordering::Relaxed) > self.limit {
            return Err(ReadError::TooLarge(self.limit));
        }
        event.map_err(|error| ReadError::Broken(root_cause(&error)))
    }

    /// Reads to the end of the stream, since only then can its connection be used again.
    pub fn release(mut self) {
        if !matches!(self.events.next().now_or_never(), Some(None)) {
            tokio::spawn(tokio::time::timeout(Duration::from_secs(1), self.events.count()));
        }
    }
}
