//! An alert in the form that each sink takes. Text from events stays text, whatever it holds.

use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};
use sha2::Sha256;
use weir_schemas::Millis;
use weir_schemas::config::body::{Format, Piece, Template};
use weir_schemas::time::zone::iso;

use super::REPEAT_EVERY;
use crate::alert::Alert;

/// Alertmanager ends an episode by itself once it has missed this many repeats.
const REPEATS_MISSED: Millis = 5;

/// The default body of a webhook, and what its template can name.
pub(super) fn fields(alert: &Alert) -> Value {
    json!({
        "alertId": alert.id,
        "state": alert.state(),
        "name": alert.name,
        "severity": alert.severity,
        "message": alert.message,
        "key": alert.key,
        "type": alert.event_type,
        "workflowVersion": alert.version.to_string(),
        "windowStart": alert.window_start,
        "windowEnd": alert.window_end,
        "resolvedWindowStart": alert.resolved_window_start,
        "firedAt": alert.fired_at,
        "resolvedAt": alert.resolved_at,
        "labels": alert.labels,
        "outputs": serde_json::from_str::<Value>(&alert.outputs).unwrap_or_else(|_| json!({})),
    })
}

/// The same in every attempt, so that a receiver can drop repeats.
pub(super) fn delivery_id(alert: &Alert) -> String {
    if alert.resolved_at.is_none() && !alert.is_start() {
        // A header takes only ASCII.
        return format!("{}:firing:{}", alert.id, utf8_percent_encode(&alert.severity, NON_ALPHANUMERIC));
    }
    format!("{}:{}", alert.id, alert.state())
}

#[cfg(feature = "kafka")]
pub(super) fn event(alert: &Alert) -> Value {
    let time = alert.resolved_at.unwrap_or(alert.fired_at);
    json!({
        "id": delivery_id(alert),
        // Not the type of the events that fired it, whose windows it would join if weir read it.
        "type": "weir_alert",
        "observedTime": time,
        "source": {"time": time, "principals": [alert.key]},
        "body": fields(alert),
        "attributes": alert.labels,
    })
}

pub(super) fn render(template: &Template, alert: &Alert) -> String {
    let fields = fields(alert);
    let pieces = template.pieces.iter().map(|piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Field { name, quoted } => {
            let value = name.split_once('.').map_or_else(|| &fields[name], |(group, name)| &fields[group][name]);
            match template.format {
                Format::Json if *quoted => {
                    let string = Value::from(text(value)).to_string();
                    string[1..string.len() - 1].into()
                }
                Format::Json => value.to_string(),
                Format::Form => utf8_percent_encode(&text(value), NON_ALPHANUMERIC).to_string(),
                Format::Plain => text(value),
            }
        }
    });
    pieces.collect()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn signature(secret: &str, body: &str) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes keys of any length");
    mac.update(body.as_bytes());
    mac.finalize().into_bytes().iter().fold("sha256=".into(), |hex, byte| format!("{hex}{byte:02x}"))
}

/// The items for one alert. Severity is a label, so one that has risen also ends the alerts of its lower severities.
pub(super) fn postables(alert: &Alert, now: Millis) -> impl Iterator<Item = Value> {
    let lower = alert.raised_from().into_iter().map(move |severity| {
        postable(&Alert { severity, resolved_at: alert.resolved_at.or(Some(now)), ..alert.clone() }, now)
    });
    lower.chain([postable(alert, now)])
}

/// One item of Alertmanager's `POST /api/v2/alerts`, whose labels are what it knows the episode by.
/// `now` is by its clock: it takes an alert whose end is still ahead as firing.
fn postable(alert: &Alert, now: Millis) -> Value {
    let workflow = alert.version.workflow.to_string();
    let own = [
        ("alertname", &alert.name),
        ("alert_id", &alert.id),
        ("severity", &alert.severity),
        ("workflow", &workflow),
        ("key", &alert.key),
        ("type", &alert.event_type),
    ];
    let labels = alert.labels.iter().map(|(name, value)| (name.as_str(), value)).chain(own);
    let labels: Map<String, Value> =
        labels.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (label_name(name), json!(value))).collect();
    let end = match alert.resolved_at {
        Some(resolved_at) => resolved_at.min(now),
        None => now + REPEATS_MISSED * REPEAT_EVERY.as_millis() as Millis,
    };
    json!({
        "labels": labels,
        "annotations": {
            "summary": alert.message,
            "workflow_version": alert.version.to_string(),
            "window_start": iso(alert.window_start, 0),
            "outputs": alert.outputs,
        },
        "startsAt": iso(alert.fired_at.min(end), 0),
        "endsAt": iso(end, 0),
    })
}

/// Prometheus allows only letters, digits and `_`, and no digit first.
fn label_name(name: &str) -> String {
    let prefix = if name.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" };
    prefix.chars().chain(name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })).collect()
}
