//! Turns a file's bytes into UTF-8 text, or says what else the file seems to be.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use weir_schemas::{Error, Result};

use crate::split::BOM;

pub type Input = Box<dyn Read + Send>;

const EXPORT: &str = "export it as JSON Lines, one object to a line; `map` in weir.yaml reads objects of any shape";
const UNPACK: &str = "unpack it first, or pipe it in: of packed files, weir reads only gzip";

/// Where the mark is, the mark, what it means, and what to do.
const MARKS: [(usize, &[u8], &str, &str); 13] = [
    (0, b"PAR1", "a Parquet file", EXPORT),
    (0, b"PK\x03\x04", "a spreadsheet (Excel xlsx) or another ZIP archive", EXPORT),
    (0, b"\xd0\xcf\x11\xe0", "a spreadsheet (Excel xls)", EXPORT),
    (0, b"Obj\x01", "an Avro file", EXPORT),
    (0, b"ARROW1", "an Arrow file", EXPORT),
    (0, b"SQLite format 3", "an SQLite database", EXPORT),
    (0, b"%PDF-", "a PDF document", EXPORT),
    (0, b"<?xml", "XML", EXPORT),
    (0, b"\x28\xb5\x2f\xfd", "packed with zstd", UNPACK),
    (0, b"\xfd7zXZ", "packed with xz", UNPACK),
    (0, b"\x04\x22\x4d\x18", "packed with lz4", UNPACK),
    (4, b"1AY&SY", "packed with bzip2", UNPACK),
    (257, b"ustar\0", "a tar archive", UNPACK),
];

pub struct Decoded {
    pub text: Input,
    /// How many bytes the text is shorter than the file, if that is known.
    pub shorter_by: Option<u64>,
}

/// The first three bytes, and the whole input again.
fn peek(mut input: Input) -> io::Result<(Vec<u8>, Input)> {
    let mut start = Vec::new();
    input.by_ref().take(3).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

/// Undoes gzip and UTF-16, and drops a byte order mark.
pub fn decode(input: Input) -> io::Result<Decoded> {
    let (mut start, mut text) = peek(input)?;
    let is_packed = start.starts_with(b"\x1f\x8b");
    if is_packed {
        (start, text) = peek(Box::new(MultiGzDecoder::new(io::BufReader::new(text))))?;
    }
    let shorter_by = match start.as_slice() {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            text = Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(text));
            None
        }
        BOM => text.read_exact(&mut [0; BOM.len()]).map(|()| Some(BOM.len() as u64))?,
        _ => Some(0),
    };
    Ok(Decoded { text, shorter_by: shorter_by.filter(|_| !is_packed) })
}

/// Fails if the start of a text is plainly something else than JSON with some broken records.
pub fn check(name: &str, start: &[u8]) -> Result<()> {
    let Some((what, hint)) = recognize(start) else { return Ok(()) };
    Err(Error::failure(format!("{name} is not JSON: it seems to be {what}")).hint(hint))
}

fn recognize(start: &[u8]) -> Option<(&'static str, &'static str)> {
    let has = |at: usize, mark: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(mark));
    if let Some((_, _, what, hint)) = MARKS.iter().find(|(at, mark, ..)| has(*at, mark)) {
        return Some((what, hint));
    }
    if matches!(start, [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..]) {
        return Some(("UTF-16 with no byte order mark", "save it as UTF-8"));
    }
    let lines = start.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with(b"//")).collect();
    let is_binary = start.contains(&0);
    let opens_object = |line: &&[u8]| line.starts_with(b"{\"") || !is_binary && line.starts_with(b"{");
    match lines.first()? {
        _ if lines.iter().any(opens_object) => None,
        _ if is_binary => Some(("binary data", EXPORT)),
        [b'[', ..] => None,
        [b'<', ..] => Some(("XML or HTML", EXPORT)),
        _ => table_kind(&lines).map(|what| (what, EXPORT)),
    }
}

/// A table has the same number of separators in its first two lines.
fn table_kind(lines: &[&[u8]]) -> Option<&'static str> {
    let [header, row, ..] = lines else { return None };
    let count = |line: &[u8], separator: u8| {
        line.split(|byte| *byte == b'"').step_by(2).flatten().filter(|byte| **byte == separator).count()
    };
    let kinds = [(b',', "CSV"), (b';', "CSV with semicolons"), (b'\t', "TSV (CSV with tabs)"), (b'|', "CSV with bars")];
    let fits = |separator| count(header, separator) > 0 && count(header, separator) == count(row, separator);
    kinds.into_iter().find(|(separator, _)| fits(*separator)).map(|(_, what)| what)
}
