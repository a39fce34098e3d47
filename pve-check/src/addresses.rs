//! The addresses and MACs that a VM is about to get: whether another VM has one, and whether its gateway is near.

use std::collections::HashMap;
use std::net::IpAddr;

use pvepipe_cluster::Cluster;
use pvepipe_decide::plan::claims::{self, Claim, in_use};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Address, Code, Failure, Record};

use crate::rehearsal::Rehearsal;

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

    let survey = cluster.survey(Age::Any)?;
    let others = survey.vms().filter(|guest| !guest.is_template && survey.is_online(&guest.node));
    let holders = parallel_map(others, 8, |guest| -> Result<_> {
        let vm = cluster.read(&guest.node, guest.vmid)?;
        Ok(vm.filter(|vm| in_use(vm).iter().any(|claim| wanted.contains_key(claim))))
    });
    for holder in holders {
        let Some(holder) = holder? else { continue };
        for claim in in_use(&holder) {
            for &index in wanted.get(&claim).into_iter().flatten() {
                let Rehearsal { record, problems, .. } = &mut rehearsals[index];
                if holder.mark_for(record).is_none() {
                    problems.push(claims::taken(&claim, &holder));
                }
            }
        }
    }
    Ok(())
}
