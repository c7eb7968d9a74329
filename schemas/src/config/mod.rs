//! `weir.yaml`, checked and with its defaults filled in.

use std::collections::BTreeMap;
use std::path::{Path as FilePath, PathBuf};

use crate::expr::Expr;
use crate::grid::Grid;
use crate::path::Path;
use crate::span::{MINUTE, SECOND, Span};
use crate::table::ColumnType;
use crate::zone::Zone;
use crate::{Millis, Result};

#[derive(Clone, Debug)]
pub struct Config {
    /// Of row keys and text times. Its offset never changes: see [`Config::offset`].
    pub timezone: Zone,
    pub source: Source,
    pub store: Store,
    pub geoip: Vec<PathBuf>,
    pub map: Option<Mapping>,
    pub values: BTreeMap<String, ValueRule>,
    pub dedup: Dedup,
    pub retention: Retention,
    pub time: Time,
    pub aggregations: Vec<Aggregation>,
    pub joins: Vec<Join>,
    pub workflows: PathBuf,
    pub notify: Vec<Notify>,
    pub http: Http,
    pub cluster: Option<Cluster>,
    pub memory: Memory,
}

impl Config {
    /// Reads the given file; else `weir.yaml` in the working folder if there is one; else gives the defaults.
    pub fn load(_file: Option<&FilePath>) -> Result<Self> {
        todo!()
    }

    /// Parses the text of a configuration whose relative paths start at the working folder.
    pub fn parse(_text: &str) -> Result<Self> {
        todo!()
    }

    /// What `timezone` adds to an instant.
    pub fn offset(&self) -> Millis {
        self.timezone.standard_offset()
    }

    pub fn grid(&self, aggregation: &Aggregation) -> Grid {
        let (size, slide) = (aggregation.size, aggregation.slide.unwrap_or(aggregation.size));
        Grid::new(size.millis(), slide.millis(), aggregation.timezone.unwrap_or(self.timezone), self.offset())
    }

    /// The `allowed_lateness` of an aggregation or join that has `own` as its setting.
    pub fn lateness(&self, own: Option<Span>) -> Millis {
        own.unwrap_or(self.time.allowed_lateness).millis()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            timezone: Zone::default(),
            source: Source { kafka: None },
            store: Store { schema: "rengine".into(), hbase: None },
            geoip: Vec::new(),
            map: None,
            values: BTreeMap::new(),
            dedup: Dedup::Content,
            retention: Retention::default(),
            time: Time {
                out_of_order: Span(5 * SECOND),
                allowed_lateness: Span(10 * MINUTE),
                too_late: TooLate::Repair,
                idle: Span(30 * SECOND),
                idle_advance: IdleAdvance::OpenWindows,
                cap_by_receipt: true,
                future: Span(10 * MINUTE),
                refresh: Some(Span(10 * SECOND)),
            },
            aggregations: vec![Aggregation {
                name: "10m".into(),
                size: Span(10 * MINUTE),
                slide: None,
                types: Vec::new(),
                filter: None,
                allowed_lateness: None,
                key: vec![Path::principal()],
                timezone: None,
                measures: Vec::new(),
            }],
            joins: Vec::new(),
            workflows: "workflows".into(),
            notify: Vec::new(),
            http: Http::default(),
            cluster: None,
            memory: Memory { recent_events: 32 << 20, closed_windows: 64 << 20 },
        }
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub kafka: Option<Kafka>,
}

#[derive(Clone, Debug)]
pub struct Kafka {
    /// Separated by commas.
    pub brokers: String,
    pub topics: Vec<String>,
    pub group: String,
    pub start: Start,
    pub properties: BTreeMap<String, String>,
}

/// Where a new group starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    At(Millis),
}

#[derive(Clone, Debug)]
pub struct Store {
    pub schema: String,
    pub hbase: Option<HBase>,
}

#[derive(Clone, Debug)]
pub struct HBase {
    pub thrift: Vec<String>,
    pub layout: Layout,
    pub salt_buckets: u16,
    pub namespace_mapping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Packed,
    Columns,
}

/// How to read records that are not RengineEvents.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub event_type: Mapped,
    pub time: Mapped,
    pub principal: Option<Mapped>,
    pub id: Option<Mapped>,
    pub observed_time: Option<Mapped>,
    pub ip_address: Option<Mapped>,
}

#[derive(Clone, Debug)]
pub enum Mapped {
    /// A path from the record's root.
    Path(crate::path::JsonPath),
    Fixed(String),
}

#[derive(Clone, Debug)]
pub struct ValueRule {
    /// `None`: `body.value`, or the body itself.
    pub path: Option<Path>,
    pub valid: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dedup {
    Content,
    Id,
    Off,
}

#[derive(Clone, Debug, Default)]
pub struct Retention {
    pub ods: Option<Span>,
    pub dws: Option<Span>,
    pub rejected: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Time {
    pub out_of_order: Span,
    pub allowed_lateness: Span,
    pub too_late: TooLate,
    pub idle: Span,
    pub idle_advance: IdleAdvance,
    pub cap_by_receipt: bool,
    pub future: Span,
    /// `None` is `off`.
    pub refresh: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TooLate {
    Repair,
    SetAside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleAdvance {
    OpenWindows,
    Always,
}

#[derive(Clone, Debug)]
pub struct Aggregation {
    pub name: String,
    pub size: Span,
    pub slide: Option<Span>,
    /// Empty: all.
    pub types: Vec<String>,
    /// `where`.
    pub filter: Option<Expr>,
    pub allowed_lateness: Option<Span>,
    pub key: Vec<Path>,
    pub timezone: Option<Zone>,
    /// In the file's order.
    pub measures: Vec<(String, Measure)>,
}

#[derive(Clone, Debug)]
pub enum Measure {
    CountIf(Expr),
    Distinct(Path),
    Percentile { rank: f64, of: Path },
    Sum(Path),
    Avg(Path),
    Min(Path),
    Max(Path),
    Last(Path),
    LastValue(Path),
    FirstValue(Path),
}

impl Measure {
    pub fn column(&self) -> ColumnType {
        match self {
            Self::CountIf(_) | Self::Distinct(_) => ColumnType::Int,
            Self::Last(_) => ColumnType::Text,
            _ => ColumnType::Double,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Join {
    pub name: String,
    pub left: String,
    pub right: String,
    pub left_key: Path,
    pub right_key: Path,
    /// `between`: left time + lower <= right time <= left time + upper.
    pub lower: Span,
    pub upper: Span,
    /// `where`.
    pub filter: Option<Expr>,
    pub unmatched: bool,
    pub allowed_lateness: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Notify {
    pub target: Target,
    /// Empty: all.
    pub severity: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub max_age: Span,
}

#[derive(Clone, Debug)]
pub enum Target {
    /// `brokers` defaults to those of the source, whose `properties` then apply too.
    Kafka {
        topic: String,
        brokers: Option<String>,
        properties: BTreeMap<String, String>,
    },
    Webhook {
        url: String,
        secret: Option<String>,
        body: Option<String>,
        headers: BTreeMap<String, String>,
    },
    Alertmanager {
        url: String,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Http {
    pub listen: Option<String>,
    pub tokens: Vec<Token>,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub token: String,
    pub scopes: Vec<Scope>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Read,
    Ingest,
    Decide,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub shards: u32,
}

/// Limits of the caches, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub recent_events: usize,
    pub closed_windows: usize,
}
