//! Notices a disk whose volume is not in its slot, as after somebody has swapped, moved or detached it by hand.
//!
//! A volume is known by its serial, else by its size where two have plainly changed places, else by the mark's memory of
//! its name. That comes last, as a restore or a move gives the names out anew.

use std::cmp::Reverse;

use pvepipe_record::{Code, Failure, Note, Phase, Slot, Verb};

use crate::model::{Drive, GIB, Mark, Vm};

/// What a record says of the disk in one slot.
pub struct Expected {
    pub slot: Slot,
    pub serial: Option<String>,
    pub size_gib: Option<u32>,
    pub storage: Option<String>,
    pub is_root: bool,
    pub is_renewable: bool,
}

pub struct Astray {
    pub slot: Slot,
    message: String,
    hint: String,
}

impl Astray {
    pub fn note(&self) -> Note {
        let message = format!("{}, so it is left as it is", self.message);
        Note::new(self.slot, message).hint(&self.hint).code(Note::DISK_ASTRAY).verb(Verb::Edit)
    }

    pub fn failure(&self) -> Failure {
        Failure::new(Code::Unfinished, format!("{} {}", self.slot, self.message)).hint(&self.hint)
    }
}

pub fn find(expected: &[Expected], vm: &Vm, mark: &Mark) -> Vec<Astray> {
    // Nobody's data is on a VM that has never run.
    if mark.phase == Phase::New {
        return Vec::new();
    }
    let search = Search { expected, vm, mark };
    let astray = |disk: &Expected| match vm.config.drive(disk.slot) {
        Some(drive) => search.holds_another(disk, &drive),
        // `replace` gives a VM whose owner took its root disk out a new one.
        None if disk.is_root => None,
        None => search.is_in_another_slot(disk).or_else(|| search.is_detached(disk)),
    };
    expected.iter().filter_map(astray).collect()
}

struct Search<'a> {
    expected: &'a [Expected],
    vm: &'a Vm,
    mark: &'a Mark,
}

fn fits(disk: &Expected, drive: &Drive) -> bool {
    drive.size().zip(disk.size_gib).is_some_and(|(bytes, gib)| bytes / GIB == u64::from(gib))
}

impl Search<'_> {
    fn holds_another(&self, disk: &Expected, drive: &Drive) -> Option<Astray> {
        let home = self.home_of(disk.slot, drive).filter(|home| *home != disk.slot)?;
        let hint = "put each volume back in its slot, or give the record's disks the `interface` that they now have. \
            If all is as it should be, take disks=… out of the pvepipe line in the VM's notes";
        let message = format!("holds {}, which seems to be the disk of {home}", drive.volume());
        Some(Astray { slot: disk.slot, message, hint: hint.into() })
    }

    fn is_in_another_slot(&self, disk: &Expected) -> Option<Astray> {
        let (slot, drive) = self.vm.own_disks().find(|(slot, drive)| self.home_of(*slot, drive) == Some(disk.slot))?;
        let message = format!("is empty, and its volume {} is in {slot}", drive.volume());
        let hint = format!("put it back, or give the record's disk the `interface` {slot}");
        Some(Astray { slot: disk.slot, message, hint })
    }

    fn is_detached(&self, disk: &Expected) -> Option<Astray> {
        let (vm, mark, slot) = (self.vm, self.mark, disk.slot);
        let may_be_it = |drive: &Drive| match mark.remembered_slot(drive) {
            Some(remembered) => remembered == slot,
            // A volume that `sync` took off is this disk's again, if its slot has come back into the record.
            None if mark.leaving_of(drive).is_some() => mark.leaving_of(drive).is_some_and(|left| left.slot == slot),
            // Without a memory, a disk that is new to the record looks the same as one that was detached.
            None if mark.disks.is_empty() => disk.storage.is_none() || disk.storage.as_deref() == drive.storage(),
            None => mark.disks.contains_key(&slot),
        };
        let is_replaced = |drive: &Drive| mark.retires(drive) || mark.kept.iter().any(|kept| kept == drive.volume());
        let candidates = vm.config.unused().filter(|(_, drive)| drive.foreign_to(vm.vmid).is_none());
        let candidates = candidates.filter(|(_, drive)| may_be_it(drive) && !is_replaced(drive));
        // The source of an earlier move came from this slot too, but the volume that left last has the latest contents.
        let lateness = |drive: &Drive| mark.left.iter().position(|left| Some(left) == mark.leaving_of(drive));
        let (key, drive) =
            candidates.min_by_key(|(_, drive)| (mark.remembered_slot(drive).is_none(), Reverse(lateness(drive))))?;
        let is_left_for_prune = mark.leaving_of(&drive).is_some();
        let blank = if is_left_for_prune {
            "to get a blank disk, and have prune free this one"
        } else {
            "to keep it, and get a blank disk too"
        };
        let (set, volume) = (format!("qm set {}", vm.vmid), drive.volume());
        let hint = format!(
            "to attach it again: {set} --{slot} {volume}\n\
            to drop it with its contents: {set} --delete {key}\n\
            {blank}: {set} --{slot} {}:{}",
            disk.storage.as_deref().unwrap_or("STORAGE"),
            disk.size_gib.unwrap_or(1)
        );
        Some(Astray { slot, message: format!("is empty, and its volume may be {volume}, detached as {key}"), hint })
    }

    /// The slot to which the volume in `slot` belongs, where anything tells.
    fn home_of(&self, slot: Slot, drive: &Drive) -> Option<Slot> {
        self.by_serial(slot, drive)
            .or_else(|| self.by_size(slot, drive))
            .or_else(|| self.by_earlier_size(slot))
            .or_else(|| self.by_memory(slot, drive))
    }

    fn expected_in(&self, slot: Slot) -> Option<&Expected> {
        self.expected.iter().find(|disk| disk.slot == slot)
    }

    fn by_serial(&self, slot: Slot, drive: &Drive) -> Option<Slot> {
        let serial = drive.0.get("serial")?;
        let matching = self.expected.iter().filter(|disk| disk.serial.as_deref() == Some(serial));
        matching.map(|disk| disk.slot).min_by_key(|home| *home != slot)
    }

    fn by_size(&self, slot: Slot, drive: &Drive) -> Option<Slot> {
        let here = self.expected_in(slot).filter(|here| here.size_gib.is_some() && !fits(here, drive))?;
        let has_changed_places = |there: &&Expected| match self.vm.config.drive(there.slot) {
            Some(other) => fits(here, &other),
            None => here.is_renewable && there.size_gib > here.size_gib && self.mark.disks.is_empty(),
        };
        self.expected.iter().filter(|there| fits(there, drive)).find(has_changed_places).map(|there| there.slot)
    }

    /// For a swap that `by_size` cannot see, as the record gives one of the disks no size, or a new one.
    fn by_earlier_size(&self, slot: Slot) -> Option<Slot> {
        // `replace` itself puts smaller volumes in the slots.
        if self.mark.is_down_for_replace() {
            return None;
        }
        let is_partner = |other: &Slot| self.seems_moved(slot, *other) || self.seems_moved(*other, slot);
        self.mark.sizes.keys().copied().find(is_partner)
    }

    /// No volume shrinks. So one that was larger than what is now in `home` may be in a slot whose volume has grown.
    fn seems_moved(&self, home: Slot, to: Slot) -> bool {
        let gib_before = |slot| self.mark.sizes.get(&slot).copied().filter(|_| self.mark.disks.contains_key(&slot));
        let gib_now = |slot| Some(self.vm.config.drive(slot)?.size()? / GIB);
        let (Some(home_before), Some(to_before), Some(to_now)) = (gib_before(home), gib_before(to), gib_now(to)) else {
            return false;
        };
        let has_grown = to_now > to_before;
        match gib_now(home) {
            Some(home_now) => {
                // If both fit, the record has followed the volumes to their new slots.
                let is_unexplained = self.misfits(home) || self.misfits(to);
                has_grown && home_now < home_before && to_now >= home_before && is_unexplained
            }
            // An empty slot says less, as its volume may have been deleted.
            None => has_grown && to_now == home_before && self.misfits(to),
        }
    }

    /// Whether the record has a disk in this slot, and does not give it the size that it has.
    fn misfits(&self, slot: Slot) -> bool {
        self.expected_in(slot).zip(self.vm.config.drive(slot)).is_some_and(|(disk, drive)| !fits(disk, &drive))
    }

    fn by_memory(&self, slot: Slot, drive: &Drive) -> Option<Slot> {
        let remembered = self.mark.remembered_slot(drive)?;
        let is_meant_here = match (self.expected_in(slot), self.expected_in(remembered)) {
            (None, _) => false,
            // The record has followed the disk to its new slot.
            (Some(here), None) => !here.is_renewable || fits(here, drive),
            (Some(here), Some(there)) => {
                let is_the_only_one_left = here.size_gib.is_none() && there.size_gib.is_some();
                (fits(here, drive) || is_the_only_one_left) && !fits(there, drive)
            }
        };
        Some(if is_meant_here { slot } else { remembered })
    }
}
