//! What a config write accepts, and only a start finds fault with.

use super::cards;
use super::passthrough::Mapped;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::{Guest, State, Volid, drives, family};
use crate::schema;

/// The part of a VM's memory that is not in pluggable modules.
const STATIC_MEMORY_MIB: u64 = 1024;

pub fn check(job: &Call, state: &State, vm: &Guest) -> Outcome<()> {
    check_volumes(state, vm)?;
    if vm.get("bios") == Some("ovmf") && vm.get("efidisk0").is_none() {
        job.warn("no efidisk configured! Using temporary efivars disk.");
    }
    check_host(job, state, vm)
}

/// What depends on the VM's node, and so is asked again of the target of a live migration.
pub fn check_host(job: &Call, state: &State, vm: &Guest) -> Outcome<()> {
    if let Some(node) = state.cluster.node(&vm.node).filter(|node| node.cpus < vm.max_cpus()) {
        die!("MAX {} vcpus allowed per VM on this node", node.cpus);
    }
    Mapped::all(state, vm).iter().try_for_each(|device| device.check_usable(&vm.node))?;
    check_memory(vm)?;
    for (key, line) in vm.config.iter().filter(|(key, _)| family(key) == "net") {
        cards::check_mtu(state, &vm.node, key, line)?;
    }
    if let Some(complaint) = qemu_complaint(state, vm) {
        job.log(complaint);
        die!("start failed: QEMU exited with code 1");
    }
    Ok(())
}

fn check_volumes(state: &State, vm: &Guest) -> Outcome<()> {
    let drives = drives(&vm.config);
    let mut needed: Vec<Volid> =
        drives.iter().filter(|(_, drive)| !drive.is_cloudinit()).filter_map(|(_, drive)| drive.volid()).collect();
    if drives.iter().any(|(_, drive)| drive.is_cloudinit()) {
        let snippets = schema::properties("cicustom", vm.get("cicustom").unwrap_or_default());
        needed.extend(snippets.values().filter_map(|file| Volid::parse(file)));
    }
    for volid in &needed {
        let content = volid.content()?;
        if !state.storage_on(&vm.node, &volid.storage)?.allows(content) {
            die!("storage '{}' does not support content-type '{content}'", volid.storage);
        }
        if state.volume_size(&vm.node, volid).is_none() {
            die!("volume '{volid}' does not exist");
        }
    }
    Ok(())
}

fn check_memory(vm: &Guest) -> Outcome<()> {
    if !vm.hot_plugs("memory") {
        return Ok(());
    }
    if vm.get("numa") != Some("1") {
        die!("NUMA needs to be enabled for memory hotplug");
    }
    if Guest::memory_mib(vm.get("memory")) < STATIC_MEMORY_MIB {
        die!("minimum memory must be {STATIC_MEMORY_MIB}MB");
    }
    Ok(())
}

/// What Proxmox passes on unchecked, so that the cause is only in the task's log.
fn qemu_complaint(state: &State, vm: &Guest) -> Option<String> {
    if vm.exceeds_cpus(vm.get("vcpus")) {
        return Some("kvm: Invalid CPU topology: maxcpus must be equal to or greater than smp".into());
    }
    let mut lines = vm.config.iter().filter(|(key, _)| family(key) == "net");
    lines.find_map(|(key, line)| cards::check_bridge(state, &vm.node, key, line).err())
}
