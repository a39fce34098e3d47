//! One write to a VM's config, with what to tell people about it, and its predicted result.

use std::collections::BTreeMap;

use pvepipe_record::{Change, Code, Failure, Note, Record, Slot, Status};

use crate::model::{Config, Drive, GIB, Mark, STATE_DISKS, Vm, show_size};

pub type Planner<'a> = &'a dyn Fn(&Record, &Vm) -> Result<Step, Failure>;

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// `None` deletes a setting.
    Config(BTreeMap<String, Option<String>>),
    /// Always to an absolute size, so that repeating it is harmless.
    Resize { slot: Slot, gib: u32 },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub write: Option<Write>,
    pub changes: Vec<Change>,
    pub notes: Vec<Note>,
}

impl Step {
    pub fn set(&mut self, key: impl ToString, value: impl ToString) {
        self.put(&key.to_string(), Some(&value.to_string()));
    }

    pub fn delete(&mut self, key: impl ToString) {
        self.put(&key.to_string(), None);
    }

    pub fn put(&mut self, key: &str, value: Option<&str>) {
        if let Write::Config(settings) = self.write.get_or_insert_with(|| Write::Config(BTreeMap::new())) {
            settings.insert(key.into(), value.map(str::to_owned));
        }
    }

    /// A step that writes nothing but the mark, and that only if it differs.
    pub fn marking(vm: &Vm, mark: &Mark) -> Self {
        let mut step = Self::default();
        step.set_mark(vm, mark);
        step
    }

    pub(crate) fn set_mark(&mut self, vm: &Vm, mark: &Mark) {
        if vm.mark().ok().flatten().as_ref() != Some(mark) {
            self.set("description", mark.written_below(vm.description()));
        }
    }

    /// The VM as this step's write should leave it.
    pub(crate) fn outcome(&self, vm: &Vm) -> Vm {
        let mut after = vm.clone();
        self.write.iter().for_each(|write| write.predict(&mut after));
        after
    }

    /// Files the step's changes, once its write has been sent or rehearsed.
    pub fn report_changes(&self, status: &mut Status) {
        self.changes.iter().cloned().for_each(|change| status.add_change(change));
    }
}

impl Write {
    /// The drives that this write makes Proxmox allocate, which takes a task.
    pub fn allocations(&self) -> Vec<Drive> {
        let Self::Config(settings) = self else { return Vec::new() };
        let is_drive = |key: &str| key.parse::<Slot>().is_ok() || STATE_DISKS.contains(&key);
        let drives = settings.iter().filter(|(key, _)| is_drive(key)).filter_map(|(_, line)| line.as_deref());
        drives
            .map(Drive::parse)
            .filter(|drive| drive.allocates_gib().is_some() || drive.volume().ends_with(":cloudinit"))
            .collect()
    }

    /// The volumes that Proxmox frees for this write: detached ones, and its own cloud-init drives.
    pub fn frees(&self, vm: &Vm) -> Vec<Drive> {
        let Self::Config(settings) = self else { return Vec::new() };
        let freed = |key: &String| {
            let drive = Drive::parse(vm.config.in_force(key)?);
            let is_seed_drive = key.parse::<Slot>().is_ok() && drive.is_native_seed();
            (key.starts_with("unused") || is_seed_drive).then_some(drive)
        };
        settings.keys().filter_map(freed).collect()
    }

    /// Whether Proxmox makes, grows or frees a volume for this write.
    pub fn changes_volumes(&self, vm: &Vm) -> bool {
        matches!(self, Self::Resize { .. }) || !self.allocations().is_empty() || !self.frees(vm).is_empty()
    }

    /// For a resize, the write that makes Proxmox measure the volume and correct the line's `size=`.
    pub fn as_remeasurement(&self, vm: &Vm) -> Self {
        let Self::Resize { slot, .. } = self else { return self.clone() };
        let Some(Drive(mut line)) = vm.config.drive(*slot) else { return self.clone() };
        line.remove("size");
        Self::Config([(slot.to_string(), Some(line.to_string()))].into())
    }

    /// Changes `vm` as Proxmox would, closely enough for the planners.
    pub fn predict(&self, vm: &mut Vm) {
        // The digest belongs to the config that was read, and nothing may be written on the strength of a prediction.
        vm.config.current.remove("digest");
        match self {
            Self::Config(settings) => {
                for (key, value) in settings {
                    // A device that a running VM could not take stays pending, whatever in it changes.
                    let is_waiting = vm.is_running() && vm.config.in_force(key).is_none() && value.is_some();
                    match vm.config.pending.get_mut(key).filter(|_| is_waiting) {
                        Some(pending) => pending.clone_from(value),
                        None => predict_setting(&mut vm.config, key, value.as_deref()),
                    }
                }
            }
            Self::Resize { slot, gib } => {
                // A pending line keeps its old size.
                if let Some(line) = vm.config.current.get_mut(&slot.to_string()) {
                    let Drive(mut grown) = Drive::parse(line);
                    grown.set("size", show_size(u64::from(*gib) * GIB));
                    *line = grown.to_string();
                }
            }
        }
    }
}

fn predict_setting(config: &mut Config, key: &str, value: Option<&str>) {
    config.pending.remove(key);
    let Some(value) = value else {
        config.current.remove(key);
        return;
    };
    let mut value = value.to_owned();
    if key.parse::<Slot>().is_ok() {
        let mut drive = Drive::parse(&value);
        if let (Some(gib), Some(storage)) = (drive.allocates_gib(), drive.storage().map(str::to_owned)) {
            drive.0.set("file", format!("{storage}:planned-{key}"));
            drive.0.remove("import-from");
            // An import's size is not known until it is done.
            if gib > 0 {
                drive.0.set("size", show_size(gib * GIB));
            }
            value = drive.0.to_string();
        }
        let order = config.boot_order();
        if drive.is_cdrom()
            && !drive.is_native_seed()
            && config.get("boot").is_some_and(|boot| boot.contains("order="))
            && !order.iter().any(|device| device == key)
        {
            config.current.insert("boot".into(), format!("order={};{key}", order.join(";")));
        }
    }
    config.current.insert(key.into(), value);
}

/// Runs a planner to its end against predictions alone, and gives the writes that it asked for.
pub fn predict_all(record: &mut Record, vm: &mut Vm, planner: Planner) -> Result<Vec<Write>, Failure> {
    let mut writes = Vec::new();
    // A VM has at most 57 drives, and each takes at most three writes.
    for _ in 0..200 {
        let step = planner(record, vm)?;
        step.report_changes(&mut record.status);
        let Some(write) = step.write else {
            step.notes.into_iter().for_each(|note| record.status.add_note(note));
            return Ok(writes);
        };
        write.predict(vm);
        writes.push(write);
    }
    Err(Failure::new(Code::Conflict, format!("the settings of VM {} do not settle", vm.vmid)))
}

/// The mark that every write rests on. Each planner asks again, as a VMID can change hands between two reads.
pub fn own_mark(record: &Record, vm: &Vm) -> Result<Mark, Failure> {
    let gone = || {
        Failure::new(
            Code::Conflict,
            format!("VM {} is no longer {} of stack {}", vm.vmid, record.label(), record.stack()),
        )
    };
    let mark = vm.mark_for(record).filter(|mark| !mark.spare).ok_or_else(gone)?;
    let holder = mark.holder.as_ref().map(|holder| &holder.token);
    if record.status.holder.as_ref().is_some_and(|ours| holder != Some(ours)) {
        return Err(Failure::new(Code::Conflict, format!("another roll has taken VM {} over from this one", vm.vmid)));
    }
    Ok(mark)
}
