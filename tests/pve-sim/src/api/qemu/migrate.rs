//! `POST …/migrate`. A running VM moves as a stopped one does, and keeps running.

use super::power::request_of_ha;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Drive, Guest, NewDisk, Volid, drives, family, is_drive, split_list};
use crate::{LATENCY, StorageKind, schema, transfer_time};

const UNMOVABLE: &str = "Problem found while scanning volumes - can't migrate VM - check log";

/// Where `targetstorage` sends a storage's volumes.
fn mapped<'a>(call: &'a Call, storage: &'a str) -> &'a str {
    let entries = || split_list(call.text("targetstorage")).filter(|entry| *entry != "1");
    let paired = entries().find_map(|entry| entry.strip_prefix(storage)?.strip_prefix(':'));
    paired.or_else(|| entries().find(|entry| !entry.contains(':'))).unwrap_or(storage)
}

pub fn migrate(call: &Call) -> Outcome {
    let target = call.text("target");
    if target == call.node {
        return Err(ApiError::parameter("target", "target is local node."));
    }
    call.state().check_quorum()?;
    if call.world.cluster.node(target).is_none() {
        die!("no such cluster node '{target}'");
    }
    call.refuse_unless_root(&["force", "migration_type", "migration_network"])?;
    let vm = call.vm()?;
    vm.check_unlocked()?;
    if vm.running && !call.flag("online") {
        die!("can't migrate running VM without --online");
    }
    check_storages(call, &vm, target)?;
    if vm.ha {
        return request_of_ha(call, "hamigrate", "qmigrate", run);
    }
    call.fork("qmigrate", call.vmid, run)
}

fn check_storages(call: &Call, vm: &Guest, target: &str) -> Outcome<()> {
    if matches!(call.text("targetstorage"), "" | "1") {
        return vm.volumes().iter().try_for_each(|volid| call.state().storage_on(target, &volid.storage).map(drop));
    }
    call.need_on_vm("VM.Config.Disk")?;
    for entry in split_list(call.text("targetstorage")) {
        let name = entry.split_once(':').map_or(entry, |(_, to)| to);
        let storage = call.state().storage_on(target, name)?;
        call.need_on_storage(name, "Datastore.AllocateSpace")?;
        if !storage.allows("images") {
            die!("storage '{name}' does not support vm images");
        }
    }
    Ok(())
}

fn run(job: &Call) -> Outcome<()> {
    let _migration = job.lock_migration()?;
    let mut copies = Vec::new();
    transfer(job, &mut copies).map_err(|cause| {
        if !job.was_killed() {
            let mut state = job.state();
            copies.iter().for_each(|(_, copy)| state.free(job.text("target"), copy));
            // A VM that is gone has no lock to clear.
            let _ = state.update(job.vmid, |vm| vm.config.retain(|key, value| key != "lock" || value != "migrate"));
        }
        job.log(format!("ERROR: migration aborted (duration 00:00:01): {}", cause.text()));
        "migration aborted".to_owned()
    })?;
    // The config has moved, still locked, while the source volumes are freed.
    let late = job.work(LATENCY.migrate / 4);
    copies.iter().for_each(|(source, _)| job.state().free(&job.node, source));
    job.state().update(job.vmid, |vm| drop(vm.config.remove("lock")))?;
    late.map_err(|_| "migration problems".to_owned())?;
    job.log("migration finished successfully (duration 00:00:01)");
    Ok(())
}

fn transfer(job: &Call, copies: &mut Vec<(Volid, Volid)>) -> Outcome<()> {
    let target = job.text("target");
    if job.state().offline.contains_key(target) {
        die!("Can't connect to destination address using public key");
    }
    let lock = job.lock_vm()?;
    let vm = job.vm()?;
    vm.check_unlocked()?;
    job.state().update(job.vmid, |vm| drop(vm.config.insert("lock".into(), "migrate".into())))?;
    drop(lock);
    job.log(format!("starting migration of VM {} to node '{target}'", job.vmid));
    job.work(LATENCY.migrate * 3 / 4)?;
    for volid in local_volumes(job, &vm)? {
        let copy = send(job, &volid)?;
        job.log(format!("volume '{volid}' is '{copy}' on the target"));
        let data = job.state().disk(&job.node, &volid).map_or(0, |disk| disk.data);
        copies.push((volid, copy));
        job.work(transfer_time(data, LATENCY.network_rate))?;
    }
    job.state().check_writable(&job.node, job.vmid)?;
    job.state().edit(job.vmid, |vm, state| {
        for (_, line) in
            vm.config.iter_mut().chain(&mut vm.pending).filter(|(key, _)| is_drive(key) || family(key) == "unused")
        {
            let mut drive = Drive::parse(line);
            let Some((_, copy)) = copies.iter().find(|(source, _)| drive.volid().as_ref() == Some(source)) else {
                continue;
            };
            drive.file = copy.to_string();
            if let Some(size) = drive.get("size").and(state.volume_size(target, copy)) {
                drive.set("size", &size.to_string());
            }
            *line = drive.print();
        }
        vm.node = target.into();
        Ok(())
    })
}

fn local_volumes(job: &Call, vm: &Guest) -> Outcome<Vec<Volid>> {
    let raw_device = |(key, line): &(&String, &String)| {
        matches!(family(key), "hostpci" | "usb")
            && schema::properties(key, line).get("host").is_some_and(|host| host != "spice")
    };
    if let Some((key, _)) = vm.config.iter().find(raw_device).filter(|_| !job.flag("force")) {
        die!("can't migrate VM which uses local devices: {key}");
    }
    let on_this_host = |drive: &Drive| drive.file.starts_with('/') && drive.get("shared") != Some("1");
    if let Some((_, drive)) = drives(&vm.config).iter().find(|(_, drive)| on_this_host(drive)) {
        job.log(format!("can't migrate local disk '{}': local file/device", drive.file));
        die!("{UNMOVABLE}");
    }
    let mut local = Vec::new();
    for volid in vm.volumes() {
        if job.state().storage(&volid.storage)?.shared() {
            continue;
        }
        let objection = match (volid.owner(), volid.base()) {
            (None, _) => "local cdrom image".to_owned(),
            (Some(owner), _) if owner != job.vmid => format!("owned by other VM (owner = VM {owner})"),
            (_, Some(base)) => format!("can't migrate '{volid}' as it's a clone of '{base}'"),
            _ if vm.running && !job.flag("with-local-disks") && !volid.is_cloudinit() => {
                "can't live migrate attached local disks without with-local-disks option".into()
            }
            _ => {
                local.push(volid);
                continue;
            }
        };
        job.log(format!("can't migrate local disk '{volid}': {objection}"));
        die!("{UNMOVABLE}");
    }
    Ok(local)
}

/// Makes a volume's copy on the target, under its own name if that is free.
fn send(job: &Call, volid: &Volid) -> Outcome<Volid> {
    let (target, mut state) = (job.text("target"), job.state());
    let (from, to) = (state.storage(&volid.storage)?, state.storage_on(target, mapped(job, &volid.storage))?);
    let failed = format!("storage migration for '{volid}' to storage '{}' failed - ", to.name);
    if (from.kind == StorageKind::ZfsPool) != (to.kind == StorageKind::ZfsPool) {
        die!("{failed}cannot migrate from storage type '{}' to '{}'", from.type_name(), to.type_name());
    }
    if !to.supports(volid.format()) {
        die!("{failed}unsupported format '{}' for storage type {}", volid.format(), to.type_name());
    }
    let Some(disk) = state.disk(&job.node, volid).cloned() else { die!("{failed}volume '{volid}' does not exist") };
    let stem = volid.leaf().split('.').next().unwrap_or_default();
    let same_name = Volid::new(
        &to.name,
        &if to.holds_files() { format!("{}/{stem}.{}", job.vmid, volid.format()) } else { stem.into() },
    );
    if state.disk(target, &same_name).is_some() {
        let new = NewDisk { storage: &to.name, owner: job.vmid, format: volid.format(), base: None, disk };
        return state.allocate(target, new).map_err(|error| error.prefixed(&failed));
    }
    state.check_room(target, &to, to.charge(&disk)).map_err(|error| error.prefixed(&failed))?;
    state.put_disk(target, &same_name, disk)?;
    Ok(same_name)
}
