//! Removes the seeds and the cloud-init volumes that a VM no longer names.

use pvepipe_cluster::{Cluster, Guest};
use pvepipe_decide::model::{Drive, Vm, file_names, storage_of};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Action, Change, Code, Delivery, Note, Record};

use crate::execute::{Executor, RemoveVolume};

/// Removes those of `volumes` that were made for this VM and that its config does not name.
pub fn remove_unused(executor: &Executor, record: &mut Record, vm: &mut Vm, mut volumes: Vec<String>) -> Result<()> {
    volumes.retain(|volume| file_names::is_seed_for(record, vm.vmid, volume) && !is_named(vm, volume));
    volumes.sort();
    volumes.dedup();
    // The listing may be newer than the config, and a VM cannot start without an ISO that it has attached. A dry run must
    // keep the config that it has predicted.
    if !volumes.is_empty() && !record.status.dry_run {
        executor.cluster.reread(vm)?;
    }
    for volume in volumes.iter().filter(|volume| !is_named(vm, volume)) {
        if vm.config.get("parent").is_some() {
            record.status.add_note(Note::new("seed", format!("{volume} is left for prune, as a snapshot may use it")));
            continue;
        }
        remove_seed_if_allowed(executor, record, &vm.node, volume)?;
    }
    Ok(())
}

pub fn remove_seed_if_allowed(executor: &Executor, record: &mut Record, node: &str, volume: &str) -> Result<()> {
    match remove_seed(executor, record, node, volume) {
        Err(error) if error.failure.code == Code::Forbidden => {
            let note = Note::new("seed", format!("{volume} is unused, but this login may not remove it"));
            record.status.add_note(note.hint("grant Datastore.Allocate on that storage"));
        }
        other => other?,
    }
    Ok(())
}

/// The record's seeds on any node that neither its VM nor a snapshot of that names, each with its node.
pub fn unused_seeds(cluster: &Cluster, record: &Record, vm: &Vm, age: Age) -> Result<Vec<(String, String)>> {
    let mut seeds: Vec<_> = cluster
        .seeds_everywhere(age)?
        .iter()
        .filter(|(_, volume)| file_names::is_seed_of(record, volume))
        .cloned()
        .collect();
    let is_within_reach = |node: &str, volume: &str| {
        node == vm.node || cluster.storages(node).is_ok_and(|all| all.is_shared(storage_of(volume)))
    };
    seeds.retain(|(node, volume)| !(is_named(vm, volume) && is_within_reach(node, volume)));
    if !seeds.is_empty() {
        // In a dry run, the VM may have got to its node only by prediction.
        let node = cluster
            .listing(Age::Any)?
            .guests
            .get(&vm.vmid)
            .filter(|_| record.status.dry_run)
            .map(|guest| guest.node.clone());
        let snapshots = cluster.known_snapshots(&Vm { node: node.unwrap_or_else(|| vm.node.clone()), ..vm.clone() })?;
        seeds.retain(|(_, volume)| {
            !snapshots.iter().any(|snapshot| snapshot.config.iter().any(|(_, value)| value.contains(volume.as_str())))
        });
    }
    Ok(seeds)
}

fn is_named(vm: &Vm, volume: &str) -> bool {
    vm.config.current.values().chain(vm.config.pending.values().flatten()).any(|value| value.contains(volume))
}

/// A seed stays behind when its VM migrates, so every node is searched.
pub fn remove_seeds_everywhere(
    executor: &Executor,
    record: &mut Record,
    age: Age,
    is_to_go: &dyn Fn(&Record, &str) -> bool,
) -> Result<()> {
    let cluster = executor.cluster;
    let survey = cluster.survey(Age::Any)?;
    for (node, volume) in cluster.seeds_everywhere(age)?.iter() {
        if is_to_go(record, volume) {
            remove_seed(executor, record, node, volume)?;
        }
    }
    if record.delivery().is_some_and(|delivery| delivery != Delivery::Native) {
        for node in survey.nodes.keys().filter(|node| !survey.is_online(node)) {
            record.status.add_note(Note::new("seed", format!("{node} is offline, and was not searched for seeds")));
        }
    }
    Ok(())
}

/// Removes one of the record's own seeds, which its VM no longer has attached.
///
/// A clone or a restored backup of ours names our seed too, and could not start without it.
pub fn remove_seed(executor: &Executor, record: &mut Record, node: &str, volume: &str) -> Result<()> {
    let cluster = executor.cluster;
    let survey = cluster.survey(Age::Any)?;
    let is_shared = cluster.storages(node)?.is_shared(storage_of(volume));
    if let Some(Guest { vmid, node, .. }) = survey.vms().find(|guest| is_shared && !survey.is_online(&guest.node)) {
        let note = Note::new("seed", format!("{volume} stays, as VM {vmid} on the offline {node} may use it"));
        record.status.add_note(note.hint(format!("run this again when {node} is back")));
        return Ok(());
    }
    let borrowers = cluster.borrowers(node, volume, Age::Any)?;
    // The VM that the seed was made for may be another record's now, if it has been renamed.
    let is_the_records = |vmid: u32| {
        let name = survey.guests.get(&vmid).and_then(|guest| guest.name.as_deref());
        record.status.vmid == Some(vmid) || name.is_none_or(|name| record.goes_by(name))
    };
    if let Some(vmid) =
        borrowers.into_iter().find(|vmid| !(file_names::is_seed_for(record, *vmid, volume) && is_the_records(*vmid)))
    {
        record.status.add_note(Note::new("seed", format!("{volume} stays, as VM {vmid} uses it")));
        return Ok(());
    }
    executor.perform(record, RemoveVolume { node, volume })?;
    record.status.add_change(Change::new(Action::Remove, "seed").from(volume));
    Ok(())
}

/// Proxmox only logs a failure to free the volume of a cloud-init drive that it has taken out. That volume has a fixed
/// name, so it would stop the next VM with this VMID.
pub fn free_native_drives(executor: &Executor, record: &mut Record, vm: &Vm, taken_out: &[Drive]) -> Result<()> {
    for (volume, storage) in taken_out.iter().filter_map(|drive| Some((drive.volume(), drive.storage()?))) {
        let listed = executor.cluster.volumes_of(vm, storage)?;
        if !listed.iter().any(|file| file.volume == volume) {
            continue;
        }
        if let Err(error) = executor.perform(record, RemoveVolume { node: &vm.node, volume }) {
            let note = Note::new("seed", format!("{volume} is left over from Proxmox's own drive: {}", error.failure));
            record.status.add_note(note.hint(format!("on {}: pvesm free {volume}", vm.node)));
        }
    }
    Ok(())
}
