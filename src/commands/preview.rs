//! `weir preview`: how the first records would be read. It opens no store.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};
use weir_ingest::parse::Parser;
use weir_ingest::record::Item;
use weir_ingest::source::files;
use weir_runtime::tools::sample;
use weir_schemas::config::Config;
use weir_schemas::packed::Datum;
use weir_schemas::table::ods;
use weir_schemas::time::zone::iso;
use weir_schemas::{Error, Millis};

use super::Common;
use crate::listing::{Format, Listing};
use crate::output;

#[derive(Args)]
pub struct Preview {
    /// A JSON, CSV or Parquet file, or - for standard input [default: the configured Kafka topics]
    file: Option<PathBuf>,
    /// Show this many records
    #[arg(long, value_name = "RECORDS", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    limit: u16,
    #[command(flatten)]
    common: Common,
}

impl Preview {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = self.common.config()?;
        let items = self.items(&config)?;
        if self.common.json {
            items.iter().try_for_each(|item| output::json_line(&json_of(item, config.offset())))?;
        } else if items.is_empty() {
            output::line("There are no records.")?;
        } else {
            let mut listing =
                Listing::start(Format::Table, ["type", "principal", "time", "value", ""].map(Into::into).into())?;
            items.iter().try_for_each(|item| listing.row(&row_of(item, config.offset())))?;
            listing.finish()?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn items(&self, config: &Config) -> weir_schemas::Result<Vec<Item>> {
        let (parser, most) = (Parser::new(config)?, usize::from(self.limit));
        match (&self.file, &config.source.kafka) {
            (Some(file), _) => Ok(files::first_records(file, &parser, most)?
                .into_iter()
                .flat_map(|record| record.items)
                .take(most)
                .collect()),
            (None, Some(kafka)) => sample::items(kafka, parser, most),
            (None, None) => Err(Error::usage("there is nothing to preview")
                .hint("name a file, or set source.kafka; for another broker, save a few of its messages in a file")),
        }
    }
}

fn json_of(item: &Item, offset: Millis) -> Value {
    match item {
        Item::Event(parsed) => {
            let event = &parsed.event;
            let id = Some(event.cells().text(ods::ID)).filter(|id| !id.is_empty());
            json!({"type": event.event_type(), "principal": event.principal(), "time": iso(event.time(), offset),
                "eventTime": event.time(), "value": event.value(), "id": id})
        }
        Item::Reject(reject) => {
            json!({"reason": reject.reason.name(), "detail": reject.detail, "origin": reject.origin})
        }
        Item::Empty => json!({"empty": true}),
    }
}

fn row_of(item: &Item, offset: Millis) -> Vec<Datum> {
    let remark = |text: String| [vec![Datum::Null; 4], vec![Datum::Text(text)]].concat();
    match item {
        Item::Event(parsed) => {
            let event = &parsed.event;
            let texts = [event.event_type().into(), event.principal().into(), iso(event.time(), offset)];
            texts
                .map(Datum::Text)
                .into_iter()
                .chain([event.value().map_or(Datum::Null, Datum::Double), Datum::Null])
                .collect()
        }
        Item::Reject(reject) => remark(format!("{} at {}: {}", reject.reason.name(), reject.origin, reject.detail)),
        Item::Empty => remark("empty".into()),
    }
}
