//! Stands in for `parquet` in a build without that feature.

use std::convert::Infallible;
use std::fs::File;

use weir_schemas::Result;
use weir_support::missing_feature;

use crate::format::columns::{Columns, Wanted};
use crate::format::cut::Cut;
use crate::record::Position;

pub struct Rows {
    pub columns: Columns,
    pub count: u64,
    never: Infallible,
}

impl Rows {
    pub fn open(name: &str, _: File, _: &Wanted) -> Result<Self> {
        Err(missing_feature(&format!("the Parquet file {name}"), "parquet"))
    }

    pub fn resume(&mut self, _: Position) -> Result<bool> {
        match self.never {}
    }

    pub fn next(&mut self) -> Result<Option<Cut>> {
        match self.never {}
    }
}
