//! A connection to a broker, with or without TLS, that carries frames.

use std::time::Instant;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use weir_schemas::Result;

use super::network::{ANSWER_TIMEOUT, Server};

const READ_BYTES: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Wire {
    pub server: Server,
    /// What the next [`Self::flush`] sends.
    pub output: BytesMut,
    input: BytesMut,
    stream: Box<dyn Stream>,
    /// When the server last sent anything, or was last not listened to.
    heard: Instant,
}

impl Wire {
    pub async fn connect(server: &Server) -> Result<Self> {
        let host = server.address.host.trim_matches(['[', ']']);
        let connecting = async {
            let socket = TcpStream::connect((host, server.address.port)).await.map_err(|cause| server.away(cause))?;
            // The broker waits for acknowledgements, which are small.
            socket.set_nodelay(true).map_err(|cause| server.away(cause))?;
            if !server.address.is_tls {
                return Ok(Box::new(socket) as Box<dyn Stream>);
            }
            let connector = tokio_native_tls::TlsConnector::from(server.connector()?);
            Ok(Box::new(connector.connect(host, socket).await.map_err(|cause| server.away(cause))?))
        };
        let stream = server.in_time(connecting).await?;
        Ok(Self {
            server: server.clone(),
            output: BytesMut::new(),
            input: BytesMut::new(),
            stream,
            heard: Instant::now(),
        })
    }

    /// The next frame. `decode` takes one off the input, if it is all there. Dropping the future loses nothing.
    pub async fn next<T>(
        &mut self,
        mut decode: impl FnMut(&mut BytesMut) -> std::result::Result<Option<T>, String>,
    ) -> Result<T> {
        loop {
            match decode(&mut self.input) {
                Ok(Some(frame)) => return Ok(frame),
                Ok(None) => {}
                Err(cause) => return Err(self.server.away(format!("it sent what is not its protocol: {cause:.200}"))),
            }
            self.input.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.input).await.map_err(|cause| self.server.away(cause))? == 0 {
                return Err(self.server.away("it closed the connection"));
            }
            self.heard = Instant::now();
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let writing = async {
            self.stream.write_all_buf(&mut self.output).await.map_err(|cause| self.server.away(cause))?;
            self.stream.flush().await.map_err(|cause| self.server.away(cause))
        };
        self.server.in_time(writing).await
    }

    /// Fails if the server has been silent for too long, though it was listened to.
    pub fn check_alive(&mut self, is_reading: bool) -> Result<()> {
        if !is_reading {
            self.heard = Instant::now();
        }
        if self.heard.elapsed() > ANSWER_TIMEOUT { Err(self.server.silent()) } else { Ok(()) }
    }
}
