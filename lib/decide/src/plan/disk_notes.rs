//! How a disk differs from its record in ways that `apply` leaves alone.

use pvepipe_record::{Bus, Effect, Note, Record};

use super::effect;
use super::placement::Placed;
use crate::model::{GIB, Vm, show_size};

pub fn notes(record: &Record, vm: &Vm, placed: &Placed, unbooted: bool) -> Vec<Note> {
    let Placed { slot, disk, drive: Some(drive), is_root } = placed else {
        return vec![
            Note::new(placed.slot, "is empty, but the record has its root disk there").effect(Effect::Replace),
        ];
    };
    let renewable = |note: Note, otherwise: String| match *is_root || disk.wipe_on_replace {
        true => note.effect(Effect::Replace).hint(format!("replace -target {}", record.label())),
        false => note.hint(otherwise),
    };
    let mut notes = Vec::from_iter(effect::pending_note(vm, &slot.to_string()));
    // Storages round a size up by a few MiB.
    if let (Some(size), Some(gib)) = (drive.size(), disk.size_gib)
        && size >= u64::from(gib) * GIB + (64 << 20)
    {
        let note = Note::new(slot, "is larger than the record says, and is never shrunk")
            .values(Some(&show_size(size)), format!("{gib}G"));
        notes.push(note.hint(format!("set its size to {} GiB", size.div_ceil(GIB))));
    }
    if drive.size().zip(disk.size_gib).is_some_and(|(size, gib)| size < u64::from(gib) * GIB) {
        let note =
            Note::new(slot, "is smaller than the record says, and cannot be grown while it is pending or a template's");
        notes.push(note.hint("restart, then apply again"));
    }
    let wanted_storage = disk.storage.as_deref().or(record.clone_storage().filter(|_| *is_root));
    if let Some(storage) = wanted_storage.filter(|storage| drive.storage() != Some(storage)) {
        let note = Note::new(slot, "is on another storage, and is never moved").values(drive.storage(), storage);
        notes.push(renewable(note, format!("on {}: qm disk move {} {slot} {storage}", vm.node, vm.vmid)));
    }
    if let Some(serial) = disk.serial.as_deref().filter(|serial| drive.0.get("serial") != Some(serial)) {
        let note =
            Note::new(slot, "keeps its serial, by which the guest may know it").values(drive.0.get("serial"), serial);
        notes.push(note.effect(Effect::Replace));
    }
    let has_own_controller = vm.config.get("scsihw") == Some("virtio-scsi-single");
    if disk.iothread == Some(true) && slot.bus == Bus::Scsi && !has_own_controller {
        let note = Note::new(slot, "gets no I/O thread, as Proxmox ignores `iothread` on this VM's SCSI controller");
        notes.push(note.hint(r#"add "options": {"scsihw": "virtio-scsi-single"}"#));
    }
    if !unbooted && placed.was_just_made(record) {
        let unmounted = disk
            .mount
            .as_ref()
            .map(|mount| format!("is attached, but nothing formats it or mounts it over {}", mount.path));
        if unmounted.is_some() || disk.when_added.is_some() {
            let note =
                Note::new(slot, unmounted.unwrap_or_else(|| "is attached, but nothing formats or mounts it".into()));
            let general =
                "replace the VM, or stop what uses that path, copy its files and then mount; one VM at a time";
            notes.push(note.effect(Effect::Replace).hint(disk.when_added.as_deref().unwrap_or(general)));
        }
    }
    let grown = record.status.changes.iter().any(|change| change.setting == slot.to_string());
    if *is_root && unbooted && grown && disk.size_gib.is_some() && vm.config.get("serial0").is_none() {
        let note = Note::new("serial0", "is missing, and Debian's cloud images can panic on a grown disk without it");
        notes.push(note.hint(r#"add "options": {"serial0": "socket"}"#));
    }
    notes
}
