//! Connections to the Thrift gateways. Calls take turns among those that answer, and move on from one that does not.
//!
//! A connection that has failed is never used again, and a call that must not run twice is sent once at most.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hbase_thrift::hbase::{HbaseSyncClient, IOError, IllegalArgument};
use parking_lot::Mutex;
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};
use weir_schemas::{Error, Result};

use super::login;
use crate::hbase::transport::kerberos::Login;
use crate::hbase::transport::refusal;
use crate::hbase::transport::socket::{self, CALL_TIMEOUT, ConnectError, Connection, Idle, Permit, Stream};

/// How long a gateway that failed is tried last.
const SHUN: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 64 << 10;

pub type Client = HbaseSyncClient<TBinaryInputProtocol<BufReader<Half>>, TBinaryOutputProtocol<BufWriter<Half>>>;

/// The generated client wants a reader and a writer, and with a login both are one stream.
#[derive(Clone)]
pub struct Half(Arc<Mutex<dyn Stream>>);

impl Read for Half {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.lock().read(buffer)
    }
}

impl Write for Half {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().flush()
    }
}

/// Whether a call that may have arrived can be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Harmless,
    Never,
}

fn connect(address: &str, login: Option<&Login>) -> std::result::Result<Connection<Client>, ConnectError> {
    let socket = socket::connect(address)?;
    let stream = match login {
        Some(login) => Half(Arc::new(Mutex::new(login::log_in(login, address, socket.clone())?))),
        None => Half(Arc::new(Mutex::new(socket.clone()))),
    };
    // A strict reader checks an answer's first bytes. A lax one would take another protocol's for a length,
    // and abort the process by allocating it.
    let strict = true;
    let input = TBinaryInputProtocol::new(BufReader::with_capacity(BUFFER_BYTES, stream.clone()), strict);
    let output = TBinaryOutputProtocol::new(BufWriter::with_capacity(BUFFER_BYTES, stream), strict);
    Ok(Connection { client: HbaseSyncClient::new(input, output), socket })
}

#[derive(Default)]
struct Gateway {
    address: String,
    idle: Idle<Client>,
    failed_at: Mutex<Option<Instant>>,
}

/// Why an attempt gave no result.
enum Fault {
    /// HBase answered with an error, which another gateway would give too.
    Refused(thrift::Error),
    /// The call was not sent.
    Unconnected(ConnectError),
    /// The call may have arrived.
    Broken(String),
}

impl Gateway {
    fn call<T>(
        &self,
        pool: &Pool,
        repeat: Repeat,
        work: &impl Fn(&mut Client) -> thrift::Result<T>,
    ) -> std::result::Result<T, Fault> {
        let login = pool.login.as_ref();
        let mut reused = self.idle.take();
        loop {
            let was_idle = reused.is_some();
            let fresh = || connect(&self.address, login).map_err(Fault::Unconnected);
            let mut connection = reused.take().map_or_else(fresh, Ok)?;
            let started = Instant::now();
            match work(&mut connection.client) {
                Ok(answer) => {
                    self.idle.keep(connection, pool.gateways.len());
                    return Ok(answer);
                }
                Err(error @ (thrift::Error::User(_) | thrift::Error::Application(_))) => {
                    return Err(Fault::Refused(error));
                }
                Err(error) => {
                    // Else dropping the writer would try to send the rest of the call, and wait again.
                    connection.socket.close();
                    let stalled = started.elapsed() >= CALL_TIMEOUT;
                    // A gateway that wants a login takes a plain call for the start of a long message, and waits.
                    if login.is_none() && !was_idle && socket::connect(&self.address).is_ok_and(login::is_required) {
                        return Err(Fault::Unconnected(ConnectError::Refused(refusal::missing_login(&self.address))));
                    }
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
    login: Option<Login>,
    turn: AtomicUsize,
}

impl Pool {
    pub fn new(addresses: &[String], login: Option<Login>) -> Self {
        let gateways = addresses.iter().map(|address| Gateway { address: address.clone(), ..Gateway::default() });
        // Instances start at different gateways.
        Self { gateways: gateways.collect(), login, turn: AtomicUsize::new(std::process::id() as usize) }
    }

    pub fn addresses(&self) -> String {
        self.gateways.iter().map(|gateway| gateway.address.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Runs `work`, which is about one HBase table, on one connection. Each gateway is tried once at most.
    pub fn call<T>(&self, table: &str, repeat: Repeat, work: impl Fn(&mut Client) -> thrift::Result<T>) -> Result<T> {
        let _permit = Permit::wait();
        let (mut order, shunned): (Vec<_>, Vec<_>) = self.gateways.iter().partition(|gateway| !gateway.is_shunned());
        let first = self.turn.fetch_add(1, Ordering::Relaxed) % order.len().max(1);
        order.rotate_left(first);
        let mut causes = Vec::new();
        for gateway in order.into_iter().chain(shunned) {
            let (cause, sent) = match gateway.call(self, repeat, &work) {
                Ok(answer) => return Ok(answer),
                Err(Fault::Refused(error)) => return Err(sort(&gateway.address, table, &error)),
                Err(Fault::Unconnected(ConnectError::Refused(error))) => return Err(error),
                Err(Fault::Unconnected(ConnectError::Io(error))) => (socket::cause(&error), false),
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
                 `store.hbase.thrift` names its port, usually 9090; set `kerberos` only if it asks for a login",
            ))
    }
}

/// Sorts an error by its text, a Java stack trace: the gateway says of nearly all that they can be retried.
fn sort(address: &str, table: &str, error: &thrift::Error) -> Error {
    let trace = match error {
        thrift::Error::User(error) => {
            match (error.downcast_ref::<IOError>(), error.downcast_ref::<IllegalArgument>()) {
                (Some(error), _) => error.message.clone().unwrap_or_default(),
                (_, error) => {
                    format!("IllegalArgument: {}", error.and_then(|error| error.message.as_deref()).unwrap_or_default())
                }
            }
        }
        thrift::Error::Application(error) if error.kind == thrift::ApplicationErrorKind::UnknownMethod => {
            return Error::usage(format!("the server at {address} is not HBase's Thrift 1 server"))
                .hint("start `hbase thrift`, not `hbase thrift2`, and name it in `store.hbase.thrift`");
        }
        other => format!("{other:?}"),
    };
    refusal::sort(address, table, &trace)
}
