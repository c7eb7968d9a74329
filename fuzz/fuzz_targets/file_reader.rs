//! Whatever a file holds, reading it does not panic; the records do not depend on the size of reads or on a restart;
//! and each event, printed and read again, is the same event.

#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use weir_ingest::files::Reader;
use weir_ingest::parse::Parser;
use weir_ingest::record::{Item, Position, Record};
use weir_schemas::config::Config;
use weir_schemas::{Millis, Result};

const NOW: Millis = 1_800_000_000_000;
static PARSER: LazyLock<Parser> = LazyLock::new(|| Parser::new(&Config::default()).expect("the defaults are valid"));

/// Fails only on damaged gzip.
fn read(file: &[u8], chunk: usize, from: Option<Position>) -> Result<Vec<Record>> {
    let mut reader = Reader::new("fuzz", Box::new(Cursor::new(file.to_vec())), chunk, true)?;
    // For its panics only: what it would refuse is read all the same.
    let _ = reader.check_format();
    if let Some(position) = from {
        assert!(reader.resume(position)?, "a file does not begin with itself");
    }
    std::iter::from_fn(|| reader.read(&PARSER, || NOW).transpose()).collect()
}

fn assert_same(found: Result<Vec<Record>>, wanted: &[Record]) {
    assert_eq!(format!("{:?}", found.expect("it was readable before")), format!("{wanted:?}"));
}

fuzz_target!(|data: &[u8]| {
    let Some((&choice, file)) = data.split_first() else { return };
    let Ok(records) = read(file, 1 << 16, None) else { return };
    let chunk = usize::from(choice) + 1;
    assert_same(read(file, chunk, None), &records);
    if let Some(place) = chunk.checked_rem(records.len()) {
        assert_same(read(file, chunk, Some(records[place].next)), &records[place + 1..]);
    }
    for item in records.iter().flat_map(|record| &record.items) {
        let Item::Event(first) = item else { continue };
        let printed = first.event.to_json();
        match &PARSER.items(printed.as_bytes(), NOW, &String::new)[..] {
            [Item::Event(again)] => assert_eq!((&again.event.key, again.event.to_json()), (&first.event.key, printed)),
            other => panic!("{printed} gives {other:?}"),
        }
    }
    PARSER.items(file, NOW, &String::new);
});
