//! `POST …/move_disk`, to another storage or format.

use super::{disks, pending};
use crate::api::storage;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Drive, Guest, NewDisk, Volid, family};
use crate::{LATENCY, StorageKind};

/// A move that passed its checks.
struct Move {
    vm: Guest,
    drive: Drive,
    source: Volid,
}

pub fn move_disk(call: &Call) -> Outcome {
    let refuse =
        |why: &str| ApiError::parameters(["storage", "target-vmid"].map(|key| (key.into(), why.into())).into());
    match (call.get("storage"), call.get("target-vmid")) {
        (Some(storage), None) => call.need_on_storage(storage, "Datastore.AllocateSpace")?,
        (None, Some(_)) => return Err(ApiError::new(501, "pve-sim does not move a disk to another VM")),
        (Some(_), Some(_)) => return Err(refuse("either set 'storage' or 'target-vmid', but not both")),
        (None, None) => return Err(refuse("both 'storage' and 'target-vmid' missing, either needs to be set")),
    }
    Move::of(call)?;
    call.fork("qmmove", call.vmid, |job| {
        // The config gets no `lock`, so other writes are not refused: they time out.
        let _lock = job.lock_vm()?;
        let plan = Move::of(job)?;
        disks::with_clean_up(job, |made| plan.run(job, made))
            .map_err(|error| error.prefixed("storage migration failed: "))?;
        if job.flag("delete")
            && let Err(error) = storage::free(job, &plan.source)
        {
            job.log(error.text());
        }
        Ok(())
    })
}

impl Move {
    fn of(call: &Call) -> Outcome<Self> {
        let (vm, slot, storage) = (call.vm()?, call.text("disk"), call.text("storage"));
        vm.check_unlocked()?;
        if vm.check_digest(call.get("digest")).is_err() {
            die!("detected modified configuration - file changed by other user? Try again.");
        }
        let Some(drive) = vm.get(slot).map(Drive::parse) else { die!("disk '{slot}' does not exist") };
        if drive.is_medium() {
            die!("you can't move a cdrom");
        }
        let Some(source) = drive.volid() else { die!("unable to parse volume ID '{}'", drive.file) };
        if source.storage == storage && call.get("format").is_none_or(|format| format == source.format()) {
            die!("you can't move to the same storage with same format");
        }
        if !call.state().storage_on(&call.node, storage)?.allows("images") {
            return Err(ApiError::parameter("storage", format!("storage '{storage}' does not support vm images")));
        }
        if call.flag("delete") && vm.uses_elsewhere(slot, &source) {
            die!("you can't move a disk with snapshots and delete the source");
        }
        Ok(Self { vm, drive, source })
    }

    fn run(&self, job: &Call, made: &mut Vec<Volid>) -> Outcome<()> {
        let slot = job.text("disk");
        let is_unused = family(slot) == "unused";
        if self.vm.uses_elsewhere(slot, &self.source) {
            job.log("moving disk with snapshots, snapshots will not be moved!");
        }
        if self.vm.running && !is_unused {
            self.check_mirror(job)?;
        }
        job.log(format!("create full clone of drive {slot} ({})", self.source));
        let (copy, size) = self.copy(job, made)?;
        job.write_config(|vm, state| {
            let becomes_base = vm.is_template() && !is_unused && !self.drive.is_cdrom();
            let copy = match becomes_base && state.storage(&copy.storage)?.has_bases() {
                true => state.make_base(&job.node, &copy)?,
                false => copy,
            };
            let mut drive = Drive { file: copy.to_string(), ..self.drive.clone() };
            drive.options.remove("format");
            if !is_unused {
                drive.set("size", &size.to_string());
            }
            vm.config.insert(slot.into(), drive.print());
            if !job.flag("delete") {
                pending::release(job, vm, state, &self.drive.file);
            }
            Ok(())
        })
    }

    fn copy(&self, job: &Call, made: &mut Vec<Volid>) -> Outcome<(Volid, u64)> {
        let storage = job.text("storage");
        let format = disks::target_format(job, &self.source, storage, job.get("format"))?;
        let disk = job.state().existing_disk(&job.node, &self.source)?.mirrored();
        let new = NewDisk { storage, owner: job.vmid, format, base: None, disk };
        if !self.source.is_cloudinit() {
            return disks::fill(job, new, made);
        }
        // A cloud-init drive is not copied, since each start writes it anew.
        let size = new.disk.size;
        job.work(LATENCY.file_task)?;
        Ok((disks::allocate(job, new, made)?, size))
    }

    /// What QEMU cannot do while it uses the disk.
    fn check_mirror(&self, job: &Call) -> Outcome<()> {
        let slot = job.text("disk");
        if slot == "tpmstate0" {
            die!("cannot move TPM state while VM is running");
        }
        if slot == "efidisk0" || self.source.is_cloudinit() || self.source.storage == job.text("storage") {
            return Ok(());
        }
        let is_thick_lvm = |name| job.state().storage(name).is_ok_and(|storage| storage.kind == StorageKind::Lvm);
        // On 9, a disk without `aio` takes what suits each storage.
        let by_default = !job.is_v9() && !is_thick_lvm(&self.source.storage);
        let uses_io_uring = self.drive.get("aio").map_or(by_default, |aio| aio == "io_uring");
        if uses_io_uring && is_thick_lvm(job.text("storage")) {
            die!("target storage is known to cause issues with aio=io_uring (used by current drive)");
        }
        Ok(())
    }
}
