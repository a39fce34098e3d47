//! Listing, taking and deleting snapshots.

use super::listing::typed;
use crate::api::{merge, storage};
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::{Disk, Guest, Saved, State, Volid, drives_by_bus, epoch_seconds, family};
use crate::{Content, LATENCY, MIB};
use serde_json::{Value, json};

/// What Proxmox adds for the devices' state to twice the VM's memory.
const DEVICE_STATE_MIB: u64 = 500;

pub fn list(call: &Call) -> Outcome {
    let vm = call.vm()?;
    let row = |saved: &Saved| {
        let always = json!({
            "name": saved.name,
            "snaptime": typed("snaptime", saved.get("snaptime").unwrap_or("0")),
            "vmstate": u8::from(saved.memory().is_some()),
            "description": saved.get("description").unwrap_or_default(),
        });
        merge(always, json!({"parent": saved.get("parent"), "snapstate": saved.get("snapstate")}))
    };
    let current = json!({
        "name": "current",
        "digest": vm.digest(),
        "running": u8::from(vm.running),
        "description": "You are here!",
    });
    // Proxmox's order is arbitrary, so it had better not look like the order in time.
    Ok(vm.snapshots.iter().rev().map(row).chain([merge(current, json!({"parent": vm.get("parent")}))]).collect())
}

pub fn config(call: &Call) -> Outcome {
    let vm = call.vm()?;
    let saved = vm.saved(call.text("snapname"))?;
    Ok(saved.config.iter().map(|(key, value)| (key.as_str(), typed(key, value))).collect())
}

pub fn describe(call: &Call) -> Outcome {
    if call.get("description").is_none() {
        return Ok(Value::Null);
    }
    let _lock = call.lock_vm()?;
    let (vm, name) = (call.vm()?, call.text("snapname"));
    vm.check_unlocked()?;
    vm.saved(name)?;
    call.write_config(|vm, _| {
        vm.mark_saved(name, "description", description(call));
        Ok(())
    })?;
    Ok(Value::Null)
}

fn description(call: &Call) -> Option<&str> {
    Some(call.text("description").trim_end()).filter(|text| !text.is_empty())
}

pub fn create(call: &Call) -> Outcome {
    let name = call.text("snapname");
    if name == "current" || name.eq_ignore_ascii_case("pending") {
        die!("unable to use snapshot name '{}' (reserved name)", name.to_lowercase());
    }
    let vm = call.vm()?;
    if call.flag("vmstate") && vm.config.keys().any(|key| family(key) == "virtiofs") {
        die!("Cannot live-migrate, snapshot (with RAM), or hibernate a VM with: virtiofs");
    }
    call.fork("qmsnapshot", call.vmid, |job| {
        let saved = prepare(job)?;
        let taken = job.work(LATENCY.snapshot).and_then(|()| commit(job, &saved));
        if taken.is_err() && !job.was_killed() {
            job.log("snapshot create failed: starting cleanup");
            job.write_config(|vm, state| remove(job, vm, state, &saved, true))?;
        }
        taken
    })
}

fn prepare(job: &Call) -> Outcome<Saved> {
    let _lock = job.lock_vm()?;
    let (vm, name) = (job.vm()?, job.text("snapname"));
    if vm.is_template() {
        die!("you can't take a snapshot if it's a template");
    }
    vm.check_unlocked()?;
    if vm.saved(name).is_ok() {
        die!("snapshot name '{name}' already used");
    }
    for (_, drive) in drives_by_bus(&vm.config).iter().filter(|(_, drive)| !drive.is_cdrom()) {
        if !drive.volid().is_some_and(|volid| job.state().can_snapshot(&volid)) {
            die!("snapshot feature is not available");
        }
    }
    let mut saved = Saved::of(name, &vm.config);
    if job.flag("vmstate") && vm.running {
        saved.config.insert("vmstate".into(), save_memory(job, &vm)?.to_string());
    }
    saved.config.insert("snapstate".into(), "prepare".into());
    saved.config.insert("snaptime".into(), epoch_seconds().to_string());
    saved.config.extend(description(job).map(|text| ("description".into(), text.into())));
    job.write_config(|vm, _| {
        vm.config.insert("lock".into(), "snapshot".into());
        vm.snapshots.push(saved.clone());
        Ok(())
    })?;
    Ok(saved)
}

/// The RAM goes to `vmstatestorage`, or else beside the disks: shared storage first, and then a directory.
fn save_memory(job: &Call, vm: &Guest) -> Outcome<Volid> {
    let disks = Saved::of("", &vm.config).disks();
    let beside = disks.iter().filter_map(|volid| job.state().storage(&volid.storage).ok());
    let best = beside.max_by_key(|storage| (storage.shared(), storage.holds_files())).map(|storage| storage.name);
    let target = vm.get("vmstatestorage").or(best.as_deref()).unwrap_or("local");
    storage::await_lock(job, target)?;
    let mut state = job.state();
    let target = state.storage_on(&job.node, target)?;
    let stem = format!("vm-{}-state-{}", job.vmid, job.text("snapname"));
    let name = if target.holds_files() { format!("{}/{stem}.raw", job.vmid) } else { stem };
    let memory = Guest::memory_mib(vm.get("memory"));
    let disk = Disk::new((2 * memory + DEVICE_STATE_MIB) * MIB, memory * MIB, Content::Data("RAM".into()));
    state.check_room(&job.node, &target, target.charge(&disk))?;
    let volid = Volid::new(&target.name, &name);
    state.put_disk(&job.node, &volid, disk)?;
    Ok(volid)
}

fn commit(job: &Call, saved: &Saved) -> Outcome<()> {
    let _lock = job.lock_vm()?;
    for volid in saved.disks() {
        job.state().snapshot_disk(&job.node, &volid, &saved.name)?;
    }
    job.write_config(|vm, _| {
        vm.mark_saved(&saved.name, "snapstate", None);
        vm.config.remove("lock");
        vm.config.insert("parent".into(), saved.name.clone());
        Ok(())
    })
}

/// A failure leaves the lock `snapshot-delete`.
pub fn delete(call: &Call) -> Outcome {
    call.fork("qmdelsnapshot", call.vmid, |job| {
        let migration = (!job.flag("force")).then(|| job.lock_migration()).transpose();
        let Ok(_migration) = migration else { die!("Failed to obtain guest migration lock - replication running?") };
        let lock = job.lock_vm()?;
        let vm = job.vm()?;
        let saved = vm.saved(job.text("snapname"))?;
        vm.check_unlocked()?;
        job.write_config(|vm, _| {
            vm.config.insert("lock".into(), "snapshot-delete".into());
            vm.mark_saved(&saved.name, "snapstate", Some("delete"));
            Ok(())
        })?;
        drop(lock);
        job.work(LATENCY.snapshot)?;
        let _lock = job.lock_vm()?;
        job.write_config(|vm, state| remove(job, vm, state, saved, job.flag("force")))
    })
}

/// With `force`, what the storage refuses is only logged.
fn remove(job: &Call, vm: &mut Guest, state: &mut State, saved: &Saved, force: bool) -> Outcome<()> {
    let tolerate = |outcome: Outcome<()>| match outcome {
        Err(error) if force => {
            job.log(error.text());
            Ok(())
        }
        other => other,
    };
    if let Some(memory) = saved.memory() {
        tolerate(state.try_free(&job.node, &memory))?;
    }
    for volid in saved.disks() {
        let deleted = state.delete_disk_snapshot(&job.node, &volid, &saved.name);
        if deleted.is_ok() {
            // The entry of a disk that is still attached is dropped again when the config is written.
            vm.add_unused(&volid.to_string());
        }
        tolerate(deleted)?;
    }
    vm.forget(saved);
    vm.config.remove("lock");
    Ok(())
}
