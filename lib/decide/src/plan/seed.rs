//! Delivers cloud-init before a first boot, so that the guest sees exactly one `cidata` drive. After it, only notes.

use pvepipe_record::{Action, Bus, Change, CloudInit, Code, Delivery, Failure, FirstBoot, Note, Record, Slot};

use super::{Step, drift, native, native_keys, own_mark, since_first_boot};
use crate::model::{Drive, Mark, Props, Storage, Storages, Vm, file_names, storage_of};

/// The last SCSI slot, out of the way of disks that are added later.
const ON_SCSI: Slot = Slot { bus: Bus::Scsi, index: 30 };
const ON_IDE: [u8; 4] = [2, 0, 1, 3];

/// What the guest is to read.
#[derive(Clone, Debug)]
pub enum Medium {
    Native,
    /// `gone` is an attached seed that its storage no longer has.
    Iso {
        volume: String,
        gone: Option<String>,
    },
    /// The value of `cicustom`.
    Snippets(String),
}

/// The storage for an ISO. A shared one is best, as a local ISO keeps the VM from migrating.
pub fn iso_storage<'a>(
    record: &Record,
    storages: &'a Storages,
    may_upload: impl Fn(&str) -> bool,
) -> Result<&'a Storage, Failure> {
    let has_choice = storages.holding("iso").count() > 1;
    let best = storages
        .holding("iso")
        .min_by_key(|storage| (has_choice && !may_upload(&storage.id), !storage.shared, storage.id != "local"));
    let named = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.seed.storage.as_deref());
    storages.usable(named.or(best.map(|storage| storage.id.as_str())).unwrap_or("local"), "iso")
}

/// The seed of this record's own that is attached.
pub fn attached(record: &Record, vm: &Vm) -> Option<(Slot, String)> {
    let mut drives = vm.config.drives().into_iter();
    let is_own =
        |volume: &str| file_names::is_seed_of(record, volume) || file_names::is_seed_for(record, vm.vmid, volume);
    let (slot, drive) = drives.find(|(_, drive)| drive.holds_iso() && is_own(drive.volume()))?;
    Some((slot, drive.volume().into()))
}

pub(crate) fn is_delivered(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    let has_medium =
        if record.delivery() == Some(Delivery::Iso) { attached(record, vm).is_some() } else { native::has_drive(vm) };
    has_medium && mark.seed == Some(record.first_boot_hash())
}

/// The record's delivery. A new VM whose record has dropped all its cloud-init gets Proxmox's drive, with nothing of it.
pub fn delivery(record: &Record, vm: &Vm) -> Option<Delivery> {
    let was_seeded = vm.mark_for(record).is_some_and(|mark| vm.is_new(&mark) && mark.seed.is_some());
    record.delivery().or(was_seeded.then_some(Delivery::Native))
}

pub fn step(record: &Record, vm: &Vm, medium: &Medium) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    if !vm.awaits_first_boot(&mark, record) {
        return Ok(Step { differences: since_first_boot::differences(record, vm, &mark), ..Step::default() });
    }
    let mut step = native::withdrawal(record, vm);
    let slot = drives(record, vm, medium, &mut step)?;
    let mut settings = native::settings(record);
    // A seed of ours needs none of these. But a value that the record has overridden must not be inherited by a later one.
    if !matches!(medium, Medium::Native) {
        settings.retain(|(key, _)| key.starts_with("ipconfig") || vm.config.get(key).is_some());
    }
    for (key, value) in settings.iter().filter(|(key, value)| !native::same(key, vm.config.get(key), value)) {
        let before = vm.config.get(key).map(|value| native::show(key, value));
        step.changes.push(Change::set(key, before.as_deref(), native::show(key, value)));
        step.set(key, value);
    }
    let hash = Some(record.first_boot_hash());
    let password = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.password_hash.as_ref());
    if let (Medium::Native, Some(password), true) = (medium, password, mark.seed != hash) {
        step.set("cipassword", password);
        step.changes.push(Change::set("cipassword", None, "(a hash)"));
    }
    snippets(vm, medium, &mut step);
    if matches!(medium, Medium::Native) {
        let seeded = step.outcome(vm);
        native_keys::check(seeded.config.get("sshkeys").unwrap_or_default())?;
        native::make_usable(&seeded, &mut step);
    }
    let seeded = step.outcome(vm);
    mark.told = native::keys(record).into_iter().filter(|key| seeded.config.get(key).is_some()).collect();
    drift::note_delivery(record, &mut mark);
    // A first boot gives the guest an identity of its own.
    (mark.first_name, mark.instance_id, mark.reseed) = (None, None, None);
    step.set_mark(vm, &mark);
    if step.write.is_none() {
        keep_out_of_boot_order(record, vm, slot, &mut step);
    }
    if slot.bus == Bus::Ide && vm.config.get("bios") == Some("ovmf") {
        let note = Note::new(slot, "holds the seed, which a guest under OVMF may not see on IDE");
        step.notes.push(note.hint(r#"set cloud_init.seed.interface to "scsi30""#));
    }
    Ok(step)
}

/// Names our snippets in `cicustom`, or takes them out. A template's own stay, unless ours take their part.
fn snippets(vm: &Vm, medium: &Medium, step: &mut Step) {
    let have = vm.config.snippets();
    let mut wanted = have.clone();
    have.iter().filter(|(_, volume)| file_names::is_seed(volume)).for_each(|(part, _)| wanted.remove(part));
    if matches!(medium, Medium::Native) && wanted.iter().next().is_some() {
        step.notes.push(Note::new("cicustom", format!("overrides part of the record's cloud-init: {wanted}")));
    }
    let mut changes = Vec::new();
    if let Medium::Snippets(ours) = medium {
        changes.push(Change::set("seed", None, "snippets"));
        for (part, volume) in Props::parse(ours, "").iter() {
            let lost = |theirs| Change::set("cicustom", Some(theirs), format!("the record's own {part} snippet"));
            changes.extend(wanted.get(part).map(lost));
            wanted.set(part, volume);
        }
    }
    if have.iter().chain(wanted.iter()).any(|(part, _)| have.get(part) != wanted.get(part)) {
        step.put("cicustom", Some(wanted.to_string().as_str()).filter(|line| !line.is_empty()));
        step.changes.extend(changes);
    }
}

/// Puts the medium in its drive, removes every other seed drive, and gives the slot.
fn drives(record: &Record, vm: &Vm, medium: &Medium, step: &mut Step) -> Result<Slot, Failure> {
    let place = record.cloud_init.as_ref().map(|cloud_init| cloud_init.seed.clone()).unwrap_or_default();
    let mut seeds = vm.config.drives();
    seeds.retain(|(_, drive)| drive.is_native_seed() || drive.is_iso_seed());
    let fits = |drive: &Drive| match medium {
        Medium::Iso { volume, gone } => is_same_seed(drive.volume(), volume) && gone.as_deref() != Some(drive.volume()),
        _ => drive.is_native_seed(),
    };
    let kept = seeds.iter().find(|(slot, drive)| fits(drive) && place.interface.is_none_or(|asked| asked == *slot));
    let slot = match kept {
        Some((slot, _)) => *slot,
        None => free_slot(record, vm, place.interface)?,
    };
    let others: Vec<_> = seeds.iter().filter(|(other, _)| *other != slot).collect();
    others.iter().for_each(|(other, _)| step.delete(other));
    match medium {
        _ if kept.is_some() => {}
        Medium::Iso { volume, .. } => {
            step.set(slot, format!("{volume},media=cdrom"));
            let storage = storage_of(volume);
            step.changes.push(Change::set("seed", None, format!("an ISO on {storage}, at {slot}")));
        }
        // Proxmox's drive has a fixed volume name, so the old one must be gone before another is made.
        _ if others.iter().any(|(_, drive)| drive.is_native_seed()) => {}
        _ => {
            let beside_root = || vm.config.drive(vm.config.boot_disk()?)?.storage().map(str::to_owned);
            let homeless = || {
                Failure::new(Code::InvalidRecord, "the VM has no disk, so its cloud-init drive has no storage")
                    .hint("give it a `template`, or an `image` and a disk; or set cloud_init.seed.storage")
            };
            let storage = place.storage.or_else(beside_root).ok_or_else(homeless)?;
            step.set(slot, format!("{storage}:cloudinit"));
            step.changes.push(Change::set("seed", None, format!("Proxmox's cloud-init drive on {storage}, at {slot}")));
        }
    }
    Ok(slot)
}

/// Two uploads of one content differ only in their nonce, and either will do.
pub fn is_same_seed(one: &str, other: &str) -> bool {
    let without_nonce = |volume: &str| volume.rsplit_once('_').map(|(start, _)| start.to_owned());
    without_nonce(one) == without_nonce(other)
}

fn free_slot(record: &Record, vm: &Vm, asked: Option<Slot>) -> Result<Slot, Failure> {
    let has_virtio = vm.config.get("scsihw").is_some_and(|controller| controller.starts_with("virtio"));
    let candidates: Vec<_> = match asked {
        Some(slot) => vec![slot],
        None if has_virtio => (0..=ON_SCSI.index).rev().map(|index| Slot { index, ..ON_SCSI }).collect(),
        None => ON_IDE.iter().map(|&index| Slot { bus: Bus::Ide, index }).collect(),
    };
    let is_free = |slot: &Slot| {
        let reusable = |drive: Drive| drive.is_empty_cdrom() || drive.is_iso_seed() || drive.is_native_seed();
        vm.config.drive(*slot).is_none_or(reusable) && record.disks.iter().all(|disk| disk.interface != Some(*slot))
    };
    let full = || {
        Failure::new(Code::SeedFailed, "the VM has no free slot for its seed")
            .hint("name one in cloud_init.seed.interface")
    };
    candidates.into_iter().find(is_free).ok_or_else(full)
}

/// Proxmox appends every CD drive that it is sent to the boot order, even when the same call sets that order.
pub(super) fn keep_out_of_boot_order(record: &Record, vm: &Vm, slot: Slot, step: &mut Step) {
    let (mut order, device) = (vm.config.boot_order(), slot.to_string());
    let is_ours = vm.config.drive(slot).is_some_and(|drive| !drive.is_native_seed());
    if is_ours && order.len() > 1 && order.last() == Some(&device) && !record.boot_order.contains(&device) {
        order.pop();
        step.set("boot", format!("order={}", order.join(";")));
    }
}

/// The note for a VM whose seed is on a storage that only its node has. It can then neither migrate, nor start where HA
/// or a restore takes it.
pub fn tie_note(record: &Record, vm: &Vm, storages: &Storages) -> Option<Note> {
    let (_, volume) = attached(record, vm)?;
    let storage = storages.get(storage_of(&volume)).filter(|storage| !storage.shared)?;
    let message = format!("is on {}, which is not shared, so the VM cannot migrate with it", storage.id);
    let eject = format!("pve-vm list --stack {} --name {} | pve-seed eject", record.stack(), record.label());
    Some(Note::new("seed", message).hint(format!("after the first boot: {eject}")).code(Note::TIED_TO_NODE))
}

/// Whether this run has started the first boot and seen it finish, and the record does not need its seed any longer.
pub fn has_served(record: &Record) -> bool {
    let is_kept = record.cloud_init.as_ref().is_some_and(CloudInit::keeps_its_seed);
    record.status.first_boot == Some(FirstBoot::Finished) && record.delivery() == Some(Delivery::Iso) && !is_kept
}

/// Takes the ISO out of its drive, which a running VM allows on any bus. `was_in` is where it was when this began.
pub fn eject(record: &Record, vm: &Vm, was_in: Option<Slot>) -> Result<Step, Failure> {
    own_mark(record, vm)?;
    let mut step = Step::default();
    if let Some((slot, volume)) = attached(record, vm) {
        step.set(slot, "none,media=cdrom");
        step.changes.push(Change::new(Action::Remove, "seed").from(volume));
    } else if let Some((slot, _)) =
        vm.config.drives().iter().rfind(|(slot, drive)| drive.is_empty_cdrom() && is_ejected_from(vm, *slot, was_in))
    {
        keep_out_of_boot_order(record, vm, *slot, &mut step);
    }
    Ok(step)
}

/// Whether the boot order names this slot only because a seed has just been taken out of it.
fn is_ejected_from(vm: &Vm, slot: Slot, was_in: Option<Slot>) -> bool {
    let is_last = vm.config.boot_order().last() == Some(&slot.to_string());
    is_last && (was_in == Some(slot) || slot == ON_SCSI)
}
