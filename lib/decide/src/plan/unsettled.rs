//! What `status` reports of a VM although no verb's plan would show it.

use pvepipe_record::{Item, Note, Record, Verb};

use crate::model::{Mark, Vm};

pub fn traces_of_a_roll(mark: &Mark) -> Option<Note> {
    let verb = mark.roll.map(|roll| roll.kind.verb()).or(mark.holder.as_ref().map(|_| Verb::Restart))?;
    let note = Note::new("vm", "is part of a roll that has not finished").verb(verb);
    Some(note.hint(format!("run {verb} again")).code(Note::UNFINISHED_ROLL))
}

/// `state` is QEMU's word.
pub fn standstill(vm: &Vm, state: &str) -> Note {
    let note = Note::new("power", format!("counts as running, but its state is {state}")).verb(Verb::Edit);
    note.hint(format!("look at it in Proxmox; then, on {}: qm resume {}", vm.node, vm.vmid))
}

pub fn template() -> Note {
    let note = Note::new("vm", "has been made a template, which cannot run").verb(Verb::Edit);
    note.hint("take it out of the records, or give the record another name")
}

/// The disks in use that somebody has asked Proxmox to take off. A `restart` would carry that out.
pub fn pending_losses(record: &Record, vm: &Vm, mark: &Mark) -> Vec<Note> {
    let leaving = vm.config.pending.keys().filter(|key| vm.config.is_leaving(key)).filter_map(|key| key.parse().ok());
    let note = |slot| {
        let note = Note::new(slot, "is to be detached at the next start").verb(Verb::Edit);
        note.hint(format!("to keep it: qm set {} --revert {slot}", vm.vmid))
    };
    leaving.filter(|slot| mark.disk == Some(*slot) || record.asks_for(&Item::Disk(*slot))).map(note).collect()
}

/// `apply` leaves such a VM alone, as its owner took the disk out for a reason.
pub fn missing_root(record: &Record, vm: &Vm, mark: &Mark) -> Option<Note> {
    let slot = mark.disk.filter(|slot| vm.config.in_force(&slot.to_string()).is_none())?;
    let note = Note::new(slot, "is empty, so the VM has no root disk").verb(Verb::Edit);
    Some(note.hint(format!("attach it again in Proxmox; or, for a new one: replace -target {}", record.label())))
}
