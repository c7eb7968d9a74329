//! From bytes to ODS rows. Any bytes give an event, a reject that names its field and cause, or an empty item.

mod draft;
mod geoip;
mod mapped;
mod rengine;
mod scan;
mod sent;
#[cfg(test)]
mod tests;
mod time;

use serde::de::IgnoredAny;
use smallvec::{SmallVec, smallvec};
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::path::Path;
use weir_schemas::zone::iso;
use weir_schemas::{Millis, Result, json, value};

use self::draft::Draft;
use self::geoip::GeoIp;
use self::sent::Sent;
use crate::fingerprint::Fingerprinter;
use crate::record::{Item, Parsed, Reason, Reject};
use crate::split::{BOM, Splitter, Text};

/// The largest event, and how much of a larger one its reject keeps.
pub const MAX_EVENT_BYTES: usize = 1 << 20;
const MAX_KEY_BYTES: usize = 1024;
const MAX_TYPE_BYTES: usize = 128;
/// HBase takes 32,767 bytes, and the key of a join row holds two of these.
const MAX_ROW_KEY_BYTES: usize = 12_000;

/// Why a record is no event.
#[derive(Debug)]
pub(crate) struct Flaw {
    pub reason: Reason,
    detail: String,
}

type Checked<T> = std::result::Result<T, Flaw>;

impl Flaw {
    fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }

    fn wrong_type(field: &str, json: &str, wanted: &str) -> Self {
        let found = match json::type_name(json) {
            "null" => "null".into(),
            kind => format!("the {kind} {}", excerpt(json)),
        };
        Self::new(Reason::InvalidEvent, format!("{field} must be {wanted}, but is {found}"))
    }

    fn not_json(error: &serde_json::Error) -> Self {
        Self::new(Reason::InvalidJson, format!("the record is not JSON: {error}"))
    }

    pub fn reject(self, payload: &[u8], origin: String) -> Item {
        let payload = payload[..payload.len().min(MAX_EVENT_BYTES)].to_vec();
        Item::Reject(Box::new(Reject { reason: self.reason, detail: self.detail, origin, payload }))
    }
}

/// The start of some JSON, for a detail.
fn excerpt(json: &str) -> String {
    let start = &json[..json.floor_char_boundary(60)];
    format!("{}{}", json::compact(start), if start.len() < json.len() { "..." } else { "" })
}

fn check_length(what: impl std::fmt::Display, length: usize, limit: usize) -> Checked<()> {
    if length <= limit {
        return Ok(());
    }
    Err(Flaw::new(Reason::TooLarge, format!("{what} has {length} bytes; the limit is {limit}")))
}

fn check_json(text: &str) -> Checked<()> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| Flaw::not_json(&error))
}

/// Takes valid JSON.
fn check_depth(text: &str) -> Checked<()> {
    let could_be_deep = memchr::memchr2_iter(b'{', b'[', text.as_bytes()).count() > json::MAX_DEPTH;
    if !could_be_deep || json::depth(text) <= json::MAX_DEPTH {
        return Ok(());
    }
    let deepest = json::members(text).max_by_key(|(_, value)| json::depth(value));
    let field = deepest.map_or_else(|| "the record".into(), |(key, _)| excerpt(&key));
    let detail = format!("nesting reaches {} levels in {field}; the limit is {}", json::depth(text), json::MAX_DEPTH);
    Err(Flaw::new(Reason::TooLarge, detail))
}

pub struct Parser {
    config: Config,
    /// What the time zone adds to an instant.
    offset: Millis,
    geoip: GeoIp,
    fingerprinter: Fingerprinter,
}

impl Parser {
    /// Fails if a GeoIP file cannot be read.
    pub fn new(config: &Config) -> Result<Self> {
        let geoip = GeoIp::open(&config.geoip)?;
        Ok(Self { config: config.clone(), offset: config.offset(), geoip, fingerprinter: Fingerprinter::new(config) })
    }

    /// Reads a Kafka value or an HTTP body: one event, or an array in which a bad element costs only itself.
    pub fn items(&self, bytes: &[u8], now: Millis, origin: &dyn Fn() -> String) -> SmallVec<[Item; 1]> {
        match bytes.strip_prefix(BOM).unwrap_or(bytes).trim_ascii() {
            b"" | b"null" => smallvec![Item::Empty],
            array @ [b'[', ..] => {
                self.elements(array, now, origin).unwrap_or_else(|flaw| smallvec![flaw.reject(bytes, origin())])
            }
            one => smallvec![self.event(one, now).map_or_else(|flaw| flaw.reject(bytes, origin()), Item::Event)],
        }
    }

    fn elements(&self, array: &[u8], now: Millis, origin: &dyn Fn() -> String) -> Checked<SmallVec<[Item; 1]>> {
        let mut items = SmallVec::<[Item; 1]>::new();
        let mut add = |text: &[u8], sent: &[u8]| {
            let origin = |index: usize| format!("{}, element {}", origin(), index + 1);
            items.push(self.event(text, now).map_or_else(|flaw| flaw.reject(sent, origin(items.len())), Item::Event));
        };
        match as_text(array).and_then(|text| check_json(text).map(|()| text)) {
            Ok(text) => json::elements(text).for_each(|element| add(element.as_bytes(), element.as_bytes())),
            Err(flaw) => {
                let mut splitter = Splitter::new(Text::new(&array[1..], array.len()), true);
                while let Some(piece) = splitter.next() {
                    add(&piece.json(), piece.bytes);
                }
                // Such as a log line that starts with `[`: it is kept in one piece.
                if !items.iter().any(|item| matches!(item, Item::Event(_))) {
                    return Err(flaw);
                }
            }
        }
        Ok(if items.is_empty() { smallvec![Item::Empty] } else { items })
    }

    /// Reads one record. Within the size limit, bytes that are not JSON always give [`Reason::InvalidJson`].
    pub(crate) fn event(&self, bytes: &[u8], now: Millis) -> Checked<Parsed> {
        if bytes.len() > MAX_EVENT_BYTES {
            return Err(Flaw::new(Reason::TooLarge, "the event is over 1 MiB, of which the first 1 MiB is kept"));
        }
        let text = as_text(bytes)?;
        let mut draft = Draft::default();
        if !text.starts_with('{') {
            check_json(text)?;
            return Err(Flaw::wrong_type("the event", text, "an object"));
        } else if let Some(mapping) = &self.config.map {
            check_json(text)?;
            check_depth(text)?;
            mapped::read(&mut draft, text, mapping, self.offset)?;
        } else {
            let mut sent = Sent::default();
            sent.read(text)?;
            rengine::read(&mut draft, &mut sent, self.offset)?;
        }
        let event = self.row(&mut draft, now)?;
        Ok(Parsed { fingerprint: self.fingerprinter.of(&event), event })
    }

    fn row(&self, draft: &mut Draft<'_>, now: Millis) -> Checked<Event> {
        check_length("type", draft.event_type.len(), MAX_TYPE_BYTES)?;
        check_length("the principal", draft.principal.len(), MAX_KEY_BYTES)?;
        let allowed = self.config.time.future;
        if draft.time > now.saturating_add(allowed.millis()) {
            let [time, now] = [draft.time, now].map(|time| iso(time, self.offset));
            let field = if draft.has_source_time { "source.time" } else { "observedTime" };
            let detail = format!("{field} is {time}, more than time.future ({allowed}) past the wall clock, {now}");
            return Err(Flaw::new(Reason::Future, detail));
        }
        self.geoip.fill(draft);
        let mut event = draft.pack(self.offset);
        check_length("the row key, with location.country, region and city,", event.key.len(), MAX_ROW_KEY_BYTES)?;
        if self.config.values.contains_key(&*draft.event_type) {
            event.set_value(value::read(&event, &self.config.values));
        }
        // No key can be longer than the row that it is read from, times its number of parts.
        let longest = self.config.aggregations.iter().map(|each| each.key.len()).max().unwrap_or(1);
        if event.cells.len() * longest > MAX_KEY_BYTES {
            self.check_group_keys(&event)?;
        }
        Ok(event)
    }

    fn check_group_keys(&self, event: &Event) -> Checked<()> {
        let length = |path: &Path| path.text(event).map_or(0, |text| text.len());
        for each in &self.config.aggregations {
            let bytes = each.key.iter().map(|path| length(path) + 1).sum::<usize>().saturating_sub(1);
            if bytes > MAX_KEY_BYTES
                && (each.types.is_empty() || each.types.iter().any(|name| name == event.event_type()))
                && each.filter.as_ref().is_none_or(|filter| filter.test(event) == Ok(true))
            {
                let paths = each.key.iter().map(Path::to_string).collect::<Vec<_>>().join(", ");
                check_length(format_args!("the key of aggregation {} ({paths})", each.name), bytes, MAX_KEY_BYTES)?;
            }
        }
        for join in &self.config.joins {
            for (event_type, path) in [(&join.left, &join.left_key), (&join.right, &join.right_key)] {
                if event_type == event.event_type() {
                    check_length(format_args!("the key of join {} ({path})", join.name), length(path), MAX_KEY_BYTES)?;
                }
            }
        }
        Ok(())
    }
}

fn as_text(bytes: &[u8]) -> Checked<&str> {
    str::from_utf8(bytes).map_err(|error| {
        Flaw::new(Reason::InvalidJson, format!("the record is not UTF-8 at byte {}", error.valid_up_to() + 1))
    })
}
