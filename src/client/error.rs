//! How a request can fail, told apart by whether it may have taken effect.

use crate::model::problem::{Problem, ProblemCode};
use crate::model::text::Text;
use crate::net::SetupError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The server answered, and said no.
    #[error(transparent)]
    Refused(#[from] Problem),
    /// The request never arrived.
    #[error("{0}")]
    NotSent(Text),
    /// No usable answer came back, so the request may have taken effect.
    #[error("{0}")]
    Lost(Text),
}

impl Error {
    /// Whether the outcome has to be looked up before anything is assumed.
    pub fn may_have_happened(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.code == ProblemCode::Unavailable,
            Self::NotSent(_) => false,
            Self::Lost(_) => true,
        }
    }

    pub(super) fn not_sent(message: String) -> Self {
        Self::NotSent(message.into())
    }

    pub(super) fn lost(message: String) -> Self {
        Self::Lost(message.into())
    }
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::not_sent(error.to_string())
    }
}
