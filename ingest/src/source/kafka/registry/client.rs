//! The two calls of the schema registry's HTTP API that a reader needs. No message here holds the login.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use weir_schemas::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_ANSWER: u64 = 16 << 20;
/// The registry's own codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Why there is no schema.
pub enum Failure {
    /// The registry gave no answer about it, so asking again may help.
    Away(String),
    /// It answered, and the schema's values cannot be read.
    Unusable(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    pub schema: String,
    /// Left out for Avro.
    pub schema_type: Option<String>,
    pub references: Option<Vec<Reference>>,
}

/// Where the registry has a type that a schema names.
#[derive(Deserialize)]
pub struct Reference {
    pub name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

pub struct Client {
    agent: Agent,
    /// The URL without its login, and with no `/` at the end.
    address: String,
    /// The `Authorization` header.
    login: Option<String>,
}

impl Client {
    pub fn new(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        // Confluent Cloud's secrets hold `/` and `+`, and are often pasted as they are.
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let address = format!("{scheme}://{}", place.trim_end_matches('/'));
        let has_host = address.parse::<Uri>().is_ok_and(|uri| uri.host().is_some() && uri.query().is_none());
        if !has_host || !["http", "https"].contains(&scheme) {
            return Err(Error::usage("source.kafka.schema_registry is not an http:// or https:// URL")
                .hint("write it like http://localhost:8081, or https://USER:PASSWORD@HOST"));
        }
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            // It is reached as the brokers are.
            .proxy(None)
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build());
        Ok(Self { agent: config.build().into(), address, login: login.map(basic_login) })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn schema(&self, id: u32) -> std::result::Result<Document, Failure> {
        // Ids are signed, and the registry has no word of its own for one that is too large.
        let found = if i32::try_from(id).is_ok() { self.get(&format!("schemas/ids/{id}"))? } else { None };
        found.ok_or_else(|| Failure::Unusable(format!("the schema registry at {} does not know it", self.address)))
    }

    pub fn referred(&self, Reference { subject, version, .. }: &Reference) -> std::result::Result<Document, Failure> {
        // A version that was deleted is kept for the values that were written with it.
        let path = format!("subjects/{}/versions/{version}", utf8_percent_encode(subject, ESCAPED));
        let found = match self.get(&path)? {
            None => self.get(&format!("{path}?deleted=true"))?,
            found => found,
        };
        found.ok_or_else(|| {
            Failure::Unusable(format!("that schema refers to version {version} of {subject}, which the registry lacks"))
        })
    }

    /// `None` if the registry itself says that there is no such thing.
    fn get(&self, path: &str) -> std::result::Result<Option<Document>, Failure> {
        let mut request = self.agent.get(format!("{}/{path}", self.address));
        request = request.header("accept", "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(login) = &self.login {
            request = request.header("authorization", login);
        }
        let away = |error: ureq::Error| Failure::Away(error.to_string());
        let mut answer = request.call().map_err(away)?;
        let body = answer.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec().map_err(away)?;
        let status = answer.status();
        let is_unknown = serde_json::from_slice(&body).is_ok_and(|it: Refusal| NOT_FOUND.contains(&it.error_code));
        let cause = match status.as_u16() {
            200 => match serde_json::from_slice(&body) {
                Ok(document) => return Ok(Some(document)),
                Err(_) => "its answer is not a schema; check source.kafka.schema_registry".into(),
            },
            404 if is_unknown => return Ok(None),
            401 | 403 => format!(
                "it refuses the login with HTTP {status}; check the user and password in source.kafka.schema_registry"
            ),
            // Such as a proxy's 404, or a wrong path. To take it for an unknown id would reject every value.
            300..500 => format!("HTTP {status}; check source.kafka.schema_registry"),
            _ => format!("HTTP {status}"),
        };
        Err(Failure::Away(cause))
    }
}

fn basic_login(written: &str) -> String {
    let mut decoded: Vec<u8> = percent_decode_str(written).collect();
    if !written.contains(':') {
        decoded.push(b':');
    }
    format!("Basic {}", BASE64_STANDARD.encode(decoded))
}
