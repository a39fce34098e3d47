//! The two ways in which a volume reaches another node.

use super::target_storage;
use crate::StorageKind;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::{NewDisk, Volid};

/// QEMU writes the disk into a new volume. That takes the first free name, and works between any two storages.
pub fn mirror(job: &Call, volid: &Volid) -> Outcome<Volid> {
    let (target, mut state) = (job.text("target"), job.state());
    let to = state.storage_on(target, target_storage(job, &volid.storage))?;
    let format = if to.supports(volid.format()) { volid.format() } else { "raw" };
    let disk = state.existing_disk(&job.node, volid)?.mirrored();
    state.allocate(target, NewDisk { storage: &to.name, owner: job.vmid, format, base: None, disk })
}

/// The storage exports the volume with its snapshots. It keeps its name if that is free.
pub fn copy(job: &Call, volid: &Volid) -> Outcome<Volid> {
    let storage = target_storage(job, &volid.storage);
    export(job, volid, storage)
        .map_err(|error| error.prefixed(&format!("storage migration for '{volid}' to storage '{storage}' failed - ")))
}

fn export(job: &Call, volid: &Volid, storage: &str) -> Outcome<Volid> {
    let (target, mut state) = (job.text("target"), job.state());
    let (from, to) = (state.storage(&volid.storage)?, state.storage_on(target, storage)?);
    if (from.kind == StorageKind::ZfsPool) != (to.kind == StorageKind::ZfsPool) {
        die!("cannot migrate from storage type '{}' to '{}'", from.type_name(), to.type_name());
    }
    let format = volid.format();
    if !to.supports(format) {
        die!("unsupported format '{format}' for storage type {}", to.type_name());
    }
    let disk = state.existing_disk(&job.node, volid)?;
    let stem = volid.leaf().split('.').next().unwrap_or_default();
    let name = if to.holds_files() { format!("{}/{stem}.{format}", job.vmid) } else { stem.into() };
    let same_name = Volid::new(&to.name, &name);
    if state.disk(target, &same_name).is_some() {
        return state.allocate(target, NewDisk { storage, owner: job.vmid, format, base: None, disk });
    }
    state.check_room(target, &to, to.charge(&disk))?;
    state.put_disk(target, &same_name, disk)?;
    Ok(same_name)
}
