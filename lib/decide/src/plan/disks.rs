//! Disks: import, attach, grow, set options; then the boot order. Nothing here shrinks, moves or removes a volume.

use std::collections::BTreeSet;

use pvepipe_record::{Action, Bus, Change, Code, Disk, Effect, Failure, Note, Phase, Record, Slot};

use super::{Step, effect, origin, own_mark};
use crate::model::{Drive, GIB, Mark, Props, Vm, show_size, spelling};

const FIRST_SCSI: Slot = Slot { bus: Bus::Scsi, index: 0 };

/// One of the record's disks, and what is in its slot.
pub struct Placed {
    pub slot: Slot,
    pub disk: Disk,
    pub drive: Option<Drive>,
    /// It is made from the image or the template.
    pub is_root: bool,
}

/// The record's disks in their slots. A clone's root disk is among them even where the record does not mention it.
pub fn placed(record: &Record, vm: &Vm, mark: &Mark) -> Result<Vec<Placed>, Failure> {
    // Until the image is in, a new VM's boot order names one of its blank disks.
    let boot = vm.config.boot_disk().filter(|_| record.template.is_some() || mark.phase != Phase::New);
    let place = |disk: Disk| {
        let slot = disk.interface.or(boot).unwrap_or(FIRST_SCSI);
        let is_root = disk.from_image || (record.template.is_some() && Some(slot) == boot);
        Placed { slot, drive: vm.config.drive(slot), is_root, disk }
    };
    let mut all: Vec<_> = record.disks.iter().cloned().map(place).collect();
    if record.template.is_some() && boot.is_some() && !all.iter().any(|placed| placed.is_root) {
        all.push(place(Disk::default()));
    }
    let mut seen = BTreeSet::new();
    for Placed { slot, drive, disk, is_root } in &all {
        let problem = if !seen.insert(*slot) {
            "is the boot disk, which another of the record's disks means too"
        } else if drive.as_ref().is_some_and(Drive::is_cdrom) {
            "is a CD drive in this VM"
        } else if *is_root && (disk.mount.is_some() || disk.wipe_on_replace) {
            "is the root disk, so it takes no `mount` and no `wipe_on_replace`"
        } else {
            continue;
        };
        return Err(
            Failure::new(Code::InvalidRecord, format!("{slot} {problem}")).hint("give the disk another `interface`")
        );
    }
    Ok(all)
}

impl Placed {
    /// Its slot is empty, or holds a volume that `replace` has retired.
    fn is_wanting(&self, record: &Record, vm: &Vm, mark: &Mark) -> bool {
        match &self.drive {
            Some(drive) => vm.is_being_rebuilt(mark, record) && mark.old.iter().any(|old| old == drive.volume()),
            // A VM that has booted has a root disk somewhere, and a second would confuse it.
            None => !self.is_root || vm.awaits_first_boot(mark, record),
        }
    }

    /// The line that makes Proxmox allocate this disk. A replacement keeps the options of the disk before it.
    fn allocation(&self, record: &Record, gib: u64) -> Result<(String, Props), Failure> {
        let of_clone = record.clone_storage().filter(|_| self.is_root);
        let storage = self.disk.storage.as_deref().or(of_clone).or_else(|| self.drive.as_ref()?.storage());
        let storage = storage.ok_or_else(|| self.lacks("storage"))?;
        let mut line = Props::parse(&format!("{storage}:{gib}"), "file");
        let inherited = self.drive.iter().flat_map(|drive| drive.0.iter());
        inherited
            .filter(|(key, _)| !["file", "volume", "size", "format"].contains(key))
            .for_each(|(key, value)| line.set(key, value));
        properties(&self.disk, true).into_iter().for_each(|(key, value)| line.set(&key, value));
        // Never the image's own format: LVM-thin and ZFS refuse qcow2.
        self.disk.format.into_iter().for_each(|format| line.set("format", format));
        Ok((storage.into(), line))
    }

    fn lacks(&self, field: &str) -> Failure {
        Failure::new(
            Code::InvalidRecord,
            format!("{} does not exist yet, and the record gives it no `{field}`", self.slot),
        )
    }

    fn creation(&self, what: String) -> Change {
        let options = properties(&self.disk, true).into_iter().map(|(key, value)| format!(", {key}={value}"));
        let before = self.drive.as_ref().map(|drive| drive.volume().to_owned());
        Change { before, ..Change::new(Action::Allocate, self.slot).to(what + &options.collect::<String>()) }
    }
}

/// Whether [`step`] will need something to import the root disk from.
pub fn needs_source(record: &Record, vm: &Vm) -> Result<bool, Failure> {
    let mark = own_mark(record, vm)?;
    Ok(placed(record, vm, &mark)?.iter().any(|placed| placed.is_root && placed.is_wanting(record, vm, &mark)))
}

/// `source` is the volume to import the root disk from.
pub fn step(record: &Record, vm: &Vm, source: Option<&str>) -> Result<Step, Failure> {
    let mark = own_mark(record, vm)?;
    let disks = placed(record, vm, &mark)?;
    if let Some(root) = disks.iter().find(|placed| placed.is_root && placed.is_wanting(record, vm, &mark)) {
        return import(record, vm, mark, root, source);
    }
    let unbooted = vm.awaits_first_boot(&mark, record);
    // Growth goes before options: a pending line keeps the size that it was written with.
    let steps = [
        left_pending(vm, &disks, unbooted),
        blanks(record, vm)?,
        growth(record, vm, &disks),
        options(vm, &disks, unbooted),
    ];
    if let Some(step) = steps.into_iter().find(|step| step.write.is_some()) {
        return Ok(step);
    }
    let mut step = boot_order(record, vm)?;
    step.notes.extend(disks.iter().flat_map(|placed| notes(record, vm, placed, unbooted)));
    step.notes.extend(origin::image_note(record, &mark));
    Ok(step)
}

fn import(record: &Record, vm: &Vm, mut mark: Mark, root: &Placed, source: Option<&str>) -> Result<Step, Failure> {
    if mark.root != record.root_hash() {
        mark.set_origin(record);
        return Ok(Step::marking(vm, &mark));
    }
    let absent = || {
        Failure::new(Code::ImageFailed, format!("the image for {} is not on {}", root.slot, vm.node))
            .hint("pass the record through `pve-image --always` first")
    };
    let (storage, mut line) = root.allocation(record, 0)?;
    line.set("import-from", source.ok_or_else(absent)?);
    let size = root.disk.size_gib.map(|gib| format!(", {gib}G")).unwrap_or_default();
    let mut step = Step::default();
    step.changes.push(root.creation(format!("{} on {storage}{size}", origin::name(record))));
    step.set(root.slot, line);
    if root.drive.is_none() && record.boot_order.is_empty() {
        step.set("boot", format!("order={}", root.slot));
        step.changes.push(Change::set("boot", None, root.slot));
    }
    Ok(step)
}

/// Allocates the blank disks that are missing.
pub fn blanks(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mark = own_mark(record, vm)?;
    let mut step = Step::default();
    for placed in
        placed(record, vm, &mark)?.iter().filter(|placed| !placed.is_root && placed.is_wanting(record, vm, &mark))
    {
        let as_before = || Some(placed.drive.as_ref()?.size()?.div_ceil(GIB));
        let gib = placed.disk.size_gib.map(u64::from).or_else(as_before).ok_or_else(|| placed.lacks("size_gib"))?;
        let (storage, line) = placed.allocation(record, gib)?;
        let effect = effect::of_setting(vm, &placed.slot.to_string(), "");
        step.changes.push(placed.creation(format!("blank on {storage}, {gib}G")).effect(effect));
        step.set(placed.slot, line);
    }
    Ok(step)
}

/// A write that failed half-way leaves its disk pending, even on a stopped VM. Sending the same line applies it.
fn left_pending(vm: &Vm, disks: &[Placed], unbooted: bool) -> Step {
    let mut step = Step::default();
    for Placed { slot, drive, .. } in
        disks.iter().filter(|placed| unbooted && vm.config.pending.contains_key(&placed.slot.to_string()))
    {
        drive.iter().for_each(|drive| step.set(slot, &drive.0));
    }
    step
}

/// The line in force, if it is of the same volume: only that one has the true size.
fn in_force(vm: &Vm, placed: &Placed) -> Option<Drive> {
    let drive = Drive::parse(vm.config.in_force(&placed.slot.to_string())?);
    Some(drive).filter(|drive| Some(drive.volume()) == placed.drive.as_ref().map(Drive::volume))
}

fn growth(record: &Record, vm: &Vm, disks: &[Placed]) -> Step {
    let grow = |placed: &Placed| {
        let (drive, gib) = (in_force(vm, placed)?, placed.disk.size_gib?);
        // Without a size in the line, only a disk that is known to be fresh is sure not to be larger.
        let fresh = was_just_made(record, placed.slot);
        let smaller = drive.size().map_or(fresh, |size| size < u64::from(gib) * GIB);
        let change = Change::set(placed.slot, drive.0.get("size"), format!("{gib}G"));
        let write = Some(super::Write::Resize { slot: placed.slot, gib });
        (smaller && !vm.is_template()).then(|| Step {
            write,
            changes: Vec::from_iter((!fresh).then_some(change)),
            notes: Vec::new(),
        })
    };
    disks.iter().find_map(grow).unwrap_or_default()
}

/// Whether this run has reported making the disk, with its final size.
fn was_just_made(record: &Record, slot: Slot) -> bool {
    record.status.changes.iter().any(|change| change.action == Action::Allocate && change.setting == slot.to_string())
}

fn options(vm: &Vm, disks: &[Placed], unbooted: bool) -> Step {
    let mut step = Step::default();
    for placed in disks {
        let Some(Drive(mut line)) = placed.drive.clone() else { continue };
        let mut differing = properties(&placed.disk, unbooted);
        differing.retain(|(key, value)| !spelling::same(&format!("drive.{key}"), line.get(key), value));
        let true_size = in_force(vm, placed).and_then(|drive| drive.0.get("size").map(str::to_owned));
        if differing.is_empty() && true_size.as_deref().is_none_or(|size| line.get("size") == Some(size)) {
            continue;
        }
        let show = |line: &Props| {
            differing
                .iter()
                .map(|(key, _)| format!("{key}={}", line.get(key).unwrap_or("(default)")))
                .collect::<Vec<_>>()
                .join(",")
        };
        let before = show(&line);
        differing.iter().for_each(|(key, value)| line.set(key, value));
        true_size.into_iter().for_each(|size| line.set("size", size));
        if !differing.is_empty() {
            let effect = effect::of_drive_properties(vm, placed.slot, differing.iter().map(|(key, _)| key.as_str()));
            step.changes.push(Change::set(placed.slot, Some(&before), show(&line)).effect(effect));
        }
        step.set(placed.slot, line);
    }
    step
}

/// A guest may find a disk by its serial, so that is only ever set before a first boot.
fn properties(disk: &Disk, with_serial: bool) -> Vec<(String, String)> {
    let flag = |on: Option<bool>| on.map(|on| u8::from(on).to_string());
    let bus = disk.interface.map(|slot| slot.bus);
    let fields = [
        ("discard", disk.discard.map(|on| if on { "on" } else { "ignore" }.to_owned())),
        ("cache", disk.cache.map(|cache| cache.to_string())),
        // Proxmox refuses these two on buses that lack them, even when they are off.
        ("iothread", flag(disk.iothread).filter(|_| !matches!(bus, Some(Bus::Ide | Bus::Sata)))),
        ("ssd", flag(disk.ssd).filter(|_| bus != Some(Bus::Virtio))),
        ("backup", flag(disk.backup)),
        ("serial", disk.guest_serial().filter(|_| with_serial)),
    ];
    let options = disk.options.iter().map(|(key, value)| (key.clone(), value.to_string()));
    fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).chain(options).collect()
}

fn boot_order(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut step = Step::default();
    let (have, wanted) = (vm.config.boot_order().join(";"), record.boot_order.join(";"));
    if wanted.is_empty() {
        return Ok(step);
    }
    if let Some(absent) = record.boot_order.iter().find(|device| vm.config.get(device).is_none()) {
        return Err(Failure::new(
            Code::InvalidRecord,
            format!("`boot_order` names {absent}, which the VM does not have"),
        ));
    }
    if have == wanted {
        step.notes.extend(effect::pending_note(vm, "boot"));
        return Ok(step);
    }
    // The order that Proxmox makes up for a new VM is of no interest, and a dry run cannot know it.
    let before = Some(have.as_str()).filter(|_| !record.status.has(Action::Create));
    step.changes.push(Change::set("boot", before, &wanted).effect(effect::of_setting(vm, "boot", "")));
    step.set("boot", format!("order={wanted}"));
    Ok(step)
}

fn notes(record: &Record, vm: &Vm, placed: &Placed, unbooted: bool) -> Vec<Note> {
    let Placed { slot, disk, drive: Some(drive), is_root } = placed else {
        return vec![
            Note::new(placed.slot, "is empty, but the record has its root disk there").effect(Effect::Replace),
        ];
    };
    let renewable = |note: Note, otherwise: String| match *is_root || disk.wipe_on_replace {
        true => note.effect(Effect::Replace).hint(format!("replace -target {}", record.label())),
        false => note.hint(otherwise),
    };
    let mut notes = Vec::from_iter(effect::pending_note(vm, &slot.to_string()));
    // Storages round a size up by a few MiB.
    if let (Some(size), Some(gib)) = (drive.size(), disk.size_gib)
        && size >= u64::from(gib) * GIB + (64 << 20)
    {
        let note = Note::new(slot, "is larger than the record says, and is never shrunk")
            .values(Some(&show_size(size)), format!("{gib}G"));
        notes.push(note.hint(format!("set its size to {} GiB", size.div_ceil(GIB))));
    }
    let wanted_storage = disk.storage.as_deref().or(record.clone_storage().filter(|_| *is_root));
    if let Some(storage) = wanted_storage.filter(|storage| drive.storage() != Some(storage)) {
        let note = Note::new(slot, "is on another storage, and is never moved").values(drive.storage(), storage);
        notes.push(renewable(note, format!("on {}: qm disk move {} {slot} {storage}", vm.node, vm.vmid)));
    }
    if let Some(serial) = disk.serial.as_deref().filter(|serial| drive.0.get("serial") != Some(serial)) {
        let note =
            Note::new(slot, "keeps its serial, by which the guest may know it").values(drive.0.get("serial"), serial);
        notes.push(note.effect(Effect::Replace));
    }
    if !unbooted && was_just_made(record, *slot) {
        let unmounted = disk
            .mount
            .as_ref()
            .map(|mount| format!("is attached, but nothing formats it or mounts it over {}", mount.path));
        if unmounted.is_some() || disk.when_added.is_some() {
            let note =
                Note::new(slot, unmounted.unwrap_or_else(|| "is attached, but nothing formats or mounts it".into()));
            let general =
                "replace the VM, or stop what uses that path, copy its files and then mount; one VM at a time";
            notes.push(note.effect(Effect::Replace).hint(disk.when_added.as_deref().unwrap_or(general)));
        }
    }
    let grown = record.status.changes.iter().any(|change| change.setting == slot.to_string());
    if *is_root && unbooted && grown && disk.size_gib.is_some() && vm.config.get("serial0").is_none() {
        let note = Note::new("serial0", "is missing, and Debian's cloud images can panic on a grown disk without it");
        notes.push(note.hint(r#"add "options": {"serial0": "socket"}"#));
    }
    notes
}
