//! Everything that one simulator's threads share.

use crate::access::Accounts;
use crate::error::Outcome;
use crate::fault::Faults;
use crate::http::Listener;
use crate::journal::Journal;
use crate::locks::{Locks, hold};
use crate::model::State;
use crate::task::Tasks;
use crate::{Cluster, LATENCY};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Version {
    #[value(name = "8")]
    V8,
    #[value(name = "9")]
    V9,
}

impl Version {
    fn latest(self) -> &'static str {
        match self {
            Self::V8 => "8.4.21",
            Self::V9 => "9.2.11",
        }
    }
}

/// The major and minor number of a version such as `8.3.5`.
pub(crate) fn release_of(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[derive(Clone, Debug)]
pub struct Options {
    pub version: Version,
    pub cluster: Cluster,
    /// Multiplies every duration in [`LATENCY`].
    pub time_scale: f64,
    /// Paid once a request and twice a connection. Not scaled.
    pub rtt: Duration,
    /// Of pveproxy, and of pvedaemon, on each node.
    pub workers: usize,
    /// Not scaled.
    pub idle_timeout: Duration,
    /// A file for the request log, as JSON Lines.
    pub log: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: Version::V9,
            cluster: Cluster::default(),
            time_scale: 0.02,
            rtt: Duration::ZERO,
            workers: 3,
            idle_timeout: Duration::from_secs(5),
            log: None,
        }
    }
}

pub(crate) struct World {
    pub options: Options,
    pub cluster: Arc<Cluster>,
    /// What `GET /version` says.
    pub version: Mutex<String>,
    /// One for each node, in the cluster's order.
    pub listeners: OnceLock<Vec<Listener>>,
    /// How many connections they have accepted.
    pub connections: AtomicU64,
    /// By the node that is cut off.
    pub stale_views: Mutex<HashMap<String, Arc<Mutex<State>>>>,
    state: Mutex<State>,
    pub accounts: Mutex<Accounts>,
    pub tasks: Mutex<Tasks>,
    pub faults: Mutex<Faults>,
    pub journal: Mutex<Journal>,
    pub locks: Locks,
    /// Requests and detached work in progress.
    pub busy: AtomicUsize,
    /// When pveproxy is back. A change closes every connection.
    pub proxy_down_until: tokio::sync::watch::Sender<Instant>,
}

impl World {
    pub fn new(mut options: Options) -> anyhow::Result<Self> {
        anyhow::ensure!(!options.cluster.nodes.is_empty(), "the cluster needs a node");
        anyhow::ensure!((0.0..=1000.0).contains(&options.time_scale), "the time scale must be from 0 to 1000");
        anyhow::ensure!(options.workers > 0, "there must be a worker");
        let cluster = Arc::new(std::mem::take(&mut options.cluster));
        let mut state = State::new(cluster.clone(), LATENCY.list_lag.mul_f64(options.time_scale));
        cluster
            .vms
            .iter()
            .try_for_each(|vm| -> Outcome<()> { state.plant(vm) })
            .map_err(|error| anyhow::anyhow!(error.text()))?;
        Ok(Self {
            journal: Mutex::new(Journal::new(options.log.as_deref())?),
            version: Mutex::new(options.version.latest().into()),
            options,
            cluster,
            listeners: OnceLock::new(),
            connections: AtomicU64::new(0),
            stale_views: Mutex::default(),
            state: Mutex::new(state),
            accounts: Mutex::default(),
            tasks: Mutex::default(),
            faults: Mutex::default(),
            locks: Locks::default(),
            busy: AtomicUsize::new(0),
            proxy_down_until: tokio::sync::watch::Sender::new(Instant::now()),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        hold(&self.state)
    }

    pub fn scaled(&self, time: Duration) -> Duration {
        time.mul_f64(self.options.time_scale)
    }

    pub fn listener(&self, node: &str) -> &Listener {
        let mut listeners = self.listeners.get().into_iter().flatten();
        listeners.find(|listener| listener.endpoint.node == node).expect("pve-sim: no such cluster node")
    }

    /// The first node that is neither switched off nor cut off. A test's own calls go to it.
    pub fn healthy_node(&self) -> String {
        let state = self.state();
        let mut names = self.cluster.nodes.iter().map(|node| node.name.as_str());
        let healthy = names.find(|name| !state.switched_off.contains(*name) && !state.cut_off.contains(*name));
        healthy.unwrap_or(self.api_node()).into()
    }

    pub fn api_node(&self) -> &str {
        &self.cluster.nodes[0].name
    }
}

/// Counts as work in progress until dropped.
pub(crate) struct Busy(Arc<World>);

impl Busy {
    pub fn new(world: &Arc<World>) -> Self {
        world.busy.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        Self(world.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, std::sync::atomic::Ordering::SeqCst);
    }
}
