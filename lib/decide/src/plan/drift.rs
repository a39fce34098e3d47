//! How a VM that has booted differs from the first boot that its record now describes.

use pvepipe_record::{Item, Part, Parts, Record, ssh_keys};

use super::{native, native_keys};
use crate::model::{Mark, Vm};

/// Notes in the mark that the guest has all of the record's first-boot content.
pub(crate) fn note_delivery(record: &Record, mark: &mut Mark) {
    mark.seed = Some(record.first_boot_hash());
    mark.parts = record.first_boot_parts();
    mark.keys = key_ids(record).collect();
    mark.user = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.user.clone());
}

pub(crate) fn wanted_keys(record: &Record) -> Vec<String> {
    record.cloud_init.iter().flat_map(|cloud_init| cloud_init.authorized_keys()).collect()
}

pub(crate) fn key_ids(record: &Record) -> impl Iterator<Item = String> {
    wanted_keys(record).into_iter().filter_map(|key| ssh_keys::id(&key))
}

/// A mark from an earlier release has one hash for the whole. It gains the parts of a record that has that hash: this
/// one, or this one with the name and the keys that the VM still has.
pub fn with_parts(record: &Record, vm: &Vm, mut mark: Mark) -> Mark {
    if !mark.parts.is_empty() || mark.seed.is_none() {
        return mark;
    }
    let as_named = Record { name: Some(mark.name.clone()), ..record.clone() };
    let mut as_keyed = as_named.clone();
    as_keyed.cloud_init.get_or_insert_default().ssh_keys =
        native_keys::decode(vm.config.get("sshkeys").unwrap_or_default());
    if let Some(earlier) = [as_named, as_keyed].iter().find(|earlier| Some(earlier.first_boot_hash()) == mark.seed) {
        note_delivery(earlier, &mut mark);
    }
    mark
}

/// The parts that differ. Where that cannot be told, it is the base.
pub fn of(record: &Record, vm: &Vm, mark: &Mark) -> Vec<Part> {
    if record.delivery().is_none() {
        return Vec::new();
    }
    let (has, wanted) = (with_parts(record, vm, mark.clone()).parts, record.first_boot_parts());
    let mut parts = if has.is_empty() { vec![Part::Base] } else { differing(&has, &wanted) };
    // What a device was told no longer matters once the device is gone.
    parts.retain(|part| {
        wanted.contains_key(part) || device_of(*part).is_none_or(|device| vm.config.get(&device.to_string()).is_some())
    });
    // The mark keeps a detached disk's mount until `prune`, as its owner may want the disk back.
    let is_taken_off = |slot| !record.asks_for(&Item::Disk(slot)) && mark.left.iter().any(|left| left.slot == slot);
    parts.retain(|part| !matches!(*part, Part::Mount(slot) if is_taken_off(slot)));
    // What a record leaves out is no difference, so one that Proxmox's own settings bear out needs no hash.
    let has_password = record.cloud_init.as_ref().is_some_and(|cloud_init| cloud_init.password_hash.is_some());
    if parts.is_empty() || !native::speaks_for(record, vm, mark) || (has_password && mark.seed.is_some()) {
        return parts;
    }
    match &native::unmet(record, vm)[..] {
        [] => Vec::new(),
        [(key, _)] if key == "sshkeys" => vec![Part::Keys],
        _ => parts,
    }
}

fn differing(has: &Parts, wanted: &Parts) -> Vec<Part> {
    let added = wanted.keys().filter(|part| !has.contains_key(part));
    has.keys().chain(added).filter(|part| has.get(part) != wanted.get(part)).copied().collect()
}

pub(crate) fn device_of(part: Part) -> Option<Item> {
    match part {
        Part::Card(index) | Part::Mtu(index) => Some(Item::Card(index)),
        Part::Mount(slot) => Some(Item::Disk(slot)),
        Part::Base | Part::Keys | Part::Ref => None,
    }
}

/// Whether `sync` can rotate the guest's keys. It needs one that stays.
pub fn has_other_keys(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    of(record, vm, mark).contains(&Part::Keys) && !wanted_keys(record).is_empty()
}

/// Notes that the guest now has this part as the record says.
pub fn settle(record: &Record, vm: &Vm, mark: &mut Mark, part: Part) {
    *mark = with_parts(record, vm, mark.clone());
    match record.first_boot_parts().remove(&part) {
        // One part alone would make all the others look changed.
        _ if mark.parts.is_empty() => {}
        Some(hash) => drop(mark.parts.insert(part, hash)),
        None => drop(mark.parts.remove(&part)),
    }
}
