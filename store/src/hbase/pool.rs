//! Connections to the Thrift gateways. Calls take turns among those that answer, and move on from one that does not.
//!
//! A connection that has failed is never used again, and a call that must not run twice is sent once at most.

use std::io::{self, BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hbase_thrift::hbase::{HbaseSyncClient, IOError, IllegalArgument};
use parking_lot::Mutex;
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};
use weir_schemas::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// An overloaded HBase looks like a stalled call, so this is generous.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Gateways drop idle connections after 60 s, and firewalls may do so without a word.
const MAX_IDLE: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 16;
/// How long a gateway that failed is tried last.
const SHUN: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 64 << 10;

pub type Client =
    HbaseSyncClient<TBinaryInputProtocol<BufReader<TcpStream>>, TBinaryOutputProtocol<BufWriter<TcpStream>>>;

/// Whether a call that may have arrived can be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Harmless,
    Never,
}

struct Connection {
    client: Client,
    socket: TcpStream,
    last_used: Instant,
}

impl Connection {
    fn open(address: &str) -> io::Result<Self> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for candidate in address.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
        }
        let socket = connected?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(CALL_TIMEOUT))?;
        socket.set_write_timeout(Some(CALL_TIMEOUT))?;
        // A strict reader checks an answer's first bytes. A lax one would take another protocol's for a length,
        // and abort the process by allocating it.
        let strict = true;
        let input = TBinaryInputProtocol::new(BufReader::with_capacity(BUFFER_BYTES, socket.try_clone()?), strict);
        let output = TBinaryOutputProtocol::new(BufWriter::with_capacity(BUFFER_BYTES, socket.try_clone()?), strict);
        Ok(Self { client: HbaseSyncClient::new(input, output), socket, last_used: Instant::now() })
    }

    /// An idle connection has nothing to read, unless the other end has closed it.
    fn is_alive(&self) -> bool {
        self.last_used.elapsed() < MAX_IDLE
            && self.socket.set_nonblocking(true).is_ok()
            && self.socket.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && self.socket.set_nonblocking(false).is_ok()
    }
}

#[derive(Default)]
struct Gateway {
    address: String,
    idle: Mutex<Vec<Connection>>,
    failed_at: Mutex<Option<Instant>>,
}

/// Why an attempt gave no result.
enum Fault {
    /// HBase answered with an error, which another gateway would give too.
    Refused(thrift::Error),
    /// The call was not sent.
    Unreachable(io::Error),
    /// The call may have arrived.
    Broken(String),
}

impl Gateway {
    fn call<T>(
        &self,
        repeat: Repeat,
        work: &impl Fn(&mut Client) -> thrift::Result<T>,
    ) -> std::result::Result<T, Fault> {
        let mut reused = std::iter::from_fn(|| self.idle.lock().pop()).find(Connection::is_alive);
        loop {
            let was_idle = reused.is_some();
            let fresh = || Connection::open(&self.address).map_err(Fault::Unreachable);
            let mut connection = reused.take().map_or_else(fresh, Ok)?;
            let started = Instant::now();
            match work(&mut connection.client) {
                Ok(answer) => {
                    connection.last_used = Instant::now();
                    let mut idle = self.idle.lock();
                    if idle.len() < MAX_IDLE_CONNECTIONS {
                        idle.push(connection);
                    }
                    return Ok(answer);
                }
                Err(error @ (thrift::Error::User(_) | thrift::Error::Application(_))) => {
                    return Err(Fault::Refused(error));
                }
                Err(error) => {
                    // Else dropping the writer would try to send the rest of the call, and wait again.
                    let _ = connection.socket.shutdown(std::net::Shutdown::Both);
                    let stalled = started.elapsed() >= CALL_TIMEOUT;
                    if stalled || !was_idle || repeat == Repeat::Never {
                        return Err(Fault::Broken(breakage(&error, stalled)));
                    }
                }
            }
        }
    }

    fn is_shunned(&self) -> bool {
        self.failed_at.lock().is_some_and(|failed| failed.elapsed() < SHUN)
    }
}

fn breakage(error: &thrift::Error, stalled: bool) -> String {
    match error {
        _ if stalled => format!("no answer in {} s", CALL_TIMEOUT.as_secs()),
        thrift::Error::Protocol(_) => "what answers there does not speak Thrift".into(),
        _ => "the connection was closed before the answer".into(),
    }
}

pub struct Pool {
    gateways: Vec<Gateway>,
    turn: AtomicUsize,
}

impl Pool {
    pub fn new(addresses: &[String]) -> Self {
        let gateways = addresses.iter().map(|address| Gateway { address: address.clone(), ..Gateway::default() });
        // Instances start at different gateways.
        Self { gateways: gateways.collect(), turn: AtomicUsize::new(std::process::id() as usize) }
    }

    pub fn addresses(&self) -> String {
        self.gateways.iter().map(|gateway| gateway.address.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Runs `work`, which is about one HBase table, on one connection. Each gateway is tried once at most.
    pub fn call<T>(&self, table: &str, repeat: Repeat, work: impl Fn(&mut Client) -> thrift::Result<T>) -> Result<T> {
        let (mut order, shunned): (Vec<_>, Vec<_>) = self.gateways.iter().partition(|gateway| !gateway.is_shunned());
        let first = self.turn.fetch_add(1, Ordering::Relaxed) % order.len().max(1);
        order.rotate_left(first);
        let mut causes = Vec::new();
        for gateway in order.into_iter().chain(shunned) {
            let (cause, sent) = match gateway.call(repeat, &work) {
                Ok(answer) => return Ok(answer),
                Err(Fault::Refused(error)) => return Err(refusal(&gateway.address, table, &error)),
                Err(Fault::Unreachable(error)) => (error.to_string(), false),
                Err(Fault::Broken(cause)) => (cause, true),
            };
            if gateway.failed_at.lock().replace(Instant::now()).is_none() && self.gateways.len() > 1 {
                tracing::warn!("the HBase Thrift server at {} failed: {cause}", gateway.address);
            }
            causes.push(format!("{}: {cause}", gateway.address));
            if sent && repeat == Repeat::Never {
                break;
            }
        }
        Err(Error::unavailable(format!("cannot reach the HBase Thrift server at {}", self.addresses()))
            .detail(causes.join("\n"))
            .hint(
                "check that it runs (`hbase thrift start`: version 1, neither framed nor compact), and that \
                 `store.hbase.thrift` names its port, usually 9090",
            ))
    }
}

pub fn missing_table(table: &str, address: &str) -> Error {
    Error::usage(format!("table {table} does not exist in HBase at {address}"))
        .hint("run the statements that `weir schema` prints in Phoenix")
}

/// Sorts an error by its text, a Java stack trace: the gateway says of nearly all that they can be retried.
fn refusal(address: &str, table: &str, error: &thrift::Error) -> Error {
    let (trace, illegal) = match error {
        thrift::Error::User(error) => {
            match (error.downcast_ref::<IOError>(), error.downcast_ref::<IllegalArgument>()) {
                (Some(error), _) => (error.message.clone(), false),
                (_, error) => (error.and_then(|error| error.message.clone()), true),
            }
        }
        thrift::Error::Application(error) if error.kind == thrift::ApplicationErrorKind::UnknownMethod => {
            return Error::usage(format!("the server at {address} is not HBase's Thrift 1 server"))
                .hint("start `hbase thrift`, not `hbase thrift2`, and name it in `store.hbase.thrift`");
        }
        other => (Some(format!("{other:?}")), false),
    };
    let trace = trace.unwrap_or_default();
    let cause: String = trace.lines().next().unwrap_or_default().chars().take(400).collect();
    let mentions = |names: &[&str]| names.iter().any(|name| trace.contains(name));
    // A batch names a missing table in place of its exception: `Failed 1 action: rengine:nope: 1 time`.
    if mentions(&["TableNotFoundException", &format!("action: {table}: "), &format!("actions: {table}: ")]) {
        missing_table(table, address)
    } else if illegal || mentions(&["NoSuchColumnFamily", "AccessDenied", "IllegalArgument", "exceeds limit"]) {
        Error::failure(format!("HBase at {address} refused a call on {table}"))
            .detail(cause)
            .hint("check the table's permissions, and that `weir schema` made it")
    } else {
        Error::unavailable(format!("HBase at {address} could not serve {table}"))
            .detail(cause)
            .hint("check that HBase is up and the table is enabled")
    }
}
