//! Bounds the open connections. When all seats are taken, a newcomer gets that of whoever has kept
//! the server waiting longest, so slow and idle connections cannot keep others out.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use axum::body::Body;
use axum::http::{HeaderValue, Request, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio_util::sync::CancellationToken;

use super::api::problem::Rejection;
use crate::model::problem::ProblemCode;
use crate::model::sync::lock;

/// Connections that are kept beyond the limit. An agent's is only told of it; a person's request is
/// served, so that a stop gets through.
const STANDING_ROOM: usize = 32;
/// A call under way has a connection to its provider too.
const FILES_A_SEAT: u64 = 2;

pub struct ConnectionLimiter {
    most: usize,
    room: Mutex<Room>,
    /// Orders arrivals and replies.
    ticks: AtomicU64,
}

#[derive(Default)]
struct Room {
    seated: HashMap<u64, Arc<Activity>>,
    standing: VecDeque<Arc<Activity>>,
}

#[derive(Default)]
struct Activity {
    /// Requests whose body has not all come.
    reading: AtomicUsize,
    /// Requests whose reply has not all been made.
    answering: AtomicUsize,
    idle_since: AtomicU64,
    evicted: CancellationToken,
}

/// One connection's place, given up when it is dropped.
pub struct ConnectionSlot {
    among: Arc<ConnectionLimiter>,
    /// `None` for a connection that found every seat in use.
    number: Option<u64>,
    activity: Arc<Activity>,
}

impl ConnectionLimiter {
    /// As many as `wanted`, if the system lets the process open that many files.
    pub fn new(wanted: usize) -> std::io::Result<Arc<Self>> {
        let files = rlimit::increase_nofile_limit((wanted as u64).saturating_mul(FILES_A_SEAT))?;
        let most = usize::try_from(files / FILES_A_SEAT).map_or(wanted, |most| most.min(wanted));
        if most < wanted {
            tracing::warn!(
                "the system's limit of {files} open files lowers limits.connections to {most}"
            );
        }
        Ok(Arc::new(Self { most, room: Mutex::default(), ticks: AtomicU64::new(0) }))
    }

    pub fn take(self: &Arc<Self>) -> Arc<ConnectionSlot> {
        let now = self.tick();
        let activity = Arc::new(Activity { idle_since: now.into(), ..Activity::default() });
        let mut room = lock(&self.room);
        let number = (room.seated.len() < self.most || room.evict_longest_idle()).then_some(now);
        if let Some(number) = number {
            room.seated.insert(number, activity.clone());
        } else {
            room.stand(activity.clone());
        }
        Arc::new(ConnectionSlot { among: self.clone(), number, activity })
    }

    fn tick(&self) -> u64 {
        self.ticks.fetch_add(1, Relaxed)
    }
}

impl Room {
    fn evict_longest_idle(&mut self) -> bool {
        let idle = self.seated.iter().filter(|(_, activity)| activity.waits_for_peer());
        let longest = idle.min_by_key(|(_, activity)| activity.idle_since.load(Relaxed));
        let number = longest.map(|(number, _)| *number);
        let evicted = number.and_then(|number| self.seated.remove(&number));
        evicted.inspect(|activity| activity.evicted.cancel()).is_some()
    }

    fn stand(&mut self, activity: Arc<Activity>) {
        self.standing.push_back(activity);
        if self.standing.len() > STANDING_ROOM
            && let Some(idle) = self.standing.iter().position(|it| it.waits_for_peer())
            && let Some(first) = self.standing.remove(idle)
        {
            first.evicted.cancel();
        }
    }
}

impl Activity {
    fn waits_for_peer(&self) -> bool {
        self.answering.load(Relaxed) == 0 || self.reading.load(Relaxed) > 0
    }
}

impl ConnectionSlot {
    /// Runs a connection until it ends or loses its seat.
    pub async fn keep(self: Arc<Self>, connection: impl Future<Output = ()>) {
        self.activity.evicted.run_until_cancelled(connection).await;
    }

    /// Answers one request of the connection with `handle`, noting when it is being served.
    pub async fn serve<E, F>(
        self: &Arc<Self>,
        request: Request<Incoming>,
        handle: impl FnOnce(Request<Body>) -> F,
    ) -> Result<Response, E>
    where
        F: Future<Output = Result<Response, E>>,
    {
        let path = request.uri().path();
        let is_for_people =
            path == "/.well-known/sayso" || path.starts_with("/v1/") && path != "/v1/events";
        if self.number.is_none() && !is_for_people {
            return Ok(self.refusal());
        }
        let reading = Phase::begin(self, |activity| &activity.reading);
        let answering = Phase::begin(self, |activity| &activity.answering);
        let request = request.map(|body| Body::new(Watched { body, _phase: reading }));
        let response = handle(request).await?;
        Ok(response.map(|body| Body::new(Watched { body, _phase: answering })))
    }

    fn refusal(&self) -> Response {
        let most = self.among.most;
        let cause =
            format!("all of the server's {most} connections are in use (limits.connections)");
        let close = [(header::CONNECTION, HeaderValue::from_static("close"))];
        (close, Rejection::from(ProblemCode::Unavailable.because(cause))).into_response()
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            lock(&self.among.room).seated.remove(&number);
        }
    }
}

/// Counts a request as being read, or answered, until it is dropped.
struct Phase {
    seat: Arc<ConnectionSlot>,
    count: fn(&Activity) -> &AtomicUsize,
}

impl Phase {
    fn begin(seat: &Arc<ConnectionSlot>, count: fn(&Activity) -> &AtomicUsize) -> Self {
        count(&seat.activity).fetch_add(1, Relaxed);
        Self { seat: seat.clone(), count }
    }
}

impl Drop for Phase {
    fn drop(&mut self) {
        let ConnectionSlot { among, activity, .. } = &*self.seat;
        activity.idle_since.store(among.tick(), Relaxed);
        (self.count)(activity).fetch_sub(1, Relaxed);
    }
}

struct Watched<B> {
    body: B,
    _phase: Phase,
}

impl<B: hyper::body::Body<Data = Bytes> + Unpin> hyper::body::Body for Watched<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
