//! The marks that carry a `replace` or a `restart` from step to step, so that a rerun carries on where it stopped.

use pvepipe_record::{Action, Change, Code, Disk, Failure, Note, Phase, Record};

use super::placement::{Placed, evident_root, foreign, placed};
use super::{Step, origin, own_mark};
use crate::model::{Drive, GIB, Mark, Roll, RollKind, RollStep, Vm, show_size};

/// Why the VM needs rolling, even though nobody named it.
pub fn reason(kind: RollKind, record: &Record, vm: &Vm, mark: &Mark) -> Option<String> {
    match kind {
        RollKind::Replace if origin::root_differs(record, mark) => {
            Some(format!("to be built from {}", origin::name(record)))
        }
        RollKind::Replace => {
            origin::first_boot_differs(record, vm, mark).then(|| "to boot from the record's cloud-init".into())
        }
        RollKind::Restart => {
            let pending: Vec<_> = vm.config.pending.keys().map(String::as_str).collect();
            (vm.is_running() && !pending.is_empty()).then(|| format!("to apply {}", pending.join(", ")))
        }
    }
}

/// What would stop a roll half-way, found while the VM is still up.
pub fn check(kind: RollKind, record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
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
    if kind == RollKind::Replace { check_root(record, vm, mark) } else { Ok(()) }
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

/// The volumes that a `replace` would free, for the confirmation.
pub fn at_stake(record: &Record, vm: &Vm, mark: &Mark, starts_over: bool) -> Result<Vec<Change>, Failure> {
    let is_ahead = |placed: &Placed| if starts_over { placed.is_renewable() } else { placed.is_retiring(mark) };
    let attached = placed(record, vm, mark)?
        .into_iter()
        .filter(is_ahead)
        .filter_map(|placed| Some((placed.slot.to_string(), placed.drive?)));
    let detached =
        vm.config.unused().filter(|(_, drive)| mark.retires(drive)).map(|(key, drive)| (key.to_owned(), drive));
    let removal = |(key, drive): (String, Drive)| {
        let size = drive.0.get("size").map(|size| format!(" ({size})")).unwrap_or_default();
        Change::new(Action::Remove, key).from(format!("{}{size}, once the VM is healthy", drive.volume()))
    };
    Ok(attached.chain(detached).map(removal).collect())
}

/// Whether the owner has put a retired volume back, after the gate had failed.
pub fn was_backed_out(record: &Record, vm: &Vm, mark: &Mark) -> Result<bool, Failure> {
    let is_up = mark.roll == Some(Roll { kind: RollKind::Replace, step: RollStep::Up });
    Ok(is_up && placed(record, vm, mark)?.iter().any(|placed| placed.is_root && placed.is_retiring(mark)))
}

/// Moves the mark to `step`, or ends the roll.
pub fn advance(record: &Record, vm: &Vm, kind: RollKind, step: Option<RollStep>) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    mark.roll = step.map(|step| Roll { kind, step });
    Ok(Step::marking(vm, &mark))
}

/// Lets the command stop the VM. For `replace` it names the volumes to retire: a slot that no longer holds its retired
/// volume is the proof that it has been rebuilt. `rebuilds` is the count before this step, which makes it repeatable.
pub fn take_down(record: &Record, vm: &Vm, kind: RollKind, rebuilds: u32) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    mark.roll = Some(Roll { kind, step: RollStep::Down });
    if kind == RollKind::Replace && mark.rebuilds == rebuilds {
        // The name of a volume that somebody has removed will be given out again.
        mark.old.retain(|old| is_detached(vm, old));
        mark.kept.retain(|kept| is_detached(vm, kept));
        let renewed: Vec<_> = placed(record, vm, &mark)?.into_iter().filter(Placed::is_renewable).collect();
        let root = renewed.iter().find(|placed| placed.is_root);
        mark.disk = root.map(|root| root.slot);
        // An attempt that halted may have left a root disk that it had not grown yet.
        mark.size = root.and_then(|root| size_to_keep(record, root).map(|size| size.max(mark.size.unwrap_or(0))));
        mark.old.extend(renewed.into_iter().filter_map(|placed| Some(placed.drive?.volume().to_owned())));
        mark.set_origin(record);
        mark.rebuilds += 1;
    }
    Ok(Step::marking(vm, &mark))
}

fn is_detached(vm: &Vm, volume: &str) -> bool {
    vm.config.unused().any(|(_, drive)| drive.volume() == volume)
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

/// Removes the retired volumes that are detached, and then forgets them. With `keep` it only files them as kept.
pub fn remove_old(record: &Record, vm: &Vm, keep: bool) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    if mark.roll.is_none_or(|roll| roll.step != RollStep::Passed) {
        return Ok(step);
    }
    for (key, drive) in vm.config.unused().filter(|(_, drive)| !keep && mark.retires(drive)) {
        step.delete(key);
        step.changes.push(Change::new(Action::Remove, key).from(drive.volume()));
    }
    if step.write.is_none() {
        let retired = std::mem::take(&mut mark.old);
        mark.kept.extend(retired.into_iter().filter(|volume| is_detached(vm, volume)));
        mark.size = None;
        step.set_mark(vm, &mark);
    }
    Ok(step)
}
