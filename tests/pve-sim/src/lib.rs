//! A stateful stand-in for a Proxmox VE cluster, over real HTTPS on loopback.
//!
//! ```
//! use pve_sim::{Options, Sim};
//! use serde_json::json;
//!
//! let sim = Sim::start(Options::default());
//! sim.admin("POST", "/nodes/pve1/qemu/9000/clone", json!({"newid": 100, "name": "web1"})).unwrap();
//! assert_eq!(sim.snapshot().vms[&100].config["name"], "web1");
//! ```

mod access;
mod api;
mod call;
mod cluster;
mod error;
mod fault;
mod handle;
mod http;
mod journal;
mod latency;
mod locks;
mod mapping;
mod model;
mod outage;
mod schema;
mod snapshot;
mod task;
mod world;

pub use access::Grant;
pub use cluster::{
    Bridge, BridgeKind, Cluster, Dns, IMAGE_DATA_BYTES, Node, PlantedVm, Storage, StorageKind, TagAccess, TagPolicy,
};
pub use error::ApiError;
pub use fault::{Callback, Effect, Fault, Injected};
pub use handle::Handle;
pub use http::Endpoint;
pub use journal::Request;
pub use latency::{LATENCY, Latency, transfer_time};
pub use mapping::{Mapping, MappingKind};
pub use model::{Bytes, Config, Content};
pub use snapshot::{Event, File, Power, Snapshot, Vm, Volume};
pub use world::{Options, Version};

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// A running simulator, which stops when dropped. It derefs to its [`Handle`].
pub struct Sim {
    handle: Handle,
    runtime: Option<tokio::runtime::Runtime>,
    token: String,
    ca_pem: String,
    ca_file: tempfile::NamedTempFile,
}

impl Sim {
    /// As [`Sim::try_start`], and panics on an error.
    pub fn start(options: Options) -> Self {
        Self::try_start(options).expect("pve-sim did not start")
    }

    /// Listens on a free port of 127.0.0.1 for each node.
    pub fn try_start(options: Options) -> anyhow::Result<Self> {
        let handle = Handle(Arc::new(world::World::new(options)?));
        let token = handle.add_token(handle.0.cluster.token_acl.clone().unwrap_or_else(|| handle.least_privileges()));
        let authority = http::Authority::new()?;
        let mut ca_file = tempfile::Builder::new().prefix("pve-sim-ca-").suffix(".pem").tempfile()?;
        ca_file.write_all(authority.pem.as_bytes())?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let mut listeners = Vec::new();
        for node in &handle.0.cluster.nodes {
            listeners.push(http::Listener::new(&node.name, authority.certify(&node.name)?, runtime.handle().clone())?);
        }
        for listener in handle.0.listeners.get_or_init(|| listeners) {
            listener.open(&handle.0)?;
        }
        Ok(Self { handle, runtime: Some(runtime), token, ca_pem: authority.pem, ca_file })
    }

    /// `PROXMOX_VE_ENDPOINT`, `_API_TOKEN` and `_FINGERPRINT`.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("PROXMOX_VE_ENDPOINT", self.endpoint()),
            ("PROXMOX_VE_API_TOKEN", self.token.clone()),
            ("PROXMOX_VE_FINGERPRINT", self.fingerprint().into()),
        ]
    }

    /// Each node's, in the cluster's order. One CA signs all, and a token or a ticket is valid on each.
    pub fn endpoints(&self) -> Vec<Endpoint> {
        self.handle.0.cluster.nodes.iter().map(|node| self.endpoint_of(&node.name).clone()).collect()
    }

    /// Panics on a node that is not there.
    pub fn endpoint_of(&self, node: &str) -> &Endpoint {
        &self.handle.0.listener(node).endpoint
    }

    fn first_endpoint(&self) -> &Endpoint {
        self.endpoint_of(self.handle.0.api_node())
    }

    /// `https://127.0.0.1:PORT/` of the first node.
    pub fn endpoint(&self) -> String {
        self.first_endpoint().url.clone()
    }

    pub fn port(&self) -> u16 {
        self.first_endpoint().port
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The SHA-256 of the first node's certificate, as `AB:CD:…`.
    pub fn fingerprint(&self) -> &str {
        &self.first_endpoint().fingerprint
    }

    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// A file that holds [`Sim::ca_pem`] while the simulator runs.
    pub fn ca_file(&self) -> &Path {
        self.ca_file.path()
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }
}

impl std::ops::Deref for Sim {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
        self.clear_faults();
        locks::hold(&self.handle.0.tasks).running.values().for_each(|task| task.interrupt());
    }
}
