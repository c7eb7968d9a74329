//! An event is its ODS row. Live runs and backtracks both read this form, so they cannot disagree.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::extra::{self, Extra};
use crate::json::{self, Object};
use crate::packed::Cells;
use crate::path::Field;
use crate::rows::Row;
use crate::stored::codec;
use crate::table::ods;
use crate::{Millis, rowkey};

/// The JSON type that a location field usually has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usual {
    /// A string.
    Text,
    /// A number.
    Number,
    /// `true` or `false`.
    Flag,
}

/// One field of `source.location`.
#[derive(Clone, Copy, Debug)]
pub struct LocationField {
    /// Its name in an event.
    pub name: &'static str,
    /// Its place among the ODS columns.
    pub column: usize,
    /// The type that its column gives back.
    pub usual: Usual,
}

/// In the order of their columns, which are adjacent.
pub const LOCATION: [LocationField; 12] = [
    LocationField { name: "ipAddress", column: ods::IP_ADDRESS, usual: Usual::Text },
    LocationField { name: "ipv6", column: ods::IPV6, usual: Usual::Flag },
    LocationField { name: "isp", column: ods::ISP, usual: Usual::Text },
    LocationField { name: "domain", column: ods::DOMAIN, usual: Usual::Text },
    LocationField { name: "elevation", column: ods::ELEVATION, usual: Usual::Number },
    LocationField { name: "latitude", column: ods::LATITUDE, usual: Usual::Number },
    LocationField { name: "longitude", column: ods::LONGITUDE, usual: Usual::Number },
    LocationField { name: "zipcode", column: ods::ZIPCODE, usual: Usual::Text },
    LocationField { name: "timezone", column: ods::TIMEZONE, usual: Usual::Text },
    LocationField { name: "city", column: ods::CITY, usual: Usual::Text },
    LocationField { name: "region", column: ods::REGION, usual: Usual::Text },
    LocationField { name: "country", column: ods::COUNTRY, usual: Usual::Text },
];

/// Whether a location with these columns is taken to have been sent with `"elevation": null`, as Rengine's are.
pub fn implies_null_elevation(has: impl Fn(&LocationField) -> bool) -> bool {
    LOCATION.iter().all(|field| has(field) != (field.column == ods::ELEVATION))
}

/// An event that has been read and checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The ODS `ROW`. It gets its `#n`, if it needs one, in stage 1.
    pub key: String,
    /// The packed ODS columns.
    #[serde(with = "codec::bytes")]
    pub cells: Vec<u8>,
}

impl From<Row> for Event {
    fn from(row: Row) -> Self {
        Self { key: row.key, cells: row.cells }
    }
}

impl Event {
    /// Its columns.
    #[inline]
    pub fn cells(&self) -> Cells<'_> {
        Cells::new(&self.cells)
    }

    /// Its event time.
    #[inline]
    pub fn time(&self) -> Millis {
        self.cells().int(ods::EVENT_TIME).unwrap_or_default()
    }

    /// When its sender observed it.
    #[inline]
    pub fn observed_at(&self) -> Option<Millis> {
        self.cells().int(ods::OBSERVED_AT)
    }

    /// `principal:type`, if neither needs encoding. It lies in the key, which is known to be text as the cells are not.
    #[inline]
    pub fn plain_series(&self) -> Option<&str> {
        let cells = self.cells();
        rowkey::plain_series(&self.key, cells.bytes(ods::PRINCIPAL).len(), cells.bytes(ods::TYPE).len())
    }

    /// Its type.
    #[inline]
    pub fn event_type(&self) -> &str {
        let length = self.cells().bytes(ods::PRINCIPAL).len();
        self.plain_series().map_or_else(|| self.cells().text(ods::TYPE), |series| &series[length + 1..])
    }

    /// Its first principal.
    #[inline]
    pub fn principal(&self) -> &str {
        self.cells().text(ods::PRINCIPAL)
    }

    /// The number that windows aggregate, if it has one.
    #[inline]
    pub fn value(&self) -> Option<f64> {
        self.cells().double(ods::VALUE)
    }

    /// Replaces its value.
    pub fn set_value(&mut self, value: Option<f64>) {
        self.cells = self.cells().replacing(ods::VALUE, |packer| {
            packer.double(value);
        });
    }

    /// What the other columns cannot give back of it.
    #[inline]
    pub fn extra(&self) -> Extra<'_> {
        Extra(self.cells().text(ods::EXTRA))
    }

    /// The body. A string that holds a JSON object counts as that object.
    #[inline]
    pub fn body(&self) -> Option<Field<'_>> {
        let (body, extra) = (self.cells().text(ods::BODY), self.extra());
        if body.is_empty() {
            extra.sent(extra::EVENT, "body").map(Field::of)
        } else if extra.body_is_json() {
            Some(Field::of(body))
        } else {
            Some(Field::Text(body.into()).or_held_object())
        }
    }

    /// The principals as a JSON array of strings.
    pub fn principals(&self) -> String {
        let joined = self.cells().text(ods::PRINCIPALS);
        match self.extra().sent(extra::SOURCE, "principals") {
            Some(sent) if sent.starts_with('[') => {
                json::strings(json::elements(sent).map(|each| Field::of(each).into_text().unwrap_or_default()))
            }
            _ if joined.is_empty() => json::strings::<&str>([]),
            Some(_) => json::strings([joined]),
            None => json::strings(joined.split('|')),
        }
    }

    /// A location field, sent or filled by GeoIP, in its usual type if it can have that.
    pub fn location_field(&self, field: &LocationField) -> Option<Field<'_>> {
        match (self.cells().text(field.column), field.usual) {
            ("", _) => None,
            (flag, Usual::Flag) => Some(Field::Bool(flag == "1")),
            (number, Usual::Number) if json::is_number(number) && json::is_valid(number) => {
                Some(Field::Number(number.trim_ascii_end()))
            }
            (text, _) => Some(Field::Text(text.into())),
        }
    }

    /// The location as a JSON object: the fields that are not NULL, and the keys that weir does not know.
    pub fn location(&self) -> Option<String> {
        let mut location = Object::default();
        for field in &LOCATION {
            if let Some(value) = self.location_field(field) {
                location.json(field.name, &value.to_json());
            }
        }
        for (key, value) in json::members(self.extra().get(extra::LOCATION).unwrap_or_default()) {
            if LOCATION.iter().all(|field| field.name != key) {
                location.json(&key, value);
            }
        }
        (!location.is_empty()).then(|| location.finish())
    }

    /// Whether GeoIP filled each column, as a bit at the column's place.
    #[inline]
    pub fn filled_columns(&self) -> u32 {
        let Some(names) = self.extra().get(extra::GEOIP) else { return 0 };
        let field = |name: Cow<'_, str>| LOCATION.iter().find(|field| field.name == name);
        json::elements(names).filter_map(json::text).filter_map(field).fold(0, |bits, field| bits | 1 << field.column)
    }

    /// The column `attributes` without what `enrich` added.
    #[inline]
    pub fn sent_attributes(&self) -> Cow<'_, str> {
        let attributes = self.cells().text(ods::ATTRIBUTES);
        let Some(added) = self.extra().get(extra::ENRICHED) else { return attributes.into() };
        let mut sent = Object::default();
        for (name, value) in json::members(attributes) {
            if json::elements(added).filter_map(json::text).all(|added| added != name) {
                sent.json(&name, value);
            }
        }
        if sent.is_empty() && self.extra().get(extra::EMPTY_ATTRIBUTES).is_none() {
            "".into()
        } else {
            sent.finish().into()
        }
    }

    /// The event as it was sent, in one line of RengineEvent JSON. What GeoIP and `enrich` added is left out.
    pub fn to_json(&self) -> String {
        let (cells, extra) = (self.cells(), self.extra());
        let column = |column| Some(cells.text(column)).filter(|text| !text.is_empty());
        let text = |place| column(place).map(|text| Field::Text(text.into()));
        let raw = |json: &str| Field::Json(json.to_owned().into());

        let mut source = Level::new(extra, extra::SOURCE);
        source.add("time", column(ods::SOURCE_TIME).map(|_| Field::Int(self.time())));
        source.add("principals", column(ods::PRINCIPALS).map(|_| raw(&self.principals())));
        source.add("location", self.sent_location());

        let mut event = Level::new(extra, extra::EVENT);
        event.add("id", text(ods::ID));
        event.add("type", text(ods::TYPE));
        event.add("observedTime", extra.get(extra::OBSERVED_TIME).map(raw).or(self.observed_at().map(Field::Int)));
        event.add("body", if extra.body_is_json() { column(ods::BODY).map(raw) } else { text(ods::BODY) });
        event.add("source", source.finish());
        let attributes = if extra.get(extra::LABELS).is_some() { "labels" } else { "attributes" };
        let sent = self.sent_attributes();
        event.add(attributes, (!sent.is_empty()).then(|| raw(&sent)));
        event.finish().map_or_else(|| "{}".into(), |event| event.to_json().into_owned())
    }

    /// The body of a mapped event, which is its record or element. Of any other, the same as [`Self::to_json`].
    pub fn to_raw_json(&self) -> String {
        match self.cells().text(ods::BODY) {
            _ if self.extra().get(extra::MAPPED).is_none() => self.to_json(),
            body if self.extra().body_is_json() => body.into(),
            "" => "null".into(),
            body => Field::Text(body.into()).to_json().into_owned(),
        }
    }

    fn sent_location(&self) -> Option<Field<'static>> {
        let filled = self.filled_columns();
        let sent =
            |field: &LocationField| if filled & 1 << field.column == 0 { self.location_field(field) } else { None };
        let null_elevation =
            implies_null_elevation(|field| sent(field).is_some()) && self.extra().get(extra::NO_ELEVATION).is_none();
        let mut location = Level::new(self.extra(), extra::LOCATION);
        for field in &LOCATION {
            location.add(field.name, sent(field).or(null_elevation.then_some(Field::Null)));
        }
        location.finish()
    }
}

/// One object of an event, put together from columns and from the members that `extra` keeps as they were sent.
struct Level<'a> {
    kept: &'a str,
    object: Object,
}

impl<'a> Level<'a> {
    fn new(extra: Extra<'a>, level: &str) -> Self {
        Self { kept: extra.get(level).unwrap_or_default(), object: Object::default() }
    }

    fn add(&mut self, key: &str, value: Option<Field<'_>>) {
        if let Some(value) = value
            && json::member(self.kept, key).is_none()
        {
            self.object.json(key, &value.to_json());
        }
    }

    fn finish(mut self) -> Option<Field<'static>> {
        json::members(self.kept).for_each(|(key, value)| self.object.json(&key, value));
        (!self.object.is_empty()).then(|| Field::Json(self.object.finish().into()))
    }
}
