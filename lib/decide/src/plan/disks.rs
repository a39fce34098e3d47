//! Disks: import, attach, grow, set options; then the boot order. Nothing here shrinks, moves or removes a volume.

use pvepipe_record::{Action, Bus, Change, Code, DiskFormat, Failure, Item, Note, Record, Verb};

use super::placement::{self, Placed, foreign, placed};
use super::{Step, Write, disk_notes, effect, origin, own_mark};
use crate::model::{Drive, GIB, Mark, Props, Vm, show_size, spelling};

impl Placed {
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
        properties(self, true).into_iter().for_each(|(key, value)| line.set(&key, value));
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
        let options = properties(self, true).into_iter().map(|(key, value)| format!(", {key}={value}"));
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
    if unbooted {
        refuse_foreign_mounts(record, vm, &mark)?;
    }
    // Growth goes before options: a pending line keeps the size that it was written with.
    let blanks = blanks(record, vm)?;
    let steps = [
        left_pending(vm, &disks, unbooted),
        if unbooted { Step::default() } else { memory(record, vm, &mark, &disks, blanks.write.is_some())? },
        blanks,
        growth(record, vm, &disks),
        options(vm, &disks, unbooted),
    ];
    if let Some(step) = steps.into_iter().find(|step| step.write.is_some()) {
        return Ok(step);
    }
    let mut step = boot_order(record, vm)?;
    for placed in &disks {
        step.differences.extend(disk_notes::differences(record, vm, placed, unbooted));
        step.notes.extend(disk_notes::advice(record, vm, placed, unbooted));
    }
    let named = record.disks.iter().filter_map(|disk| disk.interface.or(mark.disk)).map(|slot| slot.to_string());
    let leaving = named.filter(|slot| vm.config.is_leaving(slot));
    step.differences.extend(leaving.filter_map(|slot| effect::pending(vm, &slot)));
    step.differences.extend(origin::image_difference(record, &mark));
    step.notes.extend(foreign_notes(record, vm, &mark)?);
    step.notes.extend(astray_notes(record, vm, &mark)?);
    Ok(step)
}

/// Brings the mark's memory of the volumes up to date around a disk that is added after the first boot. Before, since the
/// new volume may get a name that the mark still has for another.
fn memory(record: &Record, vm: &Vm, mark: &Mark, disks: &[Placed], will_allocate: bool) -> Result<Step, Failure> {
    let is_unknown = |placed: &&Placed| placed.drive.is_some() && !mark.disks.contains_key(&placed.slot);
    let unknown: Vec<_> = disks.iter().filter(is_unknown).collect();
    if mark.disks.is_empty() || (unknown.is_empty() && !will_allocate) {
        return Ok(Step::default());
    }
    let mut mark = mark.clone();
    placement::remember(record, vm, &mut mark)?;
    let mut step = Step::marking(vm, &mark);
    let unreported = unknown.into_iter().filter(|placed| !placed.was_just_made(record));
    step.changes.extend(unreported.map(|placed| Change::set("mark", None, format!("knows {}", placed.slot))));
    Ok(step)
}

/// For each of the record's disks whose slot holds something that is not the VM's.
pub fn foreign_notes(record: &Record, vm: &Vm, mark: &Mark) -> Result<Vec<Note>, Failure> {
    let note = |(what, placed): (String, Placed)| {
        let note = Note::new(placed.slot, format!("holds {what}, which is never changed or replaced"));
        note.hint("for a disk of the VM's own, give the record's disk another `interface`")
            .code(Note::FOREIGN_DISK)
            .verb(Verb::Edit)
    };
    Ok(foreign(record, vm, mark)?.into_iter().map(note).collect())
}

pub fn astray_notes(record: &Record, vm: &Vm, mark: &Mark) -> Result<Vec<Note>, Failure> {
    Ok(placement::astray(record, vm, mark)?.iter().map(|astray| astray.note()).collect())
}

/// A first boot formats a blank disk that it is told to mount.
fn refuse_foreign_mounts(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    match foreign(record, vm, mark)?.into_iter().find(|(_, placed)| placed.disk.mount.is_some()) {
        None => Ok(()),
        Some((what, placed)) => {
            let message = format!("{} has a `mount`, but holds {what}", placed.slot);
            Err(Failure::new(Code::InvalidRecord, message).hint("give the disk another `interface`"))
        }
    }
}

fn import(record: &Record, vm: &Vm, mut mark: Mark, root: &Placed, source: Option<&str>) -> Result<Step, Failure> {
    if (&mark.root, &mark.from, mark.disk) != (&record.root_hash(), &record.image_source_hash(), Some(root.slot)) {
        mark.set_origin(record);
        mark.disk = Some(root.slot);
        return Ok(Step::marking(vm, &mark));
    }
    let absent = || {
        Failure::new(Code::ImageFailed, format!("the image for {} is not on {}", root.slot, vm.node))
            .hint("pass the record through `pve-image --always` first")
    };
    let (storage, mut line) = root.allocation(record, 0)?;
    let source = source.ok_or_else(absent)?;
    line.set("import-from", source);
    // A directory would keep a VMDK as it is, and Proxmox cannot grow one. A storage without qcow2 takes raw instead.
    if root.disk.format.is_none() && Drive::parse(source).is_vmdk() {
        line.set("format", DiskFormat::Qcow2);
    }
    let size = root.disk.size_gib.map(|gib| format!(", {gib}G")).unwrap_or_default();
    let mut step = Step::default();
    step.changes.push(root.creation(format!("{} on {storage}{size}", origin::name(record))));
    step.set(root.slot, line);
    let slot = root.slot.to_string();
    let order = if record.boot_order.is_empty() { std::slice::from_ref(&slot) } else { &record.boot_order };
    if root.drive.is_none() && order.iter().all(|device| *device == slot || vm.config.get(device).is_some()) {
        step.set("boot", format!("order={}", order.join(";")));
        step.changes.push(Change::set("boot", None, order.join(";")));
    }
    Ok(step)
}

/// Allocates the blank disks that are missing.
pub(crate) fn blanks(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    let mut wanting = placed(record, vm, &mark)?;
    wanting.retain(|placed| !placed.is_root && placed.is_wanting(record, vm, &mark));
    for placed in wanting {
        mark.wrote.insert(Item::Disk(placed.slot));
        let as_before = || Some(placed.drive.as_ref()?.size()?.div_ceil(GIB));
        let gib = placed.disk.size_gib.map(u64::from).or_else(as_before).ok_or_else(|| placed.lacks("size_gib"))?;
        let (storage, line) = placed.allocation(record, gib)?;
        let effect = effect::of_setting(vm, &placed.slot.to_string(), "");
        step.changes.push(placed.creation(format!("blank on {storage}, {gib}G")).effect(effect));
        step.set(placed.slot, line);
    }
    step.set_mark(vm, &mark);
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
        // Without a size in the line, only an import that is still a prediction is sure not to be larger.
        let smaller = drive.size().map_or(drive.is_planned(), |size| size < u64::from(gib) * GIB);
        let is_news = !placed.was_reported_with(record, &format!("{gib}G"));
        let change = Change::set(placed.slot, drive.0.get("size"), format!("{gib}G"));
        let write = Some(Write::Resize { slot: placed.slot, gib });
        (smaller && !vm.is_template()).then(|| Step {
            write,
            changes: Vec::from_iter(is_news.then_some(change)),
            ..Step::default()
        })
    };
    disks.iter().find_map(grow).unwrap_or_default()
}

fn options(vm: &Vm, disks: &[Placed], unbooted: bool) -> Step {
    let mut step = Step::default();
    for placed in disks {
        let Some(Drive(mut line)) = placed.drive.clone() else { continue };
        let mut differing = properties(placed, unbooted);
        differing.retain(|(key, value)| !spelling::same(&format!("drive.{key}"), line.get(key), value));
        let in_force = in_force(vm, placed);
        let true_size = in_force.as_ref().and_then(Drive::size);
        if differing.is_empty() && (true_size.is_none() || true_size == placed.drive.as_ref().and_then(Drive::size)) {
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
        let after = show(&line);
        // Going back to a value in force cancels what is pending, but only in that value's own spelling.
        for (key, value) in &differing {
            match in_force.as_ref().map(|drive| drive.0.get(key)) {
                Some(old) if spelling::same(&format!("drive.{key}"), old, value) => line.set_or_remove(key, old),
                _ => {}
            }
        }
        true_size.into_iter().for_each(|size| line.set("size", show_size(size)));
        if !differing.is_empty() {
            let effect = effect::of_drive_line(vm, in_force.as_ref(), &line);
            step.changes.push(Change::set(placed.slot, Some(&before), after).effect(effect));
        }
        step.set(placed.slot, line);
    }
    step
}

/// A guest may find a disk by its serial, so that is only ever set before a first boot.
fn properties(Placed { disk, slot, .. }: &Placed, with_serial: bool) -> Vec<(String, String)> {
    let flag = |on: Option<bool>| on.map(|on| u8::from(on).to_string());
    let fields = [
        ("discard", disk.discard.map(|on| if on { "on" } else { "ignore" }.to_owned())),
        ("cache", disk.cache.map(|cache| cache.to_string())),
        // Proxmox refuses these two on buses that lack them, even when they are off.
        ("iothread", flag(disk.iothread).filter(|_| !matches!(slot.bus, Bus::Ide | Bus::Sata))),
        ("ssd", flag(disk.ssd).filter(|_| slot.bus != Bus::Virtio)),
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
        step.differences.extend(effect::pending(vm, "boot"));
        return Ok(step);
    }
    // The order that Proxmox makes up for a new VM is of no interest, and a dry run cannot know it.
    let before = Some(have.as_str()).filter(|_| !record.status.has(Action::Create));
    step.changes.push(Change::set("boot", before, &wanted).effect(effect::of_setting(vm, "boot", "")));
    step.set("boot", format!("order={wanted}"));
    Ok(step)
}
