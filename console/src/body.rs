//! Bodies of requests that hold JSON.

use std::marker::PhantomData;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;
use weir_schemas::Error;

use crate::problem::Reply;

/// A body that should hold a `T`. The handler parses it, since a large one must not hold up the threads that serve
/// requests.
pub struct JsonBody<T> {
    pub bytes: Bytes,
    holds: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> JsonBody<T> {
    pub fn parse(&self) -> Reply<T> {
        parse(&self.bytes)
    }
}

impl<T, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = BytesRejection;

    async fn from_request(request: Request, state: &S) -> Result<Self, BytesRejection> {
        Ok(Self { bytes: Bytes::from_request(request, state).await?, holds: PhantomData })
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
