//! An event is its ODS row. Live runs and backtracks both read this form, so they cannot disagree.

use serde::{Deserialize, Serialize};

use crate::packed::Cells;
use crate::rows::Row;
use crate::table::ods;
use crate::{Millis, codec};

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
    #[inline]
    pub fn cells(&self) -> Cells<'_> {
        Cells::new(&self.cells)
    }

    #[inline]
    pub fn time(&self) -> Millis {
        self.cells().int(ods::EVENT_TIME).unwrap_or_default()
    }

    #[inline]
    pub fn observed_at(&self) -> Option<Millis> {
        self.cells().int(ods::OBSERVED_AT)
    }

    #[inline]
    pub fn event_type(&self) -> &str {
        self.cells().text(ods::TYPE)
    }

    #[inline]
    pub fn principal(&self) -> &str {
        self.cells().text(ods::PRINCIPAL)
    }

    #[inline]
    pub fn value(&self) -> Option<f64> {
        self.cells().double(ods::VALUE)
    }

    pub fn set_value(&mut self, value: Option<f64>) {
        self.cells = self.cells().replacing(ods::VALUE, |packer| {
            packer.double(value);
        });
    }

    /// The event as it was sent, in one line of RengineEvent JSON.
    pub fn to_json(&self) -> String {
        todo!()
    }
}
