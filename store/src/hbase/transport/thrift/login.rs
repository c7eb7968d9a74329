//! How Thrift carries a Kerberos login: each message is a status byte and a frame. Calls are framed from then on.

use std::io::{Read, Write};
use std::time::Duration;

use crate::hbase::transport::kerberos::{Exchange, Framed, Login, rejected};
use crate::hbase::transport::socket::{ConnectError, Socket, frame, read_frame, wrong_protocol};

const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const ERROR: u8 = 4;
const COMPLETE: u8 = 5;
/// A gateway that takes no login does not answer a probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

struct Gateway<'a> {
    address: &'a str,
    socket: Socket,
}

impl Gateway<'_> {
    fn ask(&mut self, status: u8, token: &[u8]) -> Result<Vec<u8>, ConnectError> {
        self.socket.write_all(&[&[status], &frame(token)[..]].concat())?;
        let mut status = [0];
        self.socket.read_exact(&mut status)?;
        match status[0] {
            OK | COMPLETE => Ok(read_frame(&mut self.socket)?),
            BAD | ERROR => Err(rejected(self.address, &String::from_utf8_lossy(&read_frame(&mut self.socket)?))),
            _ => Err(wrong_protocol().into()),
        }
    }
}

impl Exchange for Gateway<'_> {
    fn challenge(&mut self, token: &[u8]) -> Result<Vec<u8>, ConnectError> {
        self.ask(OK, token)
    }

    fn complete(&mut self, token: &[u8]) -> Result<(), ConnectError> {
        self.ask(COMPLETE, token).map(drop)
    }
}

pub fn log_in(login: &Login, address: &str, mut socket: Socket) -> Result<Framed, ConnectError> {
    socket.write_all(&[&[START], &frame(b"GSSAPI")[..]].concat())?;
    let mut gateway = Gateway { address, socket };
    let protection = login.run(address, &mut gateway)?;
    Ok(Framed::new(Box::new(gateway.socket), protection))
}

/// Whether a gateway that has not answered a plain call asks for a login. Such a one names the mechanism that it refuses.
pub fn is_required(mut socket: Socket) -> bool {
    let mut status = [0];
    let asked =
        socket.limit_reads(PROBE_TIMEOUT).and_then(|()| socket.write_all(&[&[START], &frame(b"NONE")[..]].concat()));
    asked.and_then(|()| socket.read_exact(&mut status)).is_ok() && matches!(status[0], BAD | ERROR)
}
