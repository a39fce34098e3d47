//! One write to a VM's config, and its predicted result.

use std::collections::BTreeMap;

use pvepipe_record::Slot;

use crate::model::{Config, Drive, GIB, STATE_DISKS, Vm, show_size};

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// `None` deletes a setting.
    Config(BTreeMap<String, Option<String>>),
    /// Always to an absolute size, so that repeating it is harmless.
    Resize { slot: Slot, gib: u32 },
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
            drive.plan_on(&storage, key);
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
