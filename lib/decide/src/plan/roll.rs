//! The marks that carry a roll from step to step, so that a rerun carries on where it stopped.

use pvepipe_record::{Code, Disk, Failure, Note, Part, Phase, Record};

use super::placement::{self, Placed, evident_root, foreign, placed};
use super::retiring::{self, Stamps};
use super::{Step, doubt, drift, origin, own_mark};
use crate::model::{GIB, Mark, Roll, RollKind, RollStep, Vm, show_size};

/// Why the VM needs rolling, even though nobody named it.
pub fn reason(kind: RollKind, record: &Record, vm: &Vm, mark: &Mark) -> Option<String> {
    match kind {
        RollKind::Replace if origin::root_differs(record, mark) => {
            Some(format!("to be built from {}", origin::name(record)))
        }
        RollKind::Replace => {
            (!drift::of(record, vm, mark).is_empty()).then(|| "to boot from the record's cloud-init".into())
        }
        RollKind::Restart => {
            let pending: Vec<_> = vm.config.pending.keys().map(String::as_str).collect();
            (vm.is_running() && !pending.is_empty()).then(|| format!("to apply {}", pending.join(", ")))
        }
        RollKind::Upgrade => {
            // Without hashes for the parts, the ref may be what has changed.
            let may_differ = drift::of(record, vm, mark).contains(&Part::Ref) || lacks_parts(record, vm, mark);
            ref_to_build(record).filter(|_| may_differ)
        }
        // That takes the cluster's word on storages and HA, so the stage itself is asked.
        RollKind::Sync => None,
    }
}

/// What an upgrade would do, in words.
pub fn ref_to_build(record: &Record) -> Option<String> {
    Some(format!("to build {}", record.cloud_init.as_ref()?.qfence.as_ref()?.repo.reference))
}

fn lacks_parts(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    drift::with_parts(record, vm, mark.clone()).parts.is_empty()
}

/// Whether a roll has got no further with the VM than its `before` hook.
pub fn can_be_called_off(mark: &Mark) -> bool {
    mark.roll.is_some_and(|roll| roll.step == RollStep::Draining) && mark.old.is_empty()
}

/// What would stop a roll half-way, found while the VM is still up.
pub fn check(kind: RollKind, record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    doubt::check_to_stop(record, vm, mark)?;
    if mark.phase != Phase::Done || vm.is_template() {
        let failure = Failure::new(Code::Unfinished, format!("VM {} has not had its first boot", vm.vmid));
        return Err(failure.hint("apply first; a template, or a VM that never started, is destroyed and applied again"));
    }
    if let Some(roll) = mark.roll.filter(|roll| roll.kind != kind && mark.is_rolling()) {
        let failure = Failure::new(Code::Unfinished, format!("a {} of VM {} has not finished", roll.kind, vm.vmid));
        return Err(failure.hint(format!("run {} again first", roll.kind)));
    }
    // Proxmox would load the saved memory on top of whatever disk is there by then.
    if vm.config.get("vmstate").is_some() {
        return Err(Failure::new(Code::Locked, format!("VM {} is hibernated", vm.vmid)).hint("resume it first"));
    }
    match kind {
        RollKind::Replace => check_root(record, vm, mark),
        RollKind::Upgrade => check_voter(record, vm, mark),
        RollKind::Restart | RollKind::Sync => Ok(()),
    }
}

/// The new ref has to be built in the guest, and noted in the mark.
fn check_voter(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    let refuse =
        |cause: &str, hint: &str| Err(Failure::new(Code::Unfinished, format!("VM {} {cause}", vm.vmid)).hint(hint));
    if mark.seed.is_none() {
        return refuse("did not first boot from this record, so it has nothing to build with", "replace it");
    }
    if lacks_parts(record, vm, mark) {
        let cause = "has a mark from an earlier release, which cannot tell a new ref from any other change";
        return refuse(cause, "apply once with the variables that it was made from, the old ref too; then upgrade");
    }
    // One at which an upgrade was cut off gets its turn all the same, since that is what ends the roll.
    if !vm.is_running() && !mark.is_rolling() {
        return refuse("is not running", "sync starts it");
    }
    Ok(())
}

/// The root disk will be freed, so the mark and the boot order must agree on which it is.
fn check_root(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    if vm.config.is_on("protection") {
        let failure =
            Failure::new(Code::Protected, format!("VM {} is protected, so its root disk cannot be replaced", vm.vmid));
        return Err(failure.hint(format!("qm set {} --protection 0", vm.vmid)));
    }
    if let Some((what, root)) = foreign(record, vm, mark)?.into_iter().find(|(_, placed)| placed.is_root) {
        let message = format!("the root disk of VM {}, {}, is {what}, which is never replaced", vm.vmid, root.slot);
        let hint = format!("give the VM a copy of its own first: qm disk move {} {} STORAGE", vm.vmid, root.slot);
        return Err(Failure::new(Code::NotOurs, message).hint(hint));
    }
    placement::refuse_astray(record, vm, mark)?;
    let Some(root) = placed(record, vm, mark)?.into_iter().find(|placed| placed.is_root) else {
        return Err(Failure::new(Code::InvalidRecord, "the record has no template or image to build a root disk from"));
    };
    let is_known = mark.disk.or(evident_root(record, vm)) == Some(root.slot);
    if is_known && (root.drive.is_none() || vm.config.boot_disk() == Some(root.slot)) {
        return Ok(());
    }
    let boots = vm.config.boot_order().join(", ");
    let failure = Failure::new(
        Code::Unfinished,
        format!("VM {} boots from {boots}, so {} may not be its root disk", vm.vmid, root.slot),
    );
    Err(failure.hint(format!("if it is, say so: qm set {} --boot order={}", vm.vmid, root.slot)))
}

/// Whether the owner has put a retired volume back, after the gate had failed.
pub fn was_backed_out(record: &Record, vm: &Vm, mark: &Mark) -> Result<bool, Failure> {
    let is_up = mark.roll == Some(Roll { kind: RollKind::Replace, step: RollStep::Up });
    Ok(is_up && placed(record, vm, mark)?.iter().any(|placed| placed.is_root && placed.is_retiring(mark)))
}

/// Moves the mark to `step`, or ends the roll.
pub fn advance(record: &Record, vm: &Vm, kind: RollKind, step: Option<RollStep>) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    if kind == RollKind::Replace && step == Some(RollStep::Up) {
        placement::remember(record, vm, &mut mark)?;
    }
    if kind == RollKind::Upgrade && step == Some(RollStep::Passed) {
        drift::settle(record, vm, &mut mark, Part::Ref);
    }
    mark.roll = step.map(|step| Roll { kind, step });
    Ok(Step::marking(vm, &mark))
}

/// Notes that the guest is back at the ref that it had when its mark was `before`.
pub fn back_at_ref(record: &Record, vm: &Vm, before: &Mark) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    mark.parts.extend(drift::with_parts(record, vm, before.clone()).parts.remove_entry(&Part::Ref));
    Ok(Step::marking(vm, &mark))
}

/// Lets the command stop the VM. For `replace` it names the volumes to retire: a slot that no longer holds its retired
/// volume is the proof that it has been rebuilt. `rebuilds` is the count before this step, which makes it repeatable.
pub fn take_down(record: &Record, vm: &Vm, kind: RollKind, rebuilds: u32, stamps: &Stamps) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    mark.roll = Some(Roll { kind, step: RollStep::Down });
    // Until the guest has kept the new ref or gone back to the old one, it counts as having neither.
    if kind == RollKind::Upgrade {
        mark = drift::with_parts(record, vm, mark);
        mark.parts.remove(&Part::Ref);
    }
    if kind == RollKind::Replace && mark.rebuilds == rebuilds {
        placement::refuse_astray(record, vm, &mark)?;
        placement::remember(record, vm, &mut mark)?;
        let renewed: Vec<_> = placed(record, vm, &mark)?.into_iter().filter(Placed::is_renewable).collect();
        let root = renewed.iter().find(|placed| placed.is_root);
        mark.disk = root.map(|root| root.slot);
        // An attempt that halted may have left a root disk that it had not grown yet.
        mark.size = root.and_then(|root| size_to_keep(record, root).map(|size| size.max(mark.size.unwrap_or(0))));
        retiring::retire(vm, &mut mark, renewed, stamps);
        mark.set_origin(record);
        mark.rebuilds += 1;
    }
    Ok(Step::marking(vm, &mark))
}

/// The root disk's bytes, unless the record gives its size.
fn size_to_keep(record: &Record, root: &Placed) -> Option<u64> {
    let is_root = |disk: &&Disk| disk.interface.is_none_or(|slot| slot == root.slot);
    let is_given = record.disks.iter().filter(is_root).any(|disk| disk.size_gib.is_some());
    root.drive.as_ref()?.size().filter(|_| !is_given)
}

/// For the confirmation: the new root disk's size, where the record does not give it or gives less than the old one has.
pub fn root_size_note(record: &Record, vm: &Vm, mark: &Mark) -> Result<Option<Note>, Failure> {
    let note = |root: Placed| {
        let size = root.drive.as_ref()?.size()?;
        let message = match root.disk.size_gib {
            _ if size_to_keep(record, &root).is_some() => {
                format!("the new root disk gets at least {}", show_size(size))
            }
            Some(gib) if size / GIB > gib.into() => {
                format!("the new root disk gets {gib}G, as the record says, where this one has {}", show_size(size))
            }
            _ => return None,
        };
        Some(Note::new(root.slot, message))
    };
    Ok(placed(record, vm, mark)?.into_iter().find(|placed| placed.is_root).and_then(note))
}
