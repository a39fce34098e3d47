//! Whether a running VM takes a new value at once, or Proxmox holds it as pending.

use pvepipe_record::settings::{self, Hotplug};
use pvepipe_record::{Bus, Effect, Slot};

use super::difference::{Difference, Remedy};
use crate::model::{Drive, Props, Vm, spelling};

/// Drive properties that only a restart changes.
const COLD: [&str; 9] = ["aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor"];

fn unless_cold(vm: &Vm, hot: bool) -> Effect {
    if hot || !vm.is_running() { Effect::Now } else { Effect::Restart }
}

pub fn of_setting(vm: &Vm, key: &str, value: &str) -> Effect {
    let features = spelling::hotplug_features(vm.config.in_force("hotplug").unwrap_or("1"));
    let hot = match (key, key.parse::<Slot>()) {
        // The balloon can change its size, but the device cannot come or go.
        ("balloon", _) => (vm.config.in_force("balloon") == Some("0")) == (value == "0"),
        ("hotplug", _) => {
            !["memory", "cpu"].iter().any(|feature| value.contains(feature) || features.contains(feature))
        }
        (_, Ok(slot)) => features.contains("disk") && matches!(slot.bus, Bus::Scsi | Bus::Virtio),
        _ => match settings::find(key).map(|setting| setting.hotplug) {
            Some(Hotplug::Always) => true,
            Some(Hotplug::WithFeature(feature)) => features.contains(feature),
            Some(Hotplug::Never) | None => false,
        },
    };
    unless_cold(vm, hot)
}

/// Proxmox compares the new line with the one in force, letter by letter.
pub fn of_drive_line(vm: &Vm, in_force: Option<&Drive>, line: &Props) -> Effect {
    unless_cold(
        vm,
        in_force.is_some_and(|drive| COLD.iter().all(|property| drive.0.get(property) == line.get(property))),
    )
}

/// A value that Proxmox holds until the next start.
pub fn pending(vm: &Vm, key: &str) -> Option<Difference> {
    let value = vm.config.pending.get(key)?.as_deref().unwrap_or("(removed)");
    let difference = Difference::new(key, "is pending: Proxmox applies it at the next start", Remedy::Restart);
    Some(difference.values(vm.config.in_force(key), value))
}
