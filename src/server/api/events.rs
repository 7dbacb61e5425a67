//! The stream that tells a console when to read again.

use std::time::Duration;

use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::dispatch::Admitted;
use super::problem::Rejection;
use super::routes::Caller;
use crate::api::Pulse;
use crate::model::problem::ProblemCode;
use crate::model::secret::Secret;
use crate::server::App;

const HEARTBEAT: Duration = Duration::from_millis(1500);
/// Changes that come faster than this share an event.
const SHORTEST_GAP: Duration = Duration::from_millis(20);

pub async fn stream(request: Admitted) -> Result<Response, Rejection> {
    let Caller { app, token, .. } = request.into_caller()?;
    let first = app.services.pulse();
    let stopping = app.stopping.clone();
    let watcher = Watcher { token, seen: first, checked: Instant::now() };
    let later = stream::unfold((app, watcher), |(app, mut watcher)| async move {
        Some((watcher.next(&app).await?, (app, watcher)))
    });
    let pulses = stream::iter([first]).chain(later).take_until(stopping.cancelled_owned());
    Ok(Sse::new(pulses.map(|pulse| Event::default().json_data(pulse))).into_response())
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
        let _ = timeout(HEARTBEAT, app.services.changed(self.seen)).await;
        if self.checked.elapsed() >= HEARTBEAT {
            match app.services.people.authenticate(self.token.expose()).await {
                Err(problem) if problem.code != ProblemCode::Unavailable => return None,
                _ => self.checked = Instant::now(),
            }
        }
        self.seen = app.services.pulse();
        Some(self.seen)
    }
}
