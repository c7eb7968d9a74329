//! Settings for where alerts are sent.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::{self, Either, HIDDEN, List};
use crate::time::span::{HOUR, Span};

/// One of kafka, webhook and alertmanager, with filters beside it or inside it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenNotify")]
#[schemars(with = "WrittenNotify")]
pub struct Notify {
    /// Where the alerts go.
    pub target: Target,
    /// Empty: all.
    pub severity: Vec<String>,
    /// Only alerts that have all of these labels are sent.
    pub labels: BTreeMap<String, String>,
    /// An alert that fires longer than this after its window's end is not sent.
    pub max_age: Span,
}

/// A kind of sink, and its address.
#[derive(Clone)]
pub enum Target {
    /// `brokers` defaults to those of the source, whose `properties` then apply too.
    Kafka {
        /// The topic to write to.
        topic: String,
        /// By default, those of the source.
        brokers: Option<String>,
        /// For librdkafka.
        properties: BTreeMap<String, String>,
    },
    /// An HTTP endpoint, which gets one POST for each firing and each end.
    Webhook {
        /// Its address.
        url: String,
        /// Signs each body.
        secret: Option<String>,
        /// A template, in place of the usual JSON.
        body: Option<String>,
        /// More request headers.
        headers: BTreeMap<String, String>,
    },
    /// Prometheus's Alertmanager.
    Alertmanager {
        /// Its address.
        url: String,
    },
}

impl Target {
    /// Its key in the file.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Kafka { .. } => "kafka",
            Self::Webhook { .. } => "webhook",
            Self::Alertmanager { .. } => "alertmanager",
        }
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct(self.kind());
        match self {
            Self::Kafka { topic, brokers, properties } => {
                fields.field("topic", topic).field("brokers", brokers).field("properties", &forms::hidden(properties))
            }
            Self::Webhook { .. } | Self::Alertmanager { .. } => fields.field("url", &HIDDEN),
        }
        .finish_non_exhaustive()
    }
}

/// Defines a struct that takes the filters beside its own fields. `flatten` would let unknown keys through.
macro_rules! with_filters {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct $name {
            $($fields)*
            /// Sends only alerts of these severities. Empty: all.
            #[serde(default, deserialize_with = "forms::list")]
            #[schemars(with = "List<String>")]
            severity: Vec<String>,
            /// Sends only alerts that have all of these labels.
            #[serde(default, deserialize_with = "forms::section")]
            #[schemars(schema_with = "forms::scalars")]
            labels: BTreeMap<String, String>,
            /// An episode that fires later than this after its window's end is stored and not sent. Default: 1h.
            max_age: Option<Span>,
        }

        impl $name {
            fn filters(&self) -> Filters {
                (self.severity.clone(), self.labels.clone(), self.max_age)
            }
        }
    };
}

type Filters = (Vec<String>, BTreeMap<String, String>, Option<Span>);

with_filters!(WrittenNotify {
    /// Sends each alert as a RengineEvent.
    kafka: Option<KafkaSink>,
    /// Posts each alert.
    webhook: Option<WebhookSink>,
    /// Tells a Prometheus Alertmanager.
    alertmanager: Option<AlertmanagerSink>,
});

with_filters!(KafkaSink {
    /// The topic to write.
    #[serde(default = "alert_topic")]
    topic: String,
    /// Default: those of the source, whose properties then apply too.
    #[serde(default, deserialize_with = "forms::brokers")]
    #[schemars(with = "List<String>")]
    brokers: String,
    /// Any librdkafka setting.
    #[serde(default, deserialize_with = "forms::section")]
    #[schemars(schema_with = "forms::scalars")]
    properties: BTreeMap<String, String>,
});

with_filters!(WebhookSink {
    /// Starts with http:// or https://.
    url: String,
    /// Signs each body with HMAC-SHA256.
    secret: Option<String>,
    /// A template with fields such as {message}: text, or a mapping that is sent as JSON. Default: the whole alert.
    body: Option<Either<String, serde_json::Value>>,
    /// More request headers.
    #[serde(default, deserialize_with = "forms::section")]
    #[schemars(schema_with = "forms::scalars")]
    headers: BTreeMap<String, String>,
});

with_filters!(AlertmanagerSink {
    /// Its address, such as http://localhost:9093.
    url: String,
});

fn alert_topic() -> String {
    "rengine_alert".into()
}

impl TryFrom<WrittenNotify> for Notify {
    type Error = &'static str;

    fn try_from(written: WrittenNotify) -> Result<Self, Self::Error> {
        let (mut severity, mut labels, max_age) = written.filters();
        let kafka = written.kafka.map(|sink| {
            let (filters, brokers) = (sink.filters(), Some(sink.brokers).filter(|brokers| !brokers.is_empty()));
            (filters, Target::Kafka { topic: sink.topic, brokers, properties: sink.properties })
        });
        let webhook = written.webhook.map(|sink| {
            let filters = sink.filters();
            let body = sink.body.map(|body| match body {
                Either::Short(text) => text,
                Either::Full(json) => json.to_string(),
            });
            (filters, Target::Webhook { url: sink.url, secret: sink.secret, body, headers: sink.headers })
        });
        let alertmanager = written.alertmanager.map(|sink| (sink.filters(), Target::Alertmanager { url: sink.url }));
        let ((inner_severity, inner_labels, inner_age), target) = forms::only([kafka, webhook, alertmanager])
            .ok_or("each entry of `notify` takes exactly one of kafka, webhook and alertmanager")?;
        severity.extend(inner_severity);
        labels.extend(inner_labels);
        Ok(Self { target, severity, labels, max_age: inner_age.or(max_age).unwrap_or(Span(HOUR)) })
    }
}
