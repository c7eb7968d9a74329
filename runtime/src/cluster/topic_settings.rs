//! The settings that an internal topic needs, and what is wrong with those of one that was made in advance.

/// A batch is a few megabytes before compression, and then one more record.
pub const LARGEST_BATCH: &str = "16777216";

/// Each setting with its value, and what another value would do.
const NEEDED: [(&str, &str, &str); 4] = [
    ("retention.ms", "-1", "would delete records that wait out an outage"),
    ("retention.bytes", "-1", "would delete records that wait out an outage"),
    ("cleanup.policy", "delete", "would compact records away"),
    ("max.message.bytes", LARGEST_BATCH, "would refuse a large batch"),
];

/// The settings of a topic that weir makes. Small segments let the broker free what weir has deleted.
pub fn for_new_topic() -> Vec<(&'static str, &'static str)> {
    NEEDED.iter().map(|(key, value, _)| (*key, *value)).chain([("segment.bytes", "134217728")]).collect()
}

/// A setting that has to change.
pub struct Fault {
    /// Its value, and the harm that this would do.
    pub cause: String,
    /// The setting as it should be, as `key=value`.
    pub remedy: String,
}

/// `value_of` gives the topic's value of a setting, if the broker has that setting.
pub fn faults<'a>(value_of: impl Fn(&str) -> Option<&'a str>) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (key, needed, harm) in NEEDED {
        if let Some(found) = value_of(key)
            && !is_enough(key, found, needed)
        {
            faults.push(Fault { cause: format!("{key}={found} {harm}"), remedy: format!("{key}={needed}") });
        }
    }
    faults
}

fn is_enough(key: &str, found: &str, needed: &str) -> bool {
    let number = |text: &str| text.parse::<i64>().ok();
    match key {
        "max.message.bytes" => number(found) >= number(needed),
        // The largest number is another common way to say "for ever".
        "retention.ms" | "retention.bytes" => found == needed || number(found) == Some(i64::MAX),
        _ => found == needed,
    }
}
