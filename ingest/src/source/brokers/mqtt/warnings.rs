//! The ways in which an MQTT broker can fall short of the settings without an error. Each is told once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use weir_schemas::config;

use super::packets::Publication;

#[derive(Default)]
pub struct Warnings {
    client_id: String,
    /// Without the prefix of a shared subscription.
    filters: Vec<String>,
    has_connected: AtomicBool,
    told_of_qos_0: AtomicBool,
    told_of_stray: AtomicBool,
    weak_filters: Mutex<BTreeSet<String>>,
}

impl Warnings {
    pub fn new(settings: &config::Mqtt) -> Self {
        let plain = |filter: &String| match filter.strip_prefix("$share/").and_then(|rest| rest.split_once('/')) {
            Some((_group, filter)) => filter.into(),
            None => filter.strip_prefix("$queue/").unwrap_or(filter).into(),
        };
        Self {
            client_id: settings.client_id.clone(),
            filters: settings.topics.iter().map(plain).collect(),
            ..Self::default()
        }
    }

    pub fn connected(&self, has_session: bool, session_expiry: Option<u32>) {
        let id = &self.client_id;
        if self.has_connected.swap(true, Relaxed) {
            if !has_session {
                tracing::warn!(
                    "the MQTT broker has forgotten the session `{id}`, so what was published while weir was away is \
                     lost; have the broker keep sessions on disk (Mosquitto: `persistence true`)"
                );
            }
            return;
        }
        if !has_session {
            tracing::info!("the MQTT broker had no session `{id}`; it keeps messages for weir from now on");
        }
        if let Some(seconds) = session_expiry {
            tracing::warn!("the MQTT broker keeps messages for only {seconds} seconds after weir has stopped");
        }
    }

    pub fn granted_at_most_once(&self, filter: &str) {
        if self.weak_filters.lock().insert(filter.into()) {
            tracing::warn!(
                "the MQTT broker grants `{filter}` only at QoS 0, so its messages are lost while weir is away, or if \
                 it crashes; let the broker allow QoS 1 (Mosquitto: `max_qos`)"
            );
        }
    }

    pub fn received(&self, publication: &Publication) {
        let topic = &publication.topic;
        if publication.id.is_none() && !self.told_of_qos_0.swap(true, Relaxed) {
            tracing::warn!(
                "an MQTT message of `{topic}` came at QoS 0; such messages are lost while weir is away, or if it \
                 crashes, so publish them at QoS 1"
            );
        }
        // `matches` takes no topic that starts with `$`.
        let is_named = || topic.starts_with('$') || self.filters.iter().any(|filter| rumqttc::matches(topic, filter));
        if !self.told_of_stray.load(Relaxed) && !is_named() {
            self.told_of_stray.store(true, Relaxed);
            tracing::warn!(
                "weir reads the MQTT topic `{topic}`, which source.mqtt.topics does not name, because the session \
                 `{}` subscribed to it earlier; to stop that, set another source.mqtt.client_id",
                self.client_id
            );
        }
    }
}
