//! Resize, template, cloud-init regeneration and destroy.

use crate::api::storage;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::{Drive, Guest, Saved, drives, format_size, parse_size};
use crate::{LATENCY, StorageKind};
use serde_json::Value;

pub fn resize(call: &Call) -> Outcome {
    call.refuse_unless_root(&["skiplock"])?;
    call.fork("resize", call.vmid, |job| {
        let _lock = job.lock_vm()?;
        let (vm, slot, asked) = (job.vm()?, job.text("disk"), job.text("size"));
        vm.check_digest(job.get("digest"))?;
        if !job.flag("skiplock") {
            vm.check_unlocked()?;
        }
        let Some(mut drive) = vm.get(slot).map(Drive::parse) else { die!("disk '{slot}' does not exist") };
        let Some(volid) = drive.volid() else { die!("unable to parse volume ID '{}'", drive.file) };
        if drive.is_cdrom() {
            die!("you can't resize a cdrom");
        }
        job.need_on_storage(&volid.storage, "Datastore.AllocateSpace")?;
        let Some(mut disk) = job.state().disk(&job.node, &volid).cloned() else {
            die!("Could not determine current size of volume '{volid}'")
        };
        let size = parse_size(asked).unwrap_or(0).saturating_add(if asked.starts_with('+') { disk.size } else { 0 });
        if size < disk.size {
            die!("shrinking disks is not supported");
        }
        job.work(LATENCY.resize)?;
        if size == disk.size {
            return Ok(());
        }
        let mut state = job.state();
        let storage = state.storage(&volid.storage)?;
        if volid.format() == "vmdk" {
            die!("can't resize this image format");
        }
        let growth = size - disk.size;
        if storage.kind == StorageKind::Lvm && !state.has_room(&job.node, &storage, growth) {
            die!("error resizing volume '{}':   Insufficient free space", storage.path_of(&volid.name));
        }
        if !storage.is_thin() {
            state.check_room(&job.node, &storage, growth)?;
        }
        disk.size = storage.rounded(size);
        state.put_disk(&job.node, &volid, disk)?;
        state.check_writable(&job.node, job.vmid)?;
        drive.set("size", &format_size(size));
        state.update(job.vmid, |vm| drop(vm.config.insert(slot.into(), drive.print())))
    })
}

fn convertible(call: &Call) -> Outcome<()> {
    let vm = call.vm()?;
    vm.check_unlocked()?;
    if !vm.snapshots.is_empty() {
        die!("unable to create template, because VM contains snapshots");
    }
    if vm.is_template() && call.get("disk").is_none() {
        die!("you can't convert a template to a template");
    }
    if vm.running {
        die!("you can't convert a VM to template if VM is running");
    }
    Ok(())
}

pub fn template(call: &Call) -> Outcome {
    convertible(call)?;
    call.fork("qmtemplate", call.vmid, |job| {
        let _lock = job.lock_vm()?;
        convertible(job)?;
        job.state().check_writable(&job.node, job.vmid)?;
        // The flag is written first, so a failure leaves a template whose disks are not converted.
        job.state().update(job.vmid, |vm| drop(vm.config.insert("template".into(), "1".into())))?;
        job.work(LATENCY.template)?;
        job.state().edit(job.vmid, |vm, state| {
            for (key, mut drive) in
                drives(&vm.config).into_iter().filter(|(key, _)| job.get("disk").is_none_or(|only| only == key))
            {
                if let Some(volid) = drive.volid().filter(|volid| !drive.is_cdrom() && !volid.is_base())
                    && state.storage(&volid.storage)?.has_bases()
                {
                    drive.file = state.make_base(&job.node, &volid)?.to_string();
                    vm.config.insert(key, drive.print());
                }
            }
            Ok(())
        })
    })
}

pub fn regenerate_cloudinit(call: &Call) -> Outcome {
    let _lock = call.lock_vm()?;
    call.vm()?.check_unlocked()?;
    Ok(Value::Null)
}

fn destroyable(call: &Call) -> Outcome<Guest> {
    let (vm, vmid) = (call.vm()?, call.vmid);
    vm.check_unprotected(&format!("can't remove VM {vmid}"))?;
    if call.state().ha.resource(vmid).is_some() && !call.flag("purge") {
        die!("unable to remove VM {vmid} - used in HA resources and purge parameter not set.");
    }
    if !vm.replication_targets.is_empty() && !call.flag("purge") {
        die!("There is a replication job '{vmid}-0' for guest '{vmid}' - Please remove that first.");
    }
    if vm.running {
        die!("VM {vmid} is running - destroy failed");
    }
    Ok(vm)
}

pub fn destroy(call: &Call) -> Outcome {
    call.refuse_unless_root(&["skiplock"])?;
    destroyable(call)?;
    call.fork("qmdestroy", call.vmid, |job| {
        let _lock = job.lock_vm()?;
        let vm = destroyable(job)?;
        if !job.flag("skiplock") {
            vm.check_unlocked()?;
        }
        let mut own = vm.volumes();
        own.extend(vm.snapshots.iter().filter_map(Saved::memory));
        own.retain(|volid| volid.owner() == Some(job.vmid));
        if let Some(base) = own.iter().find(|volid| job.state().has_linked_clones(&job.node, volid)) {
            die!("base volume '{base}' is still in use by linked cloned");
        }
        job.work(LATENCY.destroy * 3 / 4)?;
        for storage in job.world.cluster.storages.iter().filter(|_| job.flag("destroy-unreferenced-disks")) {
            let state = job.state();
            let disks = state.disks(&job.node, &storage.name, Some(job.vmid));
            own.extend(disks.into_iter().map(|(volid, _)| volid));
        }
        // Nothing has asked for the quorum yet, so the volumes go even if the config then cannot.
        for volid in &own {
            if let Err(error) = storage::free(job, volid) {
                job.warn(&format!("Could not remove disk '{volid}', check manually: {}", error.text()));
            }
        }
        let mut state = job.state();
        state.check_writable(&job.node, job.vmid)?;
        state.update(job.vmid, |vm| *vm = Guest::locked(&job.node, "destroyed"))?;
        if state.ha.resource(job.vmid).is_some() {
            state.ha.remove(job.vmid, true);
            state.ha.states.remove(&job.vmid);
        }
        drop(state);
        let rest = job.work(LATENCY.destroy / 4);
        job.state().remove(job.vmid);
        rest
    })
}
