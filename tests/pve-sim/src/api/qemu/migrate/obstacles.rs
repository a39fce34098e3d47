//! What a migration's task finds in its way. The cause is then only in the task's log.

use super::target_storage;
use crate::StorageKind;
use crate::api::qemu::passthrough::{Mapped, local_resources};
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::{Guest, Reference, Volid};

const SCAN_FAILED: &str = "Problem found while scanning volumes - ";

/// A volume that has to travel with the VM.
pub struct Cargo {
    pub volid: Volid,
    /// The slot of a disk that QEMU mirrors. Any other volume is copied by its storage.
    pub mirrored_as: Option<String>,
}

pub fn check_devices(job: &Call, vm: &Guest) -> Outcome<()> {
    let (state, target) = (job.state(), job.text("target"));
    let mapped = Mapped::all(&state, vm);
    mapped.iter().try_for_each(Mapped::check_defined)?;
    let mut local = local_resources(&state, vm);
    local.retain(|key| !mapped.iter().any(|device| device.key == *key));
    if !local.is_empty() && (vm.running || !job.flag("force")) {
        die!("can't migrate VM which uses local devices: {}", local.join(", "));
    }
    let missing: Vec<&str> = mapped.iter().filter(|device| !device.is_on(target)).map(|device| &*device.key).collect();
    if !missing.is_empty() {
        die!("can't migrate to '{target}': missing mapped devices {}", missing.join(", "));
    }
    let bound = mapped.iter().filter(|device| vm.running && !device.migrates_live());
    let bound: Vec<String> = bound.map(|device| format!("{}:{}", device.key, device.name)).collect();
    if !bound.is_empty() {
        die!("can't live migrate running VM which uses following mapped devices: {}", bound.join(", "));
    }
    Ok(())
}

/// The local volumes. Mirrored ones are in the order of their slots, which decides their new names.
pub fn cargo(job: &Call, vm: &Guest) -> Outcome<Vec<Cargo>> {
    let mut cargo = Vec::new();
    let mut refused = false;
    for reference in vm.references() {
        match examine(job, vm, &reference) {
            Ok(local) => cargo.extend(local),
            Err(why) => {
                job.log(format!("can't migrate local disk '{}': {}", reference.file, why.text()));
                refused = true;
            }
        }
    }
    if refused {
        die!("{SCAN_FAILED}can't migrate VM - check log");
    }
    for Cargo { volid, .. } in &cargo {
        if let Some(base) = volid.base() {
            die!("{SCAN_FAILED}can't migrate '{volid}' as it's a clone of '{base}'");
        }
    }
    cargo.sort_by(|one, other| one.mirrored_as.cmp(&other.mirrored_as));
    Ok(cargo)
}

fn examine(job: &Call, vm: &Guest, reference: &Reference) -> Outcome<Option<Cargo>> {
    let volid = match reference.volid() {
        Some(volid) => volid,
        None if reference.file == "none" || reference.marked_shared => return Ok(None),
        None if reference.file == "cdrom" => die!("can't migrate local cdrom drive"),
        None => die!("local file/device"),
    };
    let (state, target) = (job.state(), job.text("target"));
    let storage = state.storage(&volid.storage)?;
    if storage.shared() {
        return state.storage_on(target, &storage.name).map(|_| None);
    }
    let (destination, content) = (state.storage_on(target, target_storage(job, &storage.name))?, volid.content()?);
    if !destination.allows(content) {
        die!("{volid}: content type '{content}' is not available on storage '{}'", destination.name);
    }
    match volid.owner() {
        None => die!("local cdrom image"),
        Some(owner) if owner != job.vmid => die!("owned by other VM (owner = VM {owner})"),
        Some(_) => {}
    }
    let is_zfs = storage.kind == StorageKind::ZfsPool;
    let is_replicated = is_zfs && reference.replicate && vm.replicates_to(target);
    if !reference.snapshots.is_empty() && !reference.cdrom && !reference.holds_memory {
        if vm.running && !is_replicated {
            die!("online storage migration not possible if non-replicated snapshot exists");
        }
        if !is_zfs && volid.format() != "qcow2" {
            die!("non-migratable snapshot exists");
        }
    }
    if state.has_linked_clones(&job.node, &volid) {
        die!("referenced by linked clone(s)");
    }
    let is_open = vm.running && reference.is_open();
    if is_open && !job.flag("with-local-disks") {
        die!("can't live migrate attached local disks without with-local-disks option");
    }
    // A replica keeps its name and its snapshots, as a copy does.
    Ok(Some(Cargo { volid, mirrored_as: reference.slot.clone().filter(|_| is_open && !is_replicated) }))
}
