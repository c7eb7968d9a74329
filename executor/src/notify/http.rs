//! Posting to webhooks and to Alertmanager.

use std::collections::BTreeMap;

use serde_json::Value;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use weir_schemas::config::body::{Format, Template};
use weir_schemas::{Error, Result, zone};

use super::{Failure, Outcome, TIMEOUT, encode};
use crate::alert::Alert;

const JSON: &str = "application/json";
const ALERTS_PATH: &str = "/api/v2/alerts";
const LONGEST_ANSWER: u64 = 64 << 10;

struct Endpoint {
    agent: Agent,
    url: String,
}

impl Endpoint {
    fn new(url: String) -> Self {
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
        Self { agent: config.build().into(), url }
    }

    fn post<'a>(&self, headers: impl IntoIterator<Item = (&'a str, &'a str)>, body: &str) -> Outcome {
        let request = self.agent.post(&self.url);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut answer = request.send(body).map_err(|error| Failure::Retry(cause(&error)))?;
        // Reading to the end frees the connection for the next call. The text may echo the URL, and is not shown.
        let _ = answer.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec();
        let status = answer.status();
        match status.as_u16() {
            200..=299 => Ok(()),
            300..=399 => {
                Err(Failure::Retry(format!("HTTP {status}; redirects are not followed, so give the final URL")))
            }
            // These speak of the sink and not of the alert. Giving up on them would lose every alert.
            401..=405 | 407 | 408 | 410 | 421 | 423 | 425 | 429 | 500.. => {
                Err(Failure::Retry(format!("HTTP {status}")))
            }
            _ => Err(Failure::Reject(format!("HTTP {status}"))),
        }
    }
}

/// Other errors' own words may quote the URL.
fn cause(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Timeout(_) => format!("no answer in {} s", TIMEOUT.as_secs()),
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::Tls(_) | ureq::Error::NativeTls(_) => {
            error.to_string()
        }
        ureq::Error::ConnectProxyFailed(_) | ureq::Error::InvalidProxyUrl => "the proxy failed".into(),
        _ => "the server does not speak HTTP as expected".into(),
    }
}

pub(super) struct Webhook {
    endpoint: Endpoint,
    secret: Option<String>,
    template: Option<Template>,
    /// By lower-case name.
    headers: BTreeMap<String, String>,
}

impl Webhook {
    pub fn new(
        name: &str,
        url: &str,
        secret: Option<&str>,
        body: Option<&str>,
        headers: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let template = body.map(|body| Template::new(body, headers)).transpose();
        let template = template.map_err(|problem| Error::usage(format!("{name}.body: {problem}")))?;
        let is_plain = template.as_ref().is_some_and(|template| template.format == Format::Plain);
        let content_type = ("content-type".into(), if is_plain { "text/plain; charset=utf-8" } else { JSON }.into());
        let given = headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
        let headers = [content_type].into_iter().chain(given).collect();
        Ok(Self { endpoint: Endpoint::new(url.into()), secret: secret.map(Into::into), template, headers })
    }

    pub fn send(&self, alert: &Alert) -> Outcome {
        let body = match &self.template {
            Some(template) => encode::render(template, alert),
            None => encode::fields(alert).to_string(),
        };
        let delivery = encode::delivery_id(alert);
        let signature = self.secret.as_ref().map(|secret| encode::signature(secret, &body));
        let headers = (self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))
            .chain([("x-weir-delivery", delivery.as_str())])
            .chain(signature.as_deref().map(|signature| ("x-weir-signature", signature)));
        self.endpoint.post(headers, &body)
    }
}

pub(super) struct Alertmanager(Endpoint);

impl Alertmanager {
    pub fn new(url: &str) -> Self {
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        Self(Endpoint::new([path.trim_end_matches('/').trim_end_matches(ALERTS_PATH), ALERTS_PATH, query].concat()))
    }

    pub fn send(&self, alerts: &[Alert]) -> Outcome {
        let body: Value = alerts.iter().map(|alert| encode::postable(alert, zone::now())).collect();
        self.0.post([("content-type", JSON)], &body.to_string())
    }
}
