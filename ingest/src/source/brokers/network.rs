//! Where a broker is, its certificates, and errors that say which broker failed and what to do.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use native_tls::{Certificate, Identity, TlsConnector};
use weir_schemas::config::{Address, Tls};
use weir_schemas::{Error, Result};

/// A broker that says nothing for this long counts as away.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// One server of a broker.
#[derive(Clone)]
pub struct Server {
    /// Such as "Pulsar".
    pub product: &'static str,
    /// Such as "source.pulsar".
    pub section: &'static str,
    pub address: Address,
    pub tls: Tls,
}

impl Server {
    /// Fails if the settings cannot be used.
    pub fn new(
        product: &'static str,
        section: &'static str,
        address: Option<Address>,
        tls: Option<&Tls>,
    ) -> Result<Self> {
        let address = address.ok_or_else(|| Error::usage(format!("{section}.url is not the URL of such a broker")))?;
        let server = Self { product, section, address, tls: tls.cloned().unwrap_or_default() };
        if server.address.is_tls {
            server.connector()?;
        }
        Ok(server)
    }

    /// The text of a file that the `tls` setting of this name gives.
    pub fn read(&self, setting: &str, file: &Path) -> Result<String> {
        std::fs::read_to_string(file).map_err(|cause| self.unusable(setting, file, cause))
    }

    fn unusable(&self, setting: &str, file: &Path, cause: impl Display) -> Error {
        Error::usage(format!("{}.tls.{setting}: cannot use {}", self.section, file.display())).detail(cause)
    }

    /// It reads the files anew, so that a renewed certificate needs no restart.
    pub fn connector(&self) -> Result<TlsConnector> {
        let mut builder = TlsConnector::builder();
        if let Some(file) = &self.tls.ca {
            let roots = Certificate::stack_from_pem(self.read("ca", file)?.as_bytes()).unwrap_or_default();
            if roots.is_empty() {
                return Err(self.unusable("ca", file, "it holds no certificate in PEM"));
            }
            builder.disable_built_in_roots(true);
            for root in roots {
                builder.add_root_certificate(root);
            }
        }
        if let (Some(cert), Some(key)) = (&self.tls.cert, &self.tls.key) {
            let identity = Identity::from_pkcs8(self.read("cert", cert)?.as_bytes(), self.read("key", key)?.as_bytes());
            builder.identity(identity.map_err(|cause| {
                self.unusable("key", key, cause)
                    .hint("give the certificate in PEM, and its key in PKCS #8 with no password")
            })?);
        }
        builder.build().map_err(|cause| Error::usage(format!("{}.tls cannot be set up", self.section)).detail(cause))
    }

    /// Runs a call, and gives up if the server stays silent.
    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(ANSWER_TIMEOUT, call).await.unwrap_or_else(|_| Err(self.silent()))
    }

    pub fn silent(&self) -> Error {
        self.away(format!("it has not answered for {} seconds", ANSWER_TIMEOUT.as_secs()))
    }

    /// The error for a connection that failed. Waiting will mend it, unless a certificate is the cause.
    pub fn away(&self, cause: impl Display) -> Error {
        let (section, cause) = (self.section, cause.to_string());
        if self.address.is_tls && cause.contains("certificate") {
            return Error::failure(format!("the TLS handshake with {self} failed")).detail(cause).hint(format!(
                "name the authority that signed its certificate in {section}.tls.ca, and use a host name that the \
                 certificate has; if it asks for weir's own, set `cert` and `key` there"
            ));
        }
        let speaks = if self.address.is_tls {
            "speaks TLS and has any client certificate that it asks for"
        } else {
            "does not ask for TLS"
        };
        Error::unavailable(format!("cannot reach {self}"))
            .detail(cause)
            .hint(format!("check {section}.url, that the broker is up, and that this port {speaks}"))
    }

    /// `settings` names those that make up a login.
    pub fn refused_login(&self, cause: impl Display, settings: &str) -> Error {
        Error::failure(format!("{self} refused the login"))
            .detail(cause)
            .hint(format!("check {settings} in {}", self.section))
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.product, self.address)
    }
}
