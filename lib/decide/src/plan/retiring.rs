//! The volumes that `replace` takes out of a VM, and which of them it may free.

use std::collections::BTreeMap;

use pvepipe_record::{Action, Change, Failure, Note, Record};

use super::placement::{Placed, placed};
use super::{Step, own_mark};
use crate::model::{Drive, Mark, Retired, RollStep, Vm, volume_hash};

/// By volume, what its storage says of it that a later volume of that name would not share.
pub type Stamps = BTreeMap<String, String>;

/// A volume that `replace` has taken out, or will.
pub struct Outgoing {
    /// Its slot, or its `unusedN`.
    pub key: String,
    pub drive: Drive,
}

fn is_detached(vm: &Vm, volume: &str) -> bool {
    vm.config.unused().any(|(_, drive)| drive.volume() == volume)
}

/// Names in the mark the volumes that the `renewed` disks have now.
pub(super) fn retire(vm: &Vm, mark: &mut Mark, renewed: Vec<Placed>, stamps: &Stamps) {
    // The name of a volume that somebody has removed will be given out again.
    mark.old.retain(|old| is_detached(vm, old));
    mark.kept.retain(|kept| is_detached(vm, kept));
    mark.left.retain(|left| vm.config.unused().any(|(_, drive)| volume_hash(drive.volume()) == left.volume_hash));
    mark.retired = mark.old.iter().filter_map(|old| mark.retirement(old)).cloned().collect();
    for (slot, drive) in renewed.into_iter().filter_map(|placed| Some((placed.slot, placed.drive?))) {
        let volume = drive.volume();
        mark.old.push(volume.into());
        mark.retired.push(Retired::new(volume, slot, stamps));
    }
}

/// Those that are still in their slots. With `starts_over`, that is every disk that `replace` renews.
pub fn attached(record: &Record, vm: &Vm, mark: &Mark, starts_over: bool) -> Result<Vec<Outgoing>, Failure> {
    let is_ahead = |placed: &Placed| if starts_over { placed.is_renewable() } else { placed.is_retiring(mark) };
    let outgoing = |placed: Placed| Some(Outgoing { key: placed.slot.to_string(), drive: placed.drive? });
    Ok(placed(record, vm, mark)?.into_iter().filter(is_ahead).filter_map(outgoing).collect())
}

pub fn detached(vm: &Vm, mark: &Mark) -> Vec<Outgoing> {
    let retired = vm.config.unused().filter(|(_, drive)| mark.retires(drive));
    retired.map(|(key, drive)| Outgoing { key: key.into(), drive }).collect()
}

impl Outgoing {
    /// Why the volume must not be freed, if anything speaks against it. `borrower` is another VM that has it attached.
    pub fn reason_to_stay(
        &self,
        record: &Record,
        mark: &Mark,
        stamps: &Stamps,
        borrower: Option<u32>,
    ) -> Option<String> {
        let volume = self.drive.volume();
        if let Some(vmid) = borrower {
            return Some(format!("VM {vmid} has it attached"));
        }
        let retired = mark.retirement(volume).filter(|_| self.key.starts_with("unused"))?;
        if retired.is_superseded(volume, stamps) {
            return Some("it is not the volume that had this name when the replace began".into());
        }
        let is_wiped = record.disks.iter().any(|disk| disk.interface == Some(retired.slot) && disk.wipe_on_replace);
        (!is_wiped && mark.disk != Some(retired.slot))
            .then(|| format!("the record no longer has `wipe_on_replace` for {}", retired.slot))
    }

    pub fn stays(&self, vm: &Vm, reason: &str) -> Note {
        let note = Note::new("vm", format!("{} stays, detached, as {reason}", self.drive.volume()));
        note.hint(format!("`qm config {}` lists it as unused; attach it or remove it there", vm.vmid))
    }

    /// For the confirmation.
    pub fn removal(&self) -> Change {
        let size = self.drive.0.get("size").map(|size| format!(" ({size})")).unwrap_or_default();
        let what = format!("{}{size}, once the VM is healthy", self.drive.volume());
        Change::new(Action::Remove, &self.key).from(what)
    }
}

/// Frees the retired volumes that are detached and `doomed`, and then forgets them all. Those that a snapshot needs,
/// `in_a_snapshot`, are filed as kept.
pub fn free(record: &Record, vm: &Vm, doomed: &[String], in_a_snapshot: bool) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    if mark.roll.is_none_or(|roll| roll.step != RollStep::Passed) {
        return Ok(step);
    }
    let mut going = detached(vm, &mark);
    going.retain(|outgoing| doomed.iter().any(|volume| volume == outgoing.drive.volume()));
    if !going.is_empty() && !in_a_snapshot {
        for Outgoing { key, drive } in going {
            step.changes.push(Change::new(Action::Remove, &key).from(drive.volume()));
            step.delete(key);
        }
        return Ok(step);
    }
    mark.kept.extend(going.iter().map(|outgoing| outgoing.drive.volume().to_owned()));
    mark.old.clear();
    mark.retired.clear();
    mark.size = None;
    Ok(Step::marking(vm, &mark))
}
