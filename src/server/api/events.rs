//! The stream that tells a console when to read again.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::sse::{Event, Sse};
use futures_util::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};
use utoipa_axum::routes;

use super::{App, Person, Routes, bearer};
use crate::api::Pulse;
use crate::model::problem::ProblemCode;
use crate::model::secret::Secret;

const HEARTBEAT: Duration = Duration::from_millis(1500);
/// Changes that come faster than this share an event.
const SHORTEST_GAP: Duration = Duration::from_millis(20);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(events))
}

/// Server-sent events: one at once, one after each change, and at least one every two seconds.
#[utoipa::path(get, path = "/events",
    responses((status = OK, body = Pulse, content_type = "text/event-stream")))]
async fn events(
    Person { app, .. }: Person,
    headers: HeaderMap,
) -> Sse<impl Stream<Item = Result<Event, axum::Error>>> {
    let token = Secret::new(bearer(&headers).unwrap_or_default().to_owned());
    let (first, stopping) = (app.registry.pulse(), app.stopping.clone());
    let watcher = Watcher { token, seen: first, checked: Instant::now() };
    let later = stream::unfold((app, watcher), |(app, mut watcher)| async move {
        Some((watcher.next(&app).await?, (app, watcher)))
    });
    let pulses = stream::iter([first]).chain(later).take_until(stopping.cancelled_owned());
    Sse::new(pulses.map(|pulse| Event::default().json_data(pulse)))
}

struct Watcher {
    token: Secret,
    seen: Pulse,
    /// When the token was last found good.
    checked: Instant,
}

impl Watcher {
    /// `None` once the person may no longer listen.
    async fn next(&mut self, app: &App) -> Option<Pulse> {
        sleep(SHORTEST_GAP).await;
        let _ = timeout(HEARTBEAT, app.registry.changed(self.seen)).await;
        if self.checked.elapsed() >= HEARTBEAT {
            match app.registry.authenticate(self.token.expose()).await {
                Err(problem) if problem.code != ProblemCode::Unavailable => return None,
                _ => self.checked = Instant::now(),
            }
        }
        self.seen = app.registry.pulse();
        Some(self.seen)
    }
}
