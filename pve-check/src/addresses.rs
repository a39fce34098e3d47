//! The addresses and MACs that a VM is about to get: whether another VM has one, and whether its gateway is near.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Props, Vm};
use pvepipe_decide::plan::{native, outlook};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, side_by_side};
use pvepipe_record::{Address, Code, Failure, Nic, Phase, Record};

use crate::rehearsal::Rehearsal;

/// One address may be used again on another bridge or VLAN.
pub fn segment(bridge: Option<&str>, vlan: Option<u16>) -> String {
    format!(
        "{}{}",
        bridge.unwrap_or(Nic::DEFAULT_BRIDGE),
        vlan.map(|vlan| format!(", VLAN {vlan}")).unwrap_or_default()
    )
}

/// Some hosters route that way, usually with a lone address. Elsewhere it is a slip that leaves the guest cut off.
pub fn warn_of_far_gateways(record: &Record) {
    for (address, gateway) in record.nics.iter().flat_map(|nic| [nic.v4(), nic.v6()]).flatten() {
        let (Address::Static(net), Some(gateway)) = (address, gateway) else { continue };
        let is_link_local = matches!(gateway, IpAddr::V6(gateway) if gateway.is_unicast_link_local());
        if !net.contains(&gateway) && net.prefix_len() < net.max_prefix_len() && !is_link_local {
            say::warn(
                &record.label(),
                format_args!("the gateway {gateway} is outside {}: is that meant?", net.trunc()),
            );
        }
    }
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
pub fn claims(record: &Record, vm: &Vm, is_first_boot: bool) -> Vec<Claim> {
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

/// No listing has addresses, so this reads every VM. That is why it is done only when an address is new.
pub fn check(cluster: &Cluster, rehearsals: &mut [Rehearsal]) -> Result<()> {
    let mut wanted: HashMap<Claim, Vec<usize>> = HashMap::new();
    for (index, rehearsal) in rehearsals.iter().enumerate() {
        rehearsal.needs.claims.iter().for_each(|claim| wanted.entry(claim.clone()).or_default().push(index));
    }
    if wanted.is_empty() {
        return Ok(());
    }
    for (claim, claimants) in &wanted {
        for pair in claimants.windows(2) {
            let message = format!("the record {} has {claim} too", rehearsals[pair[0]].record.label());
            let hint = "give each its own. A clone has its template's address unless its record gives one, or `dhcp`";
            rehearsals[pair[1]].problems.push(Failure::new(Code::AddressTaken, message).hint(hint));
        }
    }

    let in_use = |vm: &Vm| of_cards(vm, |_| true, |_| true);
    let survey = cluster.survey(Age::Any)?;
    let others = survey.vms().filter(|guest| !guest.is_template && survey.is_online(&guest.node));
    let holders = side_by_side(others, 8, |guest| -> Result<_> {
        let vm = cluster.read(&guest.node, guest.vmid)?;
        Ok(vm.filter(|vm| in_use(vm).iter().any(|claim| wanted.contains_key(claim))))
    });
    for holder in holders {
        let Some(holder) = holder? else { continue };
        for claim in in_use(&holder) {
            for &index in wanted.get(&claim).into_iter().flatten() {
                let Rehearsal { record, problems, .. } = &mut rehearsals[index];
                if holder.mark_for(record).is_none() {
                    let (Vm { vmid, node, .. }, name) = (&holder, holder.name().unwrap_or("no name"));
                    let message = format!("{claim} belongs to VM {vmid} ({name}) on {node}");
                    let hint = "choose another address; if that VM will never use it, add -allow address_taken";
                    problems.push(Failure::new(Code::AddressTaken, message).hint(hint));
                }
            }
        }
    }
    Ok(())
}
