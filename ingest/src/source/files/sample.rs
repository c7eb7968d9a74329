//! The first records of a file, for commands that look at it and store nothing.

use std::path::Path;

use serde::de::IgnoredAny;
use weir_schemas::Result;
use weir_schemas::time::zone;

use super::cutter::{Cutter, Format, Layout, Rows};
use super::disk::{DiskFile, Share};
use super::{Reader, stream};
use crate::format::cut::Content;
use crate::parse::{MAX_RECORD_BYTES, Parser};
use crate::record::Record;

/// A sample gives up after this many broken records.
const MAX_BROKEN: usize = 10_000;

/// The start of a file, read with no configuration.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What the file is.
    pub format: Format,
    /// Each is valid JSON. A row is an object, and broken records are left out.
    pub records: Vec<String>,
}

fn open(path: &Path, layout: &Layout) -> Result<Cutter> {
    match DiskFile::find(path)? {
        Some(file) => file.cutter(Share::ALONE, layout),
        // It is read as a file is, since no record is in a hurry.
        None => Cutter::of_text(&stream::name(path), stream::open(path)?, Share::ALONE.chunk, true, Some(layout)),
    }
}

/// Up to `most` records from the start of a file, or fewer if they take over 16 MiB. `-` is standard input.
///
/// A table's header is taken to be the first row that is as wide as the data. Of a JSON document that is too large to
/// hold, the sample has the start: it is cut after at most `most` elements of its array, and closed.
pub fn sample(path: &Path, most: usize) -> Result<Sample> {
    let mut cutter = open(path, &Layout::default())?;
    cutter.check_format()?;
    let (mut records, mut bytes, mut broken, mut has_more) = (Vec::new(), 0, 0, true);
    while has_more && records.len() < most && bytes < MAX_RECORD_BYTES && broken < MAX_BROKEN {
        let json = if let Rows::Json(json) = &mut cutter.rows {
            let Some((json, may_have_more)) = json.next_sample(most) else { break };
            has_more = may_have_more;
            json
        } else {
            let Some(cut) = cutter.next()? else { break };
            if let Content::Json(json) = cut.content { json } else { Vec::new() }
        };
        match String::from_utf8(json) {
            Ok(json) if serde_json::from_str::<IgnoredAny>(&json).is_ok() => {
                bytes += json.len();
                records.push(json);
            }
            _ => broken += 1,
        }
    }
    cutter.check_input()?;
    Ok(Sample { format: cutter.format(), records })
}

/// Up to `most` records from the start of a file, as a run would read them. Each has one item. `-` is standard input.
pub fn first_records(path: &Path, parser: &Parser, most: usize) -> Result<Vec<Record>> {
    let mut reader = Reader::of(open(path, &Layout::of(parser))?);
    stream::check(&mut reader, parser)?;
    let mut records = Vec::new();
    while records.len() < most
        && let Some(record) = reader.read(parser, zone::now)?
    {
        if !record.items.is_empty() {
            records.push(record);
        }
    }
    Ok(records)
}
