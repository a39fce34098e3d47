//! The addresses that a guest is about to get: whether another VM's config has one, and whether its gateway is near.

use std::collections::HashMap;
use std::net::IpAddr;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Props, Vm};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, side_by_side};
use pvepipe_record::{Address, Code, Failure, Nic, Record};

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

fn addresses(vm: &Vm) -> Vec<(IpAddr, String)> {
    let of_card = |(key, line): (&str, &str)| {
        let card = Props::parse(vm.config.get(&format!("net{}", key.strip_prefix("ipconfig")?))?, "model");
        let segment = segment(card.get("bridge"), card.get("tag").and_then(|vlan| vlan.parse().ok()));
        let line = Props::parse(line, "");
        Some(["ip", "ip6"].map(|family| Some((line.get(family)?.split('/').next()?.parse().ok()?, segment.clone()))))
    };
    vm.config.iter().filter_map(of_card).flatten().flatten().collect()
}

/// No listing has addresses, so this reads every VM. That is why it is done only before a first boot.
pub fn check(cluster: &Cluster, rehearsals: &mut [Rehearsal]) -> Result<()> {
    let mut wanted: HashMap<_, Vec<_>> = HashMap::new();
    for (index, rehearsal) in rehearsals.iter().enumerate() {
        // A VM that is being replaced has had its addresses all along.
        let before = rehearsal.record.status.phase.is_some_and(|phase| phase != pvepipe_record::Phase::New);
        for address in rehearsal.needs.first_boot.iter().filter(|_| !before).flat_map(addresses) {
            wanted.entry(address).or_default().push(index);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let survey = cluster.survey(Age::Any)?;
    let others = survey.vms().filter(|guest| !guest.is_template && survey.is_online(&guest.node));
    let holders = side_by_side(others, 8, |guest| -> Result<_> {
        let vm = cluster.read(&guest.node, guest.vmid)?;
        Ok(vm.filter(|vm| addresses(vm).iter().any(|address| wanted.contains_key(address))))
    });
    for holder in holders {
        let Some(holder) = holder? else { continue };
        for address in addresses(&holder) {
            for &index in wanted.get(&address).into_iter().flatten() {
                let Rehearsal { record, problems, .. } = &mut rehearsals[index];
                if holder.mark_for(record).is_none() {
                    let (Vm { vmid, node, .. }, name) = (&holder, holder.name().unwrap_or("no name"));
                    let failure = Failure::new(
                        Code::AddressTaken,
                        format!("{} on {} belongs to VM {vmid} ({name}) on {node}", address.0, address.1),
                    );
                    problems.push(
                        failure.hint("choose another address; if that VM will never use it, add -allow address_taken"),
                    );
                }
            }
        }
    }
    Ok(())
}
