//! One stored column of a row group, decoded some rows at a time.
//!
//! A column is a list of entries. An entry's *definition* level says how many of the optional and repeated fields on the
//! way to it are present, and its *repetition* level says in which list it starts a new element.

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type, Int96Type,
};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescriptor;

use super::Decoded;
use super::value::{self, Meaning};

/// The crate stops at an empty page as it does at a column's end. This many stops in a row are taken for the end.
const MAX_EMPTY_PAGES: usize = 1000;

/// The values of a column, whatever their stored type.
trait Values: Send {
    /// Replaces the values and levels by those of the next rows.
    fn decode(&mut self, rows: usize, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Decoded<()>;

    /// Appends the next value as JSON. False if there is none.
    fn write(&mut self, out: &mut Vec<u8>) -> bool;
}

struct Typed<T: DataType, W> {
    reader: ColumnReaderImpl<T>,
    values: Vec<T::T>,
    next: usize,
    write: W,
}

impl<T: DataType, W: Fn(&mut Vec<u8>, &T::T) + Send> Values for Typed<T, W> {
    fn decode(&mut self, mut rows: usize, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Decoded<()> {
        self.values.clear();
        self.next = 0;
        let mut empty_pages = 0;
        while rows > 0 && empty_pages < MAX_EMPTY_PAGES {
            let (found, _, entries) =
                self.reader.read_records(rows, Some(definitions), Some(repetitions), &mut self.values)?;
            rows -= found;
            empty_pages = if entries == 0 { empty_pages + 1 } else { 0 };
        }
        if rows == 0 { Ok(()) } else { Err(too_short()) }
    }

    fn write(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(value) = self.values.get(self.next) else { return false };
        (self.write)(out, value);
        self.next += 1;
        true
    }
}

fn typed<T: DataType>(
    reader: ColumnReaderImpl<T>,
    write: impl Fn(&mut Vec<u8>, &T::T) + Send + 'static,
) -> Box<dyn Values> {
    Box::new(Typed { reader, values: Vec::new(), next: 0, write })
}

pub struct Column {
    values: Box<dyn Values>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The place of the next entry.
    entry: usize,
}

fn too_short() -> ParquetError {
    ParquetError::General("a column has fewer values than its rows need".into())
}

impl Column {
    pub fn new(descriptor: &ColumnDescriptor, reader: ColumnReader) -> Self {
        let meaning = Meaning::of(descriptor);
        let values = match reader {
            ColumnReader::BoolColumnReader(reader) => typed::<BoolType>(reader, value::plain),
            ColumnReader::FloatColumnReader(reader) => typed::<FloatType>(reader, value::plain),
            ColumnReader::DoubleColumnReader(reader) => typed::<DoubleType>(reader, value::plain),
            ColumnReader::Int96ColumnReader(reader) => typed::<Int96Type>(reader, value::int96),
            ColumnReader::Int32ColumnReader(reader) => typed::<Int32Type>(reader, move |out, number| {
                let wide = if meaning == Meaning::Unsigned { number.cast_unsigned().into() } else { (*number).into() };
                value::integer(out, wide, meaning);
            }),
            ColumnReader::Int64ColumnReader(reader) => {
                typed::<Int64Type>(reader, move |out, number| value::integer(out, *number, meaning))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                typed::<ByteArrayType>(reader, move |out, bytes| value::bytes(out, bytes.data(), meaning))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                typed::<FixedLenByteArrayType>(reader, move |out, bytes| value::bytes(out, bytes.data(), meaning))
            }
        };
        Self { values, definitions: Vec::new(), repetitions: Vec::new(), entry: 0 }
    }

    pub fn decode(&mut self, rows: usize) -> Decoded<()> {
        self.definitions.clear();
        self.repetitions.clear();
        self.entry = 0;
        self.values.decode(rows, &mut self.definitions, &mut self.repetitions)
    }

    /// Of the next entry.
    pub fn definition(&self) -> Decoded<i16> {
        self.definitions.get(self.entry).copied().ok_or_else(too_short)
    }

    /// Of the next entry. After the last it is 0, as at the start of a row.
    pub fn repetition(&self) -> i16 {
        self.repetitions.get(self.entry).copied().unwrap_or(0)
    }

    /// Passes an entry that has no value.
    pub fn skip(&mut self) {
        self.entry += 1;
    }

    /// Appends the next entry's value as JSON.
    pub fn write(&mut self, out: &mut Vec<u8>) -> Decoded<()> {
        self.entry += 1;
        if self.values.write(out) { Ok(()) } else { Err(too_short()) }
    }
}
