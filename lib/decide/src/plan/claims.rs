//! The addresses and MACs that a VM has, or is about to get.

use std::fmt;

use pvepipe_record::{Code, Failure, Nic, Phase, Record};

use super::{native, outlook};
use crate::model::{Props, Vm};

/// One address may be used again on another bridge or VLAN.
pub fn segment(bridge: Option<&str>, vlan: Option<u16>) -> String {
    format!(
        "{}{}",
        bridge.unwrap_or(Nic::DEFAULT_BRIDGE),
        vlan.map(|vlan| format!(", VLAN {vlan}")).unwrap_or_default()
    )
}

/// An IP address or a MAC, with the segment on which only one card may have it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    address: String,
    segment: String,
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.address, self.segment)
    }
}

/// What the cards have, as far as `with_ip` and `with_mac` say yes to a card's number.
fn of_cards(vm: &Vm, with_ip: impl Fn(usize) -> bool, with_mac: impl Fn(usize) -> bool) -> Vec<Claim> {
    let mut claims = Vec::new();
    for index in vm.config.cards() {
        let card = Props::parse(vm.config.get(&format!("net{index}")).unwrap_or_default(), "model");
        let segment = segment(card.get("bridge"), card.get("tag").and_then(|vlan| vlan.parse().ok()));
        let ips = native::addresses_of(vm, index).static_addresses().filter(|_| with_ip(index));
        let mac = vm.config.nic_identity(index).and_then(|(_, mac)| mac).filter(|_| with_mac(index));
        let mac = mac.map(|mac| format!("the MAC {}", mac.to_ascii_uppercase()));
        let addresses = ips.map(|net| net.addr().to_string()).chain(mac);
        claims.extend(addresses.map(|address| Claim { address, segment: segment.clone() }));
    }
    claims
}

/// What the VM will use. Only a first boot reads addresses, and a MAC that Proxmox draws is its own anyway.
pub fn wanted(record: &Record, vm: &Vm, is_first_boot: bool) -> Vec<Claim> {
    let reads_addresses = is_first_boot && outlook::reads_cloud_init(record, vm);
    of_cards(vm, |_| reads_addresses, |index| record.nics.get(index).is_some_and(|nic| nic.mac.is_some()))
}

/// What a VM that has booted has been using all along. An address that its record leaves out may never have reached it.
pub fn held(record: &Record, vm: &Vm) -> Vec<Claim> {
    if vm.mark_for(record).is_none_or(|mark| mark.phase == Phase::New) {
        return Vec::new();
    }
    of_cards(vm, |index| record.nics.get(index).is_some_and(Nic::is_addressed), |_| true)
}

/// Everything that its config names.
pub fn in_use(vm: &Vm) -> Vec<Claim> {
    of_cards(vm, |_| true, |_| true)
}

pub fn taken(claim: impl fmt::Display, holder: &Vm) -> Failure {
    let (Vm { vmid, node, .. }, name) = (holder, holder.name().unwrap_or("no name"));
    let message = format!("{claim} belongs to VM {vmid} ({name}) on {node}");
    Failure::new(Code::AddressTaken, message)
        .hint("choose another address; if that VM will never use it, add -allow address_taken")
}
