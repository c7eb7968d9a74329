//! A Kerberos login by SASL's GSSAPI mechanism (RFC 4752), and the protection of the messages that follow it.
//!
//! Each new connection asks the library for a ticket, which gets a new one from the keytab when the last is half spent.

use std::io::{self, Cursor, Read, Write};

use weir_gssapi::{Client, Context};
use weir_schemas::{Error, ErrorKind, Result, config};

use super::socket::{ConnectError, Stream, frame, host_of, read_frame, wrong_protocol};

/// The bits by which a server offers its kinds of protection.
const AUTHENTICATION: u8 = 1;
const INTEGRITY: u8 = 2;
const PRIVACY: u8 = 4;
/// The largest wrapped message that weir says it takes.
const MAX_BUFFER: [u8; 3] = [0xff; 3];
/// More than wrapping adds to a message.
const WRAP_OVERHEAD: usize = 256;

/// How a protocol carries the tokens of a login.
pub trait Exchange {
    /// Sends a token, and gives the server's answer.
    fn challenge(&mut self, token: &[u8]) -> std::result::Result<Vec<u8>, ConnectError>;

    /// Sends the last token.
    fn complete(&mut self, token: &[u8]) -> std::result::Result<(), ConnectError>;
}

pub struct Login {
    client: Client,
    settings: config::Kerberos,
}

/// The error for a login that the server has turned down.
pub fn rejected(address: &str, reason: &str) -> ConnectError {
    let error = Error::usage(format!("HBase at {address} did not accept the Kerberos login")).detail(reason);
    ConnectError::Refused(
        error.hint("check `store.hbase.kerberos.service` and both clocks; the server's log says more"),
    )
}

impl Login {
    pub fn new(settings: &config::Kerberos) -> Result<Self> {
        if let Some(keytab) = &settings.keytab {
            std::fs::File::open(keytab).map_err(|error| {
                Error::usage(format!("store.hbase.kerberos.keytab: cannot read {}", keytab.display())).detail(error)
            })?;
        }
        let keytab = settings.principal.as_deref().zip(settings.keytab.as_deref());
        let client = Client::new(keytab).map_err(|error| {
            Error::usage("store.hbase.kerberos needs MIT's Kerberos library")
                .detail(error)
                .hint("install it: libgssapi-krb5-2 on Debian and Ubuntu, krb5-libs on Red Hat")
        })?;
        Ok(Self { client, settings: settings.clone() })
    }

    /// Logs in to one server. Gives the protection that it asks for, if it asks for any.
    pub fn run(
        &self,
        address: &str,
        server: &mut dyn Exchange,
    ) -> std::result::Result<Option<Protection>, ConnectError> {
        let (service, host) = (&self.settings.service, host_of(address).to_lowercase());
        let failed = |error| ConnectError::Refused(self.explain(&format!("{service}/{host}"), &error));
        let mut context = self.client.context(service, &host).map_err(failed)?;
        let mut answer = Vec::new();
        while !context.is_established() {
            answer = server.challenge(&context.step(&answer).map_err(failed)?)?;
        }
        let [offered, size @ ..] = &context.unwrap(&answer).map_err(failed)?[..] else {
            return Err(wrong_protocol().into());
        };
        let chosen = [PRIVACY, INTEGRITY].into_iter().find(|kind| offered & kind != 0).unwrap_or(AUTHENTICATION);
        let [high, middle, low] = if chosen == AUTHENTICATION { [0; 3] } else { MAX_BUFFER };
        server.complete(&context.wrap(&[chosen, high, middle, low], false).map_err(failed)?)?;
        if chosen == AUTHENTICATION {
            return Ok(None);
        }
        let buffer = size.iter().take(3).fold(0, |size, byte| size << 8 | usize::from(*byte));
        Ok(Some(Protection {
            context,
            encrypts: chosen == PRIVACY,
            chunk: buffer.saturating_sub(WRAP_OVERHEAD).max(1),
        }))
    }

    fn explain(&self, server: &str, error: &weir_gssapi::Error) -> Error {
        let who = self.settings.principal.as_ref().map_or("with the ticket cache".into(), |name| format!("as {name}"));
        let cause = error.to_string();
        let says = |words: &str| cause.contains(words);
        let (kind, hint) = if says("Cannot contact any KDC") {
            (ErrorKind::Unavailable, "check that the KDC of krb5.conf is up")
        } else if says("Server ") && says("not found") {
            (ErrorKind::Usage, "check `store.hbase.kerberos.service`, and name the server as its principal does")
        } else if self.settings.keytab.is_some() {
            (ErrorKind::Usage, "check `store.hbase.kerberos.principal` against `klist -k KEYTAB`, and krb5.conf")
        } else {
            (ErrorKind::Usage, "get a ticket with `kinit`, or set `store.hbase.kerberos.principal` and `keytab`")
        };
        Error::new(kind, format!("the Kerberos login {who} to {server} failed")).detail(cause).hint(hint)
    }
}

/// Signs or encrypts messages.
pub struct Protection {
    context: Context,
    encrypts: bool,
    /// The most bytes that go into one message.
    chunk: usize,
}

/// A stream whose bytes travel in frames, each protected if the server asks for that.
pub struct Framed {
    stream: Box<dyn Stream>,
    protection: Option<Protection>,
    received: Cursor<Vec<u8>>,
}

impl Framed {
    pub fn new(stream: Box<dyn Stream>, protection: Option<Protection>) -> Self {
        Self { stream, protection, received: Cursor::default() }
    }
}

impl Read for Framed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.received.position() == self.received.get_ref().len() as u64 {
            let mut message = read_frame(&mut self.stream)?;
            if let Some(protection) = &mut self.protection {
                message = protection.context.unwrap(&message).map_err(io::Error::other)?;
            }
            self.received = Cursor::new(message);
        }
        self.received.read(buffer)
    }
}

impl Write for Framed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(Protection { context, encrypts, chunk }) = &mut self.protection else {
            return self.stream.write_all(&frame(bytes)).map(|()| bytes.len());
        };
        let part = &bytes[..bytes.len().min(*chunk)];
        self.stream.write_all(&frame(&context.wrap(part, *encrypts).map_err(io::Error::other)?))?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
