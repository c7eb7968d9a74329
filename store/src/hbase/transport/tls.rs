//! TLS for HBase's own RPC. It starts before anything else is sent.

use std::io;
use std::path::Path;

use native_tls::{Certificate, HandshakeError, Identity, TlsConnector};
use weir_schemas::{Error, Result, config};

use super::socket::{ConnectError, Socket, Stream, host_of};

pub struct Connector(TlsConnector);

fn unusable(setting: &str, file: &Path, cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("store.hbase.tls.{setting}: cannot use {}", file.display())).detail(cause)
}

fn read(setting: &str, file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|error| unusable(setting, file, error))
}

impl Connector {
    pub fn new(settings: &config::Tls) -> Result<Self> {
        let mut builder = TlsConnector::builder();
        if let Some(file) = &settings.ca {
            let roots = Certificate::stack_from_pem(&read("ca", file)?).map_err(|error| unusable("ca", file, error))?;
            if roots.is_empty() {
                return Err(unusable("ca", file, "it holds no certificate in PEM"));
            }
            builder.disable_built_in_roots(true);
            for root in roots {
                builder.add_root_certificate(root);
            }
        }
        if let (Some(cert), Some(key)) = (&settings.cert, &settings.key) {
            let identity = Identity::from_pkcs8(&read("cert", cert)?, &read("key", key)?).map_err(|error| {
                unusable("key", key, error).hint("give the certificate in PEM, and its key in PKCS #8 with no password")
            })?;
            builder.identity(identity);
        }
        builder.build().map(Self).map_err(|error| Error::usage("store.hbase.tls cannot be set up").detail(error))
    }

    pub fn connect(&self, address: &str, socket: Socket) -> std::result::Result<Box<dyn Stream>, ConnectError> {
        match self.0.connect(host_of(address), socket) {
            Ok(stream) => Ok(Box::new(stream)),
            Err(HandshakeError::WouldBlock(_)) => Err(io::Error::from(io::ErrorKind::WouldBlock).into()),
            Err(HandshakeError::Failure(error)) if error.to_string().contains("certificate") => {
                let refusal = Error::usage(format!("the certificate of HBase at {address} does not verify"))
                    .detail(error)
                    .hint("name the authority that signed it in `store.hbase.tls.ca`, and use a host name that it has");
                Err(ConnectError::Refused(refusal))
            }
            Err(HandshakeError::Failure(error)) => {
                Err(io::Error::other(format!("TLS failed, so the server may not speak it: {error}")).into())
            }
        }
    }
}
