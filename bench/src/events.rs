//! Generated events as the ODS rows that weir makes of them. Any other shape of event is an error.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use weir_schemas::config::Config;
use weir_schemas::packed::Packer;
use weir_schemas::rows::Rows;
use weir_schemas::table::Tables;
use weir_schemas::time::zone::TextTime;
use weir_schemas::{Millis, rowkey};

const BATCH_ROWS: usize = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    id: &'a str,
    #[serde(rename = "type")]
    kind: &'a str,
    observed_time: Millis,
    body: &'a str,
    source: Source<'a>,
    attributes: &'a RawValue,
}

#[derive(Deserialize)]
struct Source<'a> {
    time: Millis,
    #[serde(borrow)]
    principals: [&'a str; 1],
    location: Location<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Location<'a> {
    ip_address: &'a str,
    ipv6: bool,
    isp: &'a str,
    domain: &'a str,
    elevation: Option<&'a RawValue>,
    latitude: &'a RawValue,
    longitude: &'a RawValue,
    timezone: &'a str,
    zipcode: &'a str,
    city: &'a str,
    region: &'a str,
    country: &'a str,
}

impl<'a> Event<'a> {
    pub fn parse(line: &'a str) -> Result<Self> {
        serde_json::from_str(line).with_context(|| format!("not an event of `weir generate`: {line:.200}"))
    }

    pub fn key(&self) -> String {
        let Source { time, principals: [principal], location } = &self.source;
        rowkey::event(*time, principal, self.kind, [location.country, location.region, location.city])
    }

    fn pack(&self, row: &mut Packer<'_>) {
        let Source { time, principals: [principal], location: at } = &self.source;
        row.text(TextTime::new(self.observed_time).as_str()).text(self.body).text(TextTime::new(*time).as_str());
        row.text(principal).text(at.ip_address).text(if at.ipv6 { "1" } else { "0" }).text(at.isp).text(at.domain);
        row.text(at.elevation.map_or("", RawValue::get)).text(at.latitude.get()).text(at.longitude.get());
        row.text(at.zipcode).text(at.timezone).text(at.city).text(at.region).text(at.country);
        row.text(self.attributes.get()).text(self.id).text(self.kind).text(principal);
        row.int(*time).double(self.body.parse().ok()).int(self.observed_time).null();
    }
}

pub fn open(file: &Path) -> Result<impl BufRead + use<>> {
    let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(BufReader::with_capacity(1 << 20, opened))
}

/// Hands over a file's rows in sorted batches, and counts its events. Of two events with one key, the first is lost.
pub fn in_batches(file: &Path, mut write: impl FnMut(Rows) -> Result<()>) -> Result<usize> {
    let (mut input, mut line, mut events) = (open(file)?, String::new(), 0);
    let mut rows = Rows::new(Tables::of(&Config::default()).events);
    loop {
        while rows.len() < BATCH_ROWS && input.read_line(&mut line)? > 0 {
            let event = Event::parse(&line)?;
            rows.pack(&event.key(), &[], |row| event.pack(row));
            events += 1;
            line.clear();
        }
        if rows.is_empty() {
            return Ok(events);
        }
        rows.sort_dedup();
        write(rows.take())?;
    }
}
