//! Removes the seeds and the cloud-init volumes that a VM no longer names.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Drive, Vm, file_names};
use pvepipe_proxmox::Result;
use pvepipe_record::{Code, Note, Record};

/// Removes those of `volumes` that were made for this VM and that its config does not name.
pub fn remove_unused(cluster: &Cluster, record: &mut Record, vm: &mut Vm, mut volumes: Vec<String>) -> Result<()> {
    let is_named = |vm: &Vm, volume: &str| {
        vm.config.current.values().chain(vm.config.pending.values().flatten()).any(|value| value.contains(volume))
    };
    volumes.retain(|volume| file_names::is_seed_for(record, vm.vmid, volume) && !is_named(vm, volume));
    volumes.sort();
    volumes.dedup();
    // The listing may be newer than the config, and a VM cannot start without an ISO that it has attached.
    if !volumes.is_empty() && !record.status.dry_run {
        cluster.reread(vm)?;
    }
    for volume in volumes.iter().filter(|volume| !is_named(vm, volume)) {
        if vm.config.get("parent").is_some() {
            record.status.add_note(Note::new("seed", format!("{volume} stays, as a snapshot of this VM may use it")));
            continue;
        }
        match cluster.remove_seed(record, &vm.node, volume) {
            Err(error) if error.failure.code == Code::Forbidden => {
                let note = Note::new("seed", format!("{volume} is unused, but this login may not remove it"));
                record.status.add_note(note.hint("grant Datastore.Allocate on that storage"));
            }
            other => other?,
        }
    }
    Ok(())
}

/// Proxmox only logs a failure to free the volume of a cloud-init drive that it has taken out. That volume has a fixed
/// name, so it would stop the next VM with this VMID.
pub fn free_native_drives(cluster: &Cluster, record: &mut Record, vm: &Vm, taken_out: &[Drive]) -> Result<()> {
    for (volume, storage) in taken_out.iter().filter_map(|drive| Some((drive.volume(), drive.storage()?))) {
        let listed = cluster.volumes_of(vm, storage)?;
        if !listed.iter().any(|file| file.volume == volume) {
            continue;
        }
        if let Err(error) = cluster.remove_volume(&vm.node, volume) {
            let note = Note::new("seed", format!("{volume} is left over from Proxmox's own drive: {}", error.failure));
            record.status.add_note(note.hint(format!("on {}: pvesm free {volume}", vm.node)));
        }
    }
    Ok(())
}
