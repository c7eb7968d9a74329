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

use crate::hbase::transport::{Batch, FAMILY, Mutation};

const CALL: &str = "mutateRowsTs";

/// Takes the rows of a call. The numbers of the fields are those of `Hbase.thrift`.
struct Mutations<'a> {
    out: &'a mut dyn TOutputProtocol,
    /// The name of the cell at hand.
    column: Vec<u8>,
}

impl Mutations<'_> {
    fn add(&mut self, key: &[u8], mutation: Mutation<'_>) -> Result<()> {
        const IS_DELETE: i16 = 1;
        self.bytes(1, key)?;
        self.column.clear();
        self.column.extend(FAMILY.as_bytes());
        match mutation {
            Mutation::Put(cells) => {
                self.list(2, cells.len())?;
                self.column.push(b':');
                for (qualifier, value) in cells {
                    self.column.truncate(FAMILY.len() + 1);
                    self.column.extend(*qualifier);
                    self.bytes(3, value)?;
                    self.end_mutation()?;
                }
            }
            Mutation::Delete => {
                self.list(2, 1)?;
                self.set(IS_DELETE)?;
                self.end_mutation()?;
            }
        }
        self.out.write_field_stop()
    }

    fn end_mutation(&mut self) -> Result<()> {
        const WRITE_TO_WAL: i16 = 4;
        self.field(2, TType::String)?;
        self.out.write_bytes(&self.column)?;
        self.set(WRITE_TO_WAL)?;
        self.out.write_field_stop()
    }

    fn field(&mut self, number: i16, field_type: TType) -> Result<()> {
        self.out.write_field_begin(&TFieldIdentifier { name: None, field_type, id: Some(number) })
    }

    fn bytes(&mut self, number: i16, bytes: &[u8]) -> Result<()> {
        self.field(number, TType::String)?;
        self.out.write_bytes(bytes)
    }

    fn set(&mut self, number: i16) -> Result<()> {
        self.field(number, TType::Bool)?;
        self.out.write_bool(true)
    }

    fn list(&mut self, number: i16, length: usize) -> Result<()> {
        self.field(number, TType::List)?;
        self.out.write_list_begin(&TListIdentifier::new(TType::Struct, length as i32))
    }
}

/// Only for the binary protocol, which marks no end but that of a struct.
pub fn send(client: &mut dyn TThriftClient, table: &str, batch: &dyn Batch, stamp: i64) -> Result<()> {
    let number = client.increment_sequence_number();
    let mut call = Mutations { out: client.o_prot_mut(), column: Vec::new() };
    call.out.write_message_begin(&TMessageIdentifier::new(CALL, TMessageType::Call, number))?;
    call.bytes(1, table.as_bytes())?;
    call.list(2, batch.len())?;
    let mut written = Ok(());
    batch.visit(&(0..batch.len()).collect::<Vec<_>>(), &mut |key, mutation| {
        if written.is_ok() {
            written = call.add(key, mutation);
        }
    });
    written?;
    call.field(3, TType::I64)?;
    call.out.write_i64(stamp)?;
    call.field(4, TType::Map)?;
    call.out.write_map_begin(&TMapIdentifier::new(TType::String, TType::String, 0))?;
    call.out.write_field_stop()?;
    call.out.flush()?;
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
        let mut call = Mutations { out: &mut TBinaryOutputProtocol::new(&mut bytes, true), column: Vec::new() };
        call.add(b"a", super::Mutation::Put(&[(b"1", b"one"), (b"2", b"")])).unwrap();
        call.add(b"b", super::Mutation::Delete).unwrap();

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
