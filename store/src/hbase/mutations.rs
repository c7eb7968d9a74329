//! The call `mutateRowsTs`, written to the socket straight from the rows.
//!
//! The generated client wants each key, column and value in a `Vec` of its own, and allocates the name of each field
//! that it writes. A test holds this to the same meaning.

use hbase_thrift::hbase::{IOError, IllegalArgument};
use thrift::protocol::{
    self, TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TMessageIdentifier, TMessageType,
    TOutputProtocol, TType,
};
use thrift::{Error, Result, TThriftClient};

const CALL: &str = "mutateRowsTs";

/// Takes the rows of a call. The numbers of the fields are those of `Hbase.thrift`.
pub struct Mutations<'a>(&'a mut dyn TOutputProtocol);

impl Mutations<'_> {
    /// Each cell is a column and its value.
    pub fn put(&mut self, key: &[u8], cells: &[(&[u8], &[u8])]) -> Result<()> {
        self.bytes(1, key)?;
        self.list(2, cells.len())?;
        for (column, value) in cells {
            self.bytes(3, value)?;
            self.end_mutation(column)?;
        }
        self.0.write_field_stop()
    }

    pub fn delete(&mut self, key: &[u8], family: &[u8]) -> Result<()> {
        self.bytes(1, key)?;
        self.list(2, 1)?;
        self.set(1)?;
        self.end_mutation(family)?;
        self.0.write_field_stop()
    }

    fn end_mutation(&mut self, column: &[u8]) -> Result<()> {
        const WRITE_TO_WAL: i16 = 4;
        self.bytes(2, column)?;
        self.set(WRITE_TO_WAL)?;
        self.0.write_field_stop()
    }

    fn field(&mut self, number: i16, field_type: TType) -> Result<()> {
        self.0.write_field_begin(&TFieldIdentifier { name: None, field_type, id: Some(number) })
    }

    fn bytes(&mut self, number: i16, bytes: &[u8]) -> Result<()> {
        self.field(number, TType::String)?;
        self.0.write_bytes(bytes)
    }

    fn set(&mut self, number: i16) -> Result<()> {
        self.field(number, TType::Bool)?;
        self.0.write_bool(true)
    }

    fn list(&mut self, number: i16, length: usize) -> Result<()> {
        self.field(number, TType::List)?;
        self.0.write_list_begin(&TListIdentifier::new(TType::Struct, length as i32))
    }
}

/// `fill` must give exactly `rows` rows. Only for the binary protocol, which marks no end but that of a struct.
pub fn send(
    client: &mut dyn TThriftClient,
    table: &str,
    rows: usize,
    stamp: i64,
    fill: impl FnOnce(&mut Mutations<'_>) -> Result<()>,
) -> Result<()> {
    let number = client.increment_sequence_number();
    let mut out = Mutations(client.o_prot_mut());
    out.0.write_message_begin(&TMessageIdentifier::new(CALL, TMessageType::Call, number))?;
    out.bytes(1, table.as_bytes())?;
    out.list(2, rows)?;
    fill(&mut out)?;
    out.field(3, TType::I64)?;
    out.0.write_i64(stamp)?;
    out.field(4, TType::Map)?;
    out.0.write_map_begin(&TMapIdentifier::new(TType::String, TType::String, 0))?;
    out.0.write_field_stop()?;
    out.0.flush()?;
    read_answer(client.i_prot_mut(), number)
}

fn read_answer(input: &mut dyn TInputProtocol, number: i32) -> Result<()> {
    let message = input.read_message_begin()?;
    protocol::verify_expected_sequence_number(number, message.sequence_number)?;
    protocol::verify_expected_service_call(CALL, &message.name)?;
    if message.message_type == TMessageType::Exception {
        return Err(Error::Application(Error::read_application_error_from_in_protocol(input)?));
    }
    protocol::verify_expected_message_type(TMessageType::Reply, message.message_type)?;
    // After an error the connection is dropped, so the rest need not be read.
    let field = input.read_field_begin()?;
    match (field.field_type, field.id) {
        (TType::Stop, _) => Ok(()),
        (TType::Struct, Some(1)) => Err(Error::User(Box::new(IOError::read_from_in_protocol(input)?))),
        (TType::Struct, Some(2)) => Err(Error::User(Box::new(IllegalArgument::read_from_in_protocol(input)?))),
        _ => Err(format!("the answer to {CALL} has an unknown field").into()),
    }
}

#[cfg(test)]
mod tests {
    use hbase_thrift::hbase::{BatchMutation, Mutation};
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

    use super::*;

    #[test]
    fn the_generated_code_reads_the_same_rows_with_the_wal_on() {
        let mut bytes = Vec::new();
        let mut out = Mutations(&mut TBinaryOutputProtocol::new(&mut bytes, true));
        out.put(b"a", &[(b"info:1", b"one"), (b"info:2", b"")]).unwrap();
        out.delete(b"b", b"info").unwrap();

        let mut input = TBinaryInputProtocol::new(&bytes[..], true);
        let read = [(); 2].map(|()| BatchMutation::read_from_in_protocol(&mut input).unwrap());
        let put = |column: &str, value: &str| Mutation::new(false, Vec::from(column), Vec::from(value), true);
        assert_eq!(read[0], BatchMutation::new(Vec::from("a"), vec![put("info:1", "one"), put("info:2", "")]));
        assert_eq!(
            read[1],
            BatchMutation::new(Vec::from("b"), vec![Mutation::new(true, Vec::from("info"), Vec::new(), true)])
        );
        assert!(input.transport.is_empty());
    }
}
