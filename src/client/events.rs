//! The server's stream of pulses.

use std::time::Duration;

use futures_util::stream;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use reqwest::header::ACCEPT;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::transport::READ_TIMEOUT;
use super::{Client, Error, Result};
use crate::api::{Pulse, endpoints};
use crate::net::root_cause;

/// Several missed pulses: the connection is dead, even if the socket does not know yet.
const SILENCE: Duration = Duration::from_secs(8);

impl Client {
    /// Connects when first polled. Its last item is always an error that says why it ended;
    /// call it again to reconnect.
    pub fn events(&self) -> BoxStream<'static, Result<Pulse>> {
        stream::once(self.clone().subscribe()).try_flatten().boxed()
    }

    async fn subscribe(self) -> Result<BoxStream<'static, Result<Pulse>>> {
        let request = self.0.transport.request(&endpoints::EVENTS.route, "", "").await?;
        let connecting = self.0.transport.send(request.header(ACCEPT, "text/event-stream"));
        let response = timeout(READ_TIMEOUT, connecting).await.map_err(|_| silent())??;
        let data = SseByteStream::new(response.bytes_stream())
            .map_err(|error| Error::lost(format!("the connection broke: {}", root_cause(&error))))
            .try_filter_map(|event| std::future::ready(Ok(event.data)))
            .boxed();
        let pulses = stream::try_unfold(data, |mut data| async move {
            let next = timeout(SILENCE, data.try_next()).await.map_err(|_| silent())??;
            let next =
                next.ok_or_else(|| Error::Lost("the server closed the connection".into()))?;
            let pulse = serde_json::from_str(&next)
                .map_err(|error| Error::lost(format!("an event cannot be read: {error}")))?;
            Ok(Some((pulse, data)))
        });
        Ok(pulses.boxed())
    }
}

fn silent() -> Error {
    Error::Lost("the server has gone silent".into())
}
