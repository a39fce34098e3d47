//! What `apply` leaves alone in a disk: how it differs from its record, and what its owner should know.

use pvepipe_record::{Bus, Note, Record};

use super::difference::{Difference, Remedy};
use super::effect;
use super::placement::Placed;
use crate::model::{Drive, GIB, Vm, show_size};

/// Storages round a size up by a few MiB.
const ROUNDING: u64 = 64 << 20;

pub fn differences(record: &Record, vm: &Vm, placed: &Placed, unbooted: bool) -> Vec<Difference> {
    let Some(drive) = &placed.drive else {
        return vec![Difference::new(
            placed.slot,
            "is empty, but the record has its root disk there",
            Remedy::replace_by_name(record),
        )];
    };
    let all = [
        effect::pending(vm, &placed.slot.to_string()),
        size(placed, drive),
        storage(record, vm, placed, drive),
        serial(record, placed, drive),
        unmounted(record, placed).filter(|_| !unbooted),
    ];
    all.into_iter().flatten().collect()
}

fn size(placed: &Placed, drive: &Drive) -> Option<Difference> {
    let (has, gib) = (drive.size()?, placed.disk.size_gib?);
    let wanted = u64::from(gib) * GIB;
    if has < wanted {
        let reason = "is smaller than the record says, and cannot be grown while it is pending or a template's";
        return Some(Difference::new(placed.slot, reason, Remedy::RestartThenApply));
    }
    let remedy = Remedy::RaiseRecordSize { gib: has.div_ceil(GIB) };
    let difference = Difference::new(placed.slot, "is larger than the record says, and is never shrunk", remedy);
    (has >= wanted + ROUNDING).then(|| difference.values(Some(&show_size(has)), format!("{gib}G")))
}

fn storage(record: &Record, vm: &Vm, placed: &Placed, drive: &Drive) -> Option<Difference> {
    let wanted = placed.other_storage(record)?;
    let difference = match vm.is_template() {
        true => {
            Difference::new(placed.slot, "is on another storage, and a template's disk is never moved", Remedy::ByHand)
                .hint(format!("give the record the storage {}", drive.storage()?))
        }
        false => Difference::new(placed.slot, "is on another storage, and is left there", Remedy::Sync),
    };
    Some(difference.values(drive.storage(), wanted))
}

fn serial(record: &Record, placed: &Placed, drive: &Drive) -> Option<Difference> {
    let has = drive.0.get("serial");
    let wanted = placed.disk.serial.as_deref().filter(|wanted| has != Some(wanted))?;
    let difference = Difference::new(
        placed.slot,
        "keeps its serial, by which the guest may know it",
        Remedy::replace_by_name(record),
    );
    Some(difference.values(has, wanted))
}

/// Only a first boot formats and mounts a disk.
fn unmounted(record: &Record, placed: &Placed) -> Option<Difference> {
    const BY_HAND: &str =
        "replace the VM, or stop what uses that path, copy its files and then mount; one VM at a time";
    let reason = match (&placed.disk.mount, &placed.disk.when_added) {
        (Some(mount), _) => format!("is attached, but nothing formats it or mounts it over {}", mount.path),
        (None, Some(_)) => "is attached, but nothing formats or mounts it".into(),
        (None, None) => return None,
    };
    let hint = placed.disk.when_added.as_deref().unwrap_or(BY_HAND);
    placed.was_just_made(record).then(|| Difference::new(placed.slot, reason, Remedy::Replace).hint(hint))
}

pub fn advice(record: &Record, vm: &Vm, placed: &Placed, unbooted: bool) -> Vec<Note> {
    let Placed { slot, disk, drive: Some(_), is_root } = placed else { return Vec::new() };
    let mut notes = Vec::new();
    let has_own_controller = vm.config.get("scsihw") == Some("virtio-scsi-single");
    if disk.iothread == Some(true) && slot.bus == Bus::Scsi && !has_own_controller {
        let note = Note::new(slot, "gets no I/O thread, as Proxmox ignores `iothread` on this VM's SCSI controller");
        notes.push(note.hint(r#"add "options": {"scsihw": "virtio-scsi-single"}"#));
    }
    let grown = record.status.changes.iter().any(|change| change.setting == slot.to_string());
    if *is_root && unbooted && grown && disk.size_gib.is_some() && vm.config.get("serial0").is_none() {
        let note = Note::new("serial0", "is missing, and Debian's cloud images can panic on a grown disk without it");
        notes.push(note.hint(r#"add "options": {"serial0": "socket"}"#));
    }
    notes
}
