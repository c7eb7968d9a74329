//! Sockets with time limits, and keeping the idle ones for later calls.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use weir_schemas::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// An overloaded HBase looks like a stalled call, so this is generous.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Gateways drop idle connections after 60 s, and firewalls may do so without a word.
const MAX_IDLE: Duration = Duration::from_secs(30);
/// Each call holds a connection, and a process may have no more than 1,024 open files.
const MAX_CALLS: usize = 512;
/// To one server, and to all of them together.
const MAX_IDLE_CONNECTIONS: usize = 16;
const MAX_IDLE_IN_ALL: usize = 128;
/// HBase's own limit for a call. A longer length is the first bytes of some other protocol.
const MAX_FRAME_BYTES: usize = 256 << 20;

/// A socket, with whatever TLS or Kerberos has put round it.
pub trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

/// A socket that can be shared. A clone of a `TcpStream` would be another open file.
#[derive(Clone, Debug)]
pub struct Socket(Arc<TcpStream>);

impl Socket {
    /// Ends it for all who share it.
    pub fn close(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }

    pub fn limit_reads(&self, timeout: Duration) -> io::Result<()> {
        self.0.set_read_timeout(Some(timeout))
    }

    /// An idle socket has nothing to read, unless the other end has closed it.
    fn is_open(&self) -> bool {
        self.0.set_nonblocking(true).is_ok()
            && self.0.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && self.0.set_nonblocking(false).is_ok()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&*self.0).flush()
    }
}

static CALLS: Mutex<usize> = Mutex::new(0);
static CALL_ENDED: Condvar = Condvar::new();

/// One of the process's [`MAX_CALLS`] places, until it is dropped.
pub struct Permit(());

impl Permit {
    pub fn wait() -> Self {
        let mut calls = CALLS.lock();
        CALL_ENDED.wait_while(&mut calls, |calls| *calls >= MAX_CALLS);
        *calls += 1;
        Self(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *CALLS.lock() -= 1;
        CALL_ENDED.notify_one();
    }
}

/// Why there is no connection.
pub enum ConnectError {
    /// The server is away, and another may answer.
    Io(io::Error),
    /// The certificate or the login failed.
    Refused(Error),
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub fn connect(address: &str) -> io::Result<Socket> {
    let mut connected = Err(io::Error::other("the name has no address"));
    for candidate in address.to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    let socket = connected?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(CALL_TIMEOUT))?;
    socket.set_write_timeout(Some(CALL_TIMEOUT))?;
    Ok(Socket(Arc::new(socket)))
}

/// The host of `host:port`.
pub fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

/// Why a connection gave no answer, in words.
pub fn cause(error: &io::Error) -> String {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WouldBlock};
    match error.kind() {
        WouldBlock => format!("no answer in {} s", CALL_TIMEOUT.as_secs()),
        UnexpectedEof | ConnectionReset | BrokenPipe => "the connection was closed before the answer".into(),
        _ => error.to_string(),
    }
}

pub fn wrong_protocol() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "what answers there speaks another protocol")
}

pub fn read_i32(stream: &mut dyn Read) -> io::Result<i32> {
    let mut bytes = [0; 4];
    stream.read_exact(&mut bytes)?;
    Ok(i32::from_be_bytes(bytes))
}

/// Reads as many bytes as the other side has announced.
pub fn read_bytes(stream: &mut dyn Read, length: i32) -> io::Result<Vec<u8>> {
    let length = usize::try_from(length).ok().filter(|length| *length <= MAX_FRAME_BYTES).ok_or_else(wrong_protocol)?;
    let mut bytes = Vec::with_capacity(length);
    if stream.take(length as u64).read_to_end(&mut bytes)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

/// Reads a frame: a length of four bytes, and that many more.
pub fn read_frame(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let length = read_i32(stream)?;
    read_bytes(stream, length)
}

pub fn frame(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// A client, and the socket under it.
pub struct Connection<C> {
    pub client: C,
    pub socket: Socket,
}

/// The connections to one server that no call is using.
pub struct Idle<C>(Mutex<Vec<(Connection<C>, Instant)>>);

impl<C> Default for Idle<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C> Idle<C> {
    /// One that is still open.
    pub fn take(&self) -> Option<Connection<C>> {
        loop {
            let (connection, since) = self.0.lock().pop()?;
            if since.elapsed() < MAX_IDLE && connection.socket.is_open() {
                return Some(connection);
            }
        }
    }

    /// `servers` is how many servers have connections to keep.
    pub fn keep(&self, connection: Connection<C>, servers: usize) {
        let mut idle = self.0.lock();
        if idle.len() < (MAX_IDLE_IN_ALL / servers).clamp(1, MAX_IDLE_CONNECTIONS) {
            idle.push((connection, Instant::now()));
        }
    }
}
