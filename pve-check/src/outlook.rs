//! Judges the VM that the stages would build: what Proxmox would accept, and yet would not boot or not work.

use std::net::IpAddr;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{claims, inheritance, native, outlook, own_mark, seed};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_record::{Address, Code, Delivery, Failure, Record};

use crate::findings::Findings;
use crate::media;

/// For a VM that is yet to be made.
pub fn judge_origin(cluster: &Cluster, findings: &mut Findings) {
    let record = &*findings.record;
    if record.template.is_none() && record.image.is_none() && record.cdrom.is_none() && record.disks.is_empty() {
        say::warn(&record.label(), "has no template, image or disk, so it will have no system to boot");
    }
    // The clone stage reports a template that cannot be had.
    if record.template.is_some()
        && record.delivery().is_some()
        && let Ok(template) = cluster.template(record)
        && !native::has_drive(&template)
        && template.config.drives().iter().all(|(_, drive)| !drive.is_iso_seed())
    {
        let vmid = template.vmid;
        let failure = Failure::new(Code::BadTemplate, format!("template {vmid} has no cloud-init drive"));
        let hint = format!("if its system has cloud-init, give it a drive: qm set {vmid} --ide2 STORAGE:cloudinit");
        findings.problems.push(failure.hint(hint));
    }
}

/// `before` is the VM as it is now, if it exists, and `built` is the VM as the last stage will find it.
pub fn judge(
    cluster: &Cluster,
    findings: &mut Findings,
    record: &Record,
    before: Option<&Vm>,
    built: &Vm,
) -> Result<()> {
    let is_first_boot = built.awaits_first_boot(&own_mark(record, built)?, record);
    if is_first_boot {
        judge_first_boot(cluster, findings, record, built)?;
    }
    let gets_more_cpus = before.is_some_and(|vm| vm.config.cpus() < built.config.cpus());
    // A VM that is to move is judged by its new node, when `sync` takes it there.
    if is_first_boot || (gets_more_cpus && cluster.stays_on_its_node(record, built)?) {
        findings.untried_cpus = built.config.cpus();
        findings.keeps_running = built.is_running() && record.is_to_run();
    }
    if is_first_boot || built.is_running() {
        let in_use = before.filter(|vm| vm.is_running()).map_or(0, |vm| vm.config.memory_mib());
        findings.memory_mib = built.config.memory_mib();
        findings.more_memory_mib = findings.memory_mib.saturating_sub(in_use);
    }
    // A VM that has booted is not refused for what it has had all along.
    let tolerated = before.filter(|_| !is_first_boot).map(outlook::problems).unwrap_or_default();
    findings.problems.extend(outlook::problems(built).into_iter().filter(|problem| !tolerated.contains(problem)));

    let held = before.map(|vm| claims::held(record, vm)).unwrap_or_default();
    findings.claims = claims::wanted(record, built, is_first_boot);
    findings.claims.retain(|claim| !held.contains(claim));
    Ok(())
}

/// A card that changes its bridge or its VLAN takes its addresses to another network.
pub fn judge_sync(findings: &mut Findings, before: &Vm, synced: &Vm) {
    let held = claims::in_use(before);
    findings.claims = claims::in_use(synced).into_iter().filter(|claim| !held.contains(claim)).collect();
    if synced.is_running() && (synced.node != before.node || !before.is_running()) {
        findings.memory_mib = synced.config.memory_mib();
        findings.more_memory_mib = findings.memory_mib;
        findings.untried_cpus = synced.config.cpus();
        findings.migrating_cpus = if before.is_running() { before.config.cpus_in_force() } else { 0 };
        findings.keeps_running = true;
    }
}

fn judge_first_boot(cluster: &Cluster, findings: &mut Findings, record: &Record, vm: &Vm) -> Result<()> {
    if let Some(delivery) = seed::delivery(record, vm) {
        warn_of_far_gateways(record);
        if delivery != Delivery::Native {
            findings.record.status.add_notes(inheritance::notes(record, vm, &cluster.inherited(record, vm)?));
        }
    }
    findings.record.status.add_notes(outlook::notes(record, vm));
    findings.problems.extend(media::missing(cluster, record, vm)?);
    Ok(())
}

/// Some hosters route that way, usually with a lone address. Elsewhere it is a slip that leaves the guest cut off.
fn warn_of_far_gateways(record: &Record) {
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
