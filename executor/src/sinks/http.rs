//! Posting to webhooks and to Alertmanager.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Uri;
#[cfg(feature = "tls")]
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use weir_schemas::config::body::{Format, Template};
use weir_schemas::time::span::MINUTE;
use weir_schemas::time::zone;
use weir_schemas::{Error, Millis, Result};
use weir_support::missing_feature;

use super::{Failure, Outcome, TIMEOUT, encode, proxy};
use crate::alert::Alert;

const JSON: &str = "application/json";
const ALERTS_PATH: &str = "/api/v2/alerts";
const LONGEST_ANSWER: u64 = 64 << 10;
/// A wrong `Retry-After` must not silence a sink for days.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// The `Date` header is cut to whole seconds.
const DATE_STEP: Millis = 1000;

pub(super) struct Endpoint {
    agent: Agent,
    url: String,
    /// The `Authorization` header for the user and password in the URL.
    login: Option<String>,
    /// The wait that the last answer asked for.
    pub retry_after: Option<Duration>,
    /// The server's clock, by the last answer.
    date: Option<Millis>,
}

impl Endpoint {
    fn new(sink: &str, url: String) -> Result<Self> {
        let parsed = url.parse::<Uri>().unwrap_or_default();
        if !cfg!(feature = "tls") && parsed.scheme_str() == Some("https") {
            return Err(missing_feature(&format!("the https:// address of {sink}"), "tls"));
        }
        let config = Agent::config_builder()
            .proxy(proxy::for_url(&parsed, &|name| std::env::var(name).ok()))
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
        #[cfg(feature = "tls")]
        let config = config.tls_config(
            TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build(),
        );
        Ok(Self { agent: config.build().into(), url, login: basic_login(&parsed), retry_after: None, date: None })
    }

    fn post<'a>(&mut self, headers: impl IntoIterator<Item = (&'a str, &'a str)>, body: &str) -> Outcome {
        (self.retry_after, self.date) = (None, None);
        let mut request = self.agent.post(&self.url);
        let mut login = self.login.as_deref();
        for (name, value) in headers {
            if name == "authorization" {
                login = None;
            }
            request = request.header(name, value);
        }
        if let Some(login) = login {
            request = request.header("authorization", login);
        }
        let mut answer = request.send(body).map_err(|error| Failure::Retry(cause(&error)))?;
        // Reading to the end frees the connection for the next call. The text may echo the URL, and is not shown.
        let _ = answer.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec();
        let header = |name| answer.headers().get(name)?.to_str().ok();
        let date = header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        self.date = date.and_then(|date| date.duration_since(UNIX_EPOCH).ok()).map(|since| since.as_millis() as Millis);
        self.retry_after = header("retry-after").and_then(|text| wait_of(text, date.unwrap_or_else(SystemTime::now)));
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

/// ureq would send the user and password as they are written, percent signs and all.
fn basic_login(url: &Uri) -> Option<String> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let mut decoded: Vec<u8> = percent_decode_str(login).collect();
    if !login.contains(':') {
        decoded.push(b':');
    }
    Some(format!("Basic {}", BASE64_STANDARD.encode(decoded)))
}

/// Reads `Retry-After`: seconds, or a date by the server's clock.
fn wait_of(retry_after: &str, server_time: SystemTime) -> Option<Duration> {
    let wait = match retry_after.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(retry_after).ok()?.duration_since(server_time).ok()?,
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

/// Other errors' own words may quote the URL.
fn cause(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Timeout(_) => format!("no answer in {} s", TIMEOUT.as_secs()),
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::Tls(_) => error.to_string(),
        #[cfg(feature = "tls")]
        ureq::Error::NativeTls(_) => error.to_string(),
        ureq::Error::ConnectProxyFailed(_) | ureq::Error::InvalidProxyUrl => "the proxy failed".into(),
        _ => "the server does not speak HTTP as expected".into(),
    }
}

pub(super) struct Webhook {
    pub endpoint: Endpoint,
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
        Ok(Self { endpoint: Endpoint::new(name, url.into())?, secret: secret.map(Into::into), template, headers })
    }

    pub fn send(&mut self, alert: &Alert) -> Outcome {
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

/// Alertmanager tells a firing from an end by comparing `endsAt` with its own clock, so that is the clock to go by.
pub(super) struct Alertmanager {
    pub endpoint: Endpoint,
    /// A reading of its clock, and when that arrived.
    clock: Option<(Millis, Instant)>,
}

impl Alertmanager {
    pub fn new(name: &str, url: &str) -> Result<Self> {
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let url = [path.trim_end_matches('/').trim_end_matches(ALERTS_PATH), ALERTS_PATH, query].concat();
        Ok(Self { endpoint: Endpoint::new(name, url)?, clock: None })
    }

    pub fn send(&mut self, alerts: &[Alert]) -> Outcome {
        let assumed = self.recent_time();
        self.post(alerts, assumed)?;
        let Some(date) = self.endpoint.date else { return Ok(()) };
        self.clock = Some((date, Instant::now()));
        let ends_were_ahead = alerts.iter().any(|alert| alert.resolved_at.is_some_and(|end| end.min(assumed) > date));
        let firings_end_early = date - assumed > MINUTE;
        if ends_were_ahead || firings_end_early { self.post(alerts, self.recent_time()) } else { Ok(()) }
    }

    /// A time that has just passed for Alertmanager. Until it has answered, its clock is taken to be weir's.
    fn recent_time(&self) -> Millis {
        let now = self.clock.map_or_else(zone::now, |(date, read)| date + read.elapsed().as_millis() as Millis);
        now - DATE_STEP
    }

    fn post(&mut self, alerts: &[Alert], now: Millis) -> Outcome {
        let body: Value = alerts.iter().flat_map(|alert| encode::postables(alert, now)).collect();
        self.endpoint.post([("content-type", JSON)], &body.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = httpdate::parse_http_date("Sat, 01 Mar 2025 10:00:00 GMT").unwrap();
        let texts = ["3", "Sat, 01 Mar 2025 10:00:30 GMT", "999999", "Sat, 01 Mar 2025 09:00:00 GMT", "-1", "soon"];
        let seconds = texts.map(|text| wait_of(text, now).map(|wait| wait.as_secs()));
        assert_eq!(seconds, [Some(3), Some(30), Some(3600), None, None, None]);
    }
}
