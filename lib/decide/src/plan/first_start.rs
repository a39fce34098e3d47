//! The marks around a first start, and what must hold before it.

use pvepipe_record::settings::is_held;
use pvepipe_record::{Change, Code, Failure, Note, Phase, Record};

use super::{Step, native, origin, own_mark, placement, seed};
use crate::model::{Drive, GIB, Mark, Roll, RollStep, Vm};

/// A first boot cannot be taken back, so a VM that lacks part of its record does not get one.
pub fn check_ready(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    let unready = |lack: String, stage: &str| {
        let failure = Failure::new(Code::Unfinished, format!("VM {} is not ready for its first boot: {lack}", vm.vmid));
        Err(failure.hint(format!("pass the record through {stage} first")))
    };
    if let Some(node) = record.chosen_node().filter(|node| mark.phase == Phase::New && *node != vm.node) {
        return unready(format!("it is on {}, not {node}", vm.node), "pve-clone or `pve-vm ensure`");
    }
    check_origin(record, vm, mark)?;
    placement::refuse_astray(record, vm, mark)?;
    for placed in placement::placed(record, vm, mark)? {
        let is_large_enough = |drive: &Drive| {
            drive.size().zip(placed.disk.size_gib).is_none_or(|(size, gib)| size >= u64::from(gib) * GIB)
        };
        let is_whole = placed.drive.as_ref().is_some_and(is_large_enough) && !placed.is_retiring(mark);
        if !is_whole {
            return unready(format!("{} is not as the record says", placed.slot), "pve-disk");
        }
    }
    if super::cdrom::is_lacking(record, vm) {
        return unready("its `cdrom` is not attached".into(), "pve-image and pve-disk");
    }
    if record.delivery().is_some() && !seed::is_delivered(record, vm, mark) {
        return unready("it has no seed for this record".into(), "pve-seed");
    }
    Ok(())
}

/// A run that was cut short may have left a root disk from what the record said then.
pub fn check_origin(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    let has_root = mark.disk.is_some_and(|slot| vm.config.drive(slot).is_some());
    let differs = origin::root_differs(record, mark) || origin::source_differs(record, mark);
    if !vm.is_new(mark) || !has_root || !differs {
        return Ok(());
    }
    let message = format!("VM {} has a root disk that is not from the record's {}", vm.vmid, origin::name(record));
    let hint = format!("it has never been started: destroy it with -target {}, then apply again", record.label());
    Err(Failure::new(Code::Unfinished, message).hint(hint))
}

/// Says in the mark that the start is about to be sent. From here on, nothing is moved or seeded again.
///
/// `pve-seed` passes over a record that says nothing of cloud-init, so such a clone gets its DHCP here, if the login
/// `may_set_cloud_init`.
pub fn announce(record: &Record, vm: &Vm, may_set_cloud_init: bool) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    if vm.awaits_first_boot(&mark, record) {
        check_ready(record, vm, &mark)?;
        placement::remember(record, vm, &mut mark)?;
        if may_set_cloud_init {
            native::make_usable(vm, &mut step);
        }
    }
    mark.phase = mark.phase.max(Phase::Starting);
    if let Some(Roll { step: step @ RollStep::Down, .. }) = mark.roll.as_mut().filter(|_| record.status.rolling) {
        *step = RollStep::Up;
    }
    step.set_mark(vm, &mark);
    Ok(step)
}

/// What [`announce`] would set, as notes for a login that may not.
pub fn unset_defaults(vm: &Vm) -> Vec<Note> {
    let mut step = Step::default();
    native::make_usable(vm, &mut step);
    let note = |change: Change| {
        let note = Note::new(change.setting, "cannot be set by this login, so SSH will not reach the guest");
        let note = note.values(change.before.as_deref(), change.after.unwrap_or_default());
        note.hint("grant VM.Config.Cloudinit on /vms, as `role` does")
    };
    step.changes.into_iter().map(note).collect()
}

/// Takes that back after a start that Proxmox refused, so that the cause can still be corrected.
pub fn retract(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    if mark.phase == Phase::Starting && !vm.is_running() {
        mark.phase = Phase::New;
    }
    Ok(Step::marking(vm, &mark))
}

/// Ends the first start, and turns on the switches that waited for it.
pub fn finish(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let held = std::mem::take(&mut mark.hold);
    mark.phase = Phase::Done;
    let mut step = Step::marking(vm, &mark);
    for switch in held.iter().filter(|switch| is_held(switch)) {
        step.set(switch, 1);
    }
    Ok(step)
}
