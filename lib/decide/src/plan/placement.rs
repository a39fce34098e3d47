//! Which of a VM's drives each of a record's disks means, and above all which is the root: `replace` frees that one.

use std::collections::BTreeSet;

use pvepipe_record::{Action, Bus, Change, Code, Disk, Failure, Item, Phase, Record, Slot};

use super::astray::{self, Astray, Expected};
use crate::model::{Drive, GIB, Mark, Vm, volume_hash};

const FIRST_SCSI: Slot = Slot { bus: Bus::Scsi, index: 0 };

/// One of the record's disks, and what is in its slot.
pub struct Placed {
    pub slot: Slot,
    pub disk: Disk,
    pub drive: Option<Drive>,
    /// It is made from the image or the template.
    pub is_root: bool,
}

/// Where a new VM's image goes.
pub fn image_slot(record: &Record) -> Option<Slot> {
    Some(record.image_disk()?.interface.unwrap_or(FIRST_SCSI))
}

/// The root disk of a VM that we did not build, where its config leaves no doubt.
pub fn evident_root(record: &Record, vm: &Vm) -> Option<Slot> {
    let all: Vec<_> = vm.own_disks().map(|(slot, _)| slot).collect();
    let bootable: Vec<_> =
        all.iter().copied().filter(|slot| vm.config.boot_order().contains(&slot.to_string())).collect();
    let named = record.image_disk().and_then(|disk| disk.interface);
    match (&all[..], &bootable[..]) {
        ([only], _) | (_, [only]) => Some(*only),
        _ => named.filter(|slot| Some(*slot) == vm.config.boot_disk()),
    }
}

/// The record's disks that may be changed. That leaves out a slot that holds another VM's volume or a host's device, and
/// a disk that is astray.
pub fn placed(record: &Record, vm: &Vm, mark: &Mark) -> Result<Vec<Placed>, Failure> {
    let astray = astray(record, vm, mark)?;
    let mut all = in_their_slots(record, vm, mark)?;
    all.retain(|placed| placed.foreign_to(vm).is_none() && astray.iter().all(|astray| astray.slot != placed.slot));
    Ok(all)
}

/// The record's disks whose volumes are not in their slots.
pub fn astray(record: &Record, vm: &Vm, mark: &Mark) -> Result<Vec<Astray>, Failure> {
    let own = in_their_slots(record, vm, mark)?.into_iter().filter(|placed| placed.foreign_to(vm).is_none());
    let expected = |placed: Placed| Expected {
        slot: placed.slot,
        serial: placed.disk.guest_serial(),
        size_gib: placed.disk.size_gib,
        is_root: placed.is_root,
        is_renewable: placed.is_renewable(),
        storage: placed.disk.storage,
    };
    Ok(astray::find(&own.map(expected).collect::<Vec<_>>(), vm, mark))
}

/// A first boot would format such a disk, and `replace` might wipe it.
pub fn refuse_astray(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    astray(record, vm, mark)?.first().map_or(Ok(()), |astray| Err(astray.failure()))
}

/// Notes in the mark which volume each slot has. What it knew of a disk that is astray stays.
pub fn remember(record: &Record, vm: &Vm, mark: &mut Mark) -> Result<(), Failure> {
    let astray: Vec<_> = astray(record, vm, mark)?.iter().map(|astray| astray.slot).collect();
    disown_replaced_disks(record, vm, mark);
    // The slot that a stray volume came from may look in order, with another volume in it.
    let strays: Vec<_> = astray.iter().filter_map(|slot| vm.config.drive(*slot)).collect();
    let is_a_stray = |hash: &str| strays.iter().any(|drive| volume_hash(drive.volume()) == hash);
    mark.disks.retain(|slot, hash| astray.contains(slot) || is_a_stray(hash));
    mark.sizes.retain(|slot, _| mark.disks.contains_key(slot));
    for (slot, drive) in vm.own_disks().filter(|(slot, _)| !astray.contains(slot)) {
        if mark.remembered_slot(&drive).is_none() && !mark.disks.contains_key(&slot) {
            mark.disks.insert(slot, volume_hash(drive.volume()));
            mark.sizes.extend(drive.size().map(|bytes| (slot, bytes / GIB)));
        }
    }
    Ok(())
}

/// Comes before the mark forgets a volume's name. What is then in a slot that the record has dropped, and that our volume
/// has left, is somebody else's.
pub(super) fn disown_replaced_disks(record: &Record, vm: &Vm, mark: &mut Mark) {
    for (slot, hash) in &mark.disks {
        let has_left = vm.config.drive(*slot).is_none_or(|drive| volume_hash(drive.volume()) != *hash);
        if has_left && !record.asks_for(&Item::Disk(*slot)) {
            mark.wrote.remove(&Item::Disk(*slot));
        }
    }
}

/// The record's disks whose slot holds something that is not the VM's, each with what that is.
pub fn foreign(record: &Record, vm: &Vm, mark: &Mark) -> Result<Vec<(String, Placed)>, Failure> {
    let all = in_their_slots(record, vm, mark)?.into_iter();
    Ok(all.filter_map(|placed| Some((placed.foreign_to(vm)?, placed))).collect())
}

/// The record's disks in their slots. A clone's root disk is among them even where the record does not mention it. A
/// disk that its owner is detaching is not.
fn in_their_slots(record: &Record, vm: &Vm, mark: &Mark) -> Result<Vec<Placed>, Failure> {
    let is_built =
        |slot: &Slot| mark.phase != Phase::New || record.template.is_some() || vm.config.drive(*slot).is_some();
    // The mark goes before the boot order, which anybody can change, and which drops a disk that is detached.
    let root = mark.disk.or(vm.config.boot_disk().filter(|_| mark.phase != Phase::New)).filter(is_built);
    let place = |disk: Disk| {
        let slot = disk.interface.or(root).unwrap_or(FIRST_SCSI);
        let is_root = disk.from_image || (record.template.is_some() && Some(slot) == root);
        let drive = vm.config.drive(slot);
        let as_before = || size_to_regain(drive.as_ref().filter(|_| is_root)?, mark);
        Placed { slot, is_root, disk: Disk { size_gib: disk.size_gib.or_else(as_before), ..disk }, drive }
    };
    let mut all: Vec<_> = record.disks.iter().cloned().map(place).collect();
    if record.template.is_some() && root.is_some() && !all.iter().any(|placed| placed.is_root) {
        all.push(place(Disk::default()));
    }
    let mut seen = BTreeSet::new();
    for Placed { slot, drive, disk, is_root } in &all {
        let elsewhere = root.filter(|root| root != slot && *is_root);
        let problem = match elsewhere {
            Some(root) => format!("says `from_image`, but this VM's root disk is {root}"),
            None if *is_root && root.is_none() && drive.is_some() => "says `from_image`, but holds another disk".into(),
            None if !seen.insert(*slot) => "is the boot disk, which another of the record's disks means too".into(),
            None if drive.as_ref().is_some_and(Drive::is_cdrom) => "is a CD drive in this VM".into(),
            None if Some(*slot) == root && (disk.mount.is_some() || disk.wipe_on_replace) => {
                "is the root disk, so it takes no `mount` and no `wipe_on_replace`".into()
            }
            None => continue,
        };
        return Err(
            Failure::new(Code::InvalidRecord, format!("{slot} {problem}")).hint("give the disk another `interface`")
        );
    }
    all.retain(|placed| !vm.config.is_leaving(&placed.slot.to_string()));
    Ok(all)
}

/// The GiB to which `replace` grows a new root disk that is smaller than the old one.
fn size_to_regain(root: &Drive, mark: &Mark) -> Option<u32> {
    let is_rebuilding = mark.is_down_for_replace();
    let before = mark.size.filter(|before| is_rebuilding && root.size().is_none_or(|size| size < *before))?;
    before.div_ceil(GIB).try_into().ok()
}

impl Placed {
    fn foreign_to(&self, vm: &Vm) -> Option<String> {
        self.drive.as_ref()?.foreign_to(vm.vmid)
    }

    /// The storage that the record wants it on, if it is on another.
    pub fn other_storage<'a>(&'a self, record: &'a Record) -> Option<&'a str> {
        let has = self.drive.as_ref()?.storage();
        let of_clone = record.clone_storage().filter(|_| self.is_root);
        self.disk.storage.as_deref().or(of_clone).filter(|wanted| has != Some(wanted))
    }

    /// Whether `replace` gives it a new volume.
    pub fn is_renewable(&self) -> bool {
        self.is_root || self.disk.wipe_on_replace
    }

    /// It still holds a volume that `replace` is retiring. The record has a say too: its owner may have thought again.
    pub fn is_retiring(&self, mark: &Mark) -> bool {
        self.is_renewable() && self.drive.as_ref().is_some_and(|drive| mark.retires(drive))
    }

    /// Whether it is to be allocated now.
    pub(super) fn is_wanting(&self, record: &Record, vm: &Vm, mark: &Mark) -> bool {
        match self.drive {
            Some(_) => vm.is_being_rebuilt(mark, record) && self.is_retiring(mark),
            // The owner of a VM that has booted took its root out for a reason.
            None => !self.is_root || vm.awaits_first_boot(mark, record),
        }
    }

    /// What the record's status reports of making the disk.
    fn reported_making<'a>(&self, record: &'a Record) -> Option<&'a str> {
        let makes_it = |change: &&Change| change.action == Action::Allocate && change.setting == self.slot.to_string();
        record.status.changes.iter().rfind(makes_it)?.after.as_deref()
    }

    pub(super) fn was_just_made(&self, record: &Record) -> bool {
        self.reported_making(record).is_some()
    }

    /// Whether that report has this size already. The record may have been edited between two stages.
    pub(super) fn was_reported_with(&self, record: &Record, size: &str) -> bool {
        self.reported_making(record).is_some_and(|what| what.split(", ").any(|part| part == size))
    }
}
