//! What a client is told when a request fails.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

pub struct Failure(pub StatusCode, pub String);

impl Failure {
    /// Also the answer for what is someone else's, so that a client cannot tell the two apart.
    pub fn not_found() -> Self {
        Self(StatusCode::NOT_FOUND, "not found".into())
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, message.into())
    }
}

/// An error's own text is for the operator: that of a `Denial` names the manifest's keys and bounds.
impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        eprintln!("{error}");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "internal error".into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
