//! Completes what a seed inherits with the node's resolver.

use std::net::IpAddr;

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::inheritance;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Inherited, Record};
use serde::Deserialize;

use crate::Cluster;

#[derive(Default, Deserialize)]
pub(crate) struct Resolver {
    dns1: Option<String>,
    dns2: Option<String>,
    dns3: Option<String>,
}

impl Resolver {
    /// One that listens on the node's loopback is of no use to a guest.
    fn servers(&self) -> Vec<IpAddr> {
        let addresses = [&self.dns1, &self.dns2, &self.dns3].into_iter().flatten().flat_map(|server| server.parse());
        addresses.filter(|address: &IpAddr| !address.is_loopback()).collect()
    }
}

impl Cluster {
    /// What the record's ISO or snippets take over. Like Proxmox's own drive, they fall back on the node's resolver.
    pub fn inherited(&self, record: &Record, vm: &Vm) -> Result<Inherited> {
        let mut inherited = inheritance::of(record, vm);
        if !inheritance::lacks_resolver(record, &inherited) {
            return Ok(inherited);
        }
        let resolver = self.resolvers.get(vm.node.clone(), Age::Any, || {
            match self.api.get(&format!("/nodes/{}/dns", vm.node), &[]) {
                Err(error) if error.failure.code == Code::Forbidden => Ok(Resolver::default()),
                answer => answer,
            }
        })?;
        inherited.dns_servers = resolver.servers();
        Ok(inherited)
    }
}
