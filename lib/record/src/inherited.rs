//! What a seed of ours takes from the VM's own cloud-init settings.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::Nic;

/// Only Proxmox's own drive carries those settings, so a seed that takes its place must repeat them. This holds the ones
/// that the record leaves out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inherited {
    pub user: Option<String>,
    pub ssh_keys: Vec<String>,
    pub upgrade: bool,
    pub dns_servers: Vec<IpAddr>,
    pub search_domains: Vec<String>,
    /// Addresses and gateways, by the card's number.
    pub nics: BTreeMap<usize, Nic>,
}
