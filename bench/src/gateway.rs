//! Plain connections to HBase's Thrift gateway, with none of weir's store in between.

use std::io::{BufReader, BufWriter};
use std::net::TcpStream;
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hbase_thrift::hbase::HbaseSyncClient;
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

pub const CONNECTIONS: usize = 4;
const BUFFER_BYTES: usize = 64 << 10;

pub type Client =
    HbaseSyncClient<TBinaryInputProtocol<BufReader<TcpStream>>, TBinaryOutputProtocol<BufWriter<TcpStream>>>;

/// Where the ODS table is. It is packed and not salted.
#[derive(clap::Args)]
pub struct Ods {
    /// The gateway's host:port
    #[arg(long)]
    thrift: String,
    /// The schema in which `weir schema` made the table
    #[arg(long)]
    schema: String,
}

impl Ods {
    pub fn table(&self) -> Vec<u8> {
        format!("{}:t_ods_event", self.schema).into()
    }

    pub fn connect(&self) -> Result<Client> {
        let socket = TcpStream::connect(&self.thrift).with_context(|| format!("no gateway at {}", self.thrift))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(120)))?;
        let input = BufReader::with_capacity(BUFFER_BYTES, socket.try_clone()?);
        let output = BufWriter::with_capacity(BUFFER_BYTES, socket);
        Ok(HbaseSyncClient::new(TBinaryInputProtocol::new(input, true), TBinaryOutputProtocol::new(output, true)))
    }
}

/// Only the error's debug form has the server's message.
pub fn refused(error: thrift::Error) -> anyhow::Error {
    anyhow!("the call to HBase failed: {error:?}")
}

pub fn join<T>(worker: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    worker.join().map_err(|_| anyhow!("a worker panicked"))?
}
