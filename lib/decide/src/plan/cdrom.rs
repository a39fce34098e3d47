//! The install ISO. It goes into a VM that has never been started; from then on, the drive is its owner's.

use pvepipe_record::{Bus, Change, Code, Failure, Image, Record, Slot};

use super::{Step, own_mark, placement};
use crate::model::{Drive, Vm, file_names};

/// Every installer has a driver for IDE, and Proxmox's own wizard uses `ide2`.
const ON_IDE: [u8; 4] = [2, 0, 3, 1];

/// The record's ISO, while its VM may still be given one.
pub fn wanted<'a>(record: &'a Record, vm: &Vm) -> Option<&'a Image> {
    let is_new = vm.mark_for(record).is_some_and(|mark| vm.is_new(&mark));
    record.cdrom.as_deref().filter(|_| is_new)
}

/// Whether a first start would come too early.
pub(super) fn is_lacking(record: &Record, vm: &Vm) -> bool {
    wanted(record, vm).is_some_and(|iso| slot_with(iso, vm).is_none())
}

/// `volume` holds the ISO, if the VM's node has it.
pub fn attach(record: &Record, vm: &Vm, volume: Option<&str>) -> Result<Step, Failure> {
    own_mark(record, vm)?;
    let mut step = Step::default();
    let Some(iso) = wanted(record, vm) else { return Ok(step) };
    let Some(volume) = volume else {
        let failure = Failure::new(Code::ImageFailed, format!("{} is not on {}", iso.stored_name(), vm.node));
        return Err(failure.hint("pass the record through pve-image first"));
    };
    let slot = slot_with(iso, vm).map_or_else(|| free_slot(record, vm), Ok)?;
    let before = vm.config.drive(slot);
    let before = before.as_ref().map(Drive::volume);
    if before != Some(volume) {
        step.set(slot, format!("{volume},media=cdrom"));
        let when = if record.boot_order.is_empty() { ", to boot where no disk does" } else { "" };
        let what = format!("the CD {} on {}{when}", iso.stored_name(), iso.storage());
        step.changes.push(Change::set(slot, before, what));
    }
    Ok(step)
}

/// The disk, then the CD: a blank disk does not boot, so the installer runs, and once it has, the disk does.
pub fn boot_order(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut step = Step::default();
    let cd = wanted(record, vm).and_then(|iso| slot_with(iso, vm));
    if cd.is_none() || !record.boot_order.is_empty() {
        return Ok(step);
    }
    let order: Vec<_> = system_disk(record, vm)?.into_iter().chain(cd).map(|slot| slot.to_string()).collect();
    if vm.config.boot_order() == order {
        return Ok(step);
    }
    step.set("boot", format!("order={}", order.join(";")));
    // Proxmox often comes to this order by itself, which a plan cannot know. So the CD's own change stands for both.
    let was_just_attached = record.status.changes.iter().any(|change| change.setting.parse().ok() == cd);
    if !was_just_attached {
        step.changes.push(Change::set("boot", None, order.join(";")));
    }
    Ok(step)
}

/// The root disk, or else the first that the record names.
fn system_disk(record: &Record, vm: &Vm) -> Result<Option<Slot>, Failure> {
    let disks = placement::placed(record, vm, &own_mark(record, vm)?)?;
    let root = disks.iter().find(|placed| placed.is_root || placed.disk.interface.is_none());
    Ok(root.or(disks.first()).map(|placed| placed.slot).or_else(|| vm.config.boot_disk()))
}

fn slot_with(iso: &Image, vm: &Vm) -> Option<Slot> {
    let mut drives = vm.config.drives().into_iter();
    drives.find(|(_, drive)| file_names::is_any_copy(iso, drive.volume())).map(|(slot, _)| slot)
}

/// A free IDE or SATA slot in `boot_order` can only mean the CD, so that goes first.
fn free_slot(record: &Record, vm: &Vm) -> Result<Slot, Failure> {
    let in_boot_order = record.boot_order.iter().filter_map(|device| device.parse::<Slot>().ok());
    let named = in_boot_order.filter(|slot| matches!(slot.bus, Bus::Ide | Bus::Sata));
    let usual = ON_IDE.map(|index| Slot { bus: Bus::Ide, index });
    let full = || {
        Failure::new(Code::InvalidRecord, "the VM has no free IDE slot for its `cdrom`")
            .hint("name a free SATA slot for it in `boot_order`, after the disk")
    };
    named.chain(usual).find(|slot| is_free(record, vm, *slot)).ok_or_else(full)
}

fn is_free(record: &Record, vm: &Vm, slot: Slot) -> bool {
    let for_the_seed = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.seed.interface);
    let is_spoken_for = for_the_seed == Some(slot) || record.disks.iter().any(|disk| disk.interface == Some(slot));
    // A clone's ISO is its template's, and stays. Any other VM has it from what its record said before.
    let is_outdated = |drive: &Drive| record.template.is_none() && drive.holds_iso() && !drive.is_iso_seed();
    !is_spoken_for && vm.config.drive(slot).is_none_or(|drive| drive.is_empty_cdrom() || is_outdated(&drive))
}
