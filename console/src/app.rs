//! What the routes share. Whatever blocks runs in a [`Pool`], off the threads that serve requests.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use weir_executor::Workflows;
use weir_ingest::parse::Parser;
use weir_runtime::live::Handle;
use weir_runtime::registry::Registry;
use weir_schemas::config::Config;
use weir_schemas::{Error, ErrorKind, Result};
use weir_store::{Access, Store};

use crate::api::backtracks::Jobs;
use crate::guard::Tokens;
use crate::problem::{Problem, Reply};

const POLL: Duration = Duration::from_secs(1);
/// A store that takes longer over one small read is away.
const POLL_PATIENCE: Duration = Duration::from_secs(5);
/// Requests that come while the run starts wait for it: long enough for a killed holder's lease to lapse.
const START_PATIENCE: Duration = Duration::from_secs(15);
const QUEUE_PATIENCE: Duration = Duration::from_secs(10);
/// For the large bodies of all requests together.
const BODY_BYTES: usize = 64 << 20;

pub type Shared = axum::extract::State<Arc<App>>;

/// Each kind of work has threads of its own, so that long scans hold up no decision.
#[derive(Clone, Copy)]
pub enum Pool {
    /// A few reads or writes by key.
    Calls,
    Scans,
    Parsing,
    Compiling,
}

/// By [`Pool`].
const THREADS: [usize; 4] = [16, 4, 2, 2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Owner,
    Standby,
    Serve,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Owner => "owner",
            Self::Standby => "standby",
            Self::Serve => "serve",
        }
    }
}

pub struct App {
    pub config: Arc<Config>,
    pub run: Option<Arc<Handle>>,
    pub tokens: Tokens,
    pub body_bytes: Semaphore,
    /// The rejects that are on their way through the run.
    pub replaying: Arc<Mutex<HashSet<String>>>,
    pub jobs: Jobs,
    data: PathBuf,
    started: Instant,
    pools: [Arc<Semaphore>; 4],
    parser: OnceLock<Result<Parser>>,
    store: Mutex<Option<Arc<dyn Store>>>,
    is_store_up: AtomicBool,
    /// Locked while the store is asked, so that an older snapshot never replaces a newer one.
    registry: Mutex<Option<Registry>>,
    /// What the store has, for when no run of this process knows better.
    workflows: RwLock<Option<Arc<Workflows>>>,
}

impl App {
    pub fn new(config: Arc<Config>, data: &Path, run: Option<Arc<Handle>>) -> Result<Self> {
        let store = run.is_none().then(|| weir_store::open(&config, data, Access::Admin)).transpose()?;
        Ok(Self {
            tokens: Tokens::new(&config.http.tokens),
            config,
            run,
            body_bytes: Semaphore::new(BODY_BYTES),
            replaying: Arc::default(),
            jobs: Jobs::default(),
            data: data.into(),
            started: Instant::now(),
            pools: THREADS.map(|threads| Arc::new(Semaphore::new(threads))),
            parser: OnceLock::new(),
            store: Mutex::new(store),
            is_store_up: AtomicBool::new(true),
            registry: Mutex::default(),
            workflows: RwLock::default(),
        })
    }

    /// Work that has begun keeps its place in the pool until it ends, even if its client has left.
    pub async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        pool: Pool,
        work: impl FnOnce(&Self) -> Reply<T> + Send + 'static,
    ) -> Reply<T> {
        let Ok(Ok(place)) = timeout(QUEUE_PATIENCE, self.pools[pool as usize].clone().acquire_owned()).await else {
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many requests are waiting").hint("try again"));
        };
        let app = self.clone();
        let done = tokio::task::spawn_blocking(move || (work(&app), place).0).await;
        done.unwrap_or_else(|cause| Err(Error::failure("weir hit a bug").detail(cause).into()))
    }

    /// Blocks. The API has connections of its own, so that it takes none from the pipeline.
    pub fn store(&self) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.store.lock().clone() {
            return Ok(store);
        }
        let opened = weir_store::open(&self.config, &self.data, Access::Admin);
        let opened = opened.map_err(|error| Error { kind: ErrorKind::Unavailable, ..error })?;
        Ok(self.store.lock().get_or_insert(opened).clone())
    }

    pub fn registry(&self) -> Result<Registry> {
        Ok(Registry::new(self.store()?, self.config.clone()))
    }

    /// Blocks the first time, to read the GeoIP files.
    pub fn parser(&self) -> Result<&Parser> {
        self.parser.get_or_init(|| Parser::new(&self.config)).as_ref().map_err(Clone::clone)
    }

    pub fn role(&self) -> Role {
        self.run.as_ref().map_or(Role::Serve, |run| if run.is_working() { Role::Owner } else { Role::Standby })
    }

    /// Whether the run has yet to take its task, or to find that another process has it.
    pub fn is_starting(&self) -> bool {
        self.run.as_ref().is_some_and(|run| {
            let awaits_share = self.config.cluster.is_some() && run.is_store_up();
            !(run.is_working() || run.is_standing_by() || awaits_share || run.stopping_for().is_some())
        })
    }

    pub async fn wait_for_start(&self) {
        while self.is_starting() && self.started.elapsed() < START_PATIENCE {
            sleep(Duration::from_millis(10)).await;
        }
    }

    pub fn is_store_up(&self) -> bool {
        let owner = self.run.as_ref().filter(|run| run.is_working());
        self.is_store_up.load(Ordering::Relaxed) && owner.is_none_or(|run| run.is_store_up())
    }

    /// The workflows in force.
    pub async fn workflows(self: &Arc<Self>) -> Reply<Arc<Workflows>> {
        let known = self.run.as_ref().filter(|run| run.is_working()).map(|run| run.workflows());
        match known.or_else(|| self.workflows.read().clone()) {
            Some(workflows) => Ok(workflows),
            None => self.work(Pool::Calls, |app| Ok(app.poll_workflows()?)).await,
        }
    }

    /// Blocks until a change that was just made in the store is in force in this process.
    pub fn follow_change(&self) {
        self.run.iter().for_each(|run| run.refresh_workflows());
        // If this fails, the next poll makes up for it.
        let _ = self.poll_workflows();
    }

    /// Blocks.
    pub fn poll_workflows(&self) -> Result<Arc<Workflows>> {
        let mut kept = self.registry.lock();
        let registry = match &mut *kept {
            Some(registry) => registry,
            None => kept.insert(self.registry()?),
        };
        if let Some(changed) = registry.poll()? {
            *self.workflows.write() = Some(changed);
        }
        Ok(self.workflows.read().clone().unwrap_or_default())
    }

    /// Keeps the workflows current, and by that knows whether the store answers.
    pub async fn follow_store(self: Arc<Self>) {
        self.wait_for_start().await;
        loop {
            let app = self.clone();
            let mut poll = tokio::task::spawn_blocking(move || app.poll_workflows());
            let polled = timeout(POLL_PATIENCE, &mut poll).await;
            self.is_store_up.store(matches!(polled, Ok(Ok(Ok(_)))), Ordering::Relaxed);
            if polled.is_err() {
                let _ = poll.await;
            }
            sleep(POLL).await;
        }
    }
}
