//! Which of the addresses that a guest's agent reports is the guest's own.

use std::net::IpAddr;

use pvepipe_record::{Nic, Record};

use crate::model::{Props, Vm, spelling};

/// The card and the family that the record gets an address for.
pub struct Lease {
    mac: String,
    is_v6: bool,
}

impl Lease {
    /// `None` for a VM without an agent or a card.
    pub fn of(record: &Record, vm: &Vm) -> Option<Self> {
        let agent = Props::parse(vm.config.in_force("agent")?, "enabled");
        let index = record.nics.iter().position(Nic::is_addressed).unwrap_or(0);
        let is_v6 = record.nics.get(index).is_some_and(|nic| nic.address.is_none() && nic.address6.is_some());
        let mac = vm.config.nic_identity(index)?.1?;
        spelling::is_on(agent.get("enabled")).then_some(Self { mac, is_v6 })
    }

    /// `reported` are MACs, each with one address.
    pub fn pick<'a>(&self, reported: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<IpAddr> {
        let own = reported.into_iter().filter(|(mac, _)| mac.eq_ignore_ascii_case(&self.mac));
        own.filter_map(|(_, address)| address.parse().ok()).find(|address: &IpAddr| {
            let is_link_local = match address {
                IpAddr::V4(address) => address.is_link_local(),
                IpAddr::V6(address) => address.is_unicast_link_local(),
            };
            address.is_ipv6() == self.is_v6 && !is_link_local && !address.is_loopback() && !address.is_unspecified()
        })
    }
}
