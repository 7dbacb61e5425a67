//! Bounds what one delegation's requests take at a time, so that no agent starves the rest.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use axum::http::StatusCode;
use tokio::sync::Notify;

use crate::model::limits::Limits;

/// About what one JSON value takes once it is parsed, however few bytes it was written in.
pub const BYTES_A_VALUE: usize = 100;

/// A provider's reply of up to this size is read without waiting for room.
pub const SMALL_REPLY: usize = 64 * 1024;

#[derive(Debug)]
pub struct RequestQuota {
    most_requests: usize,
    /// Bounds the requests, and apart from them the replies.
    most_bytes: usize,
    by_caller: Mutex<HashMap<String, Usage>>,
    freed: Notify,
}

#[derive(Debug, Default)]
struct Usage {
    requests: usize,
    request_bytes: usize,
    /// Of replies that are being read from a provider, or that the agent has not taken yet.
    reply_bytes: usize,
}

/// One request's part, given back when it is dropped. Its counts change only under the lock.
#[derive(Debug)]
pub struct Share {
    among: Arc<RequestQuota>,
    caller: String,
    request_bytes: AtomicUsize,
    reply_bytes: AtomicUsize,
}

#[derive(Debug, thiserror::Error)]
pub enum Excess {
    #[error(
        "the delegation is at its limit of {0} requests under way (limits.requests_per_delegation)"
    )]
    Requests(usize),
    #[error(
        "the delegation's requests under way would take more than the limit of {0} bytes of \
        memory (limits.memory_per_delegation)"
    )]
    Together(usize),
    #[error(
        "the request would take more than the limit of {0} bytes of memory \
        (limits.memory_per_delegation)"
    )]
    Alone(usize),
    #[error(
        "the replies that the delegation has not read yet take the limit of {0} bytes of memory \
        (limits.memory_per_delegation)"
    )]
    Unread(usize),
}

impl Excess {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Requests(_) | Self::Together(_) | Self::Unread(_) => {
                StatusCode::TOO_MANY_REQUESTS
            }
            Self::Alone(_) => StatusCode::PAYLOAD_TOO_LARGE,
        }
    }
}

impl RequestQuota {
    pub fn new(limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            most_requests: limits.requests_per_delegation,
            most_bytes: limits.memory_per_delegation,
            by_caller: Mutex::default(),
            freed: Notify::new(),
        })
    }

    pub fn take(self: &Arc<Self>, caller: &str) -> Result<Arc<Share>, Excess> {
        let mut all = self.by_caller();
        let usage = all.entry(caller.to_owned()).or_default();
        if usage.requests >= self.most_requests {
            return Err(Excess::Requests(self.most_requests));
        }
        if usage.reply_bytes > self.most_bytes {
            return Err(Excess::Unread(self.most_bytes));
        }
        usage.requests += 1;
        Ok(Arc::new(Share {
            among: Arc::clone(self),
            caller: caller.to_owned(),
            request_bytes: AtomicUsize::new(0),
            reply_bytes: AtomicUsize::new(0),
        }))
    }

    fn by_caller(&self) -> MutexGuard<'_, HashMap<String, Usage>> {
        self.by_caller.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Share {
    pub fn grow(&self, bytes: usize) -> Result<(), Excess> {
        let most = self.among.most_bytes;
        if self.request_bytes.load(Relaxed).saturating_add(bytes) > most {
            return Err(Excess::Alone(most));
        }
        if let Some(usage) = self.among.by_caller().get_mut(&self.caller) {
            if usage.request_bytes.saturating_add(bytes) > most {
                return Err(Excess::Together(most));
            }
            usage.request_bytes += bytes;
            self.request_bytes.fetch_add(bytes, Relaxed);
        }
        Ok(())
    }

    /// Waits until the delegation has room for a reply of this size.
    pub async fn reserve_reply(self: Arc<Self>, bytes: usize) -> Reservation {
        loop {
            let freed = self.among.freed.notified();
            if let Ok(reservation) = self.try_reserve_reply(bytes) {
                return reservation;
            }
            freed.await;
        }
    }

    /// A lone reply always has room: `limits.result_bytes` is what bounds that.
    pub fn try_reserve_reply(self: &Arc<Self>, bytes: usize) -> Result<Reservation, Excess> {
        let most = self.among.most_bytes;
        if let Some(usage) = self.among.by_caller().get_mut(&self.caller) {
            if usage.reply_bytes > SMALL_REPLY && usage.reply_bytes.saturating_add(bytes) > most {
                return Err(Excess::Unread(most));
            }
            usage.reply_bytes += bytes;
            self.reply_bytes.fetch_add(bytes, Relaxed);
        }
        Ok(Reservation { share: Arc::clone(self), bytes })
    }

    /// Charges a reply that exists already, whether or not there is room.
    pub fn charge_reply(&self, bytes: usize) {
        if let Some(usage) = self.among.by_caller().get_mut(&self.caller) {
            usage.reply_bytes += bytes;
            self.reply_bytes.fetch_add(bytes, Relaxed);
        }
    }
}

/// Room for a provider's reply, given back when it is dropped.
#[derive(Debug)]
pub struct Reservation {
    share: Arc<Share>,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let share = &self.share;
        if let Some(usage) = share.among.by_caller().get_mut(&share.caller) {
            usage.reply_bytes -= self.bytes;
            share.reply_bytes.fetch_sub(self.bytes, Relaxed);
        }
        share.among.freed.notify_waiters();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let (request_bytes, reply_bytes) =
            (*self.request_bytes.get_mut(), *self.reply_bytes.get_mut());
        let mut all = self.among.by_caller();
        match all.get_mut(&self.caller) {
            Some(usage) if usage.requests > 1 => {
                usage.requests -= 1;
                usage.request_bytes -= request_bytes;
                usage.reply_bytes -= reply_bytes;
            }
            _ => drop(all.remove(&self.caller)),
        }
        if reply_bytes > 0 {
            self.among.freed.notify_waiters();
        }
    }
}

/// One call's room for its provider's reply. It is kept until the last clone is dropped, which is
/// after the answer has been charged in its place and the result has been stored.
#[derive(Clone, Debug)]
pub struct ReplyRoom {
    share: Arc<Share>,
    reserved: Arc<OnceLock<Reservation>>,
}

impl ReplyRoom {
    pub fn new(share: Arc<Share>) -> Self {
        Self { share, reserved: Arc::default() }
    }

    pub async fn wait_for(&self, bytes: usize) {
        if self.reserved.get().is_none() {
            let _ = self.reserved.set(Arc::clone(&self.share).reserve_reply(bytes).await);
        }
    }

    pub fn take(&self, bytes: usize) -> Result<(), Excess> {
        if bytes > SMALL_REPLY {
            let _ = self.reserved.set(self.share.try_reserve_reply(bytes)?);
        }
        Ok(())
    }
}
