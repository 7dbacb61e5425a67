//! One attempt to deliver, and what its answer means.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response, StatusCode};
use ring::hmac;

use super::message;
use super::receiver::{Dialect, Receiver};
use crate::api::About;
use crate::model::alert::Delivery;
use crate::model::instance::Instance;
use crate::model::keyring::Keyring;
use crate::model::time::{Clock, SystemClock};

pub const TIMEOUT: Duration = Duration::from_secs(15);
/// A mistaken `Retry-After` must not silence a receiver for longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub struct Failure {
    /// It quotes neither the URL nor the answer's body: either may hold a credential.
    pub cause: String,
    pub next: Next,
}

pub enum Next {
    Retry,
    /// Send the receiver nothing at all for this long, or for the back-off if that is longer.
    Pause(Duration),
    GiveUp,
}

impl Failure {
    pub fn passing(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), next: Next::Retry }
    }
}

pub async fn attempt(
    instance: &Instance,
    receiver: &Receiver,
    delivery: &Delivery,
) -> Result<(), Failure> {
    let request = request(instance, receiver, delivery).map_err(Failure::passing)?;
    let response = request.send().await.map_err(|error| {
        if error.is_timeout() {
            return Failure::passing("the receiver did not answer in time");
        }
        let error = anyhow::Error::new(error.without_url());
        Failure::passing(format!("the receiver cannot be reached: {}", error.root_cause()))
    })?;
    let status = response.status();
    let next = match (status, retry_after(&response)) {
        _ if status.is_success() => return Ok(()),
        (StatusCode::TOO_MANY_REQUESTS, asked) => Next::Pause(asked.unwrap_or_default()),
        (StatusCode::SERVICE_UNAVAILABLE, Some(asked)) => Next::Pause(asked),
        (StatusCode::GONE, _) => Next::GiveUp,
        (StatusCode::REQUEST_TIMEOUT, _) => Next::Retry,
        // Standard Webhooks retries everything else. Slack and PagerDuty mean their refusals.
        _ if status.is_client_error() && !matches!(receiver.dialect, Dialect::Json { .. }) => {
            Next::GiveUp
        }
        _ => Next::Retry,
    };
    Err(Failure { cause: format!("the receiver answered {status}"), next })
}

fn request(
    instance: &Instance,
    receiver: &Receiver,
    delivery: &Delivery,
) -> anyhow::Result<RequestBuilder> {
    let body = message::body(&receiver.dialect, delivery, &About::of(instance)).to_string();
    let mut request = receiver.http.post(receiver.url.clone()).timeout(TIMEOUT);
    if let Dialect::Json { secret } = &receiver.dialect {
        // The wall clock's time, which is what the receiver compares it with.
        let (id, at) = (delivery.id.as_str(), SystemClock.now().millis() / 1000);
        let signed = format!("{id}.{at}.{body}");
        request = (request.header("webhook-id", id).header("webhook-timestamp", at))
            .header("webhook-signature", signature(&signed, secret.as_deref(), &instance.key)?);
    }
    Ok(request.header(CONTENT_TYPE, "application/json").body(body))
}

fn signature(signed: &str, secret: Option<&[u8]>, key: &Keyring) -> anyhow::Result<String> {
    let Some(secret) = secret else {
        return Ok(format!("v1a,{}", BASE64_STANDARD.encode(key.signing()?.sign_webhook(signed)?)));
    };
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), signed.as_bytes());
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac)))
}

/// It is either a number of seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let asked = value.parse().ok().map(Duration::from_secs).or_else(|| {
        let at = chrono::DateTime::parse_from_rfc2822(value).ok()?;
        (at.to_utc() - SystemClock.now().utc()).to_std().ok()
    });
    Some(asked?.min(LONGEST_PAUSE))
}
