//! Takes off what we wrote and the record has dropped, and what the record names in `absent`.

use pvepipe_record::{Action, Change, Code, Failure, Item, Note, Part, Record, Slot, setting_family};

use crate::model::{Drive, Mark, Retired, STATE_DISKS, Vm, volume_hash};
use crate::plan::difference::Difference;
use crate::plan::retiring::Stamps;
use crate::plan::{Step, drift, effect, nics, own_mark, placement};

/// Those that the VM still has.
pub fn items(record: &Record, vm: &Vm, mark: &Mark) -> Vec<Item> {
    let dropped = mark.wrote.iter().filter(|item| record.has_dropped(item) && is_still_ours(vm, mark, item));
    let mut items: Vec<_> = dropped.chain(&record.absent).filter(|item| value(vm, item).is_some()).cloned().collect();
    items.sort();
    items.dedup();
    items
}

/// Somebody may have put a volume of their own where ours was.
fn is_still_ours(vm: &Vm, mark: &Mark, item: &Item) -> bool {
    let Item::Disk(slot) = item else { return true };
    let is_as_remembered = |drive: &Drive| mark.disks.get(slot).is_none_or(|hash| *hash == volume_hash(drive.volume()));
    !is_root(vm, mark, *slot) && vm.own_disks().any(|(own, drive)| own == *slot && is_as_remembered(&drive))
}

fn is_root(vm: &Vm, mark: &Mark, slot: Slot) -> bool {
    mark.disk.or(vm.config.boot_disk()) == Some(slot)
}

fn value(vm: &Vm, item: &Item) -> Option<String> {
    match item {
        Item::Tag(tag) => vm.config.tags().find(|has| has.eq_ignore_ascii_case(tag)).map(str::to_owned),
        Item::Vlan(index) => nics::read(vm, *index).get("tag").map(str::to_owned),
        Item::Disk(slot) => vm.config.drive(*slot).map(|drive| drive.volume().to_owned()),
        Item::Card(_) | Item::Setting(_) => vm.config.get(&item.to_string()).map(str::to_owned),
    }
}

/// Whether a running guest loses a device or a link by it.
pub fn interrupts(item: &Item) -> bool {
    match item {
        Item::Disk(_) | Item::Card(_) | Item::Vlan(_) => true,
        Item::Setting(key) => setting_family(key) == "usb",
        Item::Tag(_) => false,
    }
}

pub fn change(vm: &Vm, item: &Item) -> Change {
    let (action, setting) = match item {
        Item::Disk(_) => (Action::Detach, item.to_string()),
        Item::Tag(_) => (Action::Remove, "tags".into()),
        _ => (Action::Remove, item.to_string()),
    };
    let effect = effect::of_setting(vm, setting.trim_end_matches(".tag"), "");
    Change::new(action, setting).from(value(vm, item).unwrap_or_default()).effect(effect)
}

/// What the confirmation must have shown of the drives that are to go.
pub fn volumes_at_stake(record: &Record, vm: &Vm, mark: &Mark) -> Vec<String> {
    let drives = items(record, vm, mark).into_iter().filter(|item| matches!(item, Item::Disk(_)));
    drives.filter_map(|item| Some(format!("{} in {item} of VM {}", value(vm, &item)?, vm.vmid))).collect()
}

pub fn differences(record: &Record, vm: &Vm, mark: &Mark) -> Vec<Difference> {
    let difference = |item: &Item| Difference::for_sync(change(vm, item), "is no longer wanted, and is left on");
    items(record, vm, mark).iter().map(difference).collect()
}

/// For the confirmation: the guest is not asked before its disk goes.
pub fn advice(vm: &Vm, item: &Item) -> Option<Note> {
    let (slot, drive) = vm.config.disks().find(|(slot, _)| Item::Disk(*slot) == *item)?;
    let note = match drive.foreign_to(vm.vmid) {
        Some(what) => Note::new(slot, format!("holds {what}, which is only detached")),
        None => Note::new(slot, "keeps its contents, as an unused disk, until `prune`"),
    };
    Some(note.hint("in the guest, unmount it first, and take it out of /etc/fstab"))
}

/// Takes off one item, if it is still to go. The same write tells the mark, so that no run finds one without the other.
pub fn step(record: &Record, vm: &Vm, item: &Item, stamps: &Stamps) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    if !items(record, vm, &mark).contains(item) {
        return Ok(step);
    }
    step.changes.push(change(vm, item));
    match item {
        Item::Disk(slot) => detach(record, vm, *slot, stamps, &mut mark, &mut step)?,
        Item::Card(index) => {
            step.delete(item);
            mark.wrote.remove(&Item::Vlan(*index));
            drift::settle(record, vm, &mut mark, Part::Card(*index));
            drift::settle(record, vm, &mut mark, Part::Mtu(*index));
        }
        Item::Vlan(index) => {
            let mut card = nics::read(vm, *index);
            card.remove("tag");
            step.set(Item::Card(*index), card);
        }
        Item::Tag(tag) => {
            let others: Vec<_> = vm.config.tags().filter(|has| !has.eq_ignore_ascii_case(tag)).collect();
            step.put("tags", Some(others.join(";").as_str()).filter(|tags| !tags.is_empty()));
        }
        Item::Setting(key) => {
            if STATE_DISKS.contains(&key.as_str()) {
                require_unprotected(vm, item)?;
            }
            step.delete(key);
        }
    }
    mark.wrote.remove(item);
    step.set_mark(vm, &mark);
    Ok(step)
}

fn detach(
    record: &Record,
    vm: &Vm,
    slot: Slot,
    stamps: &Stamps,
    mark: &mut Mark,
    step: &mut Step,
) -> Result<(), Failure> {
    if is_root(vm, mark, slot) {
        let failure = Failure::new(Code::InvalidRecord, format!("`absent` names {slot}, which is the root disk"));
        return Err(failure.hint("take it out of `absent`"));
    }
    require_unprotected(vm, &Item::Disk(slot))?;
    placement::refuse_astray(record, vm, mark)?;
    let own = vm.own_disks().filter(|(own, _)| *own == slot);
    own.for_each(|(_, drive)| mark.leave(Retired::new(drive.volume(), slot, stamps)));
    mark.disks.remove(&slot);
    step.delete(slot);
    Ok(())
}

pub(crate) fn require_unprotected(vm: &Vm, what: &impl std::fmt::Display) -> Result<(), Failure> {
    if !vm.config.is_on("protection") {
        return Ok(());
    }
    let failure = Failure::new(Code::Protected, format!("VM {} is protected, so {what} cannot be taken off", vm.vmid));
    Err(failure.hint("set options.protection to false, and apply first"))
}
