//! Which of the volumes that `sync` has left may be freed.

use pvepipe_record::{Action, Change, Failure, Item, Note, Part, Record, Verb};

use super::retiring::{Outgoing, Stamps};
use super::sync::take_off;
use super::{Step, own_mark};
use crate::model::{Mark, Snapshot, Vm, storage_of, volume_hash};

/// Those that are detached. One that the mark still has in a slot was detached by somebody else, after a move had failed.
pub fn candidates(vm: &Vm, mark: &Mark) -> Vec<Outgoing> {
    let left = vm
        .config
        .unused()
        .filter(|(_, drive)| mark.leaving_of(drive).is_some() && mark.remembered_slot(drive).is_none());
    let own = left.filter(|(_, drive)| drive.foreign_to(vm.vmid).is_none());
    own.map(|(key, drive)| Outgoing { key: key.into(), drive }).collect()
}

/// What the cluster says of a VM's candidates.
pub struct Evidence<'a> {
    pub stamps: &'a Stamps,
    pub snapshots: &'a [Snapshot],
    /// Another VM that has the volume attached.
    pub borrower: Option<u32>,
}

pub fn reason_to_stay(record: &Record, vm: &Vm, mark: &Mark, volume: &Outgoing, evidence: &Evidence) -> Option<String> {
    let (left, volume) = (mark.leaving_of(&volume.drive)?, volume.drive.volume());
    if let Some(vmid) = evidence.borrower {
        return Some(format!("VM {vmid} has it attached"));
    }
    if let Some(snapshot) = evidence.snapshots.iter().find(|snapshot| snapshot.holds(volume)) {
        return Some(format!("the snapshot {} needs it", snapshot.name));
    }
    if evidence.stamps.contains_key(volume) && left.is_superseded(volume, evidence.stamps) {
        return Some("it is not the volume that had this name when sync left it".into());
    }
    let is_wanted = record.asks_for(&Item::Disk(left.slot)) || mark.disk == Some(left.slot);
    (is_wanted && vm.config.drive(left.slot).is_none())
        .then(|| format!("it came from {}, which is wanted and empty", left.slot))
}

/// For a volume that has no reason to stay, if its name is all that shows it to be the one that was left. Proxmox lists
/// a VM's volumes only to a login that may audit their storage.
pub fn doubt(mark: &Mark, volume: &Outgoing, stamps: &Stamps) -> Option<Doubt> {
    let (name, key) = (volume.drive.volume(), &volume.key);
    let privilege = format!("Datastore.Audit on /storage/{}", storage_of(name));
    if mark.leaving_of(&volume.drive)?.stamp.is_none() {
        let note =
            Note::new(key, format!("{name} is known only by its name, as the login that left it lacked {privilege}"));
        return Some(Doubt::NeverSeen(note.hint("make sure that nobody has detached a later volume of that name")));
    }
    let note = Note::new(key, format!("{name} is left for prune, which must see it on its storage first"));
    (!stamps.contains_key(name)).then(|| {
        Doubt::NotSeenNow(
            note.hint(format!("prune, with {privilege}; if the volume is gone, remove {key} in Proxmox"))
                .verb(Verb::Prune),
        )
    })
}

pub enum Doubt {
    /// It may go, with this warning.
    NeverSeen(Note),
    /// It stays until a login that sees it can compare it.
    NotSeenNow(Note),
}

/// Frees the `doomed` volumes, and forgets those that are gone, since their names will be given out again.
pub fn step(record: &Record, vm: &Vm, doomed: &[String]) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    for Outgoing { key, drive } in candidates(vm, &mark) {
        if doomed.iter().any(|volume| volume == drive.volume()) {
            take_off::require_unprotected(vm, &drive.volume())?;
            step.changes.push(Change::new(Action::Remove, &key).from(drive.volume()));
            step.delete(key);
        }
    }
    let after = step.outcome(vm).config.all_disks();
    for left in mark.left.iter().filter(|left| !record.asks_for(&Item::Disk(left.slot))) {
        mark.parts.remove(&Part::Mount(left.slot));
    }
    mark.left.retain(|left| after.iter().any(|(_, drive)| volume_hash(drive.volume()) == left.volume_hash));
    step.set_mark(vm, &mark);
    Ok(step)
}
