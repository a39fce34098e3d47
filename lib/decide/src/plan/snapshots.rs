//! What a snapshot means for a VM's mark, and for the verbs that free its volumes.
//!
//! A rollback keeps the VM's description, and so a mark that is newer than the disks. So a snapshot of ours has a copy of
//! the mark in its own description.

use pvepipe_record::{Action, Change, Code, Failure, Item, Note, Record, Slot, names};

use super::retiring::{Outgoing, Stamps};
use super::{Step, own_mark};
use crate::model::{Drive, Mark, Retired, Snapshot, Storages, Vm, storage_of, volume_hash};

pub fn check_name(name: &str) -> names::Verdict {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let is_reserved = ["current", "pending"].iter().any(|word| name.eq_ignore_ascii_case(word));
    names::holds(
        is_plain
            && (2..=40).contains(&name.len())
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && !is_reserved,
        "is no snapshot name: use 2 to 40 letters, digits, - and _, starting with a letter, and not `current` or `pending`",
    )
}

/// Refuses a disk that no release of Proxmox can take a snapshot of.
pub fn check_storages(vm: &Vm, storages: &Storages) -> Result<(), Failure> {
    for (key, drive) in vm.config.all_disks().into_iter().filter(|(key, _)| !key.starts_with("unused")) {
        let is_qcow2 = drive.volume().ends_with(".qcow2");
        let storage = storages.get(storage_of(drive.volume()));
        let is_passed_through =
            drive.volume().starts_with('/') || storage.is_some_and(|storage| storage.kind.starts_with("iscsi"));
        let is_raw = !is_qcow2 && storage.is_some_and(|storage| storage.keeps_formats() || storage.kind == "lvm");
        if is_passed_through || is_raw {
            let message = format!("{key} of VM {} is {}, which cannot have snapshots", vm.vmid, drive.volume());
            let by_hand = format!("qm disk move {} {key} STORAGE --delete 1", vm.vmid);
            let hint = match key.as_str() {
                _ if is_passed_through => "leave this VM out, by naming the others with -target".into(),
                "efidisk0" => format!("move it to LVM-thin, ZFS or Ceph, or add --format qcow2: {by_hand}"),
                "tpmstate0" => format!(
                    "stop the VM, and move it to LVM-thin, ZFS or Ceph, or from Proxmox VE 9.1 on add --format qcow2: {by_hand}"
                ),
                _ => {
                    "give it a `storage` on LVM-thin, ZFS or Ceph, or another one with `format` qcow2, and sync".into()
                }
            };
            return Err(Failure::new(Code::Unsupported, message).hint(hint));
        }
    }
    Ok(())
}

/// ZFS goes back only to a volume's latest snapshot, and says so after the VM has been stopped.
pub fn check_rollback(wanted: &Snapshot, all: &[Snapshot], storages: &Storages) -> Result<(), Failure> {
    let is_on_zfs =
        |volume: &str| storages.get(storage_of(volume)).is_some_and(|storage| storage.kind.starts_with("zfs"));
    let later = all.iter().skip_while(|snapshot| snapshot.name != wanted.name).skip(1);
    for snapshot in later {
        if wanted.config.disks().any(|(_, drive)| is_on_zfs(drive.volume()) && snapshot.holds(drive.volume())) {
            let message = format!("ZFS cannot go back to {} past the later snapshot {}", wanted.name, snapshot.name);
            return Err(Failure::new(Code::Refused, message).hint(format!("snapshot -delete {} first", snapshot.name)));
        }
    }
    Ok(())
}

/// The disks that Proxmox detaches when it goes back to the snapshot.
pub fn newer_disks(vm: &Vm, snapshot: &Snapshot) -> Vec<(Slot, Drive)> {
    vm.config.disks().filter(|(_, drive)| !snapshot.holds(drive.volume())).collect()
}

/// Notes ours among those for `prune`. Afterwards they could not be told from a disk that somebody had detached.
pub fn leave_newer_disks(record: &Record, vm: &Vm, snapshot: &Snapshot, stamps: &Stamps) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let Some(then) = Mark::find(&snapshot.description, vm.vmid)? else { return Ok(Step::default()) };
    for (slot, drive) in newer_disks(vm, snapshot) {
        // An `apply` may have been cut short before the mark learnt the name of the volume that it made.
        let is_unlearnt = mark.wrote.contains(&Item::Disk(slot))
            && !mark.disks.contains_key(&slot)
            && drive.foreign_to(vm.vmid).is_none();
        let home = mark.remembered_slot(&drive).or(is_unlearnt.then_some(slot));
        let is_ours = |slot: &Slot| then.disks.contains_key(slot) || mark.wrote.contains(&Item::Disk(*slot));
        if let Some(slot) = home.filter(is_ours) {
            mark.leave(Retired::new(drive.volume(), slot, stamps));
        }
    }
    Ok(Step::marking(vm, &mark))
}

/// Makes the mark describe the disks as they were in the snapshot.
pub fn restore_mark(record: &Record, vm: &Vm, snapshot: &Snapshot, rebuilds_before: u32) -> Result<Step, Failure> {
    let mut now = own_mark(record, vm)?;
    let Some(mut then) = Mark::find(&snapshot.description, vm.vmid)? else { return Ok(Step::default()) };
    let is_attached = |volume: &str| vm.config.volumes().any(|drive| drive.volume() == volume);
    let had_another_root =
        then.disk.is_some_and(|slot| then.disks.get(&slot) != now.disks.get(&slot)) && then.rebuilds != now.rebuilds;
    // A newer disk that somebody had detached must not be forgotten for a blank one.
    for (_, drive) in vm.config.unused().filter(|(_, drive)| now.leaving_of(drive).is_none()) {
        if let Some(slot) = now.remembered_slot(&drive) {
            then.disks.entry(slot).or_insert(volume_hash(drive.volume()));
        }
    }
    now.left.retain(|left| !then.disks.values().any(|attached| *attached == left.volume_hash));
    let mark = Mark {
        first_name: then.first_name.clone().or(Some(then.name.clone())).filter(|first| *first != now.name),
        // The old root has other host keys, so the VM is another instance.
        rebuilds: if had_another_root { rebuilds_before + 1 } else { now.rebuilds },
        kept: now.kept.iter().filter(|kept| !is_attached(kept)).cloned().collect(),
        left: now.left,
        going_back: now.going_back,
        name: now.name,
        earlier: now.earlier,
        roll: now.roll,
        holder: now.holder,
        ..then
    };
    Ok(Step::marking(vm, &mark))
}

/// Notes that the VM is going back to this snapshot, or with `None` that its whole group has.
pub fn mark_going_back(record: &Record, vm: &Vm, snapshot: Option<&str>) -> Result<Step, Failure> {
    Ok(Step::marking(vm, &Mark { going_back: snapshot.map(str::to_owned), ..own_mark(record, vm)? }))
}

/// For `sync`, which must not start half a group in the past. Whoever has started the VM has given the rollback up.
pub fn give_up_rollback(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let Some(name) = own_mark(record, vm)?.going_back else { return Ok(Step::default()) };
    if !vm.is_running() {
        let failure =
            Failure::new(Code::Unfinished, format!("the rollback of VM {} to {name} has not finished", vm.vmid));
        return Err(failure.hint(format!("run rollback {name} again; to give it up, start the VM in Proxmox")));
    }
    let changes = vec![Change::set("mark", None, format!("is cleared of an unfinished rollback to {name}"))];
    Ok(Step { changes, ..mark_going_back(record, vm, None)? })
}

/// For the report of a snapshot that `rollback` will refuse.
pub fn foreign_disks(vm: &Vm) -> Vec<Note> {
    let note = |(slot, drive): (Slot, Drive)| {
        let note = Note::new(
            slot,
            format!("holds {}, so only Proxmox can go back to this snapshot", drive.foreign_to(vm.vmid)?),
        );
        Some(note.hint("to leave it out, detach it before the snapshot"))
    };
    vm.config.disks().filter_map(note).collect()
}

/// For the confirmation of a rollback: the disks that are newer than the snapshot.
pub fn detachments(vm: &Vm, snapshot: &Snapshot) -> Vec<Change> {
    let newer = newer_disks(vm, snapshot).into_iter();
    newer.map(|(slot, drive)| Change::new(Action::Detach, slot).from(drive.volume())).collect()
}

/// For the confirmation of a `replace`.
pub fn keeping(snapshots: &[Snapshot], outgoing: &Outgoing) -> Option<Note> {
    let volume = outgoing.drive.volume();
    let name = &snapshots.iter().find(|snapshot| snapshot.holds(volume))?.name;
    let note = Note::new(&outgoing.key, format!("the snapshot {name} needs {volume}, so that will stay, detached"));
    Some(note.hint(format!(
        "a rollback would bring it back, and rewind the data disks too; to be rid of it, first: snapshot -delete {name}"
    )))
}

/// For the confirmation of a `destroy`.
pub fn going(snapshots: &[Snapshot]) -> Option<Note> {
    let names: Vec<_> = snapshots.iter().map(|snapshot| snapshot.name.as_str()).collect();
    (!names.is_empty()).then(|| Note::new("vm", format!("its snapshots go with it: {}", names.join(", "))))
}
