//! One alert episode: its row in `t_ads_alert`, and what notifiers send.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::Millis;
use weir_schemas::packed::Cells;
use weir_schemas::rows::Rows;
use weir_schemas::table::alert;
use weir_schemas::window::VersionId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// Also the `ROW`: the UTC `yyMMddHHmmss` of `window_start`, a dash, and a hash of what names the episode.
    pub id: String,
    pub version: VersionId,
    pub name: String,
    pub severity: String,
    pub labels: BTreeMap<String, String>,
    pub key: String,
    pub event_type: String,
    pub message: String,
    pub shadow: bool,
    /// Of the window that fired it. For a join, both are the row's event time.
    pub window_start: Millis,
    pub window_end: Millis,
    pub resolved_window_start: Option<Millis>,
    /// Wall clock.
    pub fired_at: Millis,
    pub resolved_at: Option<Millis>,
    /// JSON.
    pub outputs: String,
    /// JSON.
    pub trace: String,
}

impl Alert {
    pub fn state(&self) -> &'static str {
        if self.resolved_at.is_some() { "resolved" } else { "firing" }
    }

    /// A stored episode as a join has it, with no labels: those are in its version. `None` if the row is damaged.
    pub fn of_join_row(cells: Cells<'_>) -> Option<Self> {
        let (text, time) = (|column| cells.text(column).to_owned(), cells.int(alert::WINDOW_START)?);
        Some(Self {
            id: text(alert::ALERT_ID),
            version: cells.text(alert::WORKFLOW_VERSION).parse().ok()?,
            name: text(alert::NAME),
            severity: text(alert::SEVERITY),
            labels: BTreeMap::new(),
            key: text(alert::PRINCIPALS),
            event_type: text(alert::TYPE),
            message: text(alert::MESSAGE),
            shadow: cells.int(alert::SHADOW) == Some(1),
            window_start: time,
            window_end: time,
            resolved_window_start: cells.int(alert::RESOLVED_WINDOW_START),
            fired_at: cells.int(alert::FIRED_AT)?,
            resolved_at: cells.int(alert::RESOLVED_AT),
            outputs: text(alert::OUTPUTS),
            trace: text(alert::TRACE),
        })
    }

    pub fn write(&self, rows: &mut Rows) {
        rows.pack(&self.id, &[], |row| {
            row.text(&self.id).text(&self.version.to_string()).text(&self.name).text(&self.severity);
            row.text(&self.key).text(&self.event_type).text(&self.message).text(self.state());
            row.int(i64::from(self.shadow)).int(self.window_start).int(self.resolved_window_start);
            row.int(self.fired_at).int(self.resolved_at).text(&self.outputs).text(&self.trace);
        });
    }
}
