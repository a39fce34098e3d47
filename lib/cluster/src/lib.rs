//! Reads a cluster: what is on it, and which VM is a record's. Nothing here writes.

mod agent;
mod borrowers;
mod claims;
mod ha;
mod images;
mod inheritance;
mod loose;
mod mappings;
mod ours;
mod permissions;
mod read;
mod read_ahead;
mod replication;
mod search;
mod snapshots;
pub mod status;
mod storage;
mod survey;
mod templates;
mod version;

use std::collections::HashSet;
use std::process;
use std::sync::{LazyLock, Mutex};

use pvepipe_decide::model::{Mark, Storages, Vm};
use pvepipe_decide::plan::ha::Resource;
use pvepipe_filter::{EXIT_USAGE, say};
use pvepipe_proxmox::shared::{Limiter, Memo};
use pvepipe_proxmox::{Api, Result, Tries};
use pvepipe_record::{Code, Failure, Record};

pub use images::{Stock, own_copy};
pub use ours::Ours;
pub use permissions::{Permissions, reach, role};
pub use read::locked;
pub use read_ahead::Subject;
pub use replication::Job;
pub use search::{Found, Search, not_ours};
pub use storage::File;
pub use survey::{Guest, Node, Survey};

/// The connection, and the answers that the records of one run share.
pub struct Cluster {
    pub api: Api,
    /// Heavy tasks, by node and by storage.
    limiter: Limiter,
    /// One at a time on a node: a call for an agent that is not up holds one of the node's three workers for 3 s.
    agents: Limiter,
    listing: Memo<(), Survey>,
    survey: Memo<(), Survey>,
    permissions: Memo<(), Permissions>,
    storages: Memo<String, Storages>,
    files: Memo<String, Vec<File>>,
    seeds: Memo<(), Vec<(String, String)>>,
    /// By node.
    loans: Memo<String, Vec<borrowers::Loan>>,
    claimed: Memo<(), claims::Claimed>,
    /// Our own VMs, of any stack, as they were last read for their addresses.
    neighbours: Memo<u32, Option<claims::Neighbour>>,
    version: Memo<(), version::Version>,
    marks: Memo<(), Vec<(String, Mark)>>,
    marks_by_stack: Memo<String, Vec<Mark>>,
    resolvers: Memo<String, inheritance::Resolver>,
    replication: Memo<(), Vec<replication::Job>>,
    ha_resources: Memo<(), Vec<Resource>>,
    /// Templates and neighbours, which many records look at and none changes.
    cached_vms: Memo<u32, Option<Vm>>,
    read_ahead: Mutex<HashSet<Subject>>,
}

impl Cluster {
    /// Reads the connection settings at first need, so that a record with nothing to do needs none. Bad settings end
    /// the program, as bad usage.
    pub fn get() -> &'static Self {
        Self::try_get().unwrap_or_else(|cause| {
            say::error("", cause);
            process::exit(EXIT_USAGE.into())
        })
    }

    /// For a tool whose other records can do without a cluster.
    pub fn try_get() -> std::result::Result<&'static Self, &'static anyhow::Error> {
        static CLUSTER: LazyLock<anyhow::Result<Cluster>> = LazyLock::new(|| {
            Api::from_environment().map(|api| Cluster {
                limiter: Limiter::new(api.limits.tasks_per_node),
                agents: Limiter::new(1),
                api,
                listing: Memo::default(),
                survey: Memo::default(),
                permissions: Memo::default(),
                storages: Memo::default(),
                files: Memo::default(),
                seeds: Memo::default(),
                loans: Memo::default(),
                claimed: Memo::default(),
                neighbours: Memo::default(),
                version: Memo::default(),
                marks: Memo::default(),
                marks_by_stack: Memo::default(),
                resolvers: Memo::default(),
                replication: Memo::default(),
                ha_resources: Memo::default(),
                cached_vms: Memo::default(),
                read_ahead: Mutex::default(),
            })
        });
        CLUSTER.as_ref()
    }

    /// [`Self::get`], for work on a record, which must not be from another cluster.
    pub fn for_record(record: &mut Record) -> Result<&'static Self> {
        let cluster = Self::get();
        let ours = cluster.api.endpoint();
        if let Some(theirs) = record.status.endpoint.as_ref().filter(|_| !cluster.is_the_one_of(record)) {
            let failure = Failure::new(Code::WrongCluster, format!("the record's status is from {theirs}, not {ours}"));
            let for_a_plan = "point PROXMOX_VE_ENDPOINT at that cluster, or make a new plan";
            return Err(if record.status.planned.is_some() { failure.hint(for_a_plan) } else { failure }.into());
        }
        record.status.endpoint = Some(ours.into());
        Ok(cluster)
    }

    /// Whether the record's status, if it has one, is from this cluster.
    pub fn is_the_one_of(&self, record: &Record) -> bool {
        record.status.endpoint.iter().all(|endpoint| self.api.has_endpoint(endpoint))
    }

    pub fn tries(&self) -> Tries {
        Tries::new(self.api.limits)
    }
}
