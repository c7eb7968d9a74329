//! Each table, defined once as data. The Phoenix DDL, the SQLite DDL and the encoders derive from these.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Millis;
#[doc(hidden)]
pub use crate::compat::in_table::*;
use crate::config::{Aggregation, Config};
use ColumnType::{Double, Int, Text};

/// A column's SQL type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ColumnType {
    /// VARCHAR.
    Text,
    /// BIGINT.
    Int,
    /// DOUBLE.
    Double,
}

/// A column other than `ROW`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// Its name, case and all.
    pub name: String,
    /// Its type.
    pub kind: ColumnType,
}

/// What a table holds. Stored, so never reorder the variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TableRole {
    /// ODS: every event.
    Events,
    /// The records that could not be read.
    Rejects,
    /// The events that came too late for a window or a join.
    Late,
    /// DWS: one aggregation's windows.
    Windows,
    /// DWD: one join's rows.
    Joined,
    /// ADS: the alert episodes.
    Alerts,
    /// Checkpoints, settings, workflow versions and queues. Rows have state and no columns. Never salted.
    System,
    /// Fingerprints of the few events whose duplicates could have another row key. Rows have state and no columns.
    Seen,
}

/// One table, as the configuration makes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table {
    /// Its name, without the schema.
    pub name: String,
    /// What it holds.
    pub role: TableRole,
    /// The columns after `ROW`.
    pub columns: Vec<Column>,
    /// A row whose last write is older than this is gone.
    pub retention: Option<Millis>,
}

/// Defines a table's columns, and a constant with the place of each.
macro_rules! columns {
    ($module:ident: $($place:ident $name:literal $kind:ident),+ $(,)?) => {
        /// The columns of one kind of table.
        pub mod $module {
            use super::*;
            /// Each column's name and type, in order.
            pub const COLUMNS: &[(&str, ColumnType)] = &[$(($name, $kind)),+];
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Place { $($place),+ }
            $(#[doc = concat!("The place of `", $name, "`.")] pub const $place: usize = Place::$place as usize;)+
        }
    };
}

columns!(ods:
    OBSERVED_TIME "observedTime" Text, BODY "body" Text, SOURCE_TIME "sourceTime" Text,
    PRINCIPALS "sourcePrincipals" Text, IP_ADDRESS "locationIpAddress" Text, IPV6 "locationIpv6" Text,
    ISP "locationIsp" Text, DOMAIN "locationDomain" Text, ELEVATION "locationElevation" Text,
    LATITUDE "locationLatitude" Text, LONGITUDE "locationLongitude" Text, ZIPCODE "locationZipcode" Text,
    TIMEZONE "locationTimezone" Text, CITY "locationCity" Text, REGION "locationRegion" Text,
    COUNTRY "locationCountry" Text, ATTRIBUTES "attributes" Text, ID "id" Text, TYPE "type" Text,
    PRINCIPAL "principal" Text, EVENT_TIME "eventTime" Int, VALUE "value" Double, OBSERVED_AT "observedAt" Int,
    EXTRA "extra" Text,
);
columns!(dws:
    UPDATE_TIME "updateTime" Text, COUNT "count" Int, AVG "avg" Double, MAX "max" Double, MIN "min" Double,
    VARIANCE "variance" Double, MATCHES "matches" Int, MATCHES_VERSION "matchesVersion" Text,
    PRINCIPALS "principals" Text, TYPE "type" Text, WINDOW_START "windowStart" Int, WINDOW_END "windowEnd" Int,
    VALUE_COUNT "valueCount" Int, SUM "sum" Double, CLOSED "closed" Int, REVISION "revision" Int,
);
columns!(rejected:
    REASON "reason" Text, DETAIL "detail" Text, ORIGIN "origin" Text, PAYLOAD "payload" Text,
    RECEIVED_AT "receivedAt" Int, REPLAYED_AT "replayedAt" Int,
);
columns!(late: EVENT "event" Text, AGGREGATION "aggregation" Text, WATERMARK "watermark" Int);
columns!(joined:
    KEY "key" Text, LEFT_EVENT "leftEvent" Text, RIGHT_EVENT "rightEvent" Text, EVENT_TIME "eventTime" Int,
);
columns!(alert:
    ALERT_ID "alertId" Text, WORKFLOW_VERSION "workflowVersion" Text, NAME "name" Text, SEVERITY "severity" Text,
    PRINCIPALS "principals" Text, TYPE "type" Text, MESSAGE "message" Text, STATE "state" Text, SHADOW "shadow" Int,
    WINDOW_START "windowStart" Int, RESOLVED_WINDOW_START "resolvedWindowStart" Int, FIRED_AT "firedAt" Int,
    RESOLVED_AT "resolvedAt" Int, OUTPUTS "outputs" Text, TRACE "trace" Text,
);

impl Table {
    fn new(name: &str, role: TableRole, columns: &[(&str, ColumnType)], retention: Option<Millis>) -> Self {
        let columns = columns.iter().map(|(name, kind)| Column { name: (*name).into(), kind: *kind }).collect();
        Self { name: name.into(), role, columns, retention }
    }

    /// `t_sys_state`, which no setting changes.
    pub fn system() -> Self {
        Self::new("t_sys_state", TableRole::System, &[], None)
    }

    fn windows(aggregation: &Aggregation, retention: Option<Millis>) -> Self {
        let name = format!("t_dws_event_with_aggregated_of_{}", aggregation.name);
        let mut table = Self::new(&name, TableRole::Windows, dws::COLUMNS, retention);
        let measures = aggregation.measures.iter();
        table.columns.extend(measures.map(|(name, measure)| Column { name: name.clone(), kind: measure.column() }));
        table
    }

    /// How many columns come before the measures.
    pub fn fixed_columns(&self) -> usize {
        if self.role == TableRole::Windows { dws::COLUMNS.len() } else { self.columns.len() }
    }

    /// The place of the column with this name.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

/// The tables of one configuration.
#[derive(Clone, Debug)]
pub struct Tables {
    /// ODS.
    pub events: Arc<Table>,
    /// The records that could not be read.
    pub rejects: Arc<Table>,
    /// The events that came too late.
    pub late: Arc<Table>,
    /// One for each aggregation, in the configuration's order.
    pub windows: Vec<Arc<Table>>,
    /// One for each join, in the configuration's order.
    pub joined: Vec<Arc<Table>>,
    /// The alert episodes.
    pub alerts: Arc<Table>,
    /// Checkpoints, workflow versions and queues.
    pub system: Arc<Table>,
    /// What deduplication looks up.
    pub seen: Arc<Table>,
}

impl Tables {
    /// The tables that a configuration needs.
    pub fn of(config: &Config) -> Self {
        let [raw, derived, rejects] = [config.retention.ods, config.retention.dws, config.retention.rejected]
            .map(|span| span.map(|span| span.millis()));
        let table = |name: &str, role, columns, retention| Arc::new(Table::new(name, role, columns, retention));
        Self {
            events: table("t_ods_event", TableRole::Events, ods::COLUMNS, raw),
            rejects: table("t_ods_event_rejected", TableRole::Rejects, rejected::COLUMNS, rejects),
            late: table("t_ods_event_late", TableRole::Late, late::COLUMNS, raw),
            windows: config.aggregations.iter().map(|each| Arc::new(Table::windows(each, derived))).collect(),
            joined: (config.joins.iter())
                .map(|join| table(&format!("t_dwd_join_{}", join.name), TableRole::Joined, joined::COLUMNS, derived))
                .collect(),
            alerts: table("t_ads_alert", TableRole::Alerts, alert::COLUMNS, None),
            system: Arc::new(Table::system()),
            seen: table("t_sys_seen", TableRole::Seen, &[], raw),
        }
    }

    /// Every one of them.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Table>> {
        let fixed = [&self.rejects, &self.late, &self.alerts, &self.system, &self.seen];
        [&self.events].into_iter().chain(&self.windows).chain(&self.joined).chain(fixed)
    }
}
