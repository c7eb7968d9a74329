//! The socket and the threads behind it. Connections are bounded in number, and none may stay silent for long.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use weir_runtime::live::Handle;
use weir_schemas::config::Config;
use weir_schemas::{Error, Result};

use crate::app::App;
use crate::routes;

/// Leaves files to the pipeline under the usual limit of 1,024.
const MOST_CONNECTIONS: usize = 768;
const MOST_THREADS: usize = 4;
/// For a request's head, and so also between requests. Longer than the 60 s for which load balancers keep a connection.
const SILENCE: Duration = Duration::from_secs(75);
/// For the answers that are on their way when the server stops.
const GRACE: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(2);

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    runtime: Option<Runtime>,
    stop: watch::Sender<()>,
}

impl Server {
    /// Binds `listen` and logs the address. With no `run`, it serves the store alone, which must answer now.
    pub fn start(config: Arc<Config>, data: &Path, listen: &str, run: Option<Arc<Handle>>) -> Result<Self> {
        let addresses = resolve(listen)?;
        if config.http.tokens.is_empty() && !addresses.iter().all(is_loopback) {
            return Err(Error::usage(format!("{listen} can be reached from other machines, and http.tokens is empty"))
                .hint(
                    "listen on 127.0.0.1, or add to weir.yaml: http: {tokens: [{token: \"${TOKEN}\", scopes: [read]}]}",
                ));
        }
        let app = Arc::new(App::new(config, data, run)?);
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("http").enable_all().build();
        let runtime = runtime.map_err(|cause| Error::failure("cannot start a thread").detail(cause))?;
        let unbound = |cause| Error::failure(format!("cannot listen on {listen}")).detail(cause);
        let listener = runtime.block_on(TcpListener::bind(&addresses[..]));
        let listener = listener.map_err(|cause| unbound(cause).hint("choose another port; port 0 takes a free one"))?;
        let address = listener.local_addr().map_err(unbound)?;
        let (stop, stopped) = watch::channel(());
        runtime.spawn(app.clone().follow_store());
        runtime.spawn(accept(listener, routes::router(&app, is_loopback(&address)), stopped));
        tracing::info!("listening on http://{address}");
        Ok(Self { address, runtime: Some(runtime), stop })
    }

    /// With the port that was chosen for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.send_replace(());
        if let Some(runtime) = self.runtime.take() {
            let _ = runtime.block_on(async { timeout(GRACE, self.stop.closed()).await });
            // A call to a store that is away must not hold up the stop.
            runtime.shutdown_timeout(Duration::from_millis(200));
        }
    }
}

/// A port alone is one of the loopback address.
fn resolve(listen: &str) -> Result<Vec<SocketAddr>> {
    let found = match listen.parse::<u16>() {
        Ok(port) => ("127.0.0.1", port).to_socket_addrs(),
        Err(_) => listen.to_socket_addrs(),
    };
    let wrong = |cause| Error::usage(format!("`{listen}` is not an address to listen on")).detail(cause);
    Ok(found.map_err(|cause| wrong(cause).hint("write it like 127.0.0.1:8080"))?.collect())
}

fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

async fn accept(listener: TcpListener, router: Router, mut stopped: watch::Receiver<()>) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let next = async { (room.clone().acquire_owned().await, listener.accept().await) };
        match tokio::select! { next = next => next, _ = stopped.changed() => return } {
            (place, Ok((stream, _))) => {
                let (router, stopped) = (router.clone(), stopped.clone());
                tokio::spawn(async move {
                    converse(stream, router, stopped).await;
                    drop(place);
                });
            }
            (_, Err(cause)) => {
                tracing::warn!("cannot accept a connection: {cause}");
                sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

async fn converse(mut stream: TcpStream, router: Router, mut stopped: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(SILENCE);
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        tokio::select! {
            _ = &mut connection => {}
            _ = stopped.changed() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
    drop(stopped);
    let _ = timeout(LINGER, discard(&stream)).await;
}

/// Closing with bytes unread resets the connection, and a client that was still sending would never see its 413.
async fn discard(stream: &TcpStream) {
    let mut buffer = vec![0; 64 << 10];
    while stream.readable().await.is_ok() {
        match stream.try_read(&mut buffer) {
            Ok(1..) => tokio::task::yield_now().await,
            Err(cause) if cause.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
