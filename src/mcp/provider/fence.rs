//! The last check before a write leaves: that this server has not stood still since it decided.
//!
//! A server that was frozen may have lost its lease, and people may have settled the call and had
//! it repeated meanwhile. Sending it then would pay twice.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

pub(super) const TOO_LATE: &str = "its lease ran out before it could be sent";

/// A moment on both clocks, since the monotonic one stands still while a machine is suspended.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    monotonic: Instant,
    wall: SystemTime,
}

impl Fence {
    pub fn after(duration: Duration) -> Self {
        Self { monotonic: Instant::now() + duration, wall: SystemTime::now() + duration }
    }

    pub(super) fn has_passed(self) -> bool {
        Instant::now() >= self.monotonic || SystemTime::now() >= self.wall
    }
}

/// A request's body that checks the fence once the connection is there to take it.
pub(super) struct FencedBody {
    pub bytes: Option<Bytes>,
    pub fence: Fence,
    /// Set if the body was kept back.
    pub withheld: Arc<AtomicBool>,
}

impl Body for FencedBody {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready(self.bytes.take().map(|bytes| {
            if self.fence.has_passed() {
                self.withheld.store(true, Ordering::Release);
                return Err(TOO_LATE);
            }
            Ok(Frame::data(bytes))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))
    }
}
