//! The cluster's replication jobs.

use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

#[derive(Clone, Deserialize)]
pub struct Job {
    pub id: String,
    /// The node that holds the replicas.
    pub target: String,
    guest: Loose,
}

impl Cluster {
    pub fn replication_jobs(&self, vmid: u32) -> Result<Vec<Job>> {
        let all = self.replication.get((), Age::Any, || self.api.get("/cluster/replication", &[]))?;
        Ok(all.iter().filter(|job| job.guest.number() == Some(vmid)).cloned().collect())
    }
}
