//! The one shape of every answer that is an error.

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use weir_schemas::{Error, ErrorKind};

pub type Reply<T = axum::Json<Value>> = Result<T, Problem>;

#[derive(Clone, Debug)]
pub struct Problem {
    status: StatusCode,
    error: Error,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, error: Error::usage(message) }
    }

    pub fn hint(self, hint: impl std::fmt::Display) -> Self {
        Self { error: self.error.hint(hint), ..self }
    }

    /// Gives the caller's mistakes this status in place of 400.
    pub fn with(status: StatusCode) -> impl Fn(Error) -> Self {
        move |error| if error.kind == ErrorKind::Usage { Self { status, error } } else { error.into() }
    }

    pub fn to_json(&self) -> Value {
        let code = self.status.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
        json!({"code": code, "message": self.error.message, "detail": self.error.detail, "hint": self.error.hint})
    }

    pub fn message(&self) -> &str {
        &self.error.message
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Usage => StatusCode::BAD_REQUEST,
            ErrorKind::Failure => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::Unavailable | ErrorKind::Held => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, error }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, axum::Json(json!({"error": self.to_json()}))).into_response();
        let headers = response.headers_mut();
        match self.status {
            StatusCode::UNAUTHORIZED => drop(headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
            }
            StatusCode::INTERNAL_SERVER_ERROR => tracing::error!("a request failed: {}", self.error),
            _ => {}
        }
        response
    }
}

/// Reads a body as a JSON object, whatever its `Content-Type` says. No body is an empty object.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Reply<T> {
    let wrong = |cause: &dyn std::fmt::Display| {
        Error::usage("the body is not what this route takes").detail(cause).hint("/openapi.json describes it")
    };
    match body.trim_ascii() {
        [] => serde_json::from_slice(b"{}"),
        [b'{', ..] => serde_json::from_slice(body),
        _ => return Err(wrong(&"it is not a JSON object").into()),
    }
    .map_err(|cause| wrong(&cause).into())
}
