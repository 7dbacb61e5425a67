//! Every error leaves the API as a [`Problem`].

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::routes::json_reply;
use crate::model::problem::{Problem, ProblemCode};
use crate::model::text::Text;

const LONGEST_CAUSE: usize = 1000;

/// A problem, with how HTTP carries it.
pub struct Rejection {
    pub status: StatusCode,
    pub problem: Problem,
    /// In seconds.
    pub retry_after: Option<u64>,
}

impl Rejection {
    pub fn invalid(status: StatusCode, cause: &str) -> Self {
        Self { status, ..ProblemCode::Invalid.because(Text::clipped(cause, LONGEST_CAUSE)).into() }
    }

    /// For JSON that is not the body that the route takes.
    pub fn unprocessable(cause: &str) -> Self {
        Self::invalid(StatusCode::UNPROCESSABLE_ENTITY, cause)
    }
}

impl From<Problem> for Rejection {
    fn from(problem: Problem) -> Self {
        let status = match problem.code {
            ProblemCode::Invalid => StatusCode::BAD_REQUEST,
            ProblemCode::Unauthorized => StatusCode::UNAUTHORIZED,
            ProblemCode::Forbidden => StatusCode::FORBIDDEN,
            ProblemCode::NotFound => StatusCode::NOT_FOUND,
            ProblemCode::Stale | ProblemCode::Conflict => StatusCode::CONFLICT,
            ProblemCode::TooMany => StatusCode::TOO_MANY_REQUESTS,
            ProblemCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, problem, retry_after: None }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let retry = self.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        (self.status, challenge, retry, json_reply(&self.problem)).into_response()
    }
}

pub async fn no_route(uri: Uri) -> Rejection {
    Problem::not_found("route", Text::clipped(uri.path(), LONGEST_CAUSE)).into()
}

pub async fn wrong_method() -> Rejection {
    Rejection::invalid(
        StatusCode::METHOD_NOT_ALLOWED,
        "this route does not support that HTTP method",
    )
}
